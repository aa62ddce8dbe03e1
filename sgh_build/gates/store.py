"""Reading and writing a project's `gates/` folder, and what is kept for it in `private/`.

    gates/allowed_signers, revoked_keys
    gates/signed/GATE/ID/statement.json, statement.json.sig, annex.json
    gates/signed/GATE/ID/sitting.json, sitting.json.sig, statements.json
    gates/notes/ID.json, twins/PIXELS.json, twins/compared/ID.json, blind/TEST.READER.json
    private/blind-TEST.json, rejections/signed/GATE/ID/, rejections/images/PIXELS.png

The files of a statement or a sitting arrive together, by the rename of their folder, and are never changed.
No signature is checked here.
"""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.reading import MIB, check_size, children, decode_text, portable_name, read_bytes
from sgh_build.base.files.writing import TEMPORARY_PREFIX, keep_out_of_git, write_atomic
from sgh_build.base.project import Project
from sgh_build.base.values import Model
from sgh_build.gates.blind_test import BlindAnswers, BlindKey, BlindScore, score
from sgh_build.gates.result import Note
from sgh_build.gates.signers import Signers, parse_signers
from sgh_build.gates.statement import Answer, Draft, SignedDraft, read_answer
from sgh_build.study.records.lock import parse_record, read_record, record_bytes

ALLOWED = "allowed_signers"
REVOKED = "revoked_keys"
SIGNED = "signed"
STATEMENT = "statement.json"
SIGNATURE = "statement.json.sig"
ANNEX = "annex.json"
SITTING = "sitting.json"
SITTING_SIGNATURE = "sitting.json.sig"
STATEMENTS = "statements.json"
REJECTIONS = "rejections"
"""The folder in `private/` that holds a copy of each rejection."""

_MAX_STATEMENT_BYTES = 16 * MIB
_MAX_SITTING_BYTES = 256 * MIB
"""For the statements of a sitting together. Each takes about 1.6 kB."""
_MAX_LIST_BYTES = 1 * MIB


class _StatementTexts(Model):
    statement: str
    annex: str


class _SittingStatements(Model):
    """A `statements.json`: the statements of a sitting, as the texts whose UTF-8 bytes it lists."""

    statements: list[_StatementTexts]


def read_signers(project: Project, auditors_list: Path | None = None) -> Signers:
    """Read the project's list of signers, or an auditor's in its place.

    The project's revocations apply to an auditor's list too, since they can only take trust away.
    """
    allowed, revoked = auditors_list or project.gates / ALLOWED, project.gates / REVOKED
    listed = read_text(allowed) if auditors_list else _text_if_any(allowed)
    return parse_signers(listed, str(allowed), _text_if_any(revoked), str(revoked))


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path, limit=_MAX_LIST_BYTES), str(path), way_out="Save it as UTF-8.")


def append_line(project: Project, name: str, line: str) -> None:
    """Add a line to the list `name` in `gates/`, unless it is there already."""
    _prepare_folder(project)
    lines = _text_if_any(project.gates / name).splitlines()
    if line not in lines:
        write_atomic(project.gates / name, "".join(f"{text}\n" for text in (*lines, line)).encode())


def statement_folders(root: Path) -> Iterator[Path]:
    """Yield each statement's folder below `root`, and any stray file in the place of one.

    The name of a folder's parent is the gate that it is filed under.
    """
    signed = root / SIGNED
    for gate in children(signed) if signed.exists() else ():
        entries = children(gate) if gate.is_dir() else [gate]
        yield from (entry for entry in entries if not entry.name.startswith(TEMPORARY_PREFIX))


def read_signed(folder: Path) -> list[SignedDraft]:
    """Read one statement, or those of one sitting. Raise `BadInput` if the folder holds anything else."""
    names = {file.name for file in children(folder)} if folder.is_dir() else set()
    is_sitting = names == {SITTING, SITTING_SIGNATURE, STATEMENTS}
    if not is_sitting and names - {ANNEX} != {STATEMENT, SIGNATURE}:
        raise BadInput(
            f"expected a folder of just {STATEMENT}, {SIGNATURE} and {ANNEX}, "
            f"or of {SITTING}, {SITTING_SIGNATURE} and {STATEMENTS}."
        )
    files = {name: read_bytes(folder / name, limit=_limit(name)) for name in names}
    if not is_sitting:
        return [SignedDraft(Draft(files[STATEMENT], files.get(ANNEX)), files[SIGNATURE])]
    return [
        SignedDraft(
            Draft(texts.statement.encode(), texts.annex.encode()), files[SITTING_SIGNATURE], files[SITTING]
        )
        for texts in parse_record(_SittingStatements, files[STATEMENTS], STATEMENTS).statements
    ]


def unchecked_answers(root: Path, *, mentioning: str = "") -> Iterator[tuple[Path, str, Answer]]:
    """Yield the folder, digest and content of each readable statement, whoever signed it.

    To save parsing thousands, those whose text and annex lack the words `mentioning` are passed over.
    """
    words = mentioning.encode()
    for folder in statement_folders(root):
        with suppress(BadInput):
            for draft in (signed.draft for signed in read_signed(folder)):
                if words in draft.statement or words in (draft.annex or b""):
                    yield folder, draft.digest, read_answer(draft)


