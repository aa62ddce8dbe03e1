"""Segments an H&E field into background, lumina, epithelium, stroma and nuclei.

The field is first flipped or turned *upright*, so that all eight orientations give one result. Nuclei are
traced in the *view*, which is the upright field at `VIEW_UM` µm/px. Glands, lumina and stroma are found on
the *map*, a grid of `MAP_UM` µm/px.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sgh_build.instruments.pixels import Floats, Mask, is_greyscale, unmeasurable
from sgh_build.instruments.segmentation.compartments import (
    GlandRings,
    compartments,
    find_epithelium,
    find_rings,
    find_spaces,
    paleness,
)
from sgh_build.instruments.segmentation.nuclei import Integers, Nuclei, fill, find_nuclei
from sgh_build.instruments.segmentation.stains import Stains, separate
from sgh_build.instruments.segmentation.view import MAP_UM, VIEW_UM, Orientation, resampled
from sgh_build.parts.interfaces import LabelMap, Missing, Rgb, Tissue

_MIN_SIDE_UM = 16.0
_COARSEST_UM_PER_PX = 2.0
_MAX_AREA_MM2 = 20.0
"""Memory grows with the area, by about 100 MB for each mm²."""


@dataclass(frozen=True)
class Segmentation:
    """What was found in one field. Attributes are upright, and methods return arrays shaped as the image."""

    shape: tuple[int, ...]
    """Height and width of the upright image."""
    orientation: Orientation
    view: Rgb
    """The field at `VIEW_UM`."""
    stains: Stains
    nuclei: Nuclei
    rings: GlandRings
    compartments: LabelMap
    """The `Tissue` of each pixel of the map, without nuclei."""

    @property
    def area_um2(self) -> float:
        return self.view[..., 0].size * VIEW_UM**2

    @cached_property
    def tissue(self) -> Mask:
        """The pixels of the map that are epithelium or stroma."""
        return np.asarray((self.compartments == Tissue.EPITHELIUM) | (self.compartments == Tissue.STROMA))

    @cached_property
    def in_epithelium(self) -> Mask:
        """For each of `nuclei`, whether it belongs to a gland and not to the stroma."""
        return np.isin(
            self.nuclei.at(self.compartments, MAP_UM), (Tissue.EPITHELIUM, Tissue.VACUOLE, Tissue.LUMEN)
        )

    def label_map(self) -> LabelMap:
        """Return the `Tissue` of each pixel of the image: height × width, uint8."""
        in_gland = self.in_epithelium[self.nuclei.likely]
        kinds = np.where(in_gland, Tissue.EPITHELIAL_NUCLEUS, Tissue.STROMAL_NUCLEUS)
        nuclei = np.concatenate([[0], kinds]).astype(np.uint8)[self.nucleus_labels()]
        return np.where(nuclei, nuclei, self.full_size(self.compartments))

    def nucleus_labels(self) -> Integers:
        """Return height × width int32 labels: 0 outside, and from 1 up inside each likely nucleus."""
        return self.orientation.undo(fill(self._upright_outlines(self.nuclei.likely), self.shape)[0])

    def doubtful_labels(self) -> Integers:
        """Return such labels for the unlikely outlines, which count as a part of a nucleus."""
        return self.orientation.undo(fill(self._upright_outlines(~self.nuclei.likely), self.shape)[0])

    def full_size(self, plane: LabelMap) -> LabelMap:
        """Enlarge a uint8 plane of the map to the image's size, and restore the image's orientation."""
        enlarged = cv2.resize(plane, self.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return self.orientation.undo(np.asarray(enlarged, np.uint8))

    def _upright_outlines(self, chosen: Mask) -> Floats:
        zoom = np.divide(self.shape[::-1], self.view.shape[1::-1])
        return np.asarray((self.nuclei.polygons[chosen] + 0.5) * zoom - 0.5)


def unsegmentable(rgb: Rgb, um_per_px: float) -> Missing | None:
    """Return why a field cannot be segmented, or None if it can."""
    height_um, width_um = (side * um_per_px for side in rgb.shape[:2])
    if um_per_px > _COARSEST_UM_PER_PX:
        return Missing(f"nuclei cannot be seen at {um_per_px:g} µm/px; the limit is {_COARSEST_UM_PER_PX:g}")
    if (area_mm2 := height_um * width_um / 1e6) > _MAX_AREA_MM2:
        return Missing(
            f"the field covers {area_mm2:.1f} mm²; cut it into fields of at most {_MAX_AREA_MM2:g}"
        )
    if missing := unmeasurable(rgb):
        return missing
    if is_greyscale(rgb):
        return Missing("it needs H&E, and the image is greyscale")
    if min(height_um, width_um) < _MIN_SIDE_UM:
        return Missing(
            f"the field is {width_um:.3g}×{height_um:.3g} µm, and each side needs {_MIN_SIDE_UM:g}"
        )
    return None


def segment(rgb: Rgb, um_per_px: float) -> Segmentation:
    """Segment an H&E field: height × width × 3, uint8, with pixels of `um_per_px` µm.

    A field that is `unsegmentable` comes back as all background.
    """
    orientation = Orientation.upright(rgb)
    shape = rgb.shape[1::-1] if orientation.transpose else rgb.shape[:2]
    if unsegmentable(rgb, um_per_px):
        view = np.full((32, 32, 3), 255, np.uint8)
    else:
        view = resampled(orientation.apply(rgb), um_per_px, VIEW_UM)
    stains = separate(view)
    nuclei = find_nuclei(view, stains)
    pale = paleness(view, stains)
    rings = find_rings(stains, pale)
    spaces = find_spaces(pale)
    tissue = compartments(find_epithelium(stains, nuclei, spaces, rings.interior), spaces)
    return Segmentation(shape, orientation, view, stains, nuclei, rings, tissue)
