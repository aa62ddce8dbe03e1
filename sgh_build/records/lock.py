"""The lock: the digest of every input and output of a build, and the result of every step between."""

from typing import Literal

from pydantic import Field

from sgh_build.manifest.model import Manifest
from sgh_build.records.history import History
from sgh_build.records.provenance import Provenance
from sgh_build.records.results import Result
from sgh_build.rule.result import Selection
from sgh_build.values import Model, Sha256


class Inputs(Model):
    """By path, relative to the manifest."""

    tables: dict[str, Sha256] = Field(
        description="Of the cells, so that saving a table anew changes nothing."
    )
    files: dict[str, Sha256 | None] = Field(description="Of the bytes. Null for a file that was not there.")


class Lock(Model):
    """One build. It has no times, host names or paths of its own making, and never depends on signatures."""

    format: Literal["sgh-build/lock/1"] = Field("sgh-build/lock/1", alias="schema")
    versions: dict[str, str] = Field(description="Of sgh-build and the libraries that it ran on.")
    manifest: Manifest = Field(description="As it reads after `extends`.")
    history: History | None = Field(None, description="Null if neither it nor its protocol is frozen.")
    inputs: Inputs
    selection: Selection
    finals: list[Provenance]
    faults: list[str] = Field(description="Checks that the finals fail. With any, nothing can be packaged.")
    outputs: dict[str, Sha256] = Field(description="By path, relative to the build folder.")
    steps: dict[str, Result]
