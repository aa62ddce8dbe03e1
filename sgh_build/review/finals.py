"""One final as the review page shows it: its values, and the pictures that go beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.files.png import encode_png
from sgh_build.base.files.tables import InputTable
from sgh_build.base.files.writing import OutputFolder
from sgh_build.base.text import counted, show
from sgh_build.gates.evidence import bound_in_words, image_cautions, image_evidence, screen_summary
from sgh_build.parts.declaration import ScreenPart
from sgh_build.parts.interfaces import Rgb, Tissue
from sgh_build.pipeline.stages.finals import SIGNER_METRICS
from sgh_build.report.metrics import declared_metric, metric_named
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
from sgh_build.screens import FAILED_CHECKS, PATIENT_LIKENESS
from sgh_build.study import catalog
from sgh_build.study.records.checks import UNLIKE_TISSUE
from sgh_build.study.records.provenance import MetricReading, Provenance
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord
from sgh_build.study.rule.bounds import Limit

# Each real field can be as large as a final, and the folder has to be sent.
_HELDOUT_SHOWN = 3
_DONORS_SHOWN = 3
_CLOSEST_PLACES_SHOWN = 3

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
# Okabe and Ito's, which people with colour blindness can tell apart.
_MASK_COLOURS = np.array(
    [
        (86, 180, 233),
        (230, 159, 0),
        (204, 121, 167),
        (0, 158, 115),
        (213, 94, 0),
        (0, 114, 178),
        (240, 228, 66),
    ],
    np.uint8,
)


@dataclass
class FinalPictures:
    """Writes the pictures of finals into a folder. Each real field is encoded once."""

    sources: PagePixels
    folder: OutputFolder
    heldout: InputTable
    _real: dict[str, str] = field(default_factory=dict)

    def alone(self, final: Provenance) -> PageFinal:
        """Return a final as it ships, without any evidence."""
        return self._page_final(final, self.sources.final(final))

    def with_evidence(self, final: Provenance, questions: Sequence[Question]) -> ExaminedFinal:
        """Return a final with all that a signer needs to judge it.

        No picture of a real field, or made from one, is included unless one of its `questions` is open.
        """
        is_compared = any(question.is_open for question in questions)
        sources, rgb = self.sources, self.sources.final(final)
        limits = sources.lock.selection.limits_of(final.category)
        original = sources.built(final.overlays[0].original) if final.overlays else None
        return ExaminedFinal(
            **dict(self._page_final(final, rgb)),
            is_compared=is_compared,
            original=self.folder.add_picture(original) if original else None,
            overlays=[PageOverlay(name=overlay.name, marks=overlay.marks) for overlay in final.overlays],
            companions=[
                *self._rejected_twins(final, questions),
                *self._masks(final, rgb),
                *self._companions(final),
            ]
            if is_compared
            else [],
            cautions=list(image_cautions(final)),
            checks=list(checks_of(final)),
            screens=list(self._screens(final, rgb, _CLOSEST_PLACES_SHOWN if is_compared else 0)),
            values=list(page_values(final, sources.study.origins.metrics, limits, self.heldout)),
            record=list(image_evidence(final)),
        )

    def _page_final(self, final: Provenance, rgb: Rgb) -> PageFinal:
        is_png = final.image.file.endswith(".png")  # Browsers do not show TIFF.
        return PageFinal(
            slot=final.slot,
            label=final.label,
            picture=self.folder.add_picture(self.sources.built(final.image.file))
            if is_png
            else self._add(rgb),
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

    def _masks(self, final: Provenance, rgb: Rgb) -> Iterator[Companion]:
        for name, mask in final.masks.items():
            yield Companion(
                title=f"Its mask {name}, which ships",
                picture=self._add(_tinted(rgb, self.sources.mask(mask))),
                is_aligned=True,
                is_signed=True,
            )

    def _companions(self, final: Provenance) -> Iterator[Companion]:
        heldout = self.sources.heldout(final.category)[:_HELDOUT_SHOWN]
        for number, name in enumerate(heldout, start=1):
            yield self._real_field(name, f"Real field {number} of {len(heldout)}, same category")
        traced = final.screens["layout"].matches if "layout" in final.screens else []
        for name in dict.fromkeys(match.reference for match in traced):
            yield self._real_field(name, f"Real field that its layout traces to: {name}")
        donors = [name for name in final.donors if name in self.sources.image_set.references]
        for number, name in enumerate(donors[:_DONORS_SHOWN], start=1):
            yield self._real_field(name, f"Real field that guided it, {number} of {len(donors)}: {name}")
        labels = self.sources.label_map(final)
        if labels is not None and labels.shape == (final.image.height, final.image.width):
            colours = np.array([_DRAWING_COLOURS[tissue] for tissue in Tissue], np.uint8)
            drawing = self._add(colours.take(labels, axis=0, mode="clip"))
            yield Companion(title="Its drawing (epithelium orange)", picture=drawing, is_aligned=True)

    def _real_field(self, reference: str, title: str) -> Companion:
        if reference not in self._real:
            self._real[reference] = self._add(self.sources.real(reference))
        return Companion(title=title, picture=self._real[reference])

    def _screens(self, final: Provenance, rgb: Rgb, places: int) -> Iterator[PageScreen]:
        """Yield the screens that search the real fields, each with its closest `places`."""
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
                    self._closest_place(match, verdict, rgb) for match, verdict in _closest(record)[:places]
                ],
            )

    def _closest_place(self, match: MatchRecord, verdict: str, rgb: Rgb) -> ClosestPlace:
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


def _tinted(rgb: Rgb, mask: NDArray[Any]) -> Rgb:
    """Return an image in grey, with a mask's classes in colour and a black line wherever two meet."""
    grey = rgb.mean(axis=2, keepdims=True, dtype=np.float32)
    colours = _MASK_COLOURS[(mask - 1) % len(_MASK_COLOURS)]
    picture: Rgb = np.where(mask[..., None] > 0, 0.4 * grey + np.float32(0.6) * colours, grey).astype(
        np.uint8
    )
    picture[1:][mask[1:] != mask[:-1]] = 0
    picture[:, 1:][mask[:, 1:] != mask[:, :-1]] = 0
    return picture


