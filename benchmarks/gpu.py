"""Records the time and the GPU memory of painting, training and the embedding screen, with random weights.

With a CUDA device, the models have the sizes of PixCell-1024, Stable Diffusion 3.5's autoencoder, UNI2-h and
phikon-v2, and take 7 GB in the temporary folder. Without one they are tiny, which only tries the script.
As in a build, each model stays loaded once it has been used.
"""

import dataclasses
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from transformers import Dinov2Config, Dinov2Model

from benchmarks.timing import print_table
from sgh_build.generators import DIFFUSION, DiffusionParameters
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.generators.diffusion.training import train_adapter
from sgh_build.parts.interfaces import Reference
from sgh_build.screens import EMBEDDING, EmbeddingParameters
from tests.generators import tiny_models
from tests.parts.tiny import tiny_encoder

GIB = 1 << 30
TRAINING_STEPS = 5
HAS_GPU = torch.cuda.is_available()


def full_size(folder):
    tiny_models.full_size_vae().save_pretrained(folder / "vae")
    phikon = Dinov2Config(hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, patch_size=16)
    Dinov2Model(phikon).save_pretrained(folder / "screen")
    models = {
        "transformer": tiny_models.write_transformer(folder / "transformer", **tiny_models.PIXCELL_1024),
        "scheduler": tiny_models.write_scheduler(folder / "scheduler"),
        "vae": {"model": str(folder / "vae")},
        "encoder": tiny_models.write_uni(folder / "uni", tiny_models.uni_weights(**tiny_models.UNI2_H)),
    }
    return models, {"model": str(folder / "screen"), "preset": "phikon-v2"}, (4096, 2048, 0.25)


def tiny_size(folder):
    screen = {"model": str(tiny_encoder(folder / "screen")), "tile_px": 64}
    return tiny_models.write_tiny_models(folder), screen, (256, 128, tiny_models.UM_PER_PX)


def workloads(folder):
    models, screen, (width, height, um_per_px) = (full_size if HAS_GPU else tiny_size)(folder)
    rgb, _ = draw_cartoon("gastritis", "across", 0, width, height, um_per_px)
    field = Reference("field", "", rgb.copy)

    generator = DIFFUSION.create(DiffusionParameters(**models, tokens="bag"), um_per_px)
    yield "loading the models, and one field's tokens", partial(generator.describe, rgb)
    fields = [dataclasses.replace(field, description=generator.describe(rgb))]
    prepared = generator.prepare(fields)
    for precision in ("float32", "bfloat16"):
        parameters = DiffusionParameters(**models, tokens="bag", repaints=(0.4, 0.85), precision=precision)
        painter = DIFFUSION.create(parameters, um_per_px)
        yield (
            f"painting a canvas in two passes, {precision}",
            partial(painter.generate, "gastritis", width, height, fields, prepared),
        )
        yield (
            f"`train-adapter`, {TRAINING_STEPS} steps on one field, {precision}",
            partial(train_adapter, parameters, um_per_px, [field], folder / precision, TRAINING_STEPS),
        )
    embedding = EMBEDDING.create(EmbeddingParameters(**screen), um_per_px)
    yield "the embedding screen, loading and one image", partial(embedding.describe, rgb)
    yield "the embedding screen, another image", partial(embedding.describe, rgb)


def measured(work):
    """Wall seconds, and the peaks of allocated and of reserved memory. Each workload ends by reading a result
    back, which waits for the GPU."""
    if HAS_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    work()
    seconds = f"{time.perf_counter() - started:.1f}"
    if not HAS_GPU:
        return seconds, "–", "–"
    peaks = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    return seconds, *(f"{peak / GIB:.1f}" for peak in peaks)


def main():
    where = f"Full size, on {torch.cuda.get_device_name()}" if HAS_GPU else "No GPU: tiny models, on the CPU"
    print(f"{where}, with torch {torch.__version__}.\n")
    with tempfile.TemporaryDirectory() as temporary:
        rows = [(name, *measured(work)) for name, work in workloads(Path(temporary))]
    print_table(["work", "wall s", "allocated GiB", "reserved GiB"], rows)


if __name__ == "__main__":
    main()
