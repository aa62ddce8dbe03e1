"""The lock: the digest of every input and output of a build, and the result of every step between."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import MIB, read_bytes
from sgh_build.base.memory import collector_paused
from sgh_build.base.project import Project
from sgh_build.base.values import Model, Sha256
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.card import CardFigures
from sgh_build.study.records.checks import Caveat, KeptOut
from sgh_build.study.records.exposure import Exposure
from sgh_build.study.records.history import History
from sgh_build.study.records.lock_tables import (
    RecordTable,
    final_tables,
    finals_from,
    step_tables,
    steps_from,
)
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import Result
from sgh_build.study.rule.result import StoredSelection

R = TypeVar("R", bound=BaseModel)

MAX_RECORD_BYTES = 512 * MIB
MAX_PLAIN_STEPS = 5_000
"""A lock with more steps holds them and its finals as tables."""
_MAX_UNFOLDED_BYTES = 4 * MAX_RECORD_BYTES
_TABLES_START = b',\n"final_tables":'
_FORMAT: Final = "sgh-build/lock/2"
_PROBLEMS_SHOWN = 10
# These go into a command that an auditor may paste.
_PIP_WORD = r"^[A-Za-z0-9][A-Za-z0-9._+!-]*$"


class Inputs(Model):
    """By path, relative to the manifest."""

    tables: dict[str, Sha256] = Field(
        description="Of the cells, so that saving a table anew changes nothing."
    )
    files: dict[str, Sha256 | None] = Field(description="Of the bytes. Null for a file that was not there.")


class OutsidePart(Model):
    """A part that another package adds, and that is needed to build or audit the study."""

    distribution: str = Field(pattern=_PIP_WORD, description="The package to install.")
    version: str = Field(pattern=_PIP_WORD, description="That package's version.")
    metrics: list[str] = Field(description="The metrics that the part gives.")


class LockHead(Model):
    """All of a lock but its finals and steps, which take most of the time to read."""

    format: Literal["sgh-build/lock/1", "sgh-build/lock/2"] = Field(_FORMAT, alias="schema")
    versions: dict[str, str] = Field(description="Of sgh-build and the libraries that it ran on.")
    outside_parts: dict[str, OutsidePart] = Field(
        {}, exclude_if=lambda parts: not parts, description="By the part's name. Left out if there are none."
    )
    wording: int = Field(1, ge=1, description="The version of the report's pages, apart from their data.")
    manifest: Manifest = Field(description="As it reads after `extends`.")
    history: History | None = Field(None, description="Null if neither it nor its protocol is frozen.")
    inputs: Inputs
    selection: StoredSelection
    faults: list[str] = Field(description="Checks that the finals fail. With any, nothing can be packaged.")
    kept_out: list[KeptOut] = []
    exposure: Exposure | None = Field(None, description="Null if no reference has a file.")
    card: CardFigures | None = Field(
        None, exclude_if=lambda card: card is None, description="Left out unless the package has a card."
    )
    known_copies: dict[Sha256, str] = Field(
        {}, description="The entries of `KNOWN_COPIES.txt` for this study's images."
    )
    limits: list[Caveat] = Field([], description="Those of the report.")
    outputs: dict[str, Sha256] = Field(description="By path, relative to the build folder.")

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release wrote it, whose steps and texts this one cannot retrace."""
        return self.format != _FORMAT

    @property
    def all_versions(self) -> dict[str, str]:
        """The versions of sgh-build, its libraries and the outside parts' distributions, by name."""
        return self.versions | {part.distribution: part.version for part in self.outside_parts.values()}


class Lock(LockHead):
    """One build. It has no times, host names or paths of its own making, and never depends on signatures."""

    finals: list[Provenance]
    steps: dict[str, Result]


class LockFile(LockHead):
    """One build. It has `finals` and `steps`, or with over 5,000 steps `final_tables` and `step_tables`."""

    finals: list[Provenance] | None = None
    steps: dict[str, Result] | None = Field(None, description="By label.")
    final_tables: list[RecordTable] | None = Field(
        None,
        description="Under `values`, `details` and `screens`, a text such as `candidate: tissue` stands for "
        "what that step gave for the final's id.",
    )
    step_tables: list[RecordTable] | None = Field(
        None, description="A record with only `same_as` gave the result of the step with that label."
    )


