"""Every report of a build."""

from sgh_build.pipeline.outcome import Files, Outcome
from sgh_build.records.account import Account
from sgh_build.records.storage import record_bytes


def report_files(outcome: Outcome) -> Files:
    study, selection = outcome.decision.study, outcome.decision.selection
    account = Account(
        **dict(selection),
        name=study.manifest.name,
        declared=[*study.origins.declared, *study.origins.declared_pairs],
        measured=[*study.origins.measured, *study.origins.measured_pairs],
    )
    lines = [f"# {account.name}", "", *(f"- {name}: {funnel}" for name, funnel in account.funnel.items())]
    return {"SELECTION.json": record_bytes(account), "SELECTION.md": "\n".join([*lines, ""]).encode()}
