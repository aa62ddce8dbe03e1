"""The lock: the digest of every input and output of a build, and the result of every step between."""

import json
from pathlib import Path
from typing import Final, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import MIB, read_bytes
from sgh_build.base.project import Project
from sgh_build.base.values import Model, Sha256
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.card import CardFigures
from sgh_build.study.records.checks import Caveat, KeptOut
from sgh_build.study.records.exposure import Exposure
from sgh_build.study.records.history import History
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import Result
from sgh_build.study.rule.result import Selection

R = TypeVar("R", bound=BaseModel)

MAX_RECORD_BYTES = 512 * MIB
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


class Lock(Model):
    """One build. It has no times, host names or paths of its own making, and never depends on signatures."""

    format: Literal["sgh-build/lock/1", "sgh-build/lock/2"] = Field(_FORMAT, alias="schema")
    versions: dict[str, str] = Field(description="Of sgh-build and the libraries that it ran on.")
    outside_parts: dict[str, OutsidePart] = Field(
        {}, exclude_if=lambda parts: not parts, description="By the part's name. Left out if there are none."
    )
    wording: int = Field(1, ge=1, description="The version of the report's pages, apart from their data.")
    manifest: Manifest = Field(description="As it reads after `extends`.")
    history: History | None = Field(None, description="Null if neither it nor its protocol is frozen.")
    inputs: Inputs
    selection: Selection
    finals: list[Provenance]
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
    steps: dict[str, Result]

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier release wrote it, whose steps and texts this one cannot retrace."""
        return self.format != _FORMAT

    @property
    def all_versions(self) -> dict[str, str]:
        """The versions of sgh-build, its libraries and the outside parts' distributions, by name."""
        return self.versions | {part.distribution: part.version for part in self.outside_parts.values()}


def record_bytes(record: BaseModel) -> bytes:
    """Write a record as JSON. Keys are not sorted: the order of categories and filters has meaning."""
    return (json.dumps(record.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n").encode()


def parse_record(model: type[R], data: bytes, name: str) -> R:
    """Parse JSON as a record, or raise `BadInput` with the places at which the file `name` does not fit."""
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        raise BadInput(
            *(
                f"{name}: does not fit its schema at {'.'.join(map(str, problem['loc'])) or 'the top'}: "
                f"{problem['msg']}."
                for problem in error.errors()[:_PROBLEMS_SHOWN]
            )
        ) from error


def read_record(model: type[R], path: Path) -> R:
    return parse_record(model, read_bytes(path, limit=MAX_RECORD_BYTES), str(path))


def read_lock(project: Project) -> Lock:
    """Read a project's lock, or raise `BadInput` if there is none or it is damaged."""
    if not project.lock.exists():
        raise BadInput(f"{project.lock}: there is no build yet. Run: sgh-build build {project.manifest}")
    return read_record(Lock, project.lock)
