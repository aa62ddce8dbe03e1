"""A project's `gates/` folder.

    allowed_signers, revoked_keys
    signed/GATE/ID/statement.json, statement.json.sig, annex.json
    notes/ID.json, twins/PIXELS.json, blind/TEST.READER.json

A statement's files arrive together, by the rename of their folder, and are never changed.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.reading import MIB, children, decode_text, portable_name, read_bytes
from sgh_build.base.files.writing import TEMPORARY_PREFIX, keep_out_of_git, write_atomic
from sgh_build.base.project import Project
from sgh_build.gates.blind_test import BlindAnswers, BlindKey, BlindScore, score
from sgh_build.gates.result import Note
from sgh_build.gates.signers import Signers, parse_signers
from sgh_build.gates.statement import Answer, Draft, SignedDraft, read_answer
from sgh_build.study.records.lock import read_record, record_bytes

ALLOWED = "allowed_signers"
REVOKED = "revoked_keys"
SIGNED = "signed"
STATEMENT = "statement.json"
SIGNATURE = "statement.json.sig"
ANNEX = "annex.json"
REJECTIONS = "rejections"
"""The folder in `private/` that holds copies of them."""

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
    _prepare(project)
    lines = _text_if_any(project.gates / name).splitlines()
    if line not in lines:
        write_atomic(project.gates / name, "".join(f"{it}\n" for it in (*lines, line)).encode())


def statement_folders(root: Path) -> Iterator[Path]:
    """Whatever stands where a statement's folder should, below `root`. The name of its parent is the gate."""
    signed = root / SIGNED
    for gate in children(signed) if signed.exists() else ():
        entries = children(gate) if gate.is_dir() else [gate]
        yield from (entry for entry in entries if not entry.name.startswith(TEMPORARY_PREFIX))


def read_signed(folder: Path) -> SignedDraft:
    """The files of one statement. A folder that holds anything else raises `BadInput`."""
    names = {file.name for file in children(folder)} if folder.is_dir() else set()
    if names - {ANNEX} != {STATEMENT, SIGNATURE}:
        raise BadInput(f"expected a folder of just {STATEMENT}, {SIGNATURE} and {ANNEX}.")
    files = {name: read_bytes(folder / name, limit=MAX_STATEMENT_BYTES) for name in names}
    return SignedDraft(Draft(files[STATEMENT], files.get(ANNEX)), files[SIGNATURE])


def unchecked_answers(root: Path) -> Iterator[tuple[Path, str, Answer]]:
    """The folder, digest and content of each readable statement below `root`, whoever signed it."""
    for folder in statement_folders(root):
        with suppress(BadInput):
            draft = read_signed(folder).draft
            yield folder, draft.digest, read_answer(draft)


def add_statement(project: Project, gate: str, signed: SignedDraft) -> Path:
    """File a statement that someone has signed. Whether it counts is decided each time that it is read."""
    _prepare(project)
    return _write_statement(project.gates, gate, signed)


def keep_statement(project: Project, gate: str, signed: SignedDraft) -> None:
    keep_out_of_git(project.private)
    _write_statement(project.private / REJECTIONS, gate, signed)


def add_note(project: Project, note: Note) -> None:
    data = record_bytes(note)
    write_atomic(project.gates / "notes" / f"{digest_bytes(data)[:16]}.json", data)


def read_notes(project: Project) -> list[Note]:
    folder = project.gates / "notes"
    return (
        [read_record(Note, file) for file in children(folder) if file.suffix == ".json"]
        if folder.exists()
        else []
    )


def write_private(project: Project, name: str, data: bytes) -> Path:
    """A file in `private/`, which git is told to pass over."""
    keep_out_of_git(project.private)
    write_atomic(project.private / name, data)
    return project.private / name


def _write_statement(root: Path, gate: str, signed: SignedDraft) -> Path:
    folder = root / SIGNED / gate / signed.draft.digest[:16]
    if folder.exists():
        return folder
    staged = folder.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))
    files = {STATEMENT: signed.draft.statement, SIGNATURE: signed.signature, ANNEX: signed.draft.annex}
    try:
        for name, data in files.items():
            if data is not None:
                write_atomic(staged / name, data)
        staged.rename(folder)
    except OSError as error:
        raise BadInput(
            f"{folder}: cannot be written ({error.strerror}). Check it, then try again."
        ) from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return folder


def _prepare(project: Project) -> None:
    # Git on Windows would otherwise convert line ends on checkout, and so break every signature.
    _write_if_missing(project.gates / ".gitattributes", b"* -text\n")
    # `ssh-keygen -Y verify -r` refuses every key if the list of revoked ones is missing.
    _write_if_missing(project.gates / REVOKED, b"")


def _write_if_missing(path: Path, data: bytes) -> None:
    if not path.exists():
        write_atomic(path, data)


def _text_if_any(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def save_key(project: Project, key: BlindKey) -> Path:
    return write_private(project, _key_name(key.test), record_bytes(key))


def record_score(project: Project, name: str, answers: BlindAnswers, source: Path) -> BlindScore:
    """Score a reader's answers. Their first attempt stands, since they may have heard the result since."""
    key_file = project.private / _key_name(answers.test)
    if not key_file.exists():
        raise BadInput(
            f"{source}: the key to this test, {key_file}, is not here. Import it where the test was made."
        )
    key = read_record(BlindKey, key_file)
    if key.project != name:
        raise BadInput(f"{source}: this test is of the project '{key.project}', not of '{name}'.")
    if len(answers.guesses) != len(key.truths) or any(
        it.category >= len(key.categories) for it in answers.guesses
    ):
        raise BadInput(f"{source}: these answers do not fit the test. Ask the reader to save them again.")
    result = score(key, answers)
    path = project.gates / "blind" / f"{key.test}.{portable_name(answers.reader.casefold())}.json"
    if path.exists() and read_record(BlindScore, path) != result:
        raise CheckFailed(
            f"{source}: {answers.reader} has answered this test before, and that attempt stands. "
            "For another, write a new test."
        )
    write_atomic(path, record_bytes(result))
    return result


def read_scores(project: Project, name: str) -> list[BlindScore]:
    folder = project.gates / "blind"
    files = [it for it in children(folder) if it.suffix == ".json"] if folder.exists() else []
    return [result for it in files if (result := read_record(BlindScore, it)).project == name]


def _key_name(test: str) -> str:
    return f"blind-{test}.json"
