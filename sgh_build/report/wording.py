"""Phrases that stay short however much there is to tell."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from sgh_build.values import show

_NAMED = 8


def listed(items: Iterable[object]) -> str:
    """`a, b and c`, and past a few, `a, b and 40 more`."""
    names = [str(it) for it in items]
    if len(names) > _NAMED + 1:
        names[_NAMED:] = [f"{len(names) - _NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def slots(numbers: Sequence[int]) -> str:
    return f"slot{'s' if len(numbers) > 1 else ''} {listed(numbers)}"


def aligned(values: Sequence[Decimal]) -> list[str]:
    """With zeros added until all have as many decimals. Nothing is rounded."""
    decimals = max((len(show(it).partition(".")[2]) for it in values), default=0)
    return [f"{it:.{decimals}f}" for it in values]
