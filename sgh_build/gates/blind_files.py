"""Where blind tests are kept: keys in `private/`, and scores in `gates/blind/`."""

from pathlib import Path

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.files.atomic import write_atomic
from sgh_build.files.names import children, portable_name
from sgh_build.gates.blind import BlindAnswers, BlindKey, BlindScore, score
from sgh_build.gates.store import write_private
from sgh_build.project import Project
from sgh_build.records.storage import read_record, record_bytes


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
