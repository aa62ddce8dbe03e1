"""How to run, as opposed to what to make. Nothing here changes a result."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's title, the tasks done and the tasks in all."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Options:
    jobs: int = field(default_factory=usable_cores)
    """How many threads work at once."""
    scheduler: str | None = None
    """The address of a Dask scheduler whose workers see the project's folder."""
    allow_commands: bool = False
    """Whether the programs that a manifest names may be run."""
    progress: Progress | None = None
