"""Whether the masks that would ship with a candidate were taken from a real field."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from sgh_build.base.errors import Problems
from sgh_build.base.text import listed
from sgh_build.generators import CartoonParameters
from sgh_build.pipeline.checks import verdict
from sgh_build.pipeline.images import ImageFile, StudyImage
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.pipeline.steps import About
from sgh_build.pipeline.steps.masks import DigestMask, TraceMask, trace_masks
from sgh_build.screens.masks import FIT, MASKS, MEASURABLE_FROM, TOO_MANY, TOO_SMALL, TRACE, cells_for_each
from sgh_build.study.manifest import LABEL_MAP
from sgh_build.study.records.checks import INHERITED_LAYOUT, CheckResult, Checks
from sgh_build.study.records.step_results import MeasuredValues, detail

_WITH_REAL_LAYOUT = ("single-donor", "mosaic")
_WITHOUT_REAL_LAYOUT = ("procedural-layout", "bag")
_LEAST_SERIOUS_FIRST = ("passed", "not measurable", "allowed", "failed")


@dataclass
class MaskChecker:
    """Holds masks to `inherited-layout`: by what is declared, and by the references' masks and pixels."""

    image_set: ImageSet
    most_finals: int
    """Only the finals' masks are searched for, so this sets how much work each may take."""
    _searched: dict[str, dict[str, CheckResult]] = field(default_factory=dict)
    """By candidate, then by mask."""

    def masks_of(self, candidate: StudyImage) -> dict[str, ImageFile]:
        """Return the masks that would ship with a candidate. Raise `BadInput` if a file is missing."""
        study = self.image_set.context.study
        if candidate.made and candidate.label_map and LABEL_MAP in (study.manifest.package.masks or {}):
            return {LABEL_MAP: candidate.label_map}
        return self._open(study.candidates[candidate.id].masks)

    def search(self, candidates: Sequence[StudyImage]) -> None:
        """Compare the masks of some candidates with the references and with the references' own masks."""
        context = self.image_set.context
        digests = [
            DigestMask(about=candidate.about, name=name, mask=mask)
            for candidate in candidates
            if candidate.id not in self._searched and not self._is_drawn(candidate)
            for name, mask in self.masks_of(candidate).items()
        ]
        if not digests:
            return
        forms = context.driver.resolve("Reading masks", digests)
        Problems(chain.from_iterable(map(self._why_unusable, digests, forms))).raise_any()
        library, by_id = self.image_set.screening_library(), {image.id: image for image in candidates}
        study = context.study
        traces = [
            TraceMask(
                about=step.about,
                configured=context.configured(MASKS),
                name=step.name,
                mask=step.mask,
                candidate=by_id[step.about.name],
                library=library,
                most_cells=cells_for_each(self.most_finals * len(study.manifest.package.masks or ())),
            )
            for step in digests
        ]
        scores = context.driver.resolve("Tracing masks", traces, trace_masks)
        for step, form, traced in zip(traces, forms, scores, strict=True):
            self._searched.setdefault(step.about.name, {})[step.name] = self._verdict(step, form, traced)

    def applied_to(self, checks: Checks, candidate: StudyImage) -> Checks:
        """Return an image's checks, with `inherited-layout` as serious as its masks make it."""
        results = [*self._searched.get(candidate.id, {}).values(), *self._declared(candidate)]
        if not results:
            return checks
        if INHERITED_LAYOUT in checks:
            results.insert(0, checks[INHERITED_LAYOUT])
        worst = max(results, key=lambda result: _LEAST_SERIOUS_FIRST.index(result.outcome))
        evidence = (result.evidence for result in results if result.outcome == worst.outcome)
        return checks | {
            INHERITED_LAYOUT: worst.model_copy(update={"evidence": ", and ".join(filter(None, evidence))})
        }

    def _is_drawn(self, candidate: StudyImage) -> bool:
        """Whether its label map is the cartoon's, which is drawn from a seed alone."""
        generator = self.image_set.context.study.candidates[candidate.id].generator
        return bool(
            generator and isinstance(generator.local, CartoonParameters) and generator.local.uses_cartoon
        )

    def _declared(self, candidate: StudyImage) -> Iterator[CheckResult]:
        """Yield a failure if the candidate has masks, and is declared to take its layout from real fields."""
        study = self.image_set.context.study
        if not study.manifest.package.masks or self._is_drawn(candidate):
            return
        row = study.candidates[candidate.id]
        names = list(self.masks_of(candidate) if candidate.made else row.masks)
        kind = (candidate.made and candidate.made.provenance) or study.manifest.arms[row.arm].provenance
        if names and (kind in _WITH_REAL_LAYOUT or (candidate.donors and kind not in _WITHOUT_REAL_LAYOUT)):
            source = listed(candidate.donors) or "real fields"
            evidence = f"it ships with the mask {listed(names)}, and its layout is declared to be that of"
            yield verdict(INHERITED_LAYOUT, study.manifest, row.arm, evidence=f"{evidence} {source} ({kind})")

    def _verdict(self, step: TraceMask, digested: MeasuredValues, traced: MeasuredValues) -> CheckResult:
        study, mask = self.image_set.context.study, f"its mask {step.name}"
        form, fit = detail(digested.details, "form", str), traced.values[FIT]
        evidence = unmeasurable = ""
        if form in self._real_forms:
            evidence = f"{mask} has the outlines of the mask of {self._real_forms[form]}"
        elif source := detail(traced.details, "source", str):
            evidence = f"{mask} follows the tissue of {source}"
        elif traced.missing.get(TRACE) == TOO_MANY:
            unmeasurable = f"{TOO_MANY} for {mask}, so only a whole reference's mask could be found"
        elif traced.missing.get(TRACE) == TOO_SMALL:
            unmeasurable = f"{TOO_SMALL} to show a part of {mask}"
        elif form and traced.values[TRACE] is None:
            unmeasurable = f"no reference is large enough to be compared with {mask}"
        elif form and (fit is None or fit < MEASURABLE_FROM):
            unmeasurable = f"{mask} follows even its own image too loosely to be traced to a real field"
        arm = study.candidates[step.candidate.id].arm
        return verdict(INHERITED_LAYOUT, study.manifest, arm, evidence=evidence, unmeasurable=unmeasurable)

    @cached_property
    def _real_forms(self) -> dict[str, str]:
        """By the form of each of the references' own masks, the reference."""
        context = self.image_set.context
        steps = [
            DigestMask(about=About("reference", row.id, row.masks[name]), name=name, mask=mask)
            for row in context.study.references.values()
            for name, mask in self._open(row.masks).items()
        ]
        results = context.driver.resolve("Reading the references' masks", steps)
        forms = (detail(result.details, "form", str) for result in results)
        return {form: step.about.name for step, form in zip(steps, forms, strict=True) if form}

    def _open(self, paths: Mapping[str, str]) -> dict[str, ImageFile]:
        files = self.image_set.context.files(paths.values())
        Problems(
            f"{path}: this mask is not there, or cannot be read. Correct its path, or leave the cell blank."
            for path, file in files.items()
            if file is None
        ).raise_any()
        return {name: file for name, path in paths.items() if (file := files[path])}

    def _why_unusable(self, step: DigestMask, digested: MeasuredValues) -> Iterator[str]:
        canvas = self.image_set.context.study.manifest.canvas
        mask, wanted = f"The mask {step.name} of {step.about.name}", f"{canvas.width}×{canvas.height}"
        if digested.details.get("size") != wanted:
            yield f"{mask} is {digested.details.get('size')}, and its image is {wanted}. Give it that size."
        if digested.details.get("is_picture"):
            yield f"{mask} is a grey picture: most pixels differ from the next. Name a file of class numbers."
