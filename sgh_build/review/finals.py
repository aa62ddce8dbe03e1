"""One final as the review page shows it: its details, and the pictures that go beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.files.png import encode_png
from sgh_build.base.files.writing import OutputFolder
from sgh_build.gates.close_calls import is_near
from sgh_build.gates.evidence import image_cautions, image_evidence, screen_summary
from sgh_build.gates.offers import Offer
from sgh_build.parts.declaration import ScreenPart
from sgh_build.parts.interfaces import Rgb, Tissue
from sgh_build.parts.turns import turned
from sgh_build.report.pictures import fitted, framed
from sgh_build.review.page_data import (
    ClosestPlace,
    Companion,
    FinalDetails,
    PageFinal,
    PageOverlay,
    PageScreen,
    checks_of,
    is_data_set,
    is_open,
    question_details,
)
from sgh_build.review.pixels import PagePixels
from sgh_build.review.values import HeldoutValues, page_values
from sgh_build.screens import PATIENT_LIKENESS, REGIONS
from sgh_build.study import catalog
from sgh_build.study.records.checks import UNLIKE_TISSUE
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import MatchRecord, ScreenRecord

MAX_TILE_PX = 512
"""An image with no longer side is a tile: several fit on a screen at 1:1."""

# Each real field can be as large as a final, and the folder has to be sent.
_HELDOUT_SHOWN = 3
_DONORS_SHOWN = 3
_CLOSEST_PLACES_SHOWN = 3

_EVIDENCE_SHARE = 1.5
"""Of the finals' size. With the finals and the page, that keeps a data set's folder within three times it."""
_HEAD_START_BYTES = 400_000
"""For the held-out fields, which the first final brings in for all."""

_THUMBNAIL_PX = 192
_PLACE_PX = 512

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
    """Writes the pictures of finals into a folder. Each real field is encoded once.

    For a data set, pictures that no question depends on are added only while the folder stays small.
    """

    sources: PagePixels
    folder: OutputFolder
    heldout: HeldoutValues
    _real: dict[str, str] = field(default_factory=dict)
    _final_bytes: int = 0
    _other_bytes: int = 0

    def alone(self, final: Provenance) -> PageFinal:
        """Return a final as it ships, without any evidence."""
        return self._page_final(final, self.sources.final(final))

    def with_evidence(self, final: Provenance, offers: Sequence[Offer]) -> tuple[PageFinal, FinalDetails]:
        """Return a final, and all that a signer needs to judge it.

        No picture of a real field, or made from one, is included unless one of its questions is open.
        """
        is_compared = any(is_open(offer) for offer in offers)
        sources, rgb = self.sources, self.sources.final(final)
        shown, record = self._page_final(final, rgb), list(image_evidence(final))
        limits = sources.lock.selection.limits_of(final.category)
        original = sources.built(final.overlays[0].original) if final.overlays else None
        return shown, FinalDetails(
            questions=question_details(offers, shared=record),
            is_compared=is_compared,
            original=self._add_file(original) if original else None,
            overlays=[PageOverlay(name=overlay.name, marks=overlay.marks) for overlay in final.overlays],
            companions=[
                *self._rejected_twins(final, offers),
                *self._masks(final, rgb),
                *self._companions(final),
            ]
            if is_compared
            else [],
            cautions=list(image_cautions(final)),
            checks=list(checks_of(final)),
            screens=list(self._screens(final, shown, rgb, is_compared=is_compared)),
            values=list(page_values(final, sources.study.origins.metrics, limits, self.heldout)),
            record=record,
        )

    @property
    def _has_room(self) -> bool:
        room = _HEAD_START_BYTES + _EVIDENCE_SHARE * self._final_bytes
        return not is_data_set(self.sources.lock) or self._other_bytes < room

    def _page_final(self, final: Provenance, rgb: Rgb) -> PageFinal:
        is_png = final.image.file.endswith(".png")  # Browsers do not show TIFF.
        png = self.sources.built(final.image.file) if is_png else encode_png(rgb, None)
        self._final_bytes += len(png)
        picture = self.folder.add_picture(png)
        return PageFinal(
            slot=final.slot,
            category=final.category,
            label=final.label,
            picture=picture,
            thumbnail=picture if max(rgb.shape) <= MAX_TILE_PX else self._add(fitted(rgb, _THUMBNAIL_PX)),
        )

    def _rejected_twins(self, final: Provenance, offers: Sequence[Offer]) -> Iterator[Companion]:
        rejecters = {
            rejection.pixels: rejection.signer.name
            for offer in offers
            for rejection in offer.standing.rejections
            if rejection.pixels and rejection.reach == "twin"
        }
        for pixels, name in rejecters.items():
            rgb = self.sources.rejected(pixels)
            yield Companion(
                kind="rejected",
                title=f"Rejected earlier by {name}",
                picture=self._add(rgb),
                is_aligned=rgb.shape[:2] == (final.image.height, final.image.width),
            )

    def _masks(self, final: Provenance, rgb: Rgb) -> Iterator[Companion]:
        for name, mask in final.masks.items():
            yield Companion(
                kind="mask",
                title=f"Its mask {name}, which ships",
                picture=self._add(_tinted(rgb, self.sources.mask(mask))),
                is_aligned=True,
            )

    def _companions(self, final: Provenance) -> Iterator[Companion]:
        heldout = self.sources.heldout[final.category][:_HELDOUT_SHOWN]
        for number, name in enumerate(heldout, start=1):
            if number == 1 or name in self._real or self._has_room:
                title = f"Real field {number}, same category"
                yield Companion(kind="heldout", title=title, picture=self._real_field(name))
        traced = final.screens["layout"].matches if "layout" in final.screens else []
        for name in dict.fromkeys(match.reference for match in traced):
            match = next(match for match in traced if match.reference == name)
            picture = (
                self._add(self.sources.real_place(match)[0]) if match.slide_box else self._real_field(name)
            )
            yield Companion(
                kind="traced", title=f"Real field that its layout traces to: {name}", picture=picture
            )
        donors = [name for name in final.donors if self.sources.has_file(name)]
        for number, name in enumerate(donors[:_DONORS_SHOWN], start=1):
            if number == 1 or name in self._real or self._has_room:
                title = f"Real field that guided it, {number} of {len(donors)}: {name}"
                yield Companion(kind="donor", title=title, picture=self._real_field(name))
        labels = self.sources.label_map(final)
        if labels is not None and labels.shape == (final.image.height, final.image.width):
            colours = np.array([_DRAWING_COLOURS[tissue] for tissue in Tissue], np.uint8)
            drawing = self._add(colours.take(labels, axis=0, mode="clip"))
            yield Companion(
                kind="drawing", title="Its drawing (epithelium orange)", picture=drawing, is_aligned=True
            )

    def _real_field(self, reference: str) -> str:
        if reference not in self._real:
            self._real[reference] = self._add(self.sources.real(reference))
        return self._real[reference]

    def _screens(
        self, final: Provenance, shown: PageFinal, rgb: Rgb, *, is_compared: bool
    ) -> Iterator[PageScreen]:
        """Yield the screens that search the real fields, with their closest places if `is_compared`."""
        for name, record in final.screens.items():
            part = self._screen_parts.get(name)
            if part and part.check == UNLIKE_TISSUE:
                continue
            places = [
                self._closest_place(match, verdict, shown, rgb)
                for rank, (match, verdict) in enumerate(_closest(record)[:_CLOSEST_PLACES_SHOWN])
                if is_compared and self._is_pictured(match, name, record, rank)
            ]
            yield PageScreen(
                name=name,
                purpose=part.summary if part else "",
                summary=screen_summary(record),
                covers=part.covers if part and not record.unmeasurable else "",
                cannot_show=part.cannot_show if part else "",
                is_near=is_near(name, record),
                likenesses=places,
                left_out=max(0, len(record.matches) - len(places)),
            )

    @cached_property
    def _screen_parts(self) -> dict[str, ScreenPart]:
        return {part.name: part for part in catalog.parts(ScreenPart)}

    def _is_pictured(self, match: MatchRecord, screen: str, record: ScreenRecord, rank: int) -> bool:
        """Whether a place gets pictures. In a data set, few do unless they come near a line."""
        if not is_data_set(self.sources.lock) or (rank == 0 and (match.fails or is_near(screen, record))):
            return True
        return self._has_room and (match in record.matches or (rank == 0 and screen == REGIONS.name))

    def _closest_place(self, match: MatchRecord, verdict: str, shown: PageFinal, rgb: Rgb) -> ClosestPlace:
        own = fitted(framed(rgb, match.candidate_box), _PLACE_PX)
        real = fitted(framed(*self.sources.real_place(match)), _PLACE_PX)
        return ClosestPlace(
            reference=match.reference,
            score=match.score,
            verdict=verdict,
            fails=match.fails,
            box=match.candidate_box,
            picture=shown.picture if np.array_equal(own, rgb) else self._add(own),
            real_picture=self._add(turned(real, match.turn)),
        )

    def _add(self, rgb: Rgb) -> str:
        return self._add_file(encode_png(rgb, None))

    def _add_file(self, png: bytes) -> str:
        self._other_bytes += len(png)
        return self.folder.add_picture(png)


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
