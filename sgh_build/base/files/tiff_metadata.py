"""What a TIFF's OME-XML, ImageJ or Aperio description and tags say about its scale and its channels."""

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPage

from sgh_build.base.errors import BadInput
from sgh_build.base.files.samples import EXPORT
from sgh_build.base.text import listed
from sgh_build.base.values import UM_PER_UNIT, plausible_scale

_RESOLUTION_UNITS = {2: "inch", 3: "centimeter", 4: "millimeter", 5: "micron"}
_SPELLINGS = {
    r"å|angstroms?": 1e-4,
    r"nm|nanomet(er|re)s?": 1e-3,
    r"[uμ]m|microns?|micromet(er|re)s?": UM_PER_UNIT["micron"],
    r"mm|millimet(er|re)s?": 1e3,
    r"cm|centimet(er|re)s?": UM_PER_UNIT["centimeter"],
    r"in|inch(es)?": UM_PER_UNIT["inch"],
    r"m|met(er|re)s?": 1e6,
    r"pm": 1e-6,
    r"dm": 1e5,
}
"""Micrometres in each unit of length, as OME's schema and ImageJ's users spell it."""

_PRIMARIES: dict[tuple[int, ...], str] = {(255, 0, 0): "red", (0, 255, 0): "green", (0, 0, 255): "blue"}
_COLOUR_NAMES = {"r": "red", "g": "green", "b": "blue"}
_WHITE = (255, 255, 255)
_NUMBERED = re.compile(r"(c|ch|channel)?[\W\d]*")
_RGB = ["red", "green", "blue"]


@dataclass(frozen=True)
class Channel:
    """A channel that has a page of its own."""

    page: int
    name: str = ""
    colour: tuple[int, ...] = _WHITE

    @property
    def meaning(self) -> str:
        """Its colour, or else its name. Empty if it is only numbered."""
        if self.colour != _WHITE:
            return _PRIMARIES.get(self.colour, f"#{bytes(self.colour).hex()}")
        name = self.name.strip().lower()
        return "" if _NUMBERED.fullmatch(name) else _COLOUR_NAMES.get(name, name)


class TiffMetadata:
    """The metadata of the image that starts at one page."""

    def __init__(self, file: TiffFile, page: TiffPage) -> None:
        self._page = page
        self._imagej = file.imagej_metadata or {}
        self._ome = _ome_pixels(file, page)

    def pixel_size(self) -> tuple[float, float]:
        """Return µm across and down: the first plausible statement, or else the first, or else NaN."""
        stated = [size for size in self._pixel_sizes() if not math.isnan(sum(size))]
        plausible = [size for size in stated if plausible_scale(*size)]
        return next(iter(plausible or stated), (math.nan, math.nan))

    def _pixel_sizes(self) -> Iterator[tuple[float, float]]:
        """A description comes before the tags, which converters often leave stale or in the wrong unit."""
        if self._ome is not None:
            across, down = (
                _number(self._ome.get(f"PhysicalSize{axis}"))
                * _micrometres(self._ome.get(f"PhysicalSize{axis}Unit", "um"))
                for axis in "XY"
            )
            yield across, down if "PhysicalSizeY" in self._ome.attrib else across
        yield self._aperio("MPP"), self._aperio("MPP")
        across, down = (self._units_per_pixel(tag) for tag in ("XResolution", "YResolution"))
        unit = self._imagej.get("unit")
        yield across * _micrometres(unit), down * _micrometres(self._imagej.get("yunit", unit))
        length = _micrometres(_RESOLUTION_UNITS.get(self._page.tags.valueof("ResolutionUnit", 2)))
        yield across * length, down * length

    def _units_per_pixel(self, tag: str) -> float:
        resolution = self._page.tags.valueof(tag)
        with suppress(TypeError, ValueError, ZeroDivisionError):  # absent or nonsense: the pixels are good
            pixels, units = resolution if isinstance(resolution, tuple) else (resolution, 1)
            return float(units / pixels)
        return math.nan

    def objective_power(self) -> float:
        """Return the magnification that an Aperio description states, or NaN."""
        return self._aperio("AppMag")

    def _aperio(self, key: str) -> float:
        found = re.findall(rf"\|\s*{key} *= *([\d.,]+(?:[eE][+-]?\d+)?)", self._page.description)
        return _number(found[-1]) if found and self._page.description.startswith("Aperio") else math.nan

    def bits(self) -> int:
        """Return the bits in use in each sample, such as a camera's 12 in samples of 16."""
        stored = self._page.bitspersample
        if isinstance(stored, tuple):  # tifffile widens samples of 5, 6 and 5 bits
            return 8
        significant = math.nan if self._ome is None else _number(self._ome.get("SignificantBits"))
        largest = np.max(self._page.tags.valueof("MaxSampleValue", 0))
        return next(
            (bits for bits in range(8, stored) if significant == bits or largest == 2**bits - 1), stored
        )

    def channel_pages(self) -> list[int]:
        """Return the pages of red, green and blue, if a grey page is one of several channels.

        Raises `BadInput` if the channels are no red, green and blue, or belong to a stack.
        """
        channels = self._imagej_channels() if self._ome is None else _ome_channels(self._ome, self._page)
        if not channels:
            return []
        meanings = [channel.meaning for channel in channels]
        if not any(meanings):
            meanings = _RGB  # as ImageJ and QuPath show them
        if sorted(meanings) != sorted(_RGB):
            names = listed([channel.name or channel.meaning or "unnamed" for channel in channels])
            raise BadInput(f"its channels ({names}) are not red, green and blue. {EXPORT}")
        return [channels[meanings.index(colour)].page for colour in _RGB]

    def _imagej_channels(self) -> list[Channel]:
        planes = self._imagej.get("images", 1)
        if planes == 1:
            return []
        names = self._imagej.get("Labels", [])
        _check_planes(planes, 3 if names == ["Red", "Green", "Blue"] else self._imagej.get("channels", 1))
        colours = [tuple(table[:, -1].tolist()) for table in self._imagej.get("LUTs", [])]
        return [
            Channel(n, names[n] if len(names) == 3 else "", colours[n] if len(colours) == 3 else _WHITE)
            for n in range(3)
        ]


