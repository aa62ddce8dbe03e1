"""Exact values as short figures that never seem to say other than the verdict does."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction

from sgh_build.values import EXACT, show

_DIGITS = 3
_SMALLEST_SHOWN = 6  # decimal places, unless more are needed to tell a value from zero or from a bound


def total(values: Iterable[Decimal]) -> Decimal:
    result = Decimal(0)
    for value in values:
        result = EXACT.add(result, value)
    return result


def mean(values: list[Decimal]) -> Decimal:
    return EXACT.divide(total(values), len(values))


def decimal(value: Fraction) -> Decimal:
    return EXACT.divide(value.numerator, value.denominator)


def rounded(value: Decimal, judge: Callable[[Decimal], object] = bool) -> Decimal:
    """Three digits, or as many more as it takes for `judge` to say the same of figure and value."""
    first = max(0, min(_DIGITS - 1 - value.adjusted(), _SMALLEST_SHOWN))
    for places in range(first, EXACT.prec // 2):
        figure = value.quantize(Decimal(1).scaleb(-places), context=EXACT)
        if judge(figure) == judge(value) and bool(figure) == bool(value):
            return figure.normalize(EXACT) if figure else Decimal(0)
    return value


def signed(value: Decimal | None) -> str:
    return f"+{show(value)}" if value and value > 0 else show(value)
