"""Trains the layout adapter on automatically segmented fields, and resumes where it stopped.

A step's examples and noise depend on the seed and the step's number alone, and the learning rate does not
depend on how many steps were asked for. So a stopped or extended run ends where an unbroken one would.
"""

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from pydantic import Field
from torch import Tensor

from sgh_build.base.display import Displayable
from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.writing import discard_leftovers, write_atomic
from sgh_build.generators import DiffusionParameters
from sgh_build.generators.diffusion import random_stream
from sgh_build.generators.diffusion.loading import FROZEN_ROLES, Models, autocast_to
from sgh_build.generators.diffusion.networks import (
    ADAPTER_WEIGHTS,
    AdapterRecord,
    LayoutAdapter,
    serialise,
    to_label_shares,
    to_pixels,
)
from sgh_build.generators.diffusion.tokens import Floats, by_name, window_tokens
from sgh_build.instruments.segmentation import segment
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.devices import running_on
from sgh_build.parts.interfaces import LabelMap, Reference, Rgb
from sgh_build.parts.model_files import locate
from sgh_build.parts.models import ModelRef
from sgh_build.parts.turns import TURNS, turned

_CHECKPOINT = "checkpoint.pt"
_WARM_UP_STEPS = 50
_MAX_GRADIENT_NORM = 1.0


class TrainingSettings(Parameters):
    """How the adapter learns."""

    seed: int = Field(default=0, description="Decides the first weights, the examples and the noise.")
    batch: int = Field(default=8, ge=1, description="Windows in a step, run `windows_per_batch` at a time.")
    learning_rate: float = Field(default=2e-4, gt=0, description="AdamW's rate, after a short warm-up.")
    checkpoint_every: int = Field(default=100, ge=1, description="The most steps that a stop can lose.")


@dataclass(frozen=True, repr=False)
class TrainingResult(Displayable):
    """What a run of `train_adapter` did."""

    steps: int
    resumed_from: int
    """The steps that the folder's checkpoint already held."""
    fields: int
    too_small: tuple[str, ...]
    """The fields that hold no whole window, and were left out."""
    sha256: str
    """The digest that pins the adapter."""


@dataclass(frozen=True)
class _TrainingField:
    rgb: Rgb
    label_map: LabelMap
    tokens: Floats
    """Windows × grid² × width."""


def train_adapter(
    parameters: DiffusionParameters,
    um_per_px: float,
    references: Sequence[Reference],
    folder: Path,
    steps: int,
    progress: Callable[[int, float], None] = lambda step, loss: None,
    settings: TrainingSettings = TrainingSettings(),  # noqa: B008 (frozen)
) -> TrainingResult:
    """Bring the adapter in `folder` to `steps` steps in all, on training fields that are at `um_per_px`.

    `progress` is given the steps done and the last one's loss. Of `parameters`, only the frozen models,
    `device`, `precision` and `windows_per_batch` are read. The folder can then be named as `adapter`.
    """
    if steps < 1:
        raise BadInput(f"An adapter cannot be trained for {steps} steps. Ask for 1 or more.")
    models = Models(parameters)
    digests = models.digests(FROZEN_ROLES)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", blocking=False), running_on(models.device, "training"):
            pictures = {reference.name: reference.pixels() for reference in by_name(references)}
            usable = _large_enough(pictures, models.geometry.window)
            record = AdapterRecord(
                models=digests,
                um_per_px=um_per_px,
                fields={name: digest_bytes(rgb.tobytes()) for name, rgb in usable.items()},
                settings=settings.model_dump(exclude={"checkpoint_every"}),
                steps=steps,
            )
            resumed_from = _Run(models, settings, record, folder).finish(list(usable.values()), progress)
    except Timeout as error:
        raise BadInput(
            f"Another run is training into {folder}. Wait for it, or name another folder."
        ) from error
    except OSError as error:
        raise BadInput(f"The adapter cannot be written to {folder}: {error.strerror}.") from error
    digest = locate(ModelRef(model=str(folder)), (ADAPTER_WEIGHTS,)).digest
    return TrainingResult(
        steps, resumed_from, len(usable), tuple(sorted(pictures.keys() - usable.keys())), digest
    )


def _large_enough(pictures: dict[str, Rgb], window: int) -> dict[str, Rgb]:
    usable = {name: rgb for name, rgb in pictures.items() if min(rgb.shape[:2]) >= window}
    if not usable:
        raise BadInput(
            f"The adapter needs a training field of at least {window}×{window} px at the canvas's scale. "
            "Add references with `split` train."
        )
    return usable


