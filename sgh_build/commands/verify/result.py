"""What an audit found, and what it left unchecked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from pydantic import Field, computed_field

from sgh_build.base.errors import CannotRun, CheckFailed, SghError
from sgh_build.base.text import counted
from sgh_build.base.values import Model
from sgh_build.gates.result import Fault, GateReport
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Lock

Depth: TypeAlias = Literal["quick", "default", "full"]
Check: TypeAlias = Literal["regenerated", "recomputed", "hashed", "declared"]

_FAULTS_EXPLAINED = 100


class CheckedCounts(Model):
    """How thoroughly the artefacts of one kind were checked."""

    regenerated: int = Field(0, description="Made again by their generator.")
    recomputed: int = Field(0, description="Worked out again from pixels or from the rule.")
    hashed: int = Field(0, description="Only held to their recorded digest.")
    declared: int = Field(0, description="Only read from a table.")


class Audit(Model):
    """The result of `verify` on a project."""

    format: Literal["sgh-build/audit/1"] = Field("sgh-build/audit/1", alias="schema")
    depth: Depth = Field(description="How much was worked out again.")
    faults: list[Fault] = Field(description="What is wrong, each with its file.")
    unchecked: list[str] = Field(description="Checks that could not run. With any, the audit has not passed.")
    notes: list[str] = Field(description="Worth knowing, but no fault.")
    checked: dict[str, CheckedCounts] = Field(description="By kind of artefact.")
    checks: CheckReport | None = Field(description="As the lock records them. Null if it could not be read.")
    gates: GateReport | None = Field(description="Null if the manifest or the lock could not be read.")
    lock: Lock | None = Field(None, exclude=True)

    @computed_field(description="No fault and nothing unchecked. It does not mean approved.")  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.faults and not self.unchecked

    @computed_field(description="One line, with the state of the gates.")  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        if self.faults:
            state = f"FAILED with {counted(len(self.faults), 'fault')}"
        elif self.unchecked:
            state = f"INCOMPLETE: {counted(len(self.unchecked), 'check')} could not run"
        else:
            state = "PASSED"
        return (
            f"{state} at the {self.depth} depth. "
            f"{self.gates.summary if self.gates else 'Gates: not checked.'}"
        )

    @property
    def exit_code(self) -> int:
        return CheckFailed.exit_code if self.faults else CannotRun.exit_code if self.unchecked else 0


@dataclass
class AuditFindings:
    """What an audit has found so far."""

    faults: list[Fault] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    redone: set[str] = field(default_factory=set)
    """The labels of the steps that were carried out again."""
    rewritten: set[str] = field(default_factory=set)
    """The text files of the build that were written again from the data."""

    @property
    def has_few_faults(self) -> bool:
        """Whether it is still worth opening a file only to say how it differs."""
        return len(self.faults) < _FAULTS_EXPLAINED

    def fault(self, path: str, problem: str) -> None:
        self.faults.append(Fault(path=path, problem=problem))

    @contextmanager
    def from_errors(self, path: str) -> Iterator[None]:
        """Record an expected error of the block as a fault of `path`, or as unchecked, and go on."""
        try:
            yield
        except CannotRun as error:
            self.unchecked += error.problems
        except SghError as error:
            for problem in error.problems:
                self.fault(path, problem.rpartition(f"{path}: ")[2])
