"""`gates add-signer` and `gates revoke`: changing whose keys a project trusts."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.project import Project
from sgh_build.gates import ssh, store
from sgh_build.gates.answer_file import AnswerFile, read_answer_file
from sgh_build.gates.definition import NAME, gates_of, namespace
from sgh_build.gates.result import Signer
from sgh_build.gates.signers import PublicKey, parse_key
from sgh_build.gates.statement import SIGNER_NAME
from sgh_build.study.manifest import Manifest
from sgh_build.study.manifest.reading import unknown_name_message


def add_signer(
    project: Project,
    manifest: Manifest,
    *,
    name: str,
    key: PublicKey,
    gates: Sequence[str],
    until: date | None = None,
) -> Signer:
    """Let `key` sign `gates` as `name`, through the end of the day `until` in UTC.

    A gate that the manifest has dropped can be named if it was rejected, so that the rejection can be lifted.
    """
    answers = (answer for _, _, answer in store.unchecked_answers(project.gates))
    rejected = sorted({answer.gate for answer in answers if answer.decision == "reject"})
    known = list(dict.fromkeys([*gates_of(manifest), *filter(NAME.fullmatch, rejected)]))
    return add_key(project, known, name=name, key=key, gates=gates, until=until)


def add_key(
    project: Project, known: list[str], *, name: str, key: PublicKey, gates: Sequence[str], until: date | None
) -> Signer:
    """Add a key to `allowed_signers` for `gates`, each of which must be among `known`.

    `known` is all that can be signed: a manifest's gates, or a protocol's exceptions.
    """
    signers = store.read_signers(project)
    problems = Problems(unknown_name_message("gate", gate, known) for gate in gates if gate not in known)
    if not gates:
        problems.append(f"Say which gates this key may sign: {', '.join(known)}.")
    if not re.fullmatch(SIGNER_NAME, name):
        problems.append(
            f"{name!r} cannot be a signer's name. Use an e-mail address, or a word without spaces."
        )
    if key.fingerprint in signers.revoked:
        problems.append(f"The key {key.fingerprint} is revoked. Ask the signer for a new one.")
    if owner := signers.other_owner(key, name):
        problems.append(f"The key {key.fingerprint} is that of {owner}. Each person needs their own.")
    problems.raise_any()
    options = f'namespaces="{",".join(namespace(gate) for gate in known if gate in gates)}"'
    if until:
        options += f',valid-before="{until.isoformat().replace("-", "")}235959Z"'
    store.append_line(project, store.ALLOWED, f"{name} {options} {key}")
    return Signer(name=name, fingerprint=key.fingerprint)


def revoke(project: Project, who: str) -> list[Signer]:
    """Revoke the key with this fingerprint, or every key of this name. Its approvals stop counting.

    The key stays in `allowed_signers`, so that its statements can still be told from forgeries.
    """
    listed = store.read_signers(project).listed
    chosen = {
        line.key: line.names for line in listed if who == line.key.fingerprint or who in line.names.split(",")
    }
    if not chosen:
        known = dict.fromkeys(word for line in listed for word in (line.names, line.key.fingerprint))
        raise BadInput(
            f"{project.gates / store.ALLOWED}: {unknown_name_message('name or fingerprint', who, known)}"
        )
    for key, names in chosen.items():
        store.append_line(project, store.REVOKED, f"{key} {names}")
    return [Signer(name=names, fingerprint=key.fingerprint) for key, names in chosen.items()]


def read_public_key(path: Path) -> PublicKey:
    """Read a key from a `.pub` file, PuTTYgen's public key file or a review page's answers."""
    if path.suffix.lower() == ".json":
        answers = read_answer_file(path)
        if not isinstance(answers, AnswerFile) or answers.public_key is None:
            raise BadInput(f"{path}: it holds no key. Name the file whose name begins with signed-answers.")
        return parse_key(answers.public_key)
    text = store.read_text(path)
    if "PRIVATE KEY" in text or text.startswith("PuTTY-User-Key-File"):
        raise BadInput(f"{path}: this is a private key, which only its owner may hold. Name the .pub file.")
    try:
        key = parse_key(ssh.from_rfc4716(text) if "BEGIN SSH2 PUBLIC KEY" in text else text)
    except ValueError as error:
        raise BadInput(f"{path}: {error}. Name the .pub file that ssh-keygen wrote.") from error
    if not ssh.is_readable(str(key)):
        raise BadInput(f"{path}: ssh-keygen cannot read this key. Is it cut short? Ask for the file again.")
    return key
