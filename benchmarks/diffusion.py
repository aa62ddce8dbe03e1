"""Trains a tiny PixCell on cartoons, and shows the method working on it.

The classes, the sampler and the adapter's training are the product's own. The sizes are not: windows are
64 px at 2 µm/px, a small autoencoder trained here stands in for Stable Diffusion's, and a UNI2-h of one block
with random weights gives the tokens. Every judged cartoon has a seed that no training saw.
"""

import argparse
import dataclasses
import itertools
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

from sgh_build.generators import DIFFUSION, DiffusionParameters, diffusion
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.generators.diffusion import random_stream
from sgh_build.generators.diffusion.geometry import origins, windows_of
from sgh_build.generators.diffusion.loading import Models
from sgh_build.generators.diffusion.networks import DENOISER_WEIGHTS, PixCell, to_pixels
from sgh_build.generators.diffusion.painting import LabelMapGuide, paint
from sgh_build.generators.diffusion.tokens import window_tokens
from sgh_build.generators.diffusion.training import TrainingSettings, train_adapter
from sgh_build.instruments import SEAMS, SeamParameters
from sgh_build.parts.interfaces import Reference, Tissue
from sgh_build.parts.turns import turned
from tests.generators import tiny_models
from tests.generators.tiny_models import STRIDE, WINDOW

UM_PER_PX = 2.0
SIDE = 256
JUDGED_SIDE = 192
PRESETS = ("normal_body", "normal_antrum", "gastritis", "metaplasia")
CUTS = ("across", "oblique", "along")
TRAINING_SEEDS, JUDGED_SEED = range(4), 100
VAE_STEPS, DENOISER_STEPS, ADAPTER_STEPS = 1000, 6000, 800
OTHER_NOISE = "other noise, over the same cartoon"
"""The hardest case to tell apart. A category's name seeds the noise and the bag, and nothing else."""
DENOISER = {"sample_size": 16, "num_layers": 3, "num_attention_heads": 4, "cross_attention_dim": 64}


def cartoons(seeds, side):
    grid = itertools.product(PRESETS, CUTS, seeds)
    return [draw_cartoon(preset, cut, seed, side, side, UM_PER_PX) for preset, cut, seed in grid]


