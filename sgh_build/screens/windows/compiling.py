"""How the inner loops of the window search are compiled.

Numba's cache notices a change only in a function's own file. After editing `bound` or `runs`, touch `sweep`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def inner_loop(*, fastmath: bool) -> Callable[[Function], Function]:
    """Compile a function that allocates nothing, and spare it an atomic count for each array on each call."""
    options: dict[str, Any] = {"nogil": True, "cache": True, "fastmath": fastmath, "_nrt": False}
    return cast(Callable[[Function], Function], njit(**options))