def lock_bytes(lock: Lock) -> bytes:
    """Write a lock as JSON: indented, or if it is large as tables, with one line for each record."""
    if len(lock.steps) <= MAX_PLAIN_STEPS:
        return record_bytes(lock)
    with collector_paused():
        head = lock.model_dump(mode="json", exclude={"finals", "steps"})
        tables = {
            "final_tables": final_tables(lock.finals, lock.steps),
            "step_tables": step_tables(lock.steps),
        }
        entries = [
            *(f'"{key}":{_in_lines(value, 2)}' for key, value in head.items()),
            *(f'"{key}":{_in_lines(list(map(dict, value)), 3)}' for key, value in tables.items()),
        ]
    return ("{\n" + ",\n".join(entries) + "\n}\n").encode()


_in_one_line = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _in_lines(value: object, depth: int) -> str:
    """Return JSON in which each item down to `depth` starts a line."""
    if depth and value and isinstance(value, dict):
        items = (f"{_in_one_line(key)}:{_in_lines(item, depth - 1)}" for key, item in value.items())
        return "{\n" + ",\n".join(items) + "\n}"
    if depth and value and isinstance(value, list):
        return "[\n" + ",\n".join(_in_lines(item, depth - 1) for item in value) + "\n]"
    return _in_one_line(value)


def record_bytes(record: BaseModel) -> bytes:
    """Write a record as JSON. Keys are not sorted: the order of categories and filters has meaning."""
    return (json.dumps(record.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n").encode()


def parse_record(model: type[R], data: bytes, name: str) -> R:
    """Parse JSON as a record, or raise `BadInput` with the places at which the file `name` does not fit."""
    with _fitting_schema(name):
        return model.model_validate_json(data)


@contextmanager
def _fitting_schema(name: str, *keys: str) -> Iterator[None]:
    """Turn a block's `ValueError` about the file `name`, or its part at `keys`, into `BadInput`."""
    try:
        yield
    except ValueError as error:
        problems = (
            [((*keys, *problem["loc"]), problem["msg"]) for problem in error.errors()[:_PROBLEMS_SHOWN]]
            if isinstance(error, ValidationError)
            else [(keys, str(error))]
        )
        raise BadInput(
            *(
                f"{name}: does not fit its schema at {'.'.join(map(str, place)) or 'the top'}: {problem}."
                for place, problem in problems
            )
        ) from error


def read_record(model: type[R], path: Path) -> R:
    return parse_record(model, read_bytes(path, limit=MAX_RECORD_BYTES), str(path))


def read_lock(project: Project) -> Lock:
    """Read a project's lock, or raise `BadInput` if there is none or it is damaged."""
    if not project.lock.exists():
        raise BadInput(f"{project.lock}: there is no build yet. Run: sgh-build build {project.manifest}")
    return read_lock_file(project.lock)


def read_lock_file(path: Path) -> Lock:
    """Read the lock at a path, or raise `BadInput`."""
    return parse_lock(read_bytes(path, limit=MAX_RECORD_BYTES), str(path))


def parse_lock(data: bytes, name: str) -> Lock:
    """Parse a lock in either of its forms, or raise `BadInput` about the file `name`."""
    with collector_paused():
        file = parse_record(LockFile, data, name)
        fields = {key: value for key, value in file if value is not None}
        if file.final_tables is not None and file.step_tables is not None:
            tables = [*fields.pop("final_tables"), *fields.pop("step_tables")]
            if sum(table.unfolded_size for table in tables) > _MAX_UNFOLDED_BYTES:
                raise BadInput(
                    f"{name}: written out, its tables are over the limit of {_MAX_UNFOLDED_BYTES // MIB:,} "
                    "MiB. Split the study."
                )
            if file.finals is not None or file.steps is not None:
                raise BadInput(f"{name}: a lock with tables has no `finals` or `steps`. Build again.")
            with _fitting_schema(name, "step_tables"):
                fields["steps"] = steps_from(file.step_tables)
            with _fitting_schema(name, "final_tables"):
                return Lock.model_construct(finals=finals_from(file.final_tables, fields["steps"]), **fields)
        with _fitting_schema(name):
            return Lock.model_validate({"schema": fields.pop("format"), **fields})


def read_lock_head(model: type[R], path: Path) -> R:
    """Read the keys of a lock that `model` has, which cannot be its finals or steps.

    The tables of a large lock are not parsed. Raises `BadInput` if those keys cannot be read.
    """
    # The tables come last, and no JSON text holds a line break.
    head, tables, _ = read_bytes(path, limit=MAX_RECORD_BYTES).partition(_TABLES_START)
    with _fitting_schema(str(path)):
        return model.model_validate_json(head + b"}" if tables else head, extra="ignore")
