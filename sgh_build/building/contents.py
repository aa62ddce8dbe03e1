"""The files and the lock that a study gives. `build` writes these, and `verify` compares them."""

from dataclasses import dataclass

from sgh_build.building.tables import heldout_table, metadata_table, pool_table
from sgh_build.files.digests import digest_bytes
from sgh_build.files.names import portable_name
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.outcome import Files, Outcome, run_stages
from sgh_build.pipeline.provenance import generated_name
from sgh_build.pipeline.versions import versions
from sgh_build.project import REAL
from sgh_build.records.account import Account, Fits
from sgh_build.records.history import History
from sgh_build.records.lock import Inputs, Lock
from sgh_build.records.results import Stored
from sgh_build.records.storage import record_bytes
from sgh_build.report import REPORT, WORDING
from sgh_build.report.files import report_files


@dataclass(frozen=True)
class Contents:
    lock: Lock
    data: Files
    """Images, provenance and tables."""
    account: Account
    reports: Files

    @property
    def files(self) -> Files:
        return self.data | self.reports


def contents_of(bench: Bench, history: History | None) -> Contents:
    outcome = run_stages(bench, history)
    data = _images(outcome) | _records(outcome)
    bench.tool(REPORT)
    account, reports = report_files(outcome)
    if any(name.startswith(REAL) for name in data | reports):
        data = {f"{REAL}.gitignore": b"*\n"} | data
    lock = Lock(
        versions=versions(models=any(tool.part.extra for tool in bench.tools.values())),
        wording=WORDING,
        manifest=bench.study.manifest,
        history=history,
        inputs=Inputs(tables=bench.study.table_digests, files=dict(sorted(bench.input_files.items()))),
        selection=outcome.decision.selection,
        finals=outcome.provenance,
        faults=outcome.faults,
        kept_out=account.kept_out,
        known_copies=_known_copies(outcome),
        limits=account.caveats,
        outputs={
            name: content.file_sha256 if isinstance(content, Stored) else digest_bytes(content)
            for name, content in sorted((data | reports).items())
        },
        steps=dict(sorted(bench.driver.results.items())),
    )
    return Contents(lock, data, account, reports)


def _known_copies(outcome: Outcome) -> dict[str, str]:
    """Only this study's, so that what another manifest finds does not change this lock."""
    candidates = (sample.pixel_sha256 for sample in outcome.decision.shelf.candidates.values())
    digests = {*candidates, *(final.shipped.pixel_sha256 for final in outcome.finals)}
    known = outcome.bench.known_copies.references
    return {digest: known[digest] for digest in sorted(digests & known.keys())}


def _images(outcome: Outcome) -> Files:
    files: Files = {}
    for sample in outcome.decision.shelf.candidates.values():
        if sample.made:
            files[generated_name(outcome.decision, sample)] = sample.made.image
            if sample.made.label_map:
                files[f"label-maps/{portable_name(sample.id)}.png"] = sample.made.label_map
    for final, record in zip(outcome.finals, outcome.provenance, strict=True):
        files[record.image.file] = final.shipped
        files |= {overlay.original: final.original for overlay in record.overlays}
    return files


def _records(outcome: Outcome) -> Files:
    files: Files = {
        "metadata.csv": metadata_table(outcome.provenance),
        "selection/pool.csv": pool_table(outcome.decision),
        "selection/heldout.csv": heldout_table(outcome.decision),
    }
    for record in outcome.provenance:
        files[f"provenance/slot-{record.slot:02}.json"] = record_bytes(record)
        files |= {f"overlay/slot-{record.slot:02}.{it.name}.json": record_bytes(it) for it in record.overlays}
    if fitted := sorted(outcome.decision.measurements.fits.items()):
        fits = {
            part: {category: it.fit for (own, category), it in fitted if own == part}
            for (part, _), _ in fitted
        }
        files["selection/fits.json"] = record_bytes(Fits(fits=fits))
    return files
