"""Choosing the device that models run on, and sharing a GPU among threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import torch

from sgh_build.base.errors import CannotRun
from sgh_build.parts.models import Device

M = TypeVar("M", bound=torch.nn.Module)

_GPU = threading.RLock()


def torch_device(device: Device) -> torch.device:
    """Return the device to run on, or raise `CannotRun` if CUDA is asked for and absent."""
    available = torch.cuda.is_available()
    if device == "cuda" and not available:
        raise CannotRun("`device` is cuda, but torch finds no CUDA device. Set it to cpu or auto.")
    return torch.device("cuda" if available and device != "cpu" else "cpu")


def moved_to(device: torch.device, model: M, name: str) -> M:
    """Move a model's weights to a device.

    It does not wait for the GPU: the thread that holds the GPU may itself be waiting for this load.
    """
    with _explaining_memory(f"while loading {name}"):
        return model.to(device)


@contextmanager
def running_on(device: torch.device, name: str, *, batch_setting: str = "") -> Iterator[None]:
    """Let one thread at a time use a GPU, so that its memory need not grow with the number of workers.

    Blocks may be nested. If memory runs out, `CannotRun` gives the innermost block's `name`, and its
    `batch_setting`: the parameter that makes it need less, if there is one.
    """
    with _GPU if device.type == "cuda" else nullcontext(), _explaining_memory(f"in {name}", batch_setting):
        yield


@contextmanager
def _explaining_memory(where: str, batch_setting: str = "") -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        first = f"Lower `{batch_setting}`, stop" if batch_setting else "Stop"
        raise CannotRun(
            f"The GPU ran out of memory {where}. {first} other programs on the GPU, or use a larger one."
        ) from error
