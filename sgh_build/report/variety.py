"""Whether some images are far more alike than real fields are, from values that are already on record."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from sgh_build.instruments.envelope import FEATURES
from sgh_build.records.account import Variety
from sgh_build.rule.limits import median
from sgh_build.values import EXACT

LEAST_FINALS = 2
LEAST_HELDOUT = 3
FAR_MORE_ALIKE = Decimal("0.33")
"""The ratio up to which a report warns."""

_LEAST_FEATURES = 10

Values = Mapping[str, Decimal | None]


def variety(category: str, finals: Sequence[Values], heldout: Sequence[Values]) -> Variety:
    """Feature by feature, how far two finals lie apart over how far two real fields do; then the median.

    The mean difference (Gini's) does not grow with the number of images, as a range would.
    """
    ratios = []
    for feature in FEATURES:
        own, real = (
            sorted(value for it in images if (value := it.get(feature.name)) is not None)
            for images in (finals, heldout)
        )
        if len(own) >= LEAST_FINALS and len(real) >= LEAST_HELDOUT and real[0] != real[-1]:
            ratios.append(EXACT.divide(_mean_difference(own), _mean_difference(real)))
    ratio = Decimal(f"{median(sorted(ratios)):.2f}") if len(ratios) >= _LEAST_FEATURES else None
    return Variety(
        category=category, finals=len(finals), heldout=len(heldout), features=len(ratios), ratio=ratio
    )


def _mean_difference(ascending: Sequence[Decimal]) -> Decimal:
    count = len(ascending)
    total = sum((2 * place - count + 1) * value for place, value in enumerate(ascending))
    return EXACT.divide(total, count * (count - 1) // 2)
