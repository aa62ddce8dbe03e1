"""Which real fields are one patient's."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_PLACEHOLDERS = frozenset({"", "na", "n/a", "nan", "none", "null", "unknown"})


@lru_cache(4096)  # A data set names each patient thousands of times.
def name_key(name: str) -> str:
    """Return what the spellings of one patient's or slide's name share, whatever their case and spaces."""
    return "".join(unicodedata.normalize("NFC", name).split()).casefold()


def is_placeholder(name: str) -> bool:
    """Return whether a cell is blank, or holds a word for blank such as `unknown`."""
    return name_key(name) in _PLACEHOLDERS


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first, in sorted order, of those that differ from it only by case or spaces."""
    first: dict[str, str] = {}
    return {name: first.setdefault(name_key(name), name) for name in sorted(set(names))}


def group_of(patient: str, slide: str, field: str) -> str:
    """Return what related fields share: their patient, or else their slide, or else nothing."""
    if patient:
        return f"patient {name_key(patient)}"
    return f"slide {slide.casefold()}" if slide else f"field {field}"


def patient_label(patient: str, slide: str, field: str) -> str:
    """Return how reports name a field's patient: `P1`, or else `slide S1`, or else `field a.png`."""
    return patient or (f"slide {slide}" if slide else f"field {field}")
