"""How to run, as opposed to what to make. Nothing here changes a result."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a function does its work. No option changes a result.

    Parameters
    ----------
    jobs : int
        How many workers run at once. By default, one for each usable core.
    scheduler : str, optional
        The address of a Dask scheduler whose workers see the project's folder.
    allow_commands : bool
        Whether the programs that a manifest names may be run.
    progress : callable, optional
        Called with a stage's title, the tasks done and the tasks in all.
    """

    jobs: int = field(default_factory=usable_cores)
    scheduler: str | None = None
    allow_commands: bool = False
    progress: Progress | None = None