def _ome_pixels(file: TiffFile, page: TiffPage) -> ElementTree.Element | None:
    """Return the page's `Pixels` element. A program that resizes may pass on XML that no longer fits."""
    description = file.pages.first.description
    if not re.search(r"<(\w+:)?OME\b", description):
        return None
    try:
        root = ElementTree.fromstring(description.strip())
    except ElementTree.ParseError:
        return None
    size = str(page.imagewidth), str(page.imagelength)
    images = root.iterfind("{*}Image/{*}Pixels")
    return next((image for image in images if (image.get("SizeX"), image.get("SizeY")) == size), None)


def _ome_channels(pixels: ElementTree.Element, first: TiffPage) -> list[Channel]:
    channels, slices, times = (int(pixels.get(f"Size{axis}", 1)) for axis in "CZT")
    if channels == 1:
        return []
    _check_planes(channels * slices * times, channels)
    if len({file.text for file in pixels.iterfind("{*}TiffData/{*}UUID")}) > 1:
        raise BadInput(f"its channels are spread over several files. {EXPORT}")
    pages = {
        int(plane.get("FirstC", 0)): int(plane.get("IFD", 0)) for plane in pixels.iterfind("{*}TiffData")
    }
    described = [channel.attrib for channel in pixels.iterfind("{*}Channel")] + [{}] * 3
    return [
        Channel(
            pages.get(n, first.index + n),
            channel.get("Name") or channel.get("Fluor", ""),
            tuple((int(channel.get("Color", -1)) % 2**32).to_bytes(4)[:3]),  # RGBA as a signed integer
        )
        for n, channel in enumerate(described[:3])
    ]


def _check_planes(planes: int, channels: int) -> None:
    if not planes == channels == 3:
        held = f"{channels} channels" if planes == channels else f"a stack of {planes} planes"
        raise BadInput(f"holds {held}, and not one RGB image. Export one as 8-bit RGB.")


def _number(text: str | None) -> float:
    """Scanners in some countries write a decimal comma."""
    with suppress(ValueError):
        return float((text or "").replace(",", "."))
    return math.nan


def _micrometres(unit: object) -> float:
    """Return the length of a unit, or NaN for any other word, such as "pixel"."""
    # ImageJ writes the micro sign as a Java escape.
    name = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), str(unit))
    name = unicodedata.normalize("NFKC", name).lower()
    return next((length for words, length in _SPELLINGS.items() if re.fullmatch(words, name)), math.nan)
