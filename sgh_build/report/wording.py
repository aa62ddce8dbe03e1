"""Numbers as a table shows them."""

from collections.abc import Sequence
from decimal import Decimal

from sgh_build.values import show


def aligned(values: Sequence[Decimal]) -> list[str]:
    """With zeros added until all have as many decimals. Nothing is rounded."""
    decimals = max((len(show(it).partition(".")[2]) for it in values), default=0)
    return [f"{it:.{decimals}f}" for it in values]
