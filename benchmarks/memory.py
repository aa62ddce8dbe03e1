"""Counts the memory that painting and training need at full size, without doing their arithmetic.

The product's own code runs on fake tensors, which have shapes and no data, while a tracker adds up the
storage that is alive. The same count on a small model is then held against what torch's allocator reports
for a real run. Neither sees CUDA's context, cuDNN's workspaces or fragmentation: `benchmarks.gpu` does.
"""

import itertools
import tempfile
import weakref
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.timing import print_table
from sgh_build.generators import DiffusionParameters
from sgh_build.generators.diffusion import training
from sgh_build.generators.diffusion.loading import Models
from sgh_build.generators.diffusion.networks import Autoencoder, LayoutAdapter, PixCell
from sgh_build.generators.diffusion.painting import LabelMapGuide, paint
from tests.generators import tiny_models

GIB = 1 << 30
SMALL_DENOISER = tiny_models.PIXCELL_1024 | tiny_models.TINY | {"sample_size": 16, "num_layers": 6}


class LiveStorage(TorchDispatchMode):
    """Adds up the storage of the tensors that are made inside it, for as long as each is alive."""

    def __init__(self):
        super().__init__()
        self.live, self.peak, self._seen = 0, 0, set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        given = {id(storage) for storage in storages([args, kwargs])}
        for storage in storages(result):
            if id(storage) not in given and id(storage) not in self._seen:
                self._seen.add(id(storage))
                self.live += storage.nbytes()
                weakref.finalize(storage, self._freed, id(storage), storage.nbytes())
        self.peak = max(self.peak, self.live)
        return result

    def _freed(self, identity, size):
        self._seen.discard(identity)
        self.live -= size


def storages(values):
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class MadeUpValues(TorchFunctionMode):
    """Answers the few calls that read a fake tensor's values."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if args and isinstance(args[0], FakeTensor):
            if function in (torch.Tensor.item, torch.Tensor.__bool__):
                return True
            if function is torch.Tensor.numpy:
                return np.zeros(args[0].shape, np.uint8)
        return function(*args, **kwargs or {})


def networks(denoiser_config, make_vae, *, fake):
    with FakeTensorMode(allow_non_fake_inputs=True) if fake else nullcontext():
        denoiser, autoencoder = PixCell(denoiser_config), Autoencoder(make_vae())
        return denoiser.requires_grad_(False), autoencoder.requires_grad_(False), LayoutAdapter(denoiser)


def workloads(loaded, folder, **settings):
    """Repainting a canvas of 21 windows with the adapter, and two steps of training."""
    denoiser, autoencoder, adapter = loaded
    scheduler = tiny_models.write_scheduler(folder)
    models = Models(DiffusionParameters(scheduler=scheduler, device="cpu", steps=1, repaints=[1], **settings))
    vars(models).update(denoiser=denoiser, autoencoder=autoencoder)
    shape = 2 * models.geometry.window, 4 * models.geometry.window
    rgb, label_map = np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.uint8)
    tokens = np.zeros((21, 16, denoiser.token_width), np.float32)

    def painting():
        paint(models, shape, tokens, np.random.RandomState(0), rgb, LabelMapGuide(label_map, adapter))

    def train():
        with mock.patch.object(training, "LayoutAdapter") as made:
            made().to.return_value = adapter
            run = training._Run(models, training.TrainingSettings(batch=4), None, folder)
        for step in (1, 2):  # The second has the optimiser's state.
            run._step(step, [training._TrainingField(rgb, label_map, tokens)])

    return {"painting": painting, "`train-adapter`": train}


def counted(work):
    with MadeUpValues(), LiveStorage() as tracker:
        work()
    return tracker.peak


def allocated(work):
    """The peak by the allocator's own records, which include the buffers inside kernels."""
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recorded:
        work()
    events = [event for event in recorded.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())))


def full_size(folder):
    loaded = networks(tiny_models.PIXCELL_1024, tiny_models.full_size_vae, fake=True)
    weights = sum(
        tensor.nbytes for network in loaded for tensor in (*network.parameters(), *network.buffers())
    )
    weights += 4 * sum(map(np.prod, tiny_models.uni_shapes(**tiny_models.UNI2_H).values()))
    for precision in ("float32", "bfloat16"):
        for name, work in workloads(loaded, folder, precision=precision).items():
            peak = counted(work)
            yield name, precision, *(f"{size / GIB:.1f}" for size in (weights, peak, weights + peak))


def small_size(folder):
    real, fake = (
        workloads(
            networks(SMALL_DENOISER, lambda: tiny_models.small_vae([16, 32, 32, 32]), fake=fake), folder
        )
        for fake in (False, True)
    )
    for name in real:
        sizes = counted(fake[name]), counted(real[name]), allocated(real[name])
        yield name, *(f"{size / (1 << 20):.1f}" for size in sizes)


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        headers = ["small model, MiB", "counted on fake tensors", "counted on real ones", "by the allocator"]
        print_table(headers, small_size(Path(temporary)))
        print_table(["full size, GiB", "precision", "weights", "working", "peak"], full_size(Path(temporary)))


if __name__ == "__main__":
    main()