def fit(model, steps, rate, loss):
    optimiser = torch.optim.AdamW(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()


def train_vae(pictures, folder):
    crops = to_pixels(np.concatenate([windows_of(rgb, STRIDE) for rgb in pictures]))
    torch.manual_seed(0)
    vae = tiny_models.small_vae([8, 16, 16])

    def loss():
        batch = crops[torch.randint(len(crops), (8,))]
        latents = vae.encode(batch).latent_dist
        return (vae.decode(latents.sample()).sample - batch).square().mean() + 2e-6 * latents.kl().mean()

    fit(vae, VAE_STEPS, 5e-3, loss)
    with torch.no_grad():
        latents = vae.encode(crops[::20]).latent_dist.mode()
    vae.register_to_config(shift_factor=latents.mean().item(), scaling_factor=1 / latents.std().item())
    vae.save_pretrained(folder)


def tokens_of(models, rgb):
    return window_tokens(rgb, models.geometry, models.embed)


def train_denoiser(pictures, models, folder):
    """Replace the random weights in `folder`. A tenth of the examples have no condition, as in PixCell."""
    latents = torch.cat([models.autoencoder.encode(to_pixels(windows_of(rgb, WINDOW))) for rgb in pictures])
    tokens = torch.tensor(np.concatenate([tokens_of(models, rgb) for rgb in pictures]))
    signal_shares = models.solver().alphas_cumprod
    torch.manual_seed(0)
    denoiser = PixCell(json.loads((folder / "config.json").read_text()))
    # A random encoder's tokens vary little about their mean. Centred and magnified, they are learnt sooner.
    variation = tokens.std(dim=(0, 1)).mean().item()
    denoiser.positions.normal_(std=variation).sub_(tokens.mean(dim=(0, 1)))
    denoiser.network.caption_projection.linear_1.weight.data /= variation
    denoiser.unconditional.copy_(tokens.mean(dim=0))

    def loss():
        chosen, timesteps = torch.randint(len(latents), (16,)), torch.randint(len(signal_shares), (16,))
        signal, noise = signal_shares[timesteps].view(-1, 1, 1, 1), torch.randn_like(latents[chosen])
        given = torch.where(torch.rand(16, 1, 1) < 0.1, denoiser.unconditional, tokens[chosen])
        noisy = signal.sqrt() * latents[chosen] + (1 - signal).sqrt() * noise
        return (denoiser(noisy, timesteps, given) - noise).square().mean()

    fit(denoiser, DENOISER_STEPS, 3e-3, loss)
    save_file(denoiser.checkpoint(), folder / DENOISER_WEIGHTS)


def trained(folder):
    """The parameters that name the models in `folder`. Those that are not there yet are trained."""
    pictures = [rgb for rgb, _ in cartoons(TRAINING_SEEDS, SIDE)]
    references = [Reference(f"cartoon-{n:02}", "", rgb.copy) for n, rgb in enumerate(pictures)]
    named = {
        "scheduler": tiny_models.write_scheduler(folder / "scheduler"),
        "encoder": tiny_models.write_uni(folder / "uni"),
        "vae": {"model": str(folder / "vae")},
        "transformer": {"model": str(folder / "transformer")},
        "device": "cpu",
        "windows_per_batch": 32,
    }
    if not (folder / "vae").exists():
        train_vae(pictures, folder / "vae")
    if not (folder / "transformer").exists():
        untrained = named | {"transformer": tiny_models.write_transformer(folder / "untrained", **DENOISER)}
        train_denoiser(pictures, Models(DiffusionParameters(**untrained)), folder / "untrained")
        (folder / "untrained").rename(folder / "transformer")
    settings = TrainingSettings(learning_rate=2e-3)
    train_adapter(
        DiffusionParameters(**named),
        UM_PER_PX,
        references,
        folder / "adapter",
        ADAPTER_STEPS,
        settings=settings,
    )
    return named, references


def table(title, columns, rows):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def spread(values, decimals=2):
    return "{:.{d}f} ({:.{d}f} to {:.{d}f})".format(np.mean(values), min(values), max(values), d=decimals)


def summaries(results, decimals=2):
    """For each row's tuples, the mean and range of each column."""
    return {
        name: [spread(one, decimals) for one in zip(*rows, strict=True)] for name, rows in results.items()
    }


def independent_windows(models, tokens, random):
    """The control: the windows that tile the canvas, each painted alone from the same tokens."""
    canvas = np.empty((JUDGED_SIDE, JUDGED_SIDE, 3), np.uint8)
    for (top, left), own in zip(origins(JUDGED_SIDE, JUDGED_SIDE, WINDOW), tokens, strict=True):
        if top % WINDOW == left % WINDOW == 0:
            canvas[top : top + WINDOW, left : left + WINDOW] = paint(
                models, (WINDOW, WINDOW), own[None], random
            )
    return canvas


def seams(named, judged):
    models = Models(DiffusionParameters(**named))
    instrument, results = SEAMS.create(SeamParameters(period_px=STRIDE), UM_PER_PX), defaultdict(list)
    for number, (donor, _) in enumerate(judged):
        tokens = tokens_of(models, donor)
        pictures = {
            "the donor cartoon, which has no windows": donor,
            "shared canvas": paint(models, donor.shape[:2], tokens, random_stream(number)),
            "independent windows": independent_windows(models, tokens, random_stream(number)),
        }
        for name, rgb in pictures.items():
            values = instrument.measure(rgb)
            results[name].append((values["seam_ratio"], values["seam_null"]))
        yield list(pictures.values())
    columns = ["painted as", "`seam_ratio`, at window borders", "`seam_null`, between them"]
    table(f"Seams: mean and range over {len(judged)} canvases", columns, summaries(results))


def follows(rgb, label_map):
    """How well brightness, blurred to about a cell, correlates with where the map has no tissue."""
    empty = np.isin(label_map, (Tissue.BACKGROUND, Tissue.LUMEN, Tissue.VACUOLE)).astype(np.float32)
    planes = (cv2.GaussianBlur(plane, (0, 0), 2).ravel() for plane in (rgb.mean(axis=2), empty))
    return np.corrcoef(*planes)[0, 1]


def layouts(named, folder, judged):
    """The donor and the noise stay the same, and only the label map is turned."""
    adapter = {"tokens": "procedural-layout", "adapter": {"model": str(folder / "adapter")}}
    models, results = Models(DiffusionParameters(**named, **adapter)), defaultdict(list)
    network, _ = models.adapter(UM_PER_PX)
    for number, (cartoon, upright) in enumerate(judged):
        donor, donors_map = judged[number - len(CUTS) - 1]  # of another preset and another cut
        tokens, quarter = tokens_of(models, donor), np.ascontiguousarray(turned(upright, 1))
        given = {
            "no adapter": None,
            "adapter, upright map": LabelMapGuide(upright, network),
            "adapter, turned map": LabelMapGuide(quarter, network),
        }
        pictures = [
            paint(models, upright.shape, tokens, random_stream(number), None, one) for one in given.values()
        ]
        for name, rgb in zip(given, pictures, strict=True):
            results[name].append([follows(rgb, label_map) for label_map in (upright, quarter, donors_map)])
        yield [cartoon, *pictures]
    columns = ["painted with", "follows the upright map", "follows the turned map", "follows the donor's map"]
    table(f"Layout: correlation, mean and range over {len(judged)} canvases", columns, summaries(results))


def regeneration(named, folder, references):
    """Whole arms, through the generator. Lower precision stands in for another device's rounding."""
    arms = (
        {"tokens": "single-donor", "repaints": (0.4, 0.85), "donor": references[0].name},
        {"tokens": "mosaic"},
        {"tokens": "bag"},
        {"tokens": "procedural-layout", "adapter": {"model": str(folder / "adapter")}},
    )
    changes = {
        "another batch size": {"windows_per_batch": 2},
        "float16": {"precision": "float16"},
        "bfloat16": {"precision": "bfloat16"},
        "another seed": {"seed": JUDGED_SEED + 1},
        OTHER_NOISE: {},
    }
    results, same = defaultdict(list), defaultdict(int)
    for arm, preset in itertools.product(arms, PRESETS[1:3]):
        parameters = DiffusionParameters(**named, **arm, seed=JUDGED_SEED, preset=preset)
        generator = DIFFUSION.create(parameters, UM_PER_PX)
        fields = [dataclasses.replace(r, description=generator.describe(r.pixels())) for r in references[::8]]
        work = (4 * WINDOW, 2 * WINDOW, fields, generator.prepare(fields))
        recorded = generator.generate("one", *work).rgb
        for name, change in changes.items():
            changed = DIFFUSION.create(parameters.model_copy(update=change), UM_PER_PX)
            remade = changed.generate("another" if name == OTHER_NOISE else "one", *work).rgb
            results[name].append(diffusion.differences(recorded, remade))
            same[name] += generator.same_image(recorded, remade)
    rows = summaries(results, decimals=3)
    for name, cells in rows.items():
        cells.append(f"{same[name]} of {len(results[name])}")
    limits = f"whole (limit {diffusion.WHOLE_LIMIT})", f"worst tile (limit {diffusion.TILE_LIMIT})"
    table("Regeneration: RMS difference over contrast", ["remade with", *limits, "the same image"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the models and pictures, to reuse next time")
    keep = parser.parse_args().keep
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = keep or Path(temporary)
        named, references = trained(folder)
        training = time.process_time()
        judged = cartoons([JUDGED_SEED], JUDGED_SIDE)
        for name, rows in (("seams", seams(named, judged)), ("layouts", layouts(named, folder, judged))):
            Image.fromarray(np.hstack([np.vstack(row) for row in rows])).save(folder / f"{name}.png")
        regeneration(named, folder, references)
    judging = time.process_time() - training
    print(f"\nCPU time on one thread: {training:.0f} s to train, {judging:.0f} s to judge.")


if __name__ == "__main__":
    main()
