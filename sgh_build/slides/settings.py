"""What to cut, and the split into training and held-out references, which never divides a patient."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import loose_name
from sgh_build.base.patients import name_key, one_spelling
from sgh_build.base.values import PLAUSIBLE_UM_PER_PX

Split = Literal["train", "heldout"]

_HELDOUT_SHARE = 0.2

_SHORTEST_SIDE = 16

_SPLIT_FOLDER = re.compile(
    r"[0-9]*(?:(?P<train>train(?:ing|val)?)|test(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|h[eo]ldout)"
    r"(?:set|split|data(?:set)?|images|imgs|tiles|patches|fields|slides)?(?:[0-9]*|[ab])"
)


def seeded_rank(seed: int, *names: object) -> bytes:
    """Return a sort key that shuffles, in the same order in every version of Python and NumPy."""
    return hashlib.sha256("\0".join(map(str, (seed, *names))).encode()).digest()


def split_of_folder(name: str) -> Split | None:
    """Return the split that a folder such as `Training set` or `val` names, or None for any other."""
    if match := _SPLIT_FOLDER.fullmatch(loose_name(name)):
        return "train" if match["train"] else "heldout"
    return None


def split_by_folders(fields: Iterable[tuple[str, Split | None]]) -> dict[str, Split]:
    """Return each patient's split, given a (patient, split of its folder) pair for each field.

    Only patients who lie wholly in held-out folders are held out, since a model has seen any other.
    """
    pairs = list(fields)
    trained = {name_key(patient) for patient, split in pairs if split != "heldout"}
    return {patient: "train" if name_key(patient) in trained else "heldout" for patient, _ in pairs}


def split_by_patient(
    fields: Iterable[tuple[str, str]], *, heldout_share: float = _HELDOUT_SHARE, seed: int = 0
) -> dict[str, Split]:
    """Return each patient's split, given a (patient, category) pair for each field, in any order.

    Where a field's patient is unknown, give its slide instead. Names that differ only by case or spaces are
    one patient. About `heldout_share` of each category's fields are held out. Every category keeps a training
    patient, and holds out at least one if it can without taking the last training patient of any category.
    """
    pairs = list(fields)
    spelling = one_spelling(patient for patient, _ in pairs)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    for patient, category in sorted((spelling[patient], category) for patient, category in pairs):
        counts[patient][category] += 1
        totals[category] += 1
    heldout: Counter[str] = Counter()
    splits: dict[str, Split] = dict.fromkeys(counts, "train")

    def can_hold_out(patient: str) -> bool:
        return splits[patient] == "train" and all(
            heldout[name] + count < totals[name] for name, count in counts[patient].items()
        )

    def added_error(patient: str) -> float:
        return sum(
            abs((heldout[name] + count) / totals[name] - heldout_share)
            - abs(heldout[name] / totals[name] - heldout_share)
            for name, count in counts[patient].items()
        )

    def hold_out(patient: str) -> None:
        splits[patient] = "heldout"
        heldout.update(counts[patient])

    order = sorted(counts, key=lambda patient: seeded_rank(seed, patient))
    for patient in order:
        if can_hold_out(patient) and added_error(patient) < 0:
            hold_out(patient)
    for category in sorted(totals) if heldout_share else ():
        if not heldout[category] and (
            able := [patient for patient in order if category in counts[patient] and can_hold_out(patient)]
        ):
            hold_out(min(able, key=added_error))
    return {name: splits[patient] for name, patient in spelling.items()}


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
    """The share of each category's fields to hold out. A patient is never divided."""
    min_tissue: float = 0.6
    """The least share of a field that is stained. Lumina count as glass, so glands need some room."""
    min_annotated: float = 0.75
    """The least share of a field that its category covers in the mask."""
    seed: int = 0
    """Decides which fields are taken, and which patients are held out."""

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
