"""One statement and its signature, as bytes, checked against a list of signers."""

from datetime import datetime

from sgh_build.errors import BadInput, CannotRun
from sgh_build.gates import keygen
from sgh_build.gates.ledger import Checked
from sgh_build.gates.report import Fault, Signer
from sgh_build.gates.signers import Signers
from sgh_build.gates.statement import Signed, read_answer


def check_statement(
    signed: Signed, *, gate: str, path: str, signers: Signers, time: datetime | None
) -> Checked | Fault:
    """`gate` is where it was filed, not what it says. With no `time`, the key is judged at its own."""
    data, signature = signed.draft.statement, signed.signature
    try:
        answer = read_answer(signed.draft)
    except BadInput as error:
        return Fault(path=path, problem=error.problems[0])
    if answer.gate != gate:
        return Fault(path=path, problem=f"it is filed under {gate}, but is a statement for {answer.gate}.")
    allowed = keygen.allowed_key(data, signature, gate, name=answer.signer, listed=signers.text)
    fingerprint = allowed or keygen.signing_key(data, signature, gate)
    if fingerprint is None:
        keygen.require_working()
        return Fault(path=path, problem=_why_bad(data, signature, gate))
    doubt = signers.doubt(answer.signer, fingerprint, gate, time or answer.signed_at)
    if doubt and doubt.kind == "unlisted":
        return Fault(path=path, problem=f"{doubt.problem}.")
    if not allowed:
        raise CannotRun(
            f"ssh-keygen refuses a true signature by the listed key {fingerprint}. {keygen.NEEDED}"
        )
    signer = Signer(name=answer.signer, fingerprint=fingerprint)
    return Checked(path, signed, answer, signer, signers.person(fingerprint), doubt)


def _why_bad(data: bytes, signature: bytes, gate: str) -> str:
    as_written = data.replace(b"\r\n", b"\n"), signature.replace(b"\r\n", b"\n")
    if as_written != (data, signature) and keygen.signing_key(*as_written, gate):
        return (
            "bad signature: only the line endings differ, converted to CRLF. Convert the files of its folder "
            "back to LF, and keep gates/.gitattributes so that git leaves them alone."
        )
    return "bad signature: the statement was altered, or the signature was made for another one."
