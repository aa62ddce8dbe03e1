"""The lock: the digest of every input and output of a build, and the result of every step between."""

from typing import Final, Literal

from pydantic import Field

from sgh_build.manifest.model import Manifest
from sgh_build.records.checks import Caveat, KeptOut
from sgh_build.records.history import History
from sgh_build.records.provenance import Provenance
from sgh_build.records.results import Result
from sgh_build.rule.result import Selection
from sgh_build.values import Model, Sha256

_FORMAT: Final = "sgh-build/lock/2"


class Inputs(Model):
    """By path, relative to the manifest."""

    tables: dict[str, Sha256] = Field(
        description="Of the cells, so that saving a table anew changes nothing."
    )
    files: dict[str, Sha256 | None] = Field(description="Of the bytes. Null for a file that was not there.")


class Lock(Model):
    """One build. It has no times, host names or paths of its own making, and never depends on signatures."""

    format: Literal["sgh-build/lock/1", "sgh-build/lock/2"] = Field(_FORMAT, alias="schema")
    versions: dict[str, str] = Field(description="Of sgh-build and the libraries that it ran on.")
    wording: int = Field(1, ge=1, description="The version of the report's pages, apart from their data.")
    manifest: Manifest = Field(description="As it reads after `extends`.")
    history: History | None = Field(None, description="Null if neither it nor its protocol is frozen.")
    inputs: Inputs
    selection: Selection
    finals: list[Provenance]
    faults: list[str] = Field(description="Checks that the finals fail. With any, nothing can be packaged.")
    kept_out: list[KeptOut] = []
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
