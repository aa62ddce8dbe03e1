"""Signing an exception: what the person is shown, their typed confirmation, and their key."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from shlex import join

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.gates import ssh, store
from sgh_build.gates.definition import EXCEPTION
from sgh_build.gates.offers import fill_template, template_of
from sgh_build.gates.result import Signer
from sgh_build.gates.signing import identify_signer, sign_and_store
from sgh_build.gates.statement import Claim, ClaimTerms, Draft
from sgh_build.protocol.exceptions import CLAUSE, GATE, subject_of
from sgh_build.protocol.history import head
from sgh_build.protocol.result import GateResult, value_text
from sgh_build.protocol.run import compute_findings
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.history import head_topic
from sgh_build.study.rule import placeholder_problem


@dataclass(frozen=True)
class ExceptionRequest:
    """One failed clause, for which a person is asked to sign an exception."""

    project: Project
    claim: Claim
    gates: list[GateResult]
    """All the evidence gates of the candidate."""


def request_exception(
    path: Path, gate_name: str, clause_name: str, options: Options | None = None
) -> ExceptionRequest:
    """Return what a person must weigh to except one clause. Its failure must already be on record."""
    found = compute_findings(path, options or Options(), record=False)
    gates = {gate.name: gate for gate in found.gates}
    if gate_name not in gates:
        raise BadInput(
            f"{path}: {unknown_name_message('evidence gate', gate_name, gates)} Nothing else can be excepted."
        )
    gate = gates[gate_name]
    clauses = {clause.name: clause for clause in gate.clauses}
    if gate.verdict != "failed":
        raise BadInput(f"{path}: {gate_name} has {gate.verdict}, so there is nothing to except.")
    if clause_name not in clauses or clauses[clause_name].verdict != "failed":
        failed = [name for name, clause in clauses.items() if clause.verdict == "failed"]
        raise BadInput(
            f"{path}: in {gate_name}, {unknown_name_message('failed clause', clause_name, failed)}"
        )
    last = head(found.plan.record.entries)
    if last is None or not found.on_record:
        command = join(["sgh-build", "protocol" if last else "freeze", str(path)])
        raise CheckFailed(f"{path}: a failure must be on record before it is excepted. Run: {command}")
    clause = clauses[clause_name]
    asked = ClaimTerms(
        project=found.plan.file.protocol.name,
        gate=EXCEPTION,
        question=f"May {gate.candidate} go on, though it fails this one clause?",
        label=None,
        um_per_px=None,
        findings={
            GATE: gate_name,
            CLAUSE: clause_name,
            "found": f"{clause.measures}: {value_text(clause)} against {gate.comparator}",
            "needs": clause.bar,
            head_topic(): last,
        },
    )
    claim = Claim(subject=subject_of(gate.candidate, found.gates, found.candidates), asked=asked)
    return ExceptionRequest(
        Project(path), claim, [other for other in found.gates if other.candidate == gate.candidate]
    )


def signer_of(request: ExceptionRequest, key: Path) -> Signer:
    """Return the listed signer whose key this is, if they may sign exceptions."""
    listing = join(["sgh-build", "protocol", "add-signer", str(request.project.manifest)])
    how = f"{listing} --name NAME --key KEY.pub"
    return identify_signer(
        store.read_signers(request.project), EXCEPTION, key, datetime.now(UTC), how_to_list=how
    )


def draft(request: ExceptionRequest, reason: str, *, signer: str, time: datetime) -> Draft:
    """Return the statement that is to be signed."""
    return fill_template(
        template_of(request.claim), decision="approve", note=reason, signer=signer, time=time
    )


def sign_exception(request: ExceptionRequest, reason: str, signer: Signer, key: Path) -> Path:
    """Ask at the terminal for the clause's name, sign with the key, and file the statement."""
    ssh.require_terminal()
    if not reason.strip():
        raise BadInput("An exception needs a reason. Nothing was signed.")
    if problem := placeholder_problem(reason):
        raise BadInput(f"The exception's reason: {problem} Nothing was signed.")
    clause = request.claim.asked.findings[CLAUSE]
    if input(f"To sign this exception as {signer.name}, type the clause's name: ").strip() != clause:
        raise BadInput("That was not the clause's name. Nothing was signed.")
    now = datetime.now(UTC)
    drafts = [draft(request, reason.strip(), signer=signer.name, time=now)]
    [folder] = sign_and_store(
        request.project, EXCEPTION, drafts, key, store.read_signers(request.project), now
    )
    return folder