def add_statement(project: Project, gate: str, signed: SignedDraft) -> Path:
    """Store a statement and return its folder. Whether it counts is decided whenever it is read."""
    return add_statements(project, [(gate, signed)])[0]


def add_statements(project: Project, statements: Iterable[tuple[str, SignedDraft]]) -> list[Path]:
    """Store statements, each given with its gate, and return the folders. Those of a sitting share one."""
    _prepare_folder(project)
    return _write_statements(project.gates, statements)


def keep_statements(project: Project, statements: Iterable[tuple[str, SignedDraft]]) -> None:
    """Copy statements, each given with its gate, into `private/`, so that their deletion is noticed."""
    keep_out_of_git(project.private)
    _write_statements(project.private / REJECTIONS, statements)


def add_note(project: Project, note: Note) -> None:
    data = record_bytes(note)
    write_atomic(project.gates / "notes" / f"{digest_bytes(data)[:16]}.json", data)


def read_notes(project: Project) -> list[Note]:
    return [read_record(Note, file) for file in _json_files(project.gates / "notes")]


def save_blind_key(project: Project, key: BlindKey) -> Path:
    return write_private(project, _blind_key_name(key.test), record_bytes(key))


def record_score(project: Project, name: str, answers: BlindAnswers, source: Path) -> BlindScore:
    """Score and store a reader's answers to a blind test of the project `name`.

    Their first attempt stands, since they may have heard the result since.
    """
    key_file = project.private / _blind_key_name(answers.test)
    if not key_file.exists():
        raise BadInput(
            f"{source}: the key to this test, {key_file}, is not here. Import it where the test was made."
        )
    key = read_record(BlindKey, key_file)
    if key.project != name:
        raise BadInput(f"{source}: this test is of the project '{key.project}', not of '{name}'.")
    if len(answers.guesses) != len(key.truths) or any(
        guess.category >= len(key.categories) for guess in answers.guesses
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
    """Read the results of the blind tests of the project `name`."""
    scores = (read_record(BlindScore, file) for file in _json_files(project.gates / "blind"))
    return [result for result in scores if result.project == name]


def write_private(project: Project, name: str, data: bytes) -> Path:
    """Write a file into `private/`, which git ignores, and return its path."""
    keep_out_of_git(project.private)
    write_atomic(project.private / name, data)
    return project.private / name


def _limit(name: str) -> int:
    return _MAX_SITTING_BYTES if name == STATEMENTS else _MAX_STATEMENT_BYTES


def _write_statements(root: Path, statements: Iterable[tuple[str, SignedDraft]]) -> list[Path]:
    by_signature: dict[tuple[str, bytes], list[SignedDraft]] = {}
    for gate, signed in statements:
        by_signature.setdefault((gate, signed.sitting or signed.draft.statement), []).append(signed)
    return [_write_folder(root / SIGNED / gate, _files_of(own)) for (gate, _), own in by_signature.items()]


def _files_of(statements: list[SignedDraft]) -> dict[str, bytes]:
    """Return the files of one statement or sitting. The folder is named by the digest of the first."""
    first = statements[0]
    if first.sitting is None:
        annex = {} if first.draft.annex is None else {ANNEX: first.draft.annex}
        return {STATEMENT: first.draft.statement, SIGNATURE: first.signature, **annex}
    texts = [
        _StatementTexts(statement=draft.statement.decode(), annex=(draft.annex or b"").decode())
        for draft in sorted((signed.draft for signed in statements), key=lambda draft: draft.digest)
    ]
    return {
        STATEMENTS: record_bytes(_SittingStatements(statements=texts)),
        SITTING: first.sitting,
        SITTING_SIGNATURE: first.signature,
    }


def _write_folder(parent: Path, files: dict[str, bytes]) -> Path:
    folder = parent / digest_bytes(next(iter(files.values())))[:16]
    if folder.exists():
        return folder
    for name, data in files.items():
        check_size(len(data), str(folder / name), limit=_limit(name))
    staged = folder.with_name(TEMPORARY_PREFIX + secrets.token_hex(8))
    try:
        for name, data in files.items():
            write_atomic(staged / name, data)
        staged.rename(folder)
    except OSError as error:
        raise BadInput(
            f"{folder}: cannot be written ({error.strerror}). Check it, then try again."
        ) from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return folder


def _prepare_folder(project: Project) -> None:
    # Git on Windows would otherwise convert line ends on checkout, and so break every signature.
    _write_if_missing(project.gates / ".gitattributes", b"* -text\n")
    # `ssh-keygen -Y verify -r` refuses every key if the list of revoked ones is missing.
    _write_if_missing(project.gates / REVOKED, b"")


def _write_if_missing(path: Path, data: bytes) -> None:
    if not path.exists():
        write_atomic(path, data)


def _text_if_any(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _json_files(folder: Path) -> list[Path]:
    return [file for file in children(folder) if file.suffix == ".json"] if folder.exists() else []


def _blind_key_name(test: str) -> str:
    return f"blind-{test}.json"
