"""The seeded split into training and held-out references, which never divides a slide."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

Split = Literal["train", "heldout"]

HELDOUT_SHARE = 0.2


def seeded_rank(seed: int, *names: object) -> bytes:
    """A sort key that shuffles. Unlike a random generator's, its order is the same in every version."""
    return hashlib.sha256("\0".join(map(str, (seed, *names))).encode()).digest()


def split_by_slide(
    fields: Iterable[tuple[str, str]], *, heldout_share: float = HELDOUT_SHARE, seed: int = 0
) -> dict[str, Split]:
    """Each slide's split, given a (slide, category) pair for each field, in any order.

    About `heldout_share` of each category's fields are held out. Every category keeps a training slide,
    and holds out at least one if it can without taking the last training slide of any category.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    for slide, category in sorted(fields):
        counts[slide][category] += 1
        totals[category] += 1
    heldout: Counter[str] = Counter()
    splits: dict[str, Split] = dict.fromkeys(counts, "train")

    def can_go(slide: str) -> bool:
        return splits[slide] == "train" and all(heldout[c] + n < totals[c] for c, n in counts[slide].items())

    def added_error(slide: str) -> float:
        return sum(
            abs((heldout[c] + n) / totals[c] - heldout_share) - abs(heldout[c] / totals[c] - heldout_share)
            for c, n in counts[slide].items()
        )

    def hold_out(slide: str) -> None:
        splits[slide] = "heldout"
        heldout.update(counts[slide])

    order = sorted(counts, key=lambda slide: seeded_rank(seed, slide))
    for slide in order:
        if can_go(slide) and added_error(slide) < 0:
            hold_out(slide)
    for category in sorted(totals) if heldout_share else ():
        if not heldout[category] and (able := [s for s in order if category in counts[s] and can_go(s)]):
            hold_out(min(able, key=added_error))
    return splits
