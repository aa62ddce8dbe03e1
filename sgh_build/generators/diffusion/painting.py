"""Paints a canvas larger than a window, as MultiDiffusion does (Bar-Tal et al., arXiv:2302.08113).

The windows share one latent canvas. At each step their predictions are blended where they overlap, and the
solver moves the whole canvas once, so no window can drift from its neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sgh_build.base.errors import CheckFailed
from sgh_build.generators.diffusion.geometry import origins
from sgh_build.generators.diffusion.loading import Models, autocast_to
from sgh_build.generators.diffusion.networks import LayoutAdapter, to_label_shares, to_pixels, to_rgb
from sgh_build.generators.diffusion.tokens import Floats
from sgh_build.parts.devices import running_on
from sgh_build.parts.interfaces import LabelMap, Rgb

_BELL_WIDTH = 1 / 8
"""The standard deviation of a window's blending weight, in windows. The weight all but vanishes at the
edge, where a window has the least context: equal weights leave a faint seam there."""


@dataclass(frozen=True)
class LabelMapGuide:
    """A label map, and the adapter that makes the denoiser follow it."""

    label_map: LabelMap
    adapter: LayoutAdapter


def steps_of_passes(steps: int, repaints: tuple[float, ...]) -> list[int]:
    """Return how many of the schedule's last steps each pass runs."""
    return [max(1, round(steps * strength)) for strength in repaints] or [steps]


@torch.no_grad()
def paint(
    models: Models,
    shape: tuple[int, int],
    tokens: Floats,
    random: np.random.RandomState,
    start: Rgb | None = None,
    guide: LabelMapGuide | None = None,
) -> Rgb:
    """Paint height × width pixels, which windows must cover exactly, from each window's tokens.

    `start` is the picture that the parameters' `repaints` work over. NumPy draws the noise, so that a seed
    means the same on every device.
    """
    parameters, geometry, device = models.parameters, models.geometry, models.device
    vae = models.autoencoder
    size = (models.denoiser.channels, shape[0] // geometry.reduction, shape[1] // geometry.reduction)
    with running_on(device, "painting"):
        predict = _predictor(models, torch.tensor(tokens, device=device), guide)
        canvas = None
        if start is not None:
            canvas = _blend(to_pixels(start).to(device), geometry.window, lambda x, _: vae.encode(x))
        for steps in steps_of_passes(parameters.steps, parameters.repaints):
            noise = torch.tensor(random.standard_normal(size), dtype=torch.float32, device=device)
            canvas = _denoise(models, predict, canvas, noise, steps)
        assert canvas is not None
        pixels = _blend(canvas, geometry.latents, lambda x, _: vae.decode(x))
        if not pixels.isfinite().all():
            raise CheckFailed(
                f"The models gave values that are not finite, in {parameters.precision}. "
                "Set `precision` to float32 or bfloat16; if it is already, their weights are damaged."
            )
        return to_rgb(pixels)


def _denoise(
    models: Models,
    predict: Callable[[Tensor, Tensor], Tensor],
    start: Tensor | None,
    noise: Tensor,
    steps: int,
) -> Tensor:
    """Run the schedule's last `steps` on a latent canvas, from noise or from `start` with noise added."""
    solver = models.solver()
    solver.set_timesteps(models.parameters.steps, noise.device)
    solver.set_begin_index(models.parameters.steps - steps)
    timesteps = solver.timesteps[-steps:]
    canvas: Tensor = (
        noise[None] if start is None else solver.add_noise(start[None], noise[None], timesteps[:1])
    )
    for timestep in timesteps:
        canvas = solver.step(predict(canvas[0], timestep)[None], timestep, canvas).prev_sample
    return canvas[0]


def _predictor(
    models: Models, tokens: Tensor, guide: LabelMapGuide | None
) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the function that gives the guided noise in a whole canvas at a timestep."""
    parameters, side, device = models.parameters, models.geometry.latents, models.device
    if guide is not None:
        label_maps = _cut(to_label_shares(guide.label_map, models.geometry.reduction).to(device), side)

    def in_windows(timestep: Tensor, latents: Tensor, batch: slice) -> Tensor:
        timesteps = timestep.expand(len(latents))
        with autocast_to(device, parameters.precision):
            residuals = () if guide is None else guide.adapter(label_maps[batch], parameters.adapter_scale)
            conditional: Tensor = models.denoiser(latents, timesteps, tokens[batch], residuals)
            if parameters.guidance == 1:
                return conditional
            # Without the adapter, so that guidance strengthens the label map along with the tokens.
            unconditional: Tensor = models.denoiser(latents, timesteps, None)
        return unconditional + parameters.guidance * (conditional - unconditional)

    def in_canvas(canvas: Tensor, timestep: Tensor) -> Tensor:
        with models.denoising():
            return _blend(canvas, side, partial(in_windows, timestep), parameters.windows_per_batch)

    return in_canvas


def _blend(canvas: Tensor, side: int, transform: Callable[[Tensor, slice], Tensor], batch: int = 1) -> Tensor:
    """Transform a canvas's windows in batches, and blend the results, which may be of another size.

    `transform` is told which windows it has.
    """
    windows = _cut(canvas, side)
    batches = [slice(first, first + batch) for first in range(0, len(windows), batch)]
    results = torch.cat([transform(windows[chosen], chosen) for chosen in batches])
    _, channels, new_side, _ = results.shape
    height, width = (length * new_side // side for length in canvas.shape[1:])
    profile = torch.signal.windows.gaussian(new_side, std=new_side * _BELL_WIDTH, device=canvas.device)
    bell = torch.outer(profile, profile)
    total, weights = results.new_zeros(channels, height, width), results.new_zeros(height, width)
    for (top, left), result in zip(origins(height, width, new_side), results, strict=True):
        total[:, top : top + new_side, left : left + new_side] += result * bell
        weights[top : top + new_side, left : left + new_side] += bell
    return total / weights


def _cut(canvas: Tensor, side: int) -> Tensor:
    corners = origins(canvas.shape[1], canvas.shape[2], side)
    return torch.stack([canvas[:, top : top + side, left : left + side] for top, left in corners])
