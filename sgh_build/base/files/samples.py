"""An image's samples as its file stores them, and the rules that make 8-bit RGB or class numbers of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.base.files.png import Pixels, on_white

Place = tuple[slice, slice]
"""Rows and columns."""

ALPHA_ON_WHITE = "alpha composited on white"
PALETTE_EXPANDED = "palette expanded to RGB"
PROFILE_NOT_APPLIED = "embedded colour profile not applied"
EXPORT = "Export it as 8-bit RGB."

UPRIGHT: dict[int, Callable[[NDArray[Any]], NDArray[Any]]] = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: np.rot90,
}
"""By the value of the EXIF or TIFF orientation tag."""

_DARK = 0.25
"""An image with no sample above this share of its range has a smaller range, such as a 14-bit camera's."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """Decompressed samples, and what the file says about their meaning."""

    values: NDArray[Any]
    """H×W×C: grey, palette indices or RGB, with or without alpha as the last channel."""
    bits: int | None = None
    """The bits in use, if the file states them."""
    palette: Pixels | None = None
    """N×3."""
    white_is_zero: bool = False
    is_premultiplied: bool = False
    unscanned: tuple[Place, ...] = ()
    """Each tile that the file leaves out."""
    orientation: int = 1
    um_per_px: float | None = None
    conversions: tuple[str, ...] = ()
    """What the reader has already done, or left undone."""

    @property
    def has_alpha(self) -> bool:
        return self.values.shape[2] in (2, 4)

    @property
    def colour(self) -> NDArray[Any]:
        return self.values[..., :-1] if self.has_alpha else self.values


def to_rgb(samples: Samples, white: float | None = None) -> tuple[Pixels, tuple[str, ...]]:
    """Return H×W×3 uint8 in the stored orientation, and the conversions that it took.

    `white` is the value of full brightness. Give it for a part of an image, as `white_level` of the whole.
    """
    conversions = list(samples.conversions)
    if samples.palette is None:
        white = white or white_level(samples)
        pixels = _to_8_bits(samples.values, white)
        conversions += _depth_conversion(samples.values.dtype, white)
    else:
        alpha = _to_8_bits(samples.values[..., 1:], 2 ** (samples.bits or 8) - 1)
        pixels = np.dstack([samples.palette.take(samples.values[..., 0], axis=0), alpha])
    if samples.white_is_zero:
        pixels = np.dstack([255 - pixels[..., 0], pixels[..., 1:]])
    if samples.has_alpha:
        if pixels[..., -1].min() < 255:
            conversions.append(ALPHA_ON_WHITE)
            pixels = _straight_alpha(pixels) if samples.is_premultiplied else pixels
        pixels = on_white(pixels)
    if pixels.shape[2] == 1:
        pixels = pixels.repeat(3, axis=2)
        conversions.append("grey expanded to RGB")
    for place in samples.unscanned:
        pixels[place] = 255
    if samples.unscanned:
        conversions.append("absent tiles filled with white")
    return pixels, tuple(conversions)


def white_level(samples: Samples) -> float:
    """Return the value of full brightness. Raise `BadInput` if neither the file nor its values settle it."""
    dtype = samples.values.dtype
    if dtype.kind == "b":
        return 1
    if dtype == np.uint8 or samples.palette is not None:
        return int(2 ** (samples.bits or 8) - 1)
    low, high = float(samples.colour.min()), float(samples.colour.max())
    width = 8 * dtype.itemsize
    if dtype.kind == "f" and 0 <= low <= high <= 1 and _is_linear_light(samples.colour):
        raise BadInput(f"its samples are linear light, such as scRGB, and would be read too dark. {EXPORT}")
    # Each possible white, and the least that the brightest sample must reach for it to be believed.
    ranges: list[tuple[int, float]] = [(1, 0), (255, 255 * _DARK)] if dtype.kind == "f" else [(255, 0)]
    if dtype.kind != "f" and samples.bits and 8 <= samples.bits < width:
        ranges.insert(0, (2**samples.bits - 1, 2**samples.bits * _DARK))
    if dtype.kind == "u":
        ranges.append((2**width - 1, 2**width * _DARK))
    for white, least in ranges:
        rounding = white / 510 if dtype.kind == "f" else 0
        if -rounding <= low and least <= high <= white + rounding:
            _check_alpha(samples, white)
            return white
    if dtype.kind == "u":
        used = int(high).bit_length()
        raise BadInput(
            f"this {width}-bit image uses {used + used % 2} bits or fewer but does not state that, so "
            f"it would be read too dark. Export it with 8 bits, or scaled to the full {width}."
        )
    kind = "floating-point" if dtype.kind == "f" else f"signed {width}-bit"
    usual = "0 to 1 or 0 to 255" if dtype.kind == "f" else "0 to 255"
    raise BadInput(f"its {kind} samples run from {low:g} to {high:g}, and not from {usual}. {EXPORT}")


