"""The `diffusion` generator: PixCell paints overlapping windows of one canvas from tokens of real fields."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.generators import DiffusionParameters
from sgh_build.generators.cartoon import Cartoon
from sgh_build.generators.diffusion.loading import FROZEN_ROLES, Models
from sgh_build.generators.diffusion.painting import LabelMapGuide, paint, steps_of_passes
from sgh_build.generators.diffusion.tokens import (
    TokenChoice,
    TokenLibrary,
    bag,
    gather,
    mosaic,
    patch_maps,
    patch_tokens,
    single_donor,
)
from sgh_build.generators.drawings import drawing_digests, drawing_for
from sgh_build.generators.given_images import given_label_map, given_picture
from sgh_build.instruments.segmentation import segment
from sgh_build.parts.interfaces import Arrays, Details, Generated, Generator, LabelMap, Reference, Rgb
from sgh_build.parts.turns import TURNS

WHOLE_LIMIT = 0.25
"""The most that a remade image may differ, in units of its contrast. Unrelated images differ by √2."""
TILE_LIMIT = 0.75
"""The same in the worst tile. Rounding can tip one nucleus, but a replaced region must not hide."""
_TILE = 128
_MIN_CONTRAST = 4.0
"""In levels of 255, so that a blank image may still differ by a rounding."""


def differences(recorded: Rgb, remade: Rgb) -> tuple[float, float]:
    """Return the RMS difference over the image and in its worst tile, over the recorded image's contrast.

    Contrast is the standard deviation about the mean colour. Tiles are equal, and about `_TILE` px wide.
    """
    contrast = max(float(np.sqrt(recorded.var(axis=(0, 1), dtype=np.float64).mean())), _MIN_CONTRAST)
    squared = np.square(recorded.astype(np.float32) - remade).mean(axis=2)
    rows, columns = (max(1, round(length / _TILE)) for length in squared.shape)
    bands = np.array_split(squared, rows)
    worst = max(tile.mean() for band in bands for tile in np.array_split(band, columns, axis=1))
    return float(np.sqrt(squared.mean())) / contrast, float(np.sqrt(worst)) / contrast


def _alike(recorded: Rgb, remade: Rgb) -> bool:
    """Return whether two images differ by no more than rounding on another device would explain."""
    if recorded.shape != remade.shape:
        return False
    whole, worst_tile = differences(recorded, remade)
    return whole <= WHOLE_LIMIT and worst_tile <= TILE_LIMIT


def random_stream(*purpose: object) -> np.random.RandomState:
    """Return a random stream that depends only on `purpose`. NumPy never changes `RandomState`."""
    digest = hashlib.sha256(repr(purpose).encode()).digest()
    return np.random.RandomState(np.frombuffer(digest, "<u4"))


class Diffusion(Generator):
    def __init__(self, parameters: DiffusionParameters, um_per_px: float) -> None:
        self._parameters = parameters
        self._um_per_px = um_per_px
        self._models = Models(parameters)
        self._is_mosaic = parameters.tokens == "mosaic"

    def models(self) -> Mapping[str, str]:
        roles = (*FROZEN_ROLES, "adapter") if self._parameters.adapter else FROZEN_ROLES
        return drawing_digests(self._parameters) | self._models.digests(roles)

    def preparation(self) -> Details:
        return {"turns_and_maps": self._is_mosaic}

    def describe(self, rgb: Rgb) -> Arrays:
        patch = self._models.geometry.patch
        tokens = patch_tokens(rgb, patch, TURNS if self._is_mosaic else 1, self._models.embed)
        if not self._is_mosaic:
            return {"tokens": tokens}
        return {"tokens": tokens, "maps": patch_maps(segment(rgb, self._um_per_px).label_map(), patch)}

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        self._require_tokens(references)
        return gather(references)

    def generate(
        self, category: str, width: int, height: int, references: Sequence[Reference], prepared: Arrays
    ) -> Generated:
        self._require_tokens(references)  # a category without references is never prepared
        parameters, geometry = self._parameters, self._models.geometry
        shape = geometry.covering(height), geometry.covering(width)
        picture, label_map, details = self._layout(category, width, height)
        start = None if picture is None else _extended(picture, shape)
        extended_map = None if label_map is None else _extended(label_map, shape)
        guide = None
        trained_on: tuple[str, ...] = ()
        if parameters.adapter:
            assert extended_map is not None
            adapter, record = self._models.adapter(self._um_per_px)
            guide = LabelMapGuide(extended_map, adapter)
            details["adapter_steps"], trained_on = record.steps, tuple(record.fields)

        library = TokenLibrary.of(references, prepared)
        chosen = self._choose(library, category, width, height, extended_map)
        noise = self._random("noise", category)
        rgb = paint(self._models, shape, chosen.tokens(library), noise, start, guide)

        donors = chosen.tokens_by_donor(library)
        details |= {
            "tokens": parameters.tokens,
            "tokens_by_donor": donors,
            **chosen.details,
            "start": "noise" if start is None else "cartoon" if parameters.uses_cartoon else "drawing",
            "steps_of_passes": steps_of_passes(parameters.steps, parameters.repaints),
            "painted": {"width": shape[1], "height": shape[0]},
            "windows": {"count": len(chosen.patches), "side": geometry.window, "stride": geometry.stride},
        }
        return Generated(
            rgb[:height, :width].copy(),
            label_map,
            donors=tuple(donors),
            # A mosaic or a bag that drew on one field alone has not earned its name.
            provenance="single-donor" if len(donors) == 1 and guide is None else parameters.tokens,
            details=details,
            trained_on=trained_on,
        )

    def same_image(self, recorded: Rgb, remade: Rgb) -> bool:
        return _alike(recorded, remade)

    def _layout(
        self, category: str, width: int, height: int
    ) -> tuple[Rgb | None, LabelMap | None, dict[str, Any]]:
        """Return the picture to repaint and the label map, where the arm has them, and their details."""
        parameters = self._parameters
        if parameters.uses_cartoon:
            cartoon = Cartoon(parameters, self._um_per_px).generate(category, width, height, (), {})
            return (
                cartoon.rgb if parameters.repaints else None,
                cartoon.label_map,
                {"cartoon": cartoon.details},
            )
        if parameters.drawings is None:
            return None, None, {}
        drawing = drawing_for(category, parameters)
        return (
            given_picture(drawing.picture, width, height)
            if drawing.picture and parameters.repaints
            else None,
            given_label_map(drawing.label_map, width, height) if drawing.label_map else None,
            {"drawing": drawing.name},
        )

    def _random(self, purpose: str, category: str) -> np.random.RandomState:
        seed, noise_seed = self._parameters.seed, self._parameters.noise_seed
        return random_stream(purpose, category, (seed, noise_seed) if noise_seed else seed)

    def _require_tokens(self, references: Sequence[Reference]) -> None:
        if not any(reference.description["tokens"].size for reference in references):
            patch = self._models.geometry.patch
            raise BadInput(
                f"Diffusion needs a training field of at least {patch}×{patch} px at the canvas's scale in "
                "each category. Add references with `split` train, or narrow the arm's `categories`."
            )

    def _choose(
        self, library: TokenLibrary, category: str, width: int, height: int, label_map: LabelMap | None
    ) -> TokenChoice:
        parameters, geometry = self._parameters, self._models.geometry
        if parameters.tokens == "mosaic":
            assert label_map is not None
            return mosaic(library, geometry, label_map, parameters.prefer_inflamed)
        if parameters.tokens == "bag":
            return bag(library, geometry, width, height, parameters.bag_per, self._random("bag", category))
        return single_donor(library, geometry, width, height, parameters.donor, parameters.seed)


def _extended(image: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.uint8]:
    """Mirror an image past its right and bottom edges."""
    margins = [(0, shape[0] - image.shape[0]), (0, shape[1] - image.shape[1]), (0, 0)]
    return np.pad(image, margins[: image.ndim], mode="symmetric")
