"""Annotation masks, and the legend that says what their colours mean."""

import os
import re
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sgh_build.base.errors import BadInput
from sgh_build.base.files.images import read_image
from sgh_build.base.files.png import Pixels
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.samples import ALPHA_ON_WHITE
from sgh_build.base.files.validation import validate
from sgh_build.base.files.yaml import read_yaml
from sgh_build.base.text import did_you_mean
from sgh_build.slides.sources import naming_problems

_PRESETS = Path(__file__).with_name("presets")
_ROUNDING = 1.5
"""In mask pixels: how far a mask's side may be from the slide's, since tools round either way."""
_LEAST_REACH = 0.9
"""A mask may stop short on one side. One that spans less than this on both has another downsample."""


def _parse_colour(colour: str) -> tuple[int, ...]:
    if re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
        return tuple(bytes.fromhex(colour[1:]))
    if (
        re.fullmatch(r"\d{1,3}(, *\d{1,3}){2}", colour)
        and max(rgb := tuple(map(int, colour.split(",")))) < 256
    ):
        return rgb
    raise ValueError("write a colour as 0,128,255 or, in quotes, as '#0080ff'.")


def _checked(colour: str) -> str:
    _parse_colour(colour)
    return colour


class Legend(BaseModel):
    """What the colours of an annotation mask mean."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    colours: dict[Annotated[str, AfterValidator(_checked)], str] = Field(min_length=1)
    """The category of each colour. Several colours may share one."""
    downsample: float | None = Field(None, ge=1)
    """Slide pixels to a mask pixel. By default the mask spans the slide exactly."""
    tolerance: float = Field(24, ge=0)
    """How far, as a distance in RGB, a pixel may be from a colour and still count as it."""

    @property
    def categories(self) -> list[str]:
        return sorted(set(self.colours.values()))


def read_legend(name: AnyPath) -> Legend:
    """Read a legend: a preset by its name, or a YAML file by its path."""
    name = os.fspath(name)
    presets = {path.stem: path for path in _PRESETS.glob("*.yaml")}
    path = presets.get(name.lower(), Path(name))
    if not path.suffix and not path.exists():
        raise BadInput(
            f"{name}: no such file or preset.{did_you_mean(name, presets)} "
            f"Name a YAML file of colours, or one of: {', '.join(sorted(presets))}."
        )
    document = read_yaml(path)
    legend = validate(Legend, document.data, document.where)
    if problems := naming_problems(document.where(["colours"]), legend.categories):
        raise BadInput(*problems)
    return legend


class AnnotationMask:
    """A mask laid on its slide from the top left corner, and never stretched to fit."""

    def __init__(self, path: Path, legend: Legend | None, slide_size: tuple[int, int]) -> None:
        self._path = path
        self._legend = legend
        self._image = read_image(path)
        height, width = self._image.rgb.shape[:2]
        slide_width, slide_height = slide_size
        declared = legend.downsample if legend else None
        self._downsample = declared or max(slide_size) / (width if slide_width >= slide_height else height)
        wanted = slide_width / self._downsample, slide_height / self._downsample
        self.stops_short = width < wanted[0] - _ROUNDING or height < wanted[1] - _ROUNDING
        overhangs = width > wanted[0] + _ROUNDING or height > wanted[1] + _ROUNDING
        is_small = max((width + 1) / wanted[0], (height + 1) / wanted[1]) < _LEAST_REACH
        if overhangs or is_small or (self.stops_short and not declared):
            raise BadInput(
                f"{path}: this mask has {width}×{height} pixels, but its slide needs "
                f"{wanted[0]:.0f}×{wanted[1]:.0f} at 1/{self._downsample:.4g}. "
                "Check that it belongs to this slide, and the 'downsample' in the file of colours."
            )

    def regions(self, cell: int, shape: tuple[int, ...], category: str) -> dict[str, NDArray[np.bool_]]:
        """Return each category's mask on a grid of `cell` slide pixels.

        Without a legend, the mask must be black and white, and its white is `category`.
        """
        rows, columns = (((np.arange(side) + 0.5) * cell / self._downsample).astype(int) for side in shape)
        rgb = self._image.rgb
        sampled = rgb[np.ix_(rows[rows < rgb.shape[0]], columns[columns < rgb.shape[1]])]
        regions = _by_colour(sampled, self._legend) if self._legend else {category: self._inside(sampled)}
        unannotated = (0, shape[0] - sampled.shape[0]), (0, shape[1] - sampled.shape[1])
        return {name: np.pad(region, unannotated) for name, region in regions.items()}

    def _inside(self, sampled: Pixels) -> NDArray[np.bool_]:
        is_transparent = ALPHA_ON_WHITE in self._image.conversions  # which would turn outside into inside
        if (
            is_transparent
            or not np.isin(sampled, (0, sampled.max(initial=0))).all()
            or np.ptp(sampled, 2).any()
        ):
            raise BadInput(
                f"{self._path}: this mask is not black and white. Name its colours with --colours."
            )
        # tifffile stores booleans so, and ImageJ its masks: there the inside shows as black.
        if self._image.white_is_zero:
            raise BadInput(
                f"{self._path}: this mask is stored with white as zero, so either colour may be its inside. "
                "Save it as a PNG that is white where fields may be cut, or name that colour with --colours."
            )
        return sampled[..., 0] > 0


def _by_colour(sampled: Pixels, legend: Legend) -> dict[str, NDArray[np.bool_]]:
    """Return each category's mask. A mask has few distinct colours, so each is matched once."""
    codes = sampled[..., 0].astype(np.int32) << 16 | sampled[..., 1].astype(np.int32) << 8 | sampled[..., 2]
    present = np.unique(codes)
    colours = np.stack([present >> 16, present >> 8 & 255, present & 255], axis=1)
    distances = np.stack([((colours - _parse_colour(colour)) ** 2).sum(axis=1) for colour in legend.colours])
    names = np.array(list(legend.colours.values()))[distances.argmin(axis=0)]
    is_near = distances.min(axis=0) <= legend.tolerance**2
    return {
        str(name): np.isin(codes, present[is_near & (names == name)]) for name in np.unique(names[is_near])
    }
