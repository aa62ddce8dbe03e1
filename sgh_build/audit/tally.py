"""Counting what an audit redid, and what it only hashed or read."""

from collections import Counter
from collections.abc import Iterator

from sgh_build.audit.result import Check, Findings, Tally
from sgh_build.manifest.rows import Candidate, Reference
from sgh_build.manifest.study import Study
from sgh_build.records.lock import Lock
from sgh_build.records.results import Inspected, Made, Measured, Result, ScreenRecord, Stored, Unreadable

_KINDS = (
    "finals",
    "generated candidates",
    "candidate files",
    "reference files",
    "overlays",
    "values",
    "fits",
    "screen results",
    "pictures",
    "reports and tables",
)


def tally(study: Study | None, lock: Lock, findings: Findings) -> dict[str, Tally]:
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in _KINDS}
    for kind, check, count in (*_of_lock(lock, findings), *(_of_tables(study) if study else ())):
        counts[kind][check] += count
    return {kind: Tally(**found) for kind, found in counts.items() if found.total()}


def _of_lock(lock: Lock, findings: Findings) -> Iterator[tuple[str, Check, int]]:
    def check(label: str, if_redone: Check = "recomputed") -> Check:
        return if_redone if label in findings.redone else "hashed"

    for final in lock.finals:
        if final.recipe:
            yield "finals", check(f"candidate {final.id}: {final.recipe.generator.name}", "regenerated"), 1
        else:
            yield "finals", check(f"final {final.id}: png"), 1
    for label, result in lock.steps.items():
        if kind := _kind(label, result):
            count = len(result.values) if isinstance(result, Measured) else 1
            yield kind, check(label, "regenerated" if isinstance(result, Made) else "recomputed"), count
    for name in lock.outputs:
        if not name.endswith(".png"):
            yield "reports and tables", "recomputed" if name in findings.rewritten else "hashed", 1


def _kind(label: str, result: Result) -> str | None:
    about = label.partition(" ")[0]
    match result:
        case Inspected() | Unreadable():
            return "reference files" if about == "reference" else "candidate files"
        case Stored():
            return "pictures" if about == "picture" else None
        case Measured():
            return "values"
        case ScreenRecord():
            return "screen results"
    return {"made": "generated candidates", "drawn": "overlays", "fitted": "fits"}.get(result.kind)


def _of_tables(study: Study) -> Iterator[tuple[str, Check, int]]:
    rows: tuple[Candidate | Reference, ...] = (*study.candidates.values(), *study.references.values())
    cells = sum(row.declared.get(name) is not None for row in rows for name in study.origins.declared)
    yield "values", "declared", cells + len(study.pairs)
    yield "reference files", "declared", sum(not row.file for row in study.references.values())
