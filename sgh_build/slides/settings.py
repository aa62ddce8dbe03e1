"""What to cut, and the seeded split into training and held-out references, which never divides a slide."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sgh_build.base.errors import BadInput
from sgh_build.base.values import PLAUSIBLE_UM_PER_PX

Split = Literal["train", "heldout"]

_HELDOUT_SHARE = 0.2

_SHORTEST_SIDE = 16


def seeded_rank(seed: int, *names: object) -> bytes:
    """Return a sort key that shuffles, in the same order in every version of Python and NumPy."""
    return hashlib.sha256("\0".join(map(str, (seed, *names))).encode()).digest()


def split_by_slide(
    fields: Iterable[tuple[str, str]], *, heldout_share: float = _HELDOUT_SHARE, seed: int = 0
) -> dict[str, Split]:
    """Return each slide's split, given a (slide, category) pair for each field, in any order.

    About `heldout_share` of each category's fields are held out. Every category keeps a training slide, and
    holds out at least one if it can without taking the last training slide of any category.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    for slide, category in sorted(fields):
        counts[slide][category] += 1
        totals[category] += 1
    heldout: Counter[str] = Counter()
    splits: dict[str, Split] = dict.fromkeys(counts, "train")

    def can_hold_out(slide: str) -> bool:
        return splits[slide] == "train" and all(
            heldout[name] + count < totals[name] for name, count in counts[slide].items()
        )

    def added_error(slide: str) -> float:
        return sum(
            abs((heldout[name] + count) / totals[name] - heldout_share)
            - abs(heldout[name] / totals[name] - heldout_share)
            for name, count in counts[slide].items()
        )

    def hold_out(slide: str) -> None:
        splits[slide] = "heldout"
        heldout.update(counts[slide])

    order = sorted(counts, key=lambda slide: seeded_rank(seed, slide))
    for slide in order:
        if can_hold_out(slide) and added_error(slide) < 0:
            hold_out(slide)
    for category in sorted(totals) if heldout_share else ():
        if not heldout[category] and (
            able := [s for s in order if category in counts[s] and can_hold_out(s)]
        ):
            hold_out(min(able, key=added_error))
    return splits


@dataclass(frozen=True, kw_only=True)
class ExtractionSettings:
    """Which fields `extract_references` cuts. A value out of range raises `BadInput`."""

    width: int = 4096
    height: int = 2048
    """With `width`, the size of a field in pixels of `um_per_px` µm."""
    um_per_px: float = 0.25
    count: int = 30
    """Fields for each category, spread evenly over its slides."""
    heldout: float = _HELDOUT_SHARE
    """The share of each category's fields to hold out. A slide is never divided."""
    min_tissue: float = 0.6
    """The least share of a field that is stained. Lumina count as glass, so glands need some room."""
    min_annotated: float = 0.75
    """The least share of a field that its category covers in the mask."""
    seed: int = 0
    """Decides which fields are taken, and which slides are held out."""

    def __post_init__(self) -> None:
        low, high = PLAUSIBLE_UM_PER_PX
        demands = {
            "width": (self.width >= _SHORTEST_SIDE, f"at least {_SHORTEST_SIDE}"),
            "height": (self.height >= _SHORTEST_SIDE, f"at least {_SHORTEST_SIDE}"),
            "um_per_px": (low <= self.um_per_px <= high, f"from {low:g} to {high:g}"),
            "count": (self.count >= 1, "at least 1"),
            "heldout": (0 <= self.heldout < 1, "a share of at least 0 and below 1"),
            "min_tissue": (0 <= self.min_tissue <= 1, "a share from 0 to 1"),
            "min_annotated": (0 < self.min_annotated <= 1, "a share above 0 and up to 1"),
        }
        if problems := [
            f"{name.replace('_', '-')} must be {demand}, but is {getattr(self, name):g}."
            for name, (is_met, demand) in demands.items()
            if not is_met
        ]:
            raise BadInput(*problems)