class _Run:
    """An adapter in training, and the folder that keeps it."""

    def __init__(
        self, models: Models, settings: TrainingSettings, record: AdapterRecord, folder: Path
    ) -> None:
        self._models, self._settings, self._record, self._folder = models, settings, record, folder
        self._signal_shares: Tensor = models.solver().alphas_cumprod
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(random_stream("weights", settings.seed).randint(2**31)))
            self._adapter = LayoutAdapter(models.denoiser).to(models.device)
        self._optimiser = torch.optim.AdamW(self._adapter.parameters())

    def finish(self, pictures: Sequence[Rgb], progress: Callable[[int, float], None]) -> int:
        """Run the steps that are left, publish the adapter, and return how many were done before."""
        done, steps = self._restore(), self._record.steps
        fields = [self._field(rgb) for rgb in pictures] if done < steps else []
        for step in range(done + 1, steps + 1):
            loss = self._step(step, fields)
            if step % self._settings.checkpoint_every == 0 or step == steps:
                self._save(step)
            progress(step, loss)
        write_atomic(self._folder / ADAPTER_WEIGHTS, serialise(self._adapter, self._record))
        return done

    def _field(self, rgb: Rgb) -> _TrainingField:
        tokens = window_tokens(rgb, self._models.geometry, self._models.embed)
        return _TrainingField(rgb, segment(rgb, self._record.um_per_px).label_map(), tokens)

    def _step(self, step: int, fields: Sequence[_TrainingField]) -> float:
        """Take one step of the optimiser, and return its mean loss."""
        random, batch = random_stream("step", self._settings.seed, step), self._settings.batch
        examples = [self._example(fields[random.randint(len(fields))], random) for _ in range(batch)]
        self._optimiser.zero_grad()
        total, at_once = 0.0, self._models.parameters.windows_per_batch
        for first in range(0, batch, at_once):
            columns = zip(*examples[first : first + at_once], strict=True)
            inputs = (torch.stack(column).to(self._models.device) for column in columns)
            with self._models.denoising():
                loss = self._losses(*inputs).sum() / batch
                loss.backward()  # type: ignore[no-untyped-call]
            total += loss.item()
        if not torch.nn.utils.clip_grad_norm_(self._adapter.parameters(), _MAX_GRADIENT_NORM).isfinite():
            raise CheckFailed(
                f"Training diverged at step {step}. Use a lower learning rate and an empty folder."
            )
        self._optimiser.param_groups[0]["lr"] = self._settings.learning_rate * min(1, step / _WARM_UP_STEPS)
        self._optimiser.step()
        return total

    def _example(self, field: _TrainingField, random: np.random.RandomState) -> tuple[Tensor, ...]:
        """Draw one random window, and return the arguments of `_losses` for it."""
        geometry = self._models.geometry
        top, left = (random.randint(length - geometry.window + 1) for length in field.label_map.shape)
        window = np.s_[top : top + geometry.window, left : left + geometry.window]
        turn = random.randint(TURNS)
        # The window's own tokens would give its layout away, and leave the adapter nothing to learn. Those of
        # any window of the field disagree with the label map, as a donor's will with a cartoon's.
        tokens = field.tokens[random.randint(len(field.tokens))]
        # Layout is settled while the noise is strong, so those timesteps are drawn most often.
        timestep = int((1 - random.random_sample() ** 2) * (len(self._signal_shares) - 1))
        noise = random.standard_normal((self._models.denoiser.channels, geometry.latents, geometry.latents))
        return (
            to_pixels(turned(field.rgb[window], turn)),
            to_label_shares(turned(field.label_map[window], turn), geometry.reduction),
            torch.tensor(tokens),
            torch.tensor(timestep),
            torch.tensor(noise, dtype=torch.float32),
        )

    def _losses(
        self, pixels: Tensor, label_maps: Tensor, tokens: Tensor, timesteps: Tensor, noise: Tensor
    ) -> Tensor:
        """Return the mean squared error of the predicted noise in each window."""
        models = self._models
        signal = self._signal_shares.to(models.device)[timesteps].view(-1, 1, 1, 1)
        noisy = signal.sqrt() * models.autoencoder.encode(pixels) + (1 - signal).sqrt() * noise
        # Small gradients vanish in float16, and survive in bfloat16 at the same speed.
        with autocast_to(
            models.device, "float32" if models.parameters.precision == "float32" else "bfloat16"
        ):
            predicted: Tensor = models.denoiser(noisy, timesteps, tokens, self._adapter(label_maps))
        return (predicted - noise).square().mean(dim=(1, 2, 3))

    def _save(self, step: int) -> None:
        state = {
            "record": {**self._record.model_dump(), "steps": step},
            "adapter": self._adapter.state_dict(),
            "optimiser": self._optimiser.state_dict(),
        }
        discard_leftovers(self._folder / _CHECKPOINT)
        torch.save(state, buffer := io.BytesIO())
        write_atomic(self._folder / _CHECKPOINT, buffer.getvalue())

    def _restore(self) -> int:
        """Load the folder's checkpoint if it has one, and return the steps that it holds."""
        path, way_out = self._folder / _CHECKPOINT, "To start again, name an empty folder."
        if not path.exists():
            if (self._folder / ADAPTER_WEIGHTS).exists():
                raise BadInput(
                    f"{self._folder} holds an adapter, and no {_CHECKPOINT} to go on from. {way_out}"
                )
            return 0
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
            before = AdapterRecord.model_validate(state["record"])
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, KeyError, ValueError) as error:
            raise BadInput(f"{path} is damaged. {way_out}") from error
        if changed := [
            key for key, value in before if key != "steps" and value != getattr(self._record, key)
        ]:
            raise BadInput(f"{path} was trained with other {' and '.join(changed)}. {way_out}")
        if before.steps > self._record.steps:
            raise BadInput(
                f"{path} has already had {before.steps} steps. Ask for at least as many. {way_out}"
            )
        self._adapter.load_state_dict(state["adapter"])
        self._optimiser.load_state_dict(state["optimiser"])
        return before.steps
