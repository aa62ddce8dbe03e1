"""One final as the page shows it, with the pictures that go beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sgh_build import catalog
from sgh_build.files.images import encode_png
from sgh_build.files.tables import Table
from sgh_build.gates.findings import image_cautions, image_evidence, screen_summary
from sgh_build.output import Folder
from sgh_build.parts.declaration import ScreenPart
from sgh_build.parts.interfaces import Rgb, Tissue
from sgh_build.records.checks import UNLIKE_TISSUE
from sgh_build.records.provenance import Provenance
from sgh_build.records.results import MatchRecord, ScreenRecord
from sgh_build.report.pictures import fitted, side_by_side
from sgh_build.review.checks import checks_of
from sgh_build.review.model import Companion, ExaminedFinal, Final, Likeness, Overlay, Question, Screen
from sgh_build.review.sources import Sources
from sgh_build.review.values import values_of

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
class Gallery:
    """Writes the pictures of finals into a folder. Each real field is encoded once."""

    sources: Sources
    folder: Folder
    heldout: Table
    _real: dict[str, str] = field(default_factory=dict)

    def alone(self, final: Provenance) -> Final:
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
            overlays=[Overlay(name=it.name, marks=it.marks) for it in final.overlays],
            companions=[*self._rejected_twins(final, questions), *self._companions(final)]
            if is_compared
            else [],
            cautions=list(image_cautions(final)),
            checks=list(checks_of(final)),
            screens=list(self._screens(final, rgb, LIKENESSES_SHOWN if is_compared else 0)),
            values=list(values_of(final, sources.study.origins.metrics, limits, self.heldout)),
            record=list(image_evidence(final)),
        )

    def _shipped(self, final: Provenance, rgb: Rgb) -> Final:
        return Final(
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
        donors = [name for name in final.donors if name in self.sources.shelf.references]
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

    def _screens(self, final: Provenance, rgb: Rgb, places: int) -> Iterator[Screen]:
        """Those that search the real fields, each with its closest `places`."""
        parts = {part.name: part for part in catalog.parts(ScreenPart)}
        for name, record in final.screens.items():
            part = parts.get(name)
            if part and part.check == UNLIKE_TISSUE:
                continue
            yield Screen(
                name=name,
                purpose=part.summary if part else "",
                summary=screen_summary(record),
                covers=part.covers if part and not record.unmeasurable else "",
                cannot_show=part.cannot_show if part else "",
                likenesses=[
                    self._likeness(match, verdict, rgb) for match, verdict in _closest(record)[:places]
                ],
            )

    def _likeness(self, match: MatchRecord, verdict: str, rgb: Rgb) -> Likeness:
        real = self.sources.real(match.reference)
        return Likeness(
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
