"""The driver that compares: it carries steps out again, and hands on the results that are on record."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from sgh_build.base.differences import differences
from sgh_build.base.errors import CannotRun, SghError
from sgh_build.base.files.checksums import readable_digests
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import listed
from sgh_build.base.values import Model
from sgh_build.commands.verify.integrity import FileDigests
from sgh_build.commands.verify.mismatches import Refits, mismatches
from sgh_build.commands.verify.result import AuditFindings, Depth
from sgh_build.parts.declaration import GeneratorPart, Part
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.checks.twins import SearchTwins
from sgh_build.pipeline.context import Identify
from sgh_build.pipeline.driver import Driver, Work, succeeded
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.library_versions import installed_version
from sgh_build.pipeline.steps import Step
from sgh_build.pipeline.steps.encode import Draw, Encode
from sgh_build.pipeline.steps.masks import TraceMask
from sgh_build.pipeline.steps.measure import ApplyFit, Compare, Measure
from sgh_build.pipeline.steps.prepare import ReferenceLibrary
from sgh_build.pipeline.steps.realism import CompareWithReal
from sgh_build.pipeline.steps.screen import Search
from sgh_build.pipeline.workers import Workers
from sgh_build.report import REPORT
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.step_results import (
    FitRecord,
    GeneratedImage,
    MeasuredValues,
    PartRecord,
    Result,
    ScreenRecord,
    StoredImage,
)

R = TypeVar("R", bound=Model)


class AuditDriver(Driver):
    """Carries steps out again, and reports where a result differs from the lock's.

    Later steps get the recorded result, so that the files they make can be compared byte for byte.
    """

    def __init__(
        self,
        store: Store,
        workers: Workers,
        *,
        project: Project,
        lock: Lock,
        hashed: FileDigests,
        depth: Depth,
        options: Options,
        findings: AuditFindings,
    ) -> None:
        super().__init__(store, workers)
        self._lock_name, self._lock, self._hashed = project.settled_lock.name, lock, hashed
        self._depth, self._options, self._findings = depth, options, findings
        self._chosen_or_excluded = {
            pick.id for pick in lock.selection.finals
        } | lock.selection.excluded.keys()
        self._outputs = {
            digest: name for name, digest in lock.outputs.items() if not hashed.is_left_out(name)
        }
        generated = [
            *(step.image.file_sha256 for step in lock.steps.values() if isinstance(step, GeneratedImage)),
            *(final.image.file_sha256 for final in lock.finals if final.recipe),
        ]
        self._left_out = set(lock.outputs.values()).intersection(generated) - self._outputs.keys()
        """The digests of generated images that may be real, whose files a clone lacks."""
        self._withheld_libraries: dict[str, bool] = {}
        self._refits = Refits(store)
        self.unavailable: set[str] = set()
        """Parts that cannot run here as they ran for the build."""
        self.near_misses: dict[str, Result] = {}
        """By label: the fresh results that differ from the record, but inside the tolerance."""

    def digests(self, paths: Sequence[Path]) -> list[str | None]:
        new = [path for path in paths if path not in self._hashed.digests]
        self._hashed.digests.update(zip(new, readable_digests(new, self._options.jobs), strict=True))
        return [self._hashed.digests[path] for path in paths]

    def image(self, stored: StoredImage) -> ImageFile:
        """Later steps read the build's own files, as they are now."""
        name = self._outputs.get(stored.file_sha256, "")
        digest = self._hashed.digest(name)
        return ImageFile(self._hashed.build[name], digest) if digest else super().image(stored)

    def _results_of(self, title: str, steps: Sequence[Step[R]], work: Work) -> list[R]:
        new = {step.label: step for step in steps if step.label not in self.results}
        due = [step for step in new.values() if self._is_due(step)]
        outcomes = dict(zip((step.label for step in due), self.compute(title, due, work), strict=True))
        settled = {label: self._compare(step, outcomes.get(label)) for label, step in new.items()}
        return cast("list[R]", [settled.get(step.label) or self.results[step.label] for step in steps])

    def _on_record(self, step: Step[Any]) -> Result | None:
        result = self._lock.steps.get(step.label)
        return result if isinstance(result, step.gives) else None

    def _is_due(self, step: Step[Any]) -> bool:
        stored = self._on_record(step)
        if step.uses and not self._may_run(step.uses.part):
            return False
        if self._hashed.withheld and self._holds_withheld(step):
            return False
        if stored is None:
            return True
        if step.about.kind == "picture" and self._hashed.is_left_out(step.about.name):
            return False
        if self._left_out and any(image.sha256 in self._left_out for image in _candidates_read(step)):
            return False
        if isinstance(step, Identify) and isinstance(stored, PartRecord):
            return stored.version == step.part.version and self._may_run(step.part)
        if step.uses and step.uses.part.name in self.unavailable:
            return False
        if isinstance(step, CompareWithReal) and step.source.part.name in self.unavailable:
            return False
        is_unchosen = step.about.kind == "candidate" and step.about.name not in self._chosen_or_excluded
        # Applying a fit is mere arithmetic, so it is redone for every candidate.
        return self._depth == "full" or not is_unchosen or isinstance(step, ApplyFit)

    def _holds_withheld(self, value: object) -> bool:
        """Whether a step holds an image that the auditor lacks, at any depth. It can read no other."""
        if isinstance(value, ImageFile):
            return value.path in self._hashed.withheld
        if isinstance(value, ReferenceLibrary):  # Thousands of steps share one.
            if value.key not in self._withheld_libraries:
                self._withheld_libraries[value.key] = self._holds_withheld(value.references)
            return self._withheld_libraries[value.key]
        if is_dataclass(value):
            value = [getattr(value, field.name) for field in fields(value)]
        elif isinstance(value, dict):
            value = list(value.values())
        return isinstance(value, list | tuple) and any(map(self._holds_withheld, value))

    def _may_run(self, part: Part) -> bool:
        if not isinstance(part, GeneratorPart) or part.needs == "nothing":
            return True
        return self._depth == "full" if part.needs == "models" else self._options.allow_commands

    def _compare(self, step: Step[Any], outcome: Model | SghError | None) -> Result:
        stored, fresh = self._on_record(step), cast("Result | SghError | None", outcome)
        if stored is None:
            if step.about.kind != "picture" or REPORT.name not in self.unavailable:
                self._findings.fault(self._lock_name, f"there is no record of this step: {step.label}.")
            if fresh is None or isinstance(fresh, SghError):
                raise fresh or CannotRun(
                    f"Nothing after {step.about} was checked: at this depth it is not made again."
                )
            return fresh
        if isinstance(step, Identify) and isinstance(stored, PartRecord):
            self._compare_part(step, stored, fresh)
        elif fresh is not None:
            self._compare_result(step, stored, fresh)
        if isinstance(stored, GeneratedImage) and stored.recipe != step.key:
            self._fault(step, "it was made from other parameters or references than the manifest gives")
        return stored

    def _compare_result(self, step: Step[Any], stored: Result, fresh: Result | SghError) -> None:
        try:
            [result] = succeeded([fresh])
            problems = mismatches(step, stored, result, self)
            drift = [] if problems else self._refits.drift(step, stored, result)
        except CannotRun as error:
            self._findings.unchecked += error.problems
            return
        except SghError as error:
            self._fault(step, f"it cannot be worked out again: {str(error).rstrip('.')}")
            return
        self._findings.redone.add(step.label)
        for problem in problems:
            self._fault(step, problem)
        for problem in drift:
            self._report_drift(step, problem)
        has_tolerance = isinstance(result, MeasuredValues | ScreenRecord | FitRecord)
        if has_tolerance and result != stored and not (problems or drift):
            self.near_misses[step.label] = result

    def _report_drift(self, step: Step[Any], problem: str) -> None:
        """Another version of a library may fit otherwise. The stored fit is then not faulted, nor trusted."""
        libraries = step.uses.part.depends_on if step.uses else ()
        recorded = self._lock.all_versions
        if other := [name for name in libraries if recorded.get(name) != installed_version(name)]:
            self._findings.unchecked.append(f"{step.label}: {problem}. Try with the lock's {listed(other)}.")
        else:
            self._fault(step, problem)

    def _compare_part(self, step: Identify, stored: PartRecord, fresh: Result | SghError | None) -> None:
        part, declared = step.part, step.declared()
        if stored.version != part.version:
            why = f"the lock names version {stored.version}, and this is version {part.version}"
        elif isinstance(fresh, SghError):
            why = str(fresh).rstrip(".")
        elif isinstance(fresh, PartRecord) and fresh.models != stored.models:
            roles = sorted({role for role, _ in fresh.models.items() ^ stored.models.items()})
            why = f"the models here are not those that the lock names ({listed(roles)})"
        else:
            why = ""
        if why:
            self.unavailable.add(part.name)
            self._findings.unchecked.append(f"Nothing from {part.name} was worked out again: {why}.")
        if stored.version == part.version:
            for difference in differences(
                *(record.model_dump(exclude={"models"}) for record in (stored, declared))
            ):
                self._fault(step, difference.tell("on record", "by the manifest"))

    def _fault(self, step: Step[Any], problem: str) -> None:
        self._findings.fault(step.about.file or self._lock_name, f"{step.label}: {problem}.")


