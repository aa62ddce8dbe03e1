"""Where two JSON values differ."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_LONGEST_QUOTE = 80


class Absent:
    """Stands for a key or an item that one side lacks."""


@dataclass(frozen=True)
class Difference:
    keys: tuple[str | int, ...]
    first: Any
    second: Any

    @property
    def place(self) -> str:
        """The path to the value, as in `finals[2].id`. Items count from 1, as in every other message."""
        return "".join(
            f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in self.keys
        ).removeprefix(".")

    def tell(self, first: str, second: str) -> str:
        """Put the difference in words, as in `count is 3 in the lock, and 4 in the manifest`."""
        return f"{self.place or 'it'} is {quote(self.first)} {first}, and {quote(self.second)} {second}"


def quote(value: Any) -> str:
    """Return a JSON value as a message quotes it, cut short if it is long."""
    text = "absent" if value is Absent else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"


def differences(
    first: Any, second: Any, *, within: float = 0, keys: tuple[str | int, ...] = ()
) -> Iterator[Difference]:
    """Yield each place where two JSON values differ.

    The order of keys does not count. Fractions may differ by `within`, absolutely or relatively.
    """
    if first == second:
        return
    if isinstance(first, dict) and isinstance(second, dict):
        for key in {**first, **second}:
            yield from differences(
                first.get(key, Absent), second.get(key, Absent), within=within, keys=(*keys, key)
            )
    elif isinstance(first, list) and isinstance(second, list):
        for index in range(max(len(first), len(second))):
            one, other = (side[index] if index < len(side) else Absent for side in (first, second))
            yield from differences(one, other, within=within, keys=(*keys, index))
    elif not _close(first, second, within):
        yield Difference(keys, first, second)


def _close(first: Any, second: Any, within: float) -> bool:
    kinds = {type(first), type(second)}
    is_fraction = float in kinds and kinds <= {int, float}
    return is_fraction and math.isclose(first, second, rel_tol=within, abs_tol=within)
