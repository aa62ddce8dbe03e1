"""The driver that compares: it carries steps out again, and hands on the results that are on record."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, cast

from sgh_build.base.differences import differences
from sgh_build.base.errors import CannotRun, SghError
from sgh_build.base.files.checksums import readable_digests
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import show
from sgh_build.base.values import Model
from sgh_build.commands.verify.integrity import FileDigests
from sgh_build.commands.verify.result import AuditFindings, Depth
from sgh_build.parts.declaration import GeneratorPart, Part
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.checks.twins import SearchTwins
from sgh_build.pipeline.context import Identify
from sgh_build.pipeline.driver import Driver, Work, attempt, succeeded
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.library_versions import versions
from sgh_build.pipeline.steps import Step, content_key
from sgh_build.pipeline.steps.generate import Generate
from sgh_build.pipeline.steps.measure import ApplyFit, Compare, Measure
from sgh_build.pipeline.steps.screen import Search
from sgh_build.pipeline.workers import Workers
from sgh_build.report import REPORT
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.step_results import (
    FitRecord,
    GeneratedImage,
    MatchRecord,
    MeasuredValues,
    OverlaidImage,
    PartRecord,
    Result,
    ScreenRecord,
    StoredImage,
    UnreadableImage,
)

# Scores, shares and other details are no metrics, so no instrument states a tolerance for them.
_DETAIL_TOLERANCE = 0.01
_DIFFERENCES_SHOWN = 5


def mismatches(step: Step[Any], stored: Result, fresh: Result, driver: Driver) -> list[str]:
    """Each way in which the two differ by more than their tolerance."""
    match stored, fresh, step:
        case UnreadableImage(), UnreadableImage(), _:
            return []
        case StoredImage(), StoredImage(), _:
            return list(_pixels(stored, fresh))
        case GeneratedImage(), GeneratedImage(), Generate():
            return list(_made(step, stored, fresh, driver))
        case OverlaidImage(), OverlaidImage(), _:
            return [*_pixels(stored.image, fresh.image), *_json(stored, fresh, exclude={"image"})]
        case FitRecord(), FitRecord(), _:
            return _fits(stored, fresh)
        case MeasuredValues(), MeasuredValues(), _ if step.uses:
            return list(_values(step.uses.part, stored, fresh))
        case ScreenRecord(), ScreenRecord(), Search():
            return list(_screens(step, stored, fresh))
    return _json(stored, fresh)


def _json(stored: Result, fresh: Result, **chosen: Any) -> list[str]:
    one, other = (result.model_dump(mode="json", **chosen) for result in (stored, fresh))
    found = list(differences(one, other, within=_DETAIL_TOLERANCE))[:_DIFFERENCES_SHOWN]
    return [difference.tell("on record", "when worked out again") for difference in found]


def _pixels(stored: StoredImage, fresh: StoredImage) -> Iterator[str]:
    if stored.pixel_sha256 != fresh.pixel_sha256:
        yield "made again, it has other pixels than those on record"


def _made(step: Generate, stored: GeneratedImage, fresh: GeneratedImage, driver: Driver) -> Iterator[str]:
    if stored.image.pixel_sha256 != fresh.image.pixel_sha256:
        generator = step.tool.start(step.tool.part.create)
        remade = Driver.image(driver, fresh.image).pixels()
        if not generator.same_image(driver.image(stored.image).pixels(), remade):
            yield from _pixels(stored.image, fresh.image)
    if (stored.label_map and stored.label_map.pixel_sha256) != (
        fresh.label_map and fresh.label_map.pixel_sha256
    ):
        yield "made again, it has another label map"
    yield from _json(stored, fresh, exclude={"image", "label_map", "recipe"})


def _values(part: Part, stored: MeasuredValues, fresh: MeasuredValues) -> Iterator[str]:
    yield from _numbers(part, stored, fresh)
    yield from _json(stored, fresh, exclude={"values"})


def _numbers(part: Part, stored: MeasuredValues, fresh: MeasuredValues) -> Iterator[str]:
    for metric in part.metrics:
        one, other = stored.values.get(metric.name), fresh.values[metric.name]
        apart = (
            one != other
            if one is None or other is None
            else abs(one - other) > Decimal(str(metric.tolerance))
        )
        if apart:
            yield (
                f"{metric.name} is {show(one)} on record, and {show(other)} when worked out again "
                f"(tolerance {metric.tolerance:g})"
            )
    if stored.values.keys() != fresh.values.keys():
        yield "the record does not hold the metrics that this instrument gives"


def _screens(step: Search, stored: ScreenRecord, fresh: ScreenRecord) -> Iterator[str]:
    yield from _values(step.tool.part, stored.measured, fresh.measured)
    yield from _json(stored, fresh, include={"references", "screened_share", "failure"})
    for match in _without_counterpart(fresh.matches, stored.matches):
        yield (
            f"it finds {'a copy of' if match.is_copy else 'a match with'} {match.reference} that is not "
            "on record"
        )
    for match in _without_counterpart(stored.matches, fresh.matches):
        yield f"it does not find the recorded match with {match.reference}"
    # The nearest innocent places only illustrate, and an approximate search may find others on another CPU.
    known = {reference.id for reference in step.library.references}
    if any(it.reference not in known or it.fails or it.is_copy for it in stored.nearest):
        yield "one of the nearest places on record is a finding, or is in no reference"


def _without_counterpart(matches: Sequence[MatchRecord], others: Sequence[MatchRecord]) -> list[MatchRecord]:
    def same(one: MatchRecord, other: MatchRecord) -> bool:
        (x, y, width, height), (left, top, wide, high) = one.candidate_box, other.candidate_box
        overlap = x < left + wide and left < x + width and y < top + high and top < y + height
        alike = (one.reference, one.is_copy, one.fails) == (other.reference, other.is_copy, other.fails)
        return alike and overlap and abs(one.score - other.score) <= _DETAIL_TOLERANCE

    return [match for match in matches if not any(same(match, other) for other in others)]


def _fits(stored: FitRecord, fresh: FitRecord) -> list[str]:
    """Only their plain numbers. Axes may point either way, so the rest is judged by what the fits give."""
    plain = {
        name for fit in (stored.fit, fresh.fit) for name, it in fit.items() if isinstance(it, int | float)
    }
    return _json(stored, fresh, include={"fit": plain})


def drift(step: ApplyFit, stored: MeasuredValues, refit: FitRecord, driver: Driver) -> list[str]:
    """Where a new fit on the same references judges an image otherwise than the stored one."""
    fresh = replace(step, fitted=refit).run(driver.store)
    return [f"by a new fit on the same references, {it}" for it in _numbers(step.tool.part, stored, fresh)]


R = TypeVar("R", bound=Model)


class AuditDriver(Driver):
    """Handing on the recorded result keeps what follows exact, so the files can be compared byte for byte."""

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
        self._in_question = {pick.id for pick in lock.selection.finals} | lock.selection.excluded.keys()
        self._outputs = {
            digest: name for name, digest in lock.outputs.items() if not hashed.is_left_out(name)
        }
        generated = (
            step.image.file_sha256 for step in lock.steps.values() if isinstance(step, GeneratedImage)
        )
        self._left_out = set(lock.outputs.values()).intersection(generated) - self._outputs.keys()
        """The digests of generated images that may be real, whose files a clone lacks."""
        self._refits: dict[str, FitRecord] = {}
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

    def _settle(self, title: str, steps: Sequence[Step[R]], work: Work) -> list[R]:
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
        is_loser = step.about.kind == "candidate" and step.about.name not in self._in_question
        # Applying a fit is mere arithmetic, so it is redone for every candidate.
        return self._depth == "full" or not is_loser or isinstance(step, ApplyFit)

    def _may_run(self, part: Part) -> bool:
        needs = part.needs if isinstance(part, GeneratorPart) else "nothing"
        return {"nothing": True, "models": self._depth == "full", "commands": self._options.allow_commands}[
            needs
        ]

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
        problems = fresh if isinstance(fresh, SghError) else attempt(mismatches, step, stored, fresh, self)
        if isinstance(problems, CannotRun):
            self._findings.unchecked += problems.problems
        elif isinstance(problems, SghError):
            self._fault(step, f"it cannot be worked out again: {str(problems).rstrip('.')}")
        else:
            self._findings.redone.add(step.label)
            if not problems and isinstance(step, ApplyFit) and isinstance(stored, MeasuredValues):
                refit = self._refits.get(step.fitted_key)
                self._report_drift(step, drift(step, stored, refit, self) if refit else [])
            if isinstance(stored, FitRecord) and isinstance(fresh, FitRecord):
                self._refits[content_key(stored.fit)] = fresh
                self._report_drift(step, problems)
            else:
                for problem in problems:
                    self._fault(step, problem)
            if (
                not problems
                and fresh != stored
                and isinstance(fresh, MeasuredValues | ScreenRecord | FitRecord)
            ):
                self.near_misses[step.label] = fresh

    def _report_drift(self, step: Step[Any], problems: list[str]) -> None:
        """Another scikit-learn may fit otherwise, so then the stored fit is neither faulted nor trusted."""
        ours = versions(models=False).get("scikit-learn")
        for problem in problems:
            if self._lock.versions.get("scikit-learn") == ours:
                self._fault(step, problem)
            else:
                self._findings.unchecked.append(f"{step.label}: {problem}. Try with the lock's scikit-learn.")

    def _compare_part(self, step: Identify, stored: PartRecord, fresh: Result | SghError | None) -> None:
        part, declared = step.part, step.declared()
        if stored.version != part.version:
            why = f"the lock names version {stored.version}, and this is version {part.version}"
        elif isinstance(fresh, SghError):
            why = str(fresh).rstrip(".")
        elif isinstance(fresh, PartRecord) and fresh.models != stored.models:
            why = "the models here are not those that the lock names"
        else:
            why = ""
        if why:
            self.unavailable.add(part.name)
            self._findings.unchecked.append(f"Nothing from {part.name} was worked out again: {why}.")
        if stored.version == part.version:
            for difference in differences(*(it.model_dump(exclude={"models"}) for it in (stored, declared))):
                self._fault(step, difference.tell("on record", "by the manifest"))

    def _fault(self, step: Step[Any], problem: str) -> None:
        self._findings.fault(step.about.file or self._lock_name, f"{step.label}: {problem}.")


def _candidates_read(step: Step[Any]) -> list[ImageFile]:
    match step:
        case SearchTwins():
            return [sample.image for sample in step.library.references]
        case Search():
            return [step.subject.image]
        case Measure():
            return [step.image]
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

    def _settle(self, title: str, steps: Sequence[Step[R]], work: Work) -> list[R]:
        due = [step for step in steps if step.label not in self._given or self._follows_from_values(step)]
        outcomes = dict(
            zip((step.label for step in due), succeeded(self.compute(title, due, work)), strict=True)
        )
        return cast("list[R]", [outcomes.get(step.label) or self._given[step.label] for step in steps])

    def _follows_from_values(self, step: Step[Any]) -> bool:
        return isinstance(step, ApplyFit) and step.tool.part.name not in self._audit.unavailable
