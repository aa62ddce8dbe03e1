"""One statement and its signature, as bytes, checked against a list of signers."""

from datetime import datetime

from sgh_build.errors import BadInput
from sgh_build.files.digests import digest_bytes
from sgh_build.gates import keygen
from sgh_build.gates.report import Fault, Signer
from sgh_build.gates.signers import Doubt, Signers
from sgh_build.gates.standing import Checked
from sgh_build.gates.statement import Statement
from sgh_build.records.storage import parse_record

_FIRST_YEAR, _LAST_YEAR = 1971, 9998  # of the times that ssh-keygen can be asked about, in any time zone


def check_statement(
    data: bytes, signature: bytes, *, gate: str, path: str, signers: Signers, time: datetime | None
) -> Checked | Fault:
    """`gate` is where it was filed, not what it says. With no `time`, the key is judged at its own."""
    try:
        statement = parse_record(Statement, data, "not a statement")
    except BadInput as error:
        return Fault(path=path, problem=error.problems[0])
    answer = statement.predicate
    if answer.asked.gate != gate:
        return Fault(
            path=path, problem=f"it is filed under {gate}, but is a statement for {answer.asked.gate}."
        )
    if not _FIRST_YEAR <= answer.signed_at.year <= _LAST_YEAR:
        return Fault(path=path, problem=f"it claims to have been signed in the year {answer.signed_at.year}.")
    name, time = answer.signer, time or answer.signed_at
    allowed = keygen.allowed_key(data, signature, gate, name=name, listed=signers.text, time=time)
    fingerprint = allowed or keygen.signing_key(data, signature, gate)
    if fingerprint is None:
        return Fault(path=path, problem=_why_bad(data, signature, gate))
    doubt = signers.doubt(name, fingerprint, gate, time)
    if not allowed and not doubt:
        doubt = Doubt("unlisted", f"ssh-keygen, which must be 9.1 or later, refuses the key {fingerprint}")
    if doubt and doubt.kind == "unlisted":
        return Fault(path=path, problem=f"{doubt.problem}.")
    signer = Signer(name=name, fingerprint=fingerprint)
    return Checked(path, digest_bytes(data), statement, signer, signers.person(fingerprint), doubt)


def _why_bad(data: bytes, signature: bytes, gate: str) -> str:
    as_written = data.replace(b"\r\n", b"\n"), signature.replace(b"\r\n", b"\n")
    if as_written != (data, signature) and keygen.signing_key(*as_written, gate):
        return (
            "bad signature: only the line endings differ, converted to CRLF. Convert the statement and its "
            "signature back to LF, and keep gates/.gitattributes so that git leaves them alone."
        )
    return "bad signature: the statement was altered, or the signature was made for another one."