def _check_alpha(samples: Samples, white: float) -> None:
    """Refuse alpha with a narrower range than the colours', such as 255 beside 16-bit colours."""
    if samples.has_alpha and 0 < (most := float(samples.values[..., -1].max())) <= white / 255:
        raise BadInput(
            f"its colours run to {white:g} but its alpha only to {most:g}, so it would be read as white. "
            f"{EXPORT}"
        )


def _is_linear_light(values: NDArray[Any]) -> bool:
    """Whether floats fall on the 256 levels only after sRGB's curve is applied. No tag would say so."""
    linear = values[:: 1 + len(values) // 256].astype(np.float64)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    as_stored, with_curve = (np.abs(255 * one - np.rint(255 * one)).max() < 0.02 for one in (linear, encoded))
    return bool(with_curve and not as_stored)


def _to_8_bits(values: NDArray[Any], white: float) -> Pixels:
    if values.dtype.kind == "f":
        return np.asarray(np.rint(values * np.float32(255 / white)).clip(0, 255), np.uint8)
    if white < 255:
        return np.asarray(values.astype(np.uint16) * 255 // int(white), np.uint8)
    if values.dtype == np.uint8:
        return values
    high = values >> (int(white).bit_length() - 8)
    fits = values.dtype.kind == "u" and white == np.iinfo(values.dtype).max
    return np.asarray(high if fits else high.clip(0, np.uint8(255)), np.uint8)


def _depth_conversion(dtype: np.dtype[Any], white: float) -> list[str]:
    if dtype.kind == "f":
        return [f"floating-point samples from 0 to {white:g} rounded to 8 bits"]
    if white > 255:
        return [f"{int(white).bit_length()}-bit samples reduced to their high byte"]
    return [f"{8 * dtype.itemsize}-bit samples from 0 to 255 kept as they are"] if dtype.itemsize > 1 else []


def _straight_alpha(premultiplied: Pixels) -> Pixels:
    colour, alpha = premultiplied[..., :-1].astype(np.uint16), premultiplied[..., -1:]
    return np.dstack([np.minimum(colour * 255 // np.maximum(alpha, 1), 255).astype(np.uint8), alpha])


def to_labels(samples: Samples, largest: int) -> NDArray[Any]:
    """Return H×W class numbers in the stored orientation: the stored values, whatever colours they show.

    They are uint8, or uint16 if any needs it. One above `largest` is refused.
    """
    labels, alpha = samples.values[..., 0], samples.values[..., -1]
    if samples.has_alpha and not 0 < alpha.min() == alpha.max():
        problem = "is partly transparent"
    elif not 0 <= labels.min() <= labels.max() <= largest:
        problem = f"holds values from {labels.min():g} to {labels.max():g}"
    elif samples.colour.shape[2] > 1 and (samples.colour != labels[..., None]).any():
        problem = "holds colours"
    elif labels.dtype.kind == "f" and (labels % 1).any():
        problem = "holds fractions"
    else:
        return labels.astype(np.uint8 if labels.max() <= 255 else np.uint16)
    raise BadInput(
        f"a label map holds one class number from 0 to {largest:,} in each pixel, and this {problem}. "
        "Save it as an 8-bit grey or palette PNG."
    )


@contextmanager
def decoding(name: object, kind: str) -> Iterator[None]:
    """Put a file's name before each refusal in the block, and turn a decoder's error into a refusal."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # the decoders raise a dozen unrelated types
        if isinstance(error, NotImplementedError | ImportError) or _names_a_missing_feature(error):
            raise BadInput(f"{name}: this kind of {kind} is not read ({error}). {EXPORT}") from error
        raise BadInput(f"{name}: this {kind} is damaged or cut short ({error}). Copy it again.") from error


def _names_a_missing_feature(error: Exception) -> bool:
    """Pillow and the codecs tell this from damage only by their wording."""
    return any(words in str(error).lower() for words in ("cannot handle", "not supported", "unsupported"))
