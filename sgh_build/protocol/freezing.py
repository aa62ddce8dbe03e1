"""`freeze`, `amend` and the decision log, for a manifest or a protocol."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.base.options import Options
from sgh_build.base.values import Model, Sha256
from sgh_build.protocol.evidence_gates import read_scores
from sgh_build.protocol.history import Freezable, head, history_path, record_amendment, record_freeze, told
from sgh_build.protocol.history.log import LogEntry, decisions
from sgh_build.protocol.history.manifests import freezable_manifest
from sgh_build.protocol.loading import is_protocol
from sgh_build.protocol.plan import load_plan
from sgh_build.protocol.run import run_protocol
from sgh_build.study.loading import load_study


class DecisionLog(Model):
    """What `freeze` and `amend` print."""

    format: Literal["sgh-build/log/1"] = Field("sgh-build/log/1", alias="schema")
    kind: Literal["manifest", "protocol"]
    history: str = Field(description="The file that holds the chain.")
    head: Sha256 | None = Field(description="The digest to publish. Null if it is not frozen.")
    written: bool = Field(description="Whether this command added the last entry.")
    amendments_left: int | None = Field(description="Null if there is no limit.")
    unrecorded: list[str] = Field(description="How the file differs from what is frozen.")
    log: list[LogEntry]
    protocol: list[LogEntry] = Field(description="The log of the protocol that a manifest names.")


def freeze(path: Path | str, reason: str = "", options: Options | None = None) -> DecisionLog:
    """Record what a manifest or a protocol means. If it is frozen and has changed, raise `CheckFailed`."""
    file = _open_to_decide(Path(path), options)
    return _log(record_freeze(file, reason), written=file.chain is None)


def amend(path: Path | str, reason: str, options: Options | None = None) -> DecisionLog:
    """Record how a frozen file has changed, why, and what was known by then."""
    return _log(record_amendment(_open_to_decide(Path(path), options), reason), written=True)


def decision_log(path: Path | str, options: Options | None = None) -> DecisionLog:
    """Freezes, amendments, results, exceptions, rejects and swaps. It writes nothing and opens nothing."""
    file = _open(Path(path), options)
    log = _log(file, written=False)
    if log.kind == "protocol":
        return log.model_copy(update={"log": _protocol_log(file.path, options)})
    study = load_study(file.path)
    named = study.manifest.protocol
    return log.model_copy(update={"protocol": _protocol_log(study.path(named), options)}) if named else log


def _open(path: Path, options: Options | None) -> Freezable:
    if is_protocol(path):
        return load_plan(path, (options or Options()).jobs).record
    return freezable_manifest(load_study(path))


def _open_to_decide(path: Path, options: Options | None) -> Freezable:
    """Running a draft leaves no trace, so what is recorded is whether it could have been run."""
    if not is_protocol(path):
        return _open(path, options)
    plan = load_plan(path, (options or Options()).jobs)
    is_scored = any(it.paired for it in read_scores(plan.file, plan.panels).values())
    return replace(plan.record, known=plan.record.known.model_copy(update={"scores_existed": is_scored}))


def _log(file: Freezable, *, written: bool) -> DecisionLog:
    return DecisionLog(
        kind="protocol" if is_protocol(file.path) else "manifest",
        history=str(history_path(file.inherited_from or file.path)),
        head=head(file.entries),
        written=written,
        amendments_left=file.amendments_left,
        unrecorded=list(map(told, file.unrecorded)),
        log=decisions(file.entries, file.by_hand),
        protocol=[],
    )


def _protocol_log(path: Path, options: Options | None) -> list[LogEntry]:
    """Whether an exception still holds can be told only of a protocol that is as it was frozen."""
    file = _open(path, options)
    return decisions(file.entries) if file.unrecorded else run_protocol(path, options, record=False).log
