"""Exceptions: a person's signed permission for one candidate to go on despite one failed clause.

They are statements like those of the human gates, under a namespace of their own. So none can answer a human
gate, and only a protocol's clauses ever look at one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sgh_build.base.files.checksums import digest_json
from sgh_build.base.project import Project
from sgh_build.gates import store
from sgh_build.gates.definition import EXCEPTION
from sgh_build.gates.ledger import CheckedStatement
from sgh_build.gates.result import Fault
from sgh_build.gates.statement import ClaimSubject, Digest
from sgh_build.gates.verification import read_statements
from sgh_build.protocol.candidates import ProtocolCandidate
from sgh_build.protocol.evidence_gates import worst
from sgh_build.protocol.history.log import LogEntry
from sgh_build.protocol.result import ClauseResult, GateResult
from sgh_build.study.records.history import head_topic

GATE, CLAUSE = "evidence gate", "clause"
"""The keys of the findings that say what is excepted."""


def subject_of(
    name: str, gates: Sequence[GateResult], candidates: Mapping[str, ProtocolCandidate]
) -> list[ClaimSubject]:
    """Return what an exception for a candidate binds.

    The signer weighs one failure against all of the candidate's evidence, so all of it is bound.
    """
    evidence = {
        gate.name: [
            gate.evidence,
            candidates[gate.comparator].sha256 if gate.comparator in candidates else None,
        ]
        for gate in gates
        if gate.candidate == name
    }
    return [
        ClaimSubject(name=f"candidate {name}", digest=Digest(sha256=candidates[name].sha256)),
        ClaimSubject(name="evidence", digest=Digest(sha256=digest_json(evidence))),
    ]


def read_exceptions(
    project: Project, name: str, auditors_list: Path | None, time: datetime | None
) -> tuple[list[CheckedStatement], list[Fault]]:
    """Return the validly signed exceptions for the protocol `name`, and the faults of damaged ones."""
    folders = [folder for folder in store.statement_folders(project.gates) if folder.parent.name == EXCEPTION]
    if not folders:
        return [], []
    signers = store.read_signers(project, auditors_list)
    read = [result for folder in folders for _, result in read_statements(project, folder, signers, time)]
    sound = {statement.digest: statement for statement in read if isinstance(statement, CheckedStatement)}
    own = [statement for statement in sound.values() if statement.answer.project == name]
    return own, [statement for statement in read if isinstance(statement, Fault)]


@dataclass(frozen=True)
class Exceptions:
    """Signed exceptions, checked against the evidence gates as they were judged without them."""

    signed: Sequence[CheckedStatement]
    gates: Sequence[GateResult]
    candidates: Mapping[str, ProtocolCandidate]

    def applied(self) -> list[GateResult]:
        """Return the evidence gates, with each validly excepted clause marked as such."""
        return [self._applied(gate) for gate in self.gates]

    def merged_into(self, log: Sequence[LogEntry]) -> list[LogEntry]:
        """Return the log, with each exception after the entry that was the head when it was signed."""
        places = {entry.sha256: place for place, entry in enumerate(log) if entry.sha256}
        placed = [
            (places.get(_findings(signed).get(head_topic(), ""), len(log)), self._log_entry(signed))
            for signed in self.signed
        ]
        return [decision for _, decision in sorted([*enumerate(log), *placed], key=lambda pair: pair[0])]

    def _applied(self, gate: GateResult) -> GateResult:
        clauses = [self._excepted(gate, clause) for clause in gate.clauses]
        return gate.model_copy(
            update={"clauses": clauses, "verdict": worst(clause.verdict for clause in clauses)}
        )

    def _excepted(self, gate: GateResult, clause: ClauseResult) -> ClauseResult:
        own = [
            signed
            for signed in self.signed
            if _about(signed) == (gate.name, clause.name) and not self._why_void(signed)
        ]
        update = {"verdict": "failed, excepted", "exceptions": [signed.signature for signed in own]}
        return clause.model_copy(update=update) if own else clause

    def _why_void(self, signed: CheckedStatement) -> str:
        """Return why an exception does not count, or "" if it does."""
        gate_name, clause_name = _about(signed)
        gate = next((gate for gate in self.gates if gate.name == gate_name), None)
        if signed.doubt:
            return signed.doubt.problem
        if not signed.approves or not signed.answer.note.strip():
            return "it is no approval with a reason"
        if gate is None:
            return "the evidence gate is gone"
        candidate, evidence = subject_of(gate.candidate, self.gates, self.candidates)
        if signed.answer.claim.subject != [candidate, evidence]:
            return (
                f"the {'evidence' if candidate in signed.answer.claim.subject else 'candidate'} has changed"
            )
        has_failed = any(clause.name == clause_name and clause.verdict == "failed" for clause in gate.clauses)
        return "" if has_failed else "the clause has not failed"

    def _log_entry(self, signed: CheckedStatement) -> LogEntry:
        (gate, clause), void = _about(signed), self._why_void(signed)
        state = f"lapsed, since {void}" if void else "failed, excepted"
        return LogEntry(
            kind="exception",
            title="Lapsed exception" if void else "Exception",
            reason=signed.answer.note,
            details=[f"{gate}, clause {clause}: {state}", f"Signed by {signed.signer.name}: {signed.path}"],
        )


def _about(signed: CheckedStatement) -> tuple[str, str]:
    return _findings(signed).get(GATE, ""), _findings(signed).get(CLAUSE, "")


def _findings(signed: CheckedStatement) -> dict[str, str]:
    return signed.answer.claim.asked.findings
