"""The one-sided 95% bound on the number of faulty images, which holds over every look and every draw.

A draw puts a set in a random order, and a sample is the start of that order. Suppose that the set holds D
faulty images. The chance that the first n hold at most k of them is hypergeometric, and falls as n grows. A
sample with k faults rules D out once that chance is within an allowance for k. So a true D is ever ruled out
with k faults only if the first n that suffices holds at most k, which has at most that allowance's chance,
however often and whenever anyone looks. The allowances of all k and all draws add up to 5%.

All arithmetic is exact, so every machine finds the same bound.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import accumulate
from math import comb, floor
from typing import Literal, TypeAlias

_RISK = Fraction(5, 100)
_FIRST_CLEAN = Fraction(485, 10_000)
"""For a first draw without a fault. 299 images need this much to show 1% of up to 20,000."""

Verdict: TypeAlias = Literal["approved", "rejected", "unanswered"]


def allowance(draw: int, faults: int) -> Fraction:
    """Return the share of the 5% that goes to a sample with so many faults, in the draw of this number."""
    half_of_rest = (_RISK - _FIRST_CLEAN) / 2
    if draw > 1:
        return half_of_rest * _portion(draw - 1) * _portion(faults + 1)
    return half_of_rest * _portion(faults) if faults else _FIRST_CLEAN


def rules_out(faulty: int, images: int, seen: int, faults: int, draw: int) -> bool:
    """Return whether `faults` among `seen` of `images` rule out that `faulty` or more of those are faulty."""
    unseen = images - seen
    least = max(0, faulty - unseen)
    if faults < least:
        return True
    # Count the ways to place the faulty images with `found` of them in the sample, each from the one before.
    ways, total = comb(seen, least) * comb(unseen, faulty - least), 0
    for found in range(least, min(faults, faulty, seen) + 1):
        total += ways
        ways = ways * (seen - found) * (faulty - found) // ((found + 1) * (unseen - faulty + found + 1))
    return total <= allowance(draw, faults) * comb(images, faulty)


@lru_cache(maxsize=1024)
def most_faulty(images: int, seen: int, faults: int, draw: int) -> int:
    """Return the most faulty images that a set can hold, given `faults` among `seen` of its `images`."""
    counts = range(images + 1)
    return bisect_left(counts, True, key=lambda faulty: rules_out(faulty, images, seen, faults, draw)) - 1


def faulty_allowed(share: Decimal, images: int) -> int:
    """Return the most faulty images that are within a share of so many."""
    return floor(Fraction(share) * images)


@dataclass(frozen=True)
class DrawProgress:
    """What is known of each image of a draw, in the drawn order."""

    number: int
    """Its place among the gate's draws, from 1."""
    least: int
    """The smallest sample that was promised."""
    verdicts: Sequence[Verdict]
    remains: Sequence[bool]
    """Whether it is still a final, and not rejected."""

    def faults(self, seen: int) -> int:
        """Count every rejection, and each of the first `seen` that was removed without an answer."""
        return self._rejected + self._skipped[seen]

    def unseen(self, seen: int) -> int:
        """Count the images that remain after the first `seen`."""
        return self._remaining[-1] - self._remaining[seen]

    def bound(self, seen: int) -> int:
        """Return the most faulty images, if the first `seen` are answered with no further rejection."""
        return min(most_faulty(len(self.verdicts), seen, self.faults(seen), self.number), self.unseen(seen))

    def extended(self, seen: int, target: int) -> int:
        """Return the smallest sample of `seen` or more whose bound is within `target`."""
        images = len(self.verdicts)
        enough = bisect_left(range(images + 1), True, seen, key=lambda size: self.unseen(size) <= target)
        while True:
            faults = self.faults(seen)

            def suffices(size: int, faults: int = faults) -> bool:
                return faults <= target and rules_out(target + 1, images, size, faults, self.number)

            seen = bisect_left(range(enough), True, seen, key=suffices)
            if seen == enough or self.faults(seen) == faults:
                return seen

    @cached_property
    def _rejected(self) -> int:
        return self.verdicts.count("rejected")

    @cached_property
    def _skipped(self) -> list[int]:
        pairs = zip(self.verdicts, self.remains, strict=True)
        return list(accumulate((verdict == "unanswered" and not kept for verdict, kept in pairs), initial=0))

    @cached_property
    def _remaining(self) -> list[int]:
        return list(accumulate(self.remains, initial=0))


def sample_sizes(draws: Sequence[DrawProgress], share: Decimal, images: int) -> list[int]:
    """Return how far each draw must be answered, for their bounds together to be within a share of `images`.

    The sizes hold if no more images are rejected. A draw with nothing left needs no answer.
    """
    sizes = [min(draw.least, len(draw.verdicts)) if draw.unseen(0) else 0 for draw in draws]
    bounds = [draw.bound(size) for draw, size in zip(draws, sizes, strict=True)]
    allowed = faulty_allowed(share, images)
    for place, draw in enumerate(draws):
        # No draw has to do better than the share of its own images. If all do that well, their sum is within.
        target = max(allowed - sum(bounds) + bounds[place], faulty_allowed(share, draw.unseen(0)))
        if bounds[place] > target:
            sizes[place] = draw.extended(sizes[place], target)
            bounds[place] = draw.bound(sizes[place])
    return sizes


def _portion(place: int) -> Fraction:
    """Return 1/2, 1/6, 1/12 and so on, which add up to 1."""
    return Fraction(1, place * (place + 1))