def _closest(record: ScreenRecord) -> list[tuple[MatchRecord, str]]:
    """Return each place with its verdict. A screen that could not have found a match clears none."""
    if PATIENT_LIKENESS in record.measured.values:
        return [(link, "Looks like this patient's slides") for link in record.matches]
    found = sorted(record.matches, key=lambda match: (not match.fails, -match.score))
    unmatched = "Not measurable" if record.unmeasurable else "Not a match"
    return [*((match, _verdict(match)) for match in found), *((match, unmatched) for match in record.nearest)]


def _verdict(match: MatchRecord) -> str:
    return "Copied pixels" if match.is_copy else "Too close" if match.fails else "Alike, but not copied"


def page_values(
    final: Provenance, named: Sequence[str], limits: Sequence[Limit], heldout: InputTable
) -> Iterator[PageValue]:
    """Yield a final's metrics among the held-out values: the rule's, then those measured for signers."""
    for name in dict.fromkeys([*named, *SIGNER_METRICS]):
        # A count of failures would hide what is allowed or not measurable. The checks are shown one by one.
        if name in final.values and name != FAILED_CHECKS:
            cells = zip(heldout.rows, heldout.numbers(name), strict=True) if name in heldout.columns else ()
            real = sorted(
                value for row, value in cells if value is not None and row["category"] == final.category
            )
            yield _value(name, final.values[name], real, [limit for limit in limits if limit.metric == name])


def _value(name: str, reading: MetricReading, real: Sequence[Decimal], limits: Sequence[Limit]) -> PageValue:
    is_declared = reading.origin == "declared"
    # A declared column may share a built-in metric's name, and mean something else.
    metric = declared_metric(name) if is_declared else metric_named(name)
    return PageValue(
        title=metric.title,
        definition=metric.meaning.replace("`", ""),
        value=reading.value,
        shown="not measurable" if reading.missing else show(reading.value),
        is_declared=is_declared,
        real=list(real),
        bounds=[PageBound(words=bound_in_words(limit), value=limit.value) for limit in limits],
        verdict=_range_verdict(reading, real),
        is_outside=_is_flagged(name, reading.value, real),
    )


def _is_flagged(name: str, value: Decimal | None, real: Sequence[Decimal]) -> bool:
    """Say whether a value lies beyond the real range, other than on the metric's better side."""
    if value is None or len(real) < 2:
        return False
    better = metric_named(name).better
    return (value > real[-1] and better != "higher") or (value < real[0] and better != "lower")


def _range_verdict(reading: MetricReading, real: Sequence[Decimal]) -> str:
    if reading.value is None:
        return f"It has no value, since {reading.missing or 'its cell is blank'}."
    if not real:
        return "There is no real value to compare with."
    if len(real) == 1:
        return f"There is only one real value to compare with: {show(real[0])}."
    place = "Below" if reading.value < real[0] else "Above" if reading.value > real[-1] else "Within"
    return f"{place} the range of {counted(len(real), 'real field')} ({show(real[0])} to {show(real[-1])})."
