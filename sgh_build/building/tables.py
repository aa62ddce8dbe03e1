"""The tables of a build folder."""

from collections.abc import Iterator, Mapping, Sequence

from sgh_build.files.tables import table_bytes
from sgh_build.pipeline.deciding import Decision
from sgh_build.pipeline.provenance import generated_name, readings
from sgh_build.records.provenance import Provenance
from sgh_build.rule.limits import failed_limits
from sgh_build.rule.pool import Entry


def metadata_table(finals: Sequence[Provenance]) -> bytes:
    named = {"slot", "category", "label", "id", "arm", "provenance"}
    return _table(
        [{"file": it.image.file} | it.model_dump(include=named) | it.image.model_dump() for it in finals]
    )


def pool_table(decision: Decision) -> bytes:
    """Every candidate with its own columns, its values and what became of it."""
    return _table(list(_pool_rows(decision)))


def heldout_table(decision: Decision) -> bytes:
    """The real fields that bounds and bands come from."""
    references, samples = decision.study.references, decision.shelf.references
    return _table(
        [
            {"id": it.id, "category": it.category, "slide": references[it.id].slide}
            | {name: reading.value for name, reading in readings(decision, it, samples.get(it.id)).items()}
            for it in decision.pool.heldout
        ],
        ("id", "category", "slide"),
    )


def _pool_rows(decision: Decision) -> Iterator[Mapping[str, object]]:
    selection, entries = decision.selection, {entry.id: entry for entry in decision.pool.candidates}
    slots = {pick.id: pick.slot for pick in selection.finals}
    outcomes = (
        {skip.id: f"skipped: {skip.by}" for skip in selection.skipped}
        | {swap.out: "swapped out" for swap in decision.study.manifest.swaps}
        | {name: f"excluded: {why}" for name, why in selection.excluded.items()}
        | dict.fromkeys(slots, "final")
    )
    limits = {name: selection.limits_of(name) for name in selection.funnel}
    for row in decision.study.candidates.values():
        entry, sample = (
            entries.get(row.id, Entry(row.id, row.category, {})),
            decision.shelf.candidates.get(row.id),
        )
        failed = dict.fromkeys(limit.filter for limit in failed_limits(entry, limits[row.category]))
        own = {
            "id": row.id,
            "category": row.category,
            "arm": row.arm,
            "provenance": entry.values.get("provenance"),
            "slot": slots.get(row.id),
            "outcome": outcomes.get(row.id, f"fails: {', '.join(failed)}" if failed else "not needed"),
            "file": generated_name(decision, sample) if sample and sample.made else row.file,
            "pixel_sha256": sample and sample.pixel_sha256,
            "donors": "|".join(sample.donors if sample else row.donors),
        }
        values = (
            {name: it.value for name, it in readings(decision, entry, sample).items()}
            if row.id in entries
            else {}
        )
        # A user's column keeps its cells where its name is also one of ours.
        fields = {
            f"{name} (table)" if name in own or (name in values and name not in row.declared) else name: cell
            for name, cell in row.fields.items()
        }
        yield own | fields | values


def _table(rows: Sequence[Mapping[str, object]], first: Sequence[str] = ()) -> bytes:
    return table_bytes(list(dict.fromkeys([*first, *(column for row in rows for column in row)])), rows)
