"""A project's `gates/` folder.

    allowed_signers, revoked_keys
    signed/GATE/ID/statement.json, statement.json.sig
    blind/TEST.READER.json

A statement and its signature arrive together, by the rename of their folder, and are never changed.
"""

import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from sgh_build.errors import BadInput
from sgh_build.files.atomic import TEMPORARY_PREFIX, write_atomic
from sgh_build.files.digests import digest_bytes
from sgh_build.files.names import children
from sgh_build.files.reading import MIB, decode_text, read_bytes
from sgh_build.gates.signers import Signers, parse_signers
from sgh_build.project import Project

ALLOWED = "allowed_signers"
REVOKED = "revoked_keys"
STATEMENT = "statement.json"
SIGNATURE = "statement.json.sig"

MAX_STATEMENT_BYTES = 16 * MIB
MAX_LIST_BYTES = 1 * MIB


def read_signers(project: Project, auditors_list: Path | None = None) -> Signers:
    """The project's revocations hold against an auditor's list too, since they can only take trust away."""
    allowed, revoked = auditors_list or project.gates / ALLOWED, project.gates / REVOKED
    listed = read_text(allowed) if auditors_list else _text_if_any(allowed)
    return parse_signers(listed, str(allowed), _text_if_any(revoked), str(revoked))


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path, limit=MAX_LIST_BYTES), str(path), way_out="Save it as UTF-8.")


def append_line(project: Project, name: str, line: str) -> None:
    keep_line_ends(project)
    lines = _text_if_any(project.gates / name).splitlines()
    if line not in lines:
        write_atomic(project.gates / name, "".join(f"{it}\n" for it in (*lines, line)).encode())


def statement_folders(project: Project) -> Iterator[Path]:
    """Whatever stands where a statement's folder should. The name of its parent is the gate."""
    signed = project.gates / "signed"
    for gate in children(signed) if signed.exists() else ():
        entries = children(gate) if gate.is_dir() else [gate]
        yield from (entry for entry in entries if not entry.name.startswith(TEMPORARY_PREFIX))


def add_statement(project: Project, gate: str, statement: bytes, signature: bytes) -> Path:
    """File a statement that someone has signed. Whether it counts is decided each time that it is read."""
    keep_line_ends(project)
    folder = project.gates / "signed" / gate / digest_bytes(statement)[:16]
    if folder.exists():
        return folder
    staged = folder.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))
    try:
        write_atomic(staged / STATEMENT, statement)
        write_atomic(staged / SIGNATURE, signature)
        staged.rename(folder)
    except OSError as error:
        raise BadInput(
            f"{folder}: cannot be written ({error.strerror}). Check it, then sign again."
        ) from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return folder


def write_private(project: Project, name: str, data: bytes) -> Path:
    """A file in `private/`, which git is told to pass over."""
    if not (ignore := project.private / ".gitignore").exists():
        write_atomic(ignore, b"*\n")
    write_atomic(project.private / name, data)
    return project.private / name


def keep_line_ends(project: Project) -> None:
    """Git on Windows would otherwise convert them on checkout, and so break every signature."""
    if not (attributes := project.gates / ".gitattributes").exists():
        write_atomic(attributes, b"* -text\n")


def _text_if_any(path: Path) -> str:
    return read_text(path) if path.exists() else ""
