"""One final as the page shows it, with the pictures that go beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np

from sgh_build.base.files.png import encode_png
from sgh_build.base.files.tables import InputTable
from sgh_build.base.files.writing import OutputFolder
from sgh_build.base.text import counted, show
from sgh_build.gates.evidence import bound_in_words, image_cautions, image_evidence, screen_summary
from sgh_build.parts.declaration import ScreenPart
from sgh_build.parts.interfaces import Rgb, Tissue
from sgh_build.pipeline.stages.finals import EVIDENCE
from sgh_build.report.limits import LOWER_IS_NO_FLAW
from sgh_build.report.pictures import fitted, side_by_side
from sgh_build.review.page_data import (
    ClosestPlace,
    Companion,
    ExaminedFinal,
    PageBound,
    PageFinal,
    PageOverlay,
    PageScreen,
    PageValue,
    Question,
    checks_of,
)
from sgh_build.review.pixels import PagePixels
from sgh_build.screens import FAILED_CHECKS
from sgh_build.study import catalog
from sgh_build.study.records.checks import UNLIKE_TISSUE
from sgh_build.study.records.provenance import MetricReading, Provenance
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord
from sgh_build.study.rule.bounds import Limit

# The metrics' own definitions are exact, but are written for engineers.
_PLAIN_WORDS = {
    "pale_fraction": ("Pale area", "The share of the image that is nearly white, such as lumina and glass."),
    "detail": ("Sharpness", "How sharp the finest detail is. Lower is softer."),
    "seam_ratio": ("Seams", "How much the joins between tiles stand out. Higher is more visible."),
    "nuclei_per_mm2": ("Nuclei per mm²", "Nuclei in a square millimetre, as a program counts them."),
    "ring_fraction": ("Glands with a lumen", "The share of closed gland rings that enclose a pale lumen."),
    "envelope_d": (
        "Distance from real tissue",
        "How unusual it is, over many features. Lower is more typical.",
    ),
}


def values_of(
    final: Provenance, named: Sequence[str], limits: Sequence[Limit], heldout: InputTable
) -> Iterator[PageValue]:
    """The metrics that the rule names, then those that are measured for signers."""
    for name in dict.fromkeys([*named, *EVIDENCE]):
        # A count of failures would hide what is allowed or not measurable. The checks are shown one by one.
        if name in final.values and name != FAILED_CHECKS:
            cells = zip(heldout.rows, heldout.numbers(name), strict=True) if name in heldout.columns else ()
            real = sorted(it for row, it in cells if it is not None and row["category"] == final.category)
            yield _value(name, final.values[name], real, [it for it in limits if it.metric == name])


def _value(name: str, reading: MetricReading, real: Sequence[Decimal], limits: Sequence[Limit]) -> PageValue:
    is_declared = reading.origin == "declared"
    title, definition = _described(name, is_declared)
    return PageValue(
        title=title,
        definition=definition,
        value=reading.value,
        shown="not measurable" if reading.missing else show(reading.value),
        is_declared=is_declared,
        real=list(real),
        bounds=[PageBound(words=bound_in_words(it), value=it.value) for it in limits],
        verdict=_range_verdict(reading, real),
        is_outside=_is_flagged(name, reading.value, real),
    )


def _is_flagged(name: str, value: Decimal | None, real: Sequence[Decimal]) -> bool:
    if value is None or len(real) < 2:
        return False
    return value > real[-1] or (value < real[0] and name not in LOWER_IS_NO_FLAW)


def _described(name: str, is_declared: bool) -> tuple[str, str]:
    # A declared column may share a built-in metric's name, and mean something else.
    known = None if is_declared else catalog.find_metric(name)
    if known is None:
        return name, "Taken from the author's table, and not measured."
    return _PLAIN_WORDS.get(name, (name.replace("_", " ").capitalize(), known[1].definition.replace("`", "")))


def _range_verdict(reading: MetricReading, real: Sequence[Decimal]) -> str:
    if reading.value is None:
        return f"It has no value, since {reading.missing or 'its cell is blank'}."
    if not real:
        return "There is no real value to compare with."
    if len(real) == 1:
        return f"There is only one real value to compare with: {show(real[0])}."
    place = "Below" if reading.value < real[0] else "Above" if reading.value > real[-1] else "Within"
    return f"{place} the range of {counted(len(real), 'real field')} ({show(real[0])} to {show(real[-1])})."


# Each real field can be as large as a final, and the folder has to be sent.
HELDOUT_SHOWN = 3
DONORS_SHOWN = 3
LIKENESSES_SHOWN = 3

_THUMBNAIL_PX = 192

_DRAWING_COLOURS = {
    Tissue.BACKGROUND: (235, 235, 235),
    Tissue.LUMEN: (255, 255, 255),
    Tissue.EPITHELIUM: (230, 159, 0),
    Tissue.STROMA: (204, 121, 167),
    Tissue.VACUOLE: (86, 180, 233),
    Tissue.EPITHELIAL_NUCLEUS: (110, 60, 0),
    Tissue.STROMAL_NUCLEUS: (70, 20, 80),
}


@dataclass
class FinalPictures:
    """Writes the pictures of finals into a folder. Each real field is encoded once."""

    sources: PagePixels
    folder: OutputFolder
    heldout: InputTable
    _real: dict[str, str] = field(default_factory=dict)

    def alone(self, final: Provenance) -> PageFinal:
        return self._shipped(final, self.sources.final(final))

    def with_evidence(self, final: Provenance, questions: Sequence[Question]) -> ExaminedFinal:
        """With no picture of a real field, or made from one, unless one of its `questions` is open."""
        is_compared = any(question.is_open for question in questions)
        sources, rgb = self.sources, self.sources.final(final)
        limits = sources.lock.selection.limits_of(final.category)
        original = sources.built(final.overlays[0].original) if final.overlays else None
        return ExaminedFinal(
            **dict(self._shipped(final, rgb)),
            is_compared=is_compared,
            original=self.folder.add_picture(original) if original else None,
            overlays=[PageOverlay(name=it.name, marks=it.marks) for it in final.overlays],
            companions=[*self._rejected_twins(final, questions), *self._companions(final)]
            if is_compared
            else [],
            cautions=list(image_cautions(final)),
            checks=list(checks_of(final)),
            screens=list(self._screens(final, rgb, LIKENESSES_SHOWN if is_compared else 0)),
            values=list(values_of(final, sources.study.origins.metrics, limits, self.heldout)),
            record=list(image_evidence(final)),
        )

    def _shipped(self, final: Provenance, rgb: Rgb) -> PageFinal:
        return PageFinal(
            slot=final.slot,
            label=final.label,
            picture=self.folder.add_picture(self.sources.built(final.image.file)),
            thumbnail=self._add(fitted(rgb, _THUMBNAIL_PX)),
        )

    def _rejected_twins(self, final: Provenance, questions: Sequence[Question]) -> Iterator[Companion]:
        rejecters = {
            rejection.pixels: rejection.signer.name
            for question in questions
            for rejection in question.standing.rejections
            if rejection.pixels and rejection.reach == "twin"
        }
        for pixels, name in rejecters.items():
            rgb = self.sources.rejected(pixels)
            yield Companion(
                title=f"Rejected earlier by {name}",
                picture=self._add(rgb),
                is_aligned=rgb.shape[:2] == (final.image.height, final.image.width),
                is_rejected=True,
            )

    def _companions(self, final: Provenance) -> Iterator[Companion]:
        heldout = self.sources.heldout(final.category)[:HELDOUT_SHOWN]
        for number, name in enumerate(heldout, start=1):
            yield self._field(name, f"Real field {number} of {len(heldout)}, same category")
        traced = final.screens["layout"].matches if "layout" in final.screens else []
        for name in dict.fromkeys(match.reference for match in traced):
            yield self._field(name, f"Real field that its layout traces to: {name}")
        donors = [name for name in final.donors if name in self.sources.image_set.references]
        for number, name in enumerate(donors[:DONORS_SHOWN], start=1):
            yield self._field(name, f"Real field that guided it, {number} of {len(donors)}: {name}")
        labels = self.sources.label_map(final)
        if labels is not None and labels.shape == (final.image.height, final.image.width):
            colours = np.array([_DRAWING_COLOURS[tissue] for tissue in Tissue], np.uint8)
            drawing = self._add(colours.take(labels, axis=0, mode="clip"))
            yield Companion(title="Its drawing (epithelium orange)", picture=drawing, is_aligned=True)

    def _field(self, reference: str, title: str) -> Companion:
        if reference not in self._real:
            self._real[reference] = self._add(self.sources.real(reference))
        return Companion(title=title, picture=self._real[reference])

    def _screens(self, final: Provenance, rgb: Rgb, places: int) -> Iterator[PageScreen]:
        """Those that search the real fields, each with its closest `places`."""
        parts = {part.name: part for part in catalog.parts(ScreenPart)}
        for name, record in final.screens.items():
            part = parts.get(name)
            if part and part.check == UNLIKE_TISSUE:
                continue
            yield PageScreen(
                name=name,
                purpose=part.summary if part else "",
                summary=screen_summary(record),
                covers=part.covers if part and not record.unmeasurable else "",
                cannot_show=part.cannot_show if part else "",
                likenesses=[
                    self._likeness(match, verdict, rgb) for match, verdict in _closest(record)[:places]
                ],
            )

    def _likeness(self, match: MatchRecord, verdict: str, rgb: Rgb) -> ClosestPlace:
        real = self.sources.real(match.reference)
        return ClosestPlace(
            reference=match.reference,
            score=match.score,
            verdict=verdict,
            fails=match.fails,
            box=match.candidate_box,
            picture=self._add(side_by_side(rgb, match.candidate_box, real, match.reference_box, match.turn)),
        )

    def _add(self, rgb: Rgb) -> str:
        return self.folder.add_picture(encode_png(rgb, None))


def _closest(record: ScreenRecord) -> list[tuple[MatchRecord, str]]:
    """Each place with its verdict. A screen that could not have found a match clears none."""
    found = sorted(record.matches, key=lambda match: (not match.fails, -match.score))
    unmatched = "Not measurable" if record.unmeasurable else "Not a match"
    return [*((it, _verdict(it)) for it in found), *((it, unmatched) for it in record.nearest)]


def _verdict(match: MatchRecord) -> str:
    return "Copied pixels" if match.is_copy else "Too close" if match.fails else "Alike, but not copied"
