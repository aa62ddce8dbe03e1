"""The full tables that the report's pages sum up: a row for each final, and for each candidate kept out."""

from sgh_build.base.files.table_formats import table_bytes
from sgh_build.pipeline.stages.run import BuildOutcome, Files, kept_out
from sgh_build.report.listing import nearest_place
from sgh_build.report.pages import FINALS_FILE, KEPT_OUT_FILE
from sgh_build.study.records.provenance import Provenance


def check_tables(outcome: BuildOutcome) -> Files:
    """Return the table of the finals' checks and screens, and that of what was kept out, if anything was."""
    rows = [_final_row(final) for final in outcome.provenance]
    columns = dict.fromkeys(["slot", *(column for row in rows for column in row)])
    files: Files = {FINALS_FILE: table_bytes(list(columns), rows)}
    failures = [
        {"id": candidate.id, "category": candidate.category, "check": check, "evidence": evidence}
        for candidate in kept_out(outcome.decision)
        for check, evidence in candidate.failed.items()
    ]
    return files | ({KEPT_OUT_FILE: table_bytes(list(failures[0]), failures)} if failures else {})


def _final_row(final: Provenance) -> dict[str, object]:
    row: dict[str, object] = {"slot": final.slot, "category": final.category, "id": final.id}
    for check, result in final.checks.items():
        row[check] = result.outcome
    for name, record in final.screens.items():
        best = max(record.matches, key=lambda match: match.score, default=None) or nearest_place(record)
        row |= {
            f"{name}.searched": record.screened_share,
            **{f"{name}.{metric}": value for metric, value in record.measured.values.items()},
            f"{name}.matches": len(record.matches),
            f"{name}.best_score": best and best.score,
            f"{name}.best_reference": best and best.reference,
        }
    return row
