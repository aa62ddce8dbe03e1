"""From a build's outcome to its account. Nothing here looks at a pixel."""

from collections.abc import Iterator, Set

from sgh_build import catalog
from sgh_build.gates.licences import licence_concern, without_source
from sgh_build.history.manifests import by_hand
from sgh_build.instruments.envelope import ENVELOPE
from sgh_build.manifest.study import Study
from sgh_build.pipeline.deciding import Decision
from sgh_build.pipeline.finishing import EVIDENCE
from sgh_build.pipeline.outcome import Outcome
from sgh_build.records.account import Account, Drawing, Feature, Licence, Shipped
from sgh_build.records.folder import kept_from_git
from sgh_build.report.album import CROP_PX, Album
from sgh_build.report.caveats import caveats
from sgh_build.report.details import detail
from sgh_build.report.pool import RankedPool
from sgh_build.report.real import bands, real_fields, varieties
from sgh_build.report.screens import pictured_kept_out, screenings

_BESIDE_THE_RULE = (
    *("envelope_d", "envelope_percentile"),
    *("seam_ratio", "seam_null"),
    *("layout_iou", "layout_iou_ceiling"),
)
"""Stated for every final that has them. Its provenance holds the rest."""


def account_of(outcome: Outcome, album: Album) -> Account:
    """The pictures that it names are asked of `album`."""
    decision = outcome.decision
    study, pool = decision.study, RankedPool(decision)
    manifest, origins = study.manifest, study.origins
    heldout = {it.id for it in study.references.values() if it.split == "heldout"}
    account = Account(
        **dict(decision.selection),
        name=manifest.name,
        failed_checks=outcome.faults,
        caveats=[],
        canvas=manifest.canvas,
        categories=manifest.categories,
        declared=list(origins.unmeasured),
        measured=[*origins.measured, *origins.measured_pairs],
        missing=decision.measurements.why_missing(),
        metrics=list(origins.metrics),
        definitions=dict(_definitions(study)),
        candidates=len(decision.pool.candidates),
        by_arm=list(pool.tallies("arm")),
        by_class=list(pool.tallies("provenance")),
        with_heldout_donor=_count_with_donor_in(heldout, decision),
        references=real_fields(decision.shelf),
        bands=list(bands(outcome)),
        variety=list(varieties(outcome)),
        criteria=manifest.selection,
        relaxations=manifest.relaxations,
        rejects=manifest.rejects,
        swaps=list(pool.swap_costs()),
        shipped=list(_shipped(outcome, pool, heldout, album)),
        comparisons=list(pool.comparisons(album)),
        screens=list(screenings(outcome, album)),
        kept_out=list(pictured_kept_out(decision, album)),
        sources=[
            Licence(name=name, source=source, concern=licence_concern(source.licence))
            for name, source in manifest.sources.items()
        ],
        without_source=without_source(manifest),
        history=outcome.history,
        by_hand=list(by_hand(manifest)),
    )
    # Through JSON, so that the reports say what the file says, and 0.50 in a manifest reads as 0.5 does.
    account = Account.model_validate_json(account.model_dump_json())
    return account.model_copy(update={"caveats": list(caveats(account))})


def _definitions(study: Study) -> Iterator[tuple[str, str]]:
    origins = study.origins
    screened = [metric.name for setup in study.setups.screens for metric in setup.part.metrics]
    stated = {*origins.measured, *origins.measured_pairs, *EVIDENCE} - {*origins.declared}
    for name in sorted({*stated, *screened}):
        if found := catalog.find_metric(name):
            yield name, found[1].definition.replace("`", "")


def _count_with_donor_in(references: Set[str], decision: Decision) -> int:
    opened, rows = decision.shelf.candidates, decision.study.candidates
    return sum(
        not references.isdisjoint((opened.get(it.id) or rows[it.id]).donors)
        for it in decision.pool.candidates
    )


def _shipped(outcome: Outcome, pool: RankedPool, heldout: Set[str], album: Album) -> Iterator[Shipped]:
    stated = (*outcome.decision.study.origins.metrics, *_BESIDE_THE_RULE)
    for final, record in zip(outcome.finals, outcome.provenance, strict=True):
        sample = final.sample(outcome.bench)
        stem = kept_from_git(f"doc/slot-{record.slot:02}", final.may_be_real)
        yield Shipped(
            **record.model_dump(include={"slot", "id", "category", "arm", "provenance", "donors", "checks"}),
            rank=pool.ranks[record.id],
            heldout_donors=[name for name in record.donors if name in heldout],
            values={name: record.values[name].value for name in stated if name in record.values},
            top_features=detail(record.details.get(ENVELOPE.name, {}), "top_features", list[Feature]) or [],
            overlays=[Drawing(**it.model_dump(include=set(Drawing.model_fields))) for it in record.overlays],
            layout_inheritance=record.screens["layout"].measured.values.get("layout_inheritance"),
            file=record.image.file,
            overview=album.overview(f"{stem}.png", sample),
            crop=album.crop(f"{stem}.crop.png", sample, CROP_PX),
        )
