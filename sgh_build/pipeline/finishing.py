"""From chosen candidates to the files that ship: encoded, overlaid, measured, screened and checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from sgh_build.errors import BadInput
from sgh_build.manifest.pool import heldout_references
from sgh_build.parts.declaration import OverlayPart
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.deciding import Decision
from sgh_build.pipeline.image_steps import Draw, Encode
from sgh_build.pipeline.measuring import instruments_for
from sgh_build.pipeline.sample import Sample
from sgh_build.pipeline.step import About, Tool
from sgh_build.pipeline.verdicts import verdict
from sgh_build.records.checks import COPY, TWINS, UNSCREENED_REFERENCES, Checks, failed
from sgh_build.records.folder import image_name
from sgh_build.records.results import Drawn, ScreenRecord, Stored
from sgh_build.rule.result import Pick
from sgh_build.screens.regions import REGIONS
from sgh_build.screens.windows import WINDOWS
from sgh_build.values import listed

EVIDENCE = ("pale_fraction", "detail", "seam_ratio", "nuclei_per_mm2", "ring_fraction")
"""Measured on every final and held-out field, whatever the rule names, for signers to compare."""


@dataclass
class Final:
    pick: Pick
    source: Sample
    original: Stored
    """Without overlays."""
    shipped: Stored
    drawn: list[tuple[Tool[OverlayPart], Drawn]] = field(default_factory=list)
    screens: dict[str, ScreenRecord] = field(default_factory=dict)
    checks: Checks = field(default_factory=dict)

    @property
    def may_be_real(self) -> bool:
        """Whether it is a copy, or could be one of real tissue that was not searched."""
        return bool(failed(self.checks).keys() & {COPY, UNSCREENED_REFERENCES})

    def sample(self, bench: Bench) -> Sample:
        """The pixels that ship."""
        return replace(
            self.source,
            about=_about(bench, self.pick),
            image=bench.driver.image(self.shipped),
            pixel_sha256=self.shipped.pixel_sha256,
        )

    def faults(self) -> Iterator[str]:
        name = f"Slot {self.pick.slot} ({self.pick.id})"
        for tool, drawn in self.drawn:
            if not drawn.marks:
                yield (
                    f"{name} should carry {tool.part.name}, and none could be drawn: {drawn.summary} "
                    "Swap it out."
                )
        for check, evidence in failed(self.checks).items():
            subject = "The build" if check == UNSCREENED_REFERENCES else name
            yield f"{subject} fails the check '{check}': {evidence}."


def finish(decision: Decision) -> list[Final]:
    bench, shelf = decision.shelf.bench, decision.shelf
    picks = decision.selection.finals
    if bare := [pick for pick in picks if pick.id not in shelf.candidates]:
        raise BadInput(
            "A build needs the files of the finals, and the tables name none for "
            f"{', '.join(it.id for it in bare)}. "
            "Add a `file` column. `select`, `diff` and `gates` run on the tables alone."
        )
    finals = list(_encoded(bench, [(pick, shelf.candidates[pick.id]) for pick in picks]))
    _draw_overlays(bench, finals)
    _measure_evidence(decision, finals)
    _screen(decision, finals)
    _check(decision, finals)
    return finals


def _screen(decision: Decision, finals: Sequence[Final]) -> None:
    bench, checker = decision.shelf.bench, decision.measurements.checker
    requests = [(final, setup.part) for final in finals for setup in bench.study.setups.screens]
    records = checker.screen([(final.sample(bench), part) for final, part in requests])
    for (final, part), record in zip(requests, records, strict=True):
        final.screens[part.name] = record
    # The build folder also holds these, and must keep a copy among them out of git.
    originals = [final.source for final in finals if final.source.overlaid]
    generated = [sample for sample in decision.shelf.candidates.values() if _may_copy(bench, sample)]
    checker.screen([(sample, part) for sample in (*originals, *generated) for part in (REGIONS, WINDOWS)])


def _may_copy(bench: Bench, sample: Sample) -> bool:
    """Whether its generator can have seen real tissue: in references, a model or a program."""
    generator = bench.study.candidates[sample.id].generator
    return generator is not None and (generator.part.reads_references or generator.part.needs != "nothing")


def _check(decision: Decision, finals: Sequence[Final]) -> None:
    study, twins, checker = decision.study, decision.twins, decision.measurements.checker
    twins.search(final.source for final in finals)
    slots = {final.pick.id: final.pick.slot for final in finals}
    for final in finals:
        name, arm = final.pick.id, study.candidates[final.pick.id].arm
        others = sorted((slots[other], other) for other in twins.found.get(name, ()) if other in slots)
        named = listed(f"slot {slot} ({other})" for slot, other in others)
        final.checks = checker.checks(final.sample(decision.shelf.bench))
        # An overlay changes the pixels, and must not hide what they were drawn on.
        if COPY not in failed(final.checks) and checker.is_copy(final.source):
            final.checks[COPY] = checker.checks(final.source)[COPY]
        final.checks[TWINS] = verdict(
            TWINS,
            study.manifest,
            arm,
            evidence=named and f"it shows the same tissue as {named}",
            unmeasurable=twins.unmeasurable.get(name, ""),
        )
        final.checks[UNSCREENED_REFERENCES] = verdict(
            UNSCREENED_REFERENCES, study.manifest, arm, evidence=checker.unscreened
        )


def _about(bench: Bench, pick: Pick) -> About:
    return About("final", pick.id, bench.study.project.name_of(image_name(pick.slot)))


def _encoded(bench: Bench, chosen: Sequence[tuple[Pick, Sample]]) -> Iterator[Final]:
    um_per_px = bench.study.manifest.canvas.um_per_px
    steps = [
        Encode(about=_about(bench, pick), source=source, um_per_px=um_per_px, role=role)
        for pick, sample in chosen
        for role, source in (("png", sample), ("overlaid png", sample.overlaid))
        if source and not source.made
    ]
    results = bench.driver.resolve("Writing finals", steps)
    stored = {(step.about.name, step.role): result for step, result in zip(steps, results, strict=True)}
    for pick, sample in chosen:
        original = sample.made.image if sample.made else stored[pick.id, "png"]
        yield Final(pick, sample, original, shipped=stored.get((pick.id, "overlaid png"), original))


def _draw_overlays(bench: Bench, finals: Sequence[Final]) -> None:
    for setup in bench.study.setups.overlays:
        categories = bench.study.manifest.overlays[setup.part.name].categories
        carriers = [it for it in finals if it.pick.category in categories and not it.source.overlaid]
        samples = [final.sample(bench) for final in carriers]
        steps = [Draw(about=sample.about, tool=bench.tool(setup.part), source=sample) for sample in samples]
        results = bench.driver.resolve(f"Drawing {setup.part.name}", steps)
        for final, step, drawn in zip(carriers, steps, results, strict=True):
            final.shipped = drawn.image
            final.drawn.append((step.tool, drawn))


def _measure_evidence(decision: Decision, finals: Sequence[Final]) -> None:
    instruments = instruments_for(EVIDENCE)
    heldout = decision.shelf.library(heldout_references(decision.study), lambda _: instruments)
    requests = [(it, EVIDENCE) for it in heldout.references] + [
        (it.source, (*EVIDENCE, "layout_iou") if it.source.label_map else EVIDENCE) for it in finals
    ]
    decision.measurements.take(requests, "Measuring finals")
