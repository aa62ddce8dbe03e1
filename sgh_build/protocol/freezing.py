"""`freeze`, `amend` and the decision log, for a manifest or a protocol."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from sgh_build.base.files.reading import AnyPath
from sgh_build.base.options import Options
from sgh_build.base.values import Model, Sha256
from sgh_build.protocol.evidence_gates import read_scores
from sgh_build.protocol.history import (
    Freezable,
    describe_change,
    head,
    history_path,
    record_amendment,
    record_freeze,
)
from sgh_build.protocol.history.log import LogEntry, log_entries
from sgh_build.protocol.history.manifests import freezable_manifest
from sgh_build.protocol.loading import is_protocol
from sgh_build.protocol.plan import load_plan
from sgh_build.protocol.run import run_protocol
from sgh_build.study.loading import load_study


class DecisionLog(Model):
    """The history of a manifest or a protocol, as `freeze`, `amend` and `decision_log` return it.

    Attributes
    ----------
    kind : str
        "manifest" or "protocol".
    history : str
        The path of the file that holds the hash chain.
    head : str or None
        The digest of the chain's last entry, which you can publish to date it. None if it is not frozen.
    written : bool
        Whether this call added the last entry.
    amendments_left : int or None
        How many more amendments are allowed. None if there is no limit.
    unrecorded : list of str
        How the file differs from what is frozen.
    log : list of LogEntry
        Its freeze, amendments, results, exceptions, rejects and swaps, in order.
    protocol : list of LogEntry
        The log of the protocol that a manifest names. Only `decision_log` fills it.
    """

    format: Literal["sgh-build/log/1"] = Field("sgh-build/log/1", alias="schema")
    kind: Literal["manifest", "protocol"]
    history: str = Field(description="The file that holds the chain.")
    head: Sha256 | None = Field(description="The digest to publish. Null if it is not frozen.")
    written: bool = Field(description="Whether this command added the last entry.")
    amendments_left: int | None = Field(description="Null if there is no limit.")
    unrecorded: list[str] = Field(description="How the file differs from what is frozen.")
    log: list[LogEntry]
    protocol: list[LogEntry] = Field(description="The log of the protocol that a manifest names.")

    rows_field: ClassVar[str] = "log"


def freeze(path: AnyPath, reason: str = "", options: Options | None = None) -> DecisionLog:
    """Freeze a manifest or a protocol, so that any later change must be put on record with `amend`.

    The record is `NAME.history.json`, beside the file. Freezing an unchanged file again adds nothing.

    Parameters
    ----------
    path : str or os.PathLike
        The manifest or protocol.
    reason : str, optional
        A note for the log.
    options : Options, optional
        How many workers to use.

    Returns
    -------
    DecisionLog
        The log, and the digest of its last entry.

    Raises
    ------
    BadInput
        If the file or one of its tables is not valid.
    CheckFailed
        If the file is frozen already and has changed, or its history is damaged.
    """
    file = _open_to_decide(Path(path), options)
    return _log(record_freeze(file, reason), written=file.chain is None)


def amend(path: AnyPath, reason: str, options: Options | None = None) -> DecisionLog:
    """Put a change to a frozen manifest or protocol on record. Edit the file first.

    The new entry holds what changed, the reason, and whether a build or a result existed by then.

    Parameters
    ----------
    path : str or os.PathLike
        The manifest or protocol.
    reason : str
        Why it changed.
    options : Options, optional
        How many workers to use.

    Returns
    -------
    DecisionLog
        The log, ending in the amendment.

    Raises
    ------
    BadInput
        If the reason is blank, or the file is not valid, not frozen or unchanged.
    CheckFailed
        If `max_amendments` does not allow it, or the history is damaged.
    """
    return _log(record_amendment(_open_to_decide(Path(path), options), reason), written=True)


def decision_log(path: AnyPath, options: Options | None = None) -> DecisionLog:
    """Return the history of a manifest or a protocol, without writing anything or opening sealed outcomes.

    Parameters
    ----------
    path : str or os.PathLike
        The manifest or protocol. It need not be frozen.
    options : Options, optional
        How many workers to use.

    Returns
    -------
    DecisionLog
        Its freeze, amendments, results, exceptions, rejects and swaps, and any changes that are not on
        record.

    Raises
    ------
    BadInput
        If the file or one of its tables is not valid.
    CheckFailed
        If its history is damaged.
    """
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
    """Open a file to freeze or amend it, and note whether any scores exist by now.

    Running an unfrozen protocol leaves no trace, so what is recorded is whether it could have been run.
    """
    if not is_protocol(path):
        return _open(path, options)
    plan = load_plan(path, (options or Options()).jobs)
    is_scored = any(scores.paired for scores in read_scores(plan.file, plan.panels).values())
    return replace(plan.record, known=plan.record.known.model_copy(update={"scores_existed": is_scored}))


def _log(file: Freezable, *, written: bool) -> DecisionLog:
    return DecisionLog(
        kind="protocol" if is_protocol(file.path) else "manifest",
        history=str(history_path(file.inherited_from or file.path)),
        head=head(file.entries),
        written=written,
        amendments_left=file.amendments_left,
        unrecorded=list(map(describe_change, file.unrecorded)),
        log=log_entries(file.entries, file.rejects_and_swaps),
        protocol=[],
    )


def _protocol_log(path: Path, options: Options | None) -> list[LogEntry]:
    """Return a protocol's log. Exceptions are left out if it has changed, since they cannot be checked."""
    file = _open(path, options)
    return log_entries(file.entries) if file.unrecorded else run_protocol(path, options, record=False).log
