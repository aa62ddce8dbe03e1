"""Which scales, in micrometres per pixel, can be believed when a file states them."""

from collections.abc import Mapping

PLAUSIBLE_UM_PER_PX = (0.1, 10.0)
"""From a 100× objective to a 1× overview. Print defaults such as 72 or 600 dpi lie far above."""

UM_PER_UNIT: Mapping[str, float] = {"inch": 25_400.0, "centimeter": 10_000.0, "micron": 1.0}

SQUARE_WITHIN = 0.01
"""Scanners state a slightly different scale across and down. More than this share is a distorted image."""


def plausible_scale(across: float, down: float) -> float | None:
    """The scale of square pixels of microscopic size, and None for any others."""
    low, high = PLAUSIBLE_UM_PER_PX
    # Five digits undo the rounding of a scale that was stored as whole pixels per metre.
    scale = float(f"{(across + down) / 2:.5g}")
    return scale if low <= scale <= high and abs(across - down) <= SQUARE_WITHIN * scale else None