def _candidates_read(step: Step[Any]) -> list[ImageFile]:
    match step:
        case SearchTwins():
            return [candidate.image for candidate in (*step.subjects.references, *step.library.references)]
        case Search():
            return [step.subject.image]
        case Encode() | Draw():
            return [step.source.image]
        case TraceMask():
            return [step.candidate.image]
        case Measure():
            return [step.image]
        case CompareWithReal():
            return [candidate.image for candidate in step.own.images]
        case Compare():
            return [step.first, step.second]
    return []


class FreshResultsDriver(Driver):
    """Hands on the fresh results instead, to see whether the rule would choose the same with them."""

    def __init__(self, audit: AuditDriver) -> None:
        super().__init__(audit.store, audit.workers)
        self._audit = audit
        self._given = audit.results | audit.near_misses

    def digests(self, paths: Sequence[Path]) -> list[str | None]:
        return self._audit.digests(paths)

    def image(self, stored: StoredImage) -> ImageFile:
        return self._audit.image(stored)

    def _results_of(self, title: str, steps: Sequence[Step[R]], work: Work) -> list[R]:
        due = [step for step in steps if step.label not in self._given or self._follows_from_values(step)]
        outcomes = dict(
            zip((step.label for step in due), succeeded(self.compute(title, due, work)), strict=True)
        )
        return cast("list[R]", [outcomes.get(step.label) or self._given[step.label] for step in steps])

    def _follows_from_values(self, step: Step[Any]) -> bool:
        return isinstance(step, ApplyFit) and step.configured.part.name not in self._audit.unavailable
