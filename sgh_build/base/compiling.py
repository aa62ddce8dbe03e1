"""Compiling loops with Numba, also where its cache cannot be written."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function to run without the GIL, with `numba.njit`'s `options`.

    The machine code is cached beside the source, or else in the user's home. Where neither can be written, as
    in a read-only container, each process compiles anew. A shared temporary folder is no place for it, since
    loading a cache runs whatever was put there.
    """

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, njit(nogil=True, cache=True, **options)(function))
        except RuntimeError:  # Numba found no folder that it can write to.
            return cast(Function, njit(nogil=True, **options)(function))

    return decorate
