"""Sharing a device, and the arithmetic done on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from sgh_build.errors import CannotRun
from sgh_build.generators.diffusion import Precision

_GPU = threading.Lock()


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Let one thread at a time use a GPU, so that its memory need not grow with the number of workers."""
    with _GPU if device.type == "cuda" else nullcontext():
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise CannotRun(
                "The GPU ran out of memory. Lower `windows_per_batch`, or set `precision` to bfloat16."
            ) from error


def arithmetic(device: torch.device, precision: Precision) -> torch.autocast:
    return torch.autocast(device.type, getattr(torch, precision), enabled=precision != "float32")
