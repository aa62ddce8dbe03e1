"""Finds, checks and loads an arm's models, once for all the generators and threads of a process."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.generators import DiffusionParameters, Precision
from sgh_build.generators.diffusion import networks
from sgh_build.generators.diffusion.geometry import Geometry
from sgh_build.generators.diffusion.networks import Autoencoder, load_autoencoder
from sgh_build.generators.diffusion.tokens import Floats
from sgh_build.parts.devices import moved_to, running_on, torch_device
from sgh_build.parts.encoders import UNI_WEIGHTS, shared_encoder
from sgh_build.parts.interfaces import Rgb
from sgh_build.parts.model_files import SAFETENSORS, ModelFiles, locate
from sgh_build.parts.models import loaded_once

FROZEN_ROLES = ("transformer", "scheduler", "vae", "encoder")


@dataclass(frozen=True)
class Models:
    """The models of one arm. Each is found or loaded when it is first asked for."""

    parameters: DiffusionParameters

    @cached_property
    def device(self) -> torch.device:
        return torch_device(self.parameters.device)

    def digests(self, roles: Sequence[str]) -> dict[str, str]:
        """Hash each role's files without loading them. `CannotRun` names every model that is missing."""
        digests, problems = {}, []
        for role in roles:
            try:
                digests[role] = self._files(role).digest
            except CannotRun as error:
                problems += [f"`{role}`: {problem}" for problem in error.problems]
                if role == "adapter":
                    problems.append("`train-adapter` makes an adapter from the training fields.")
        if problems:
            raise CannotRun(*problems)
        return digests

    @cached_property
    def denoiser(self) -> networks.PixCell:
        return _denoiser(self._files("transformer"), self.parameters.transformer.model, self.device)

    @cached_property
    def autoencoder(self) -> Autoencoder:
        autoencoder = _autoencoder(self._files("vae"), self.parameters.vae.model, self.device)
        if autoencoder.channels != self.denoiser.channels:
            raise BadInput(
                f"`vae` has {autoencoder.channels} latent channels, and `transformer` takes "
                f"{self.denoiser.channels}. Name the autoencoder that the transformer was trained with."
            )
        return autoencoder

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.denoiser.latents, self.autoencoder.reduction, self.denoiser.grid)

    def embed(self, patches: Sequence[Rgb]) -> Floats:
        """Return a token for each patch: patches × width, float32."""
        if not patches:
            return np.zeros((0, self.denoiser.token_width), np.float32)
        ref = self.parameters.encoder
        tokens = shared_encoder(ref, "uni2-h" if ref.is_uni else None, self.parameters.device).embed(patches)
        if tokens.shape[1] != self.denoiser.token_width:
            raise BadInput(
                f"`encoder` gives tokens of {tokens.shape[1]} numbers, and `transformer` takes "
                f"{self.denoiser.token_width}. Name the encoder that the transformer was trained with."
            )
        return tokens

    def denoising(self) -> AbstractContextManager[None]:
        """Return the context for running the denoiser, whose memory grows with `windows_per_batch`."""
        can_shrink = self.parameters.windows_per_batch > 1
        return running_on(
            self.device, "the denoiser", batch_setting="windows_per_batch" if can_shrink else ""
        )

    def solver(self) -> Any:
        """Return a new DPM-Solver++ on the denoiser's schedule. It has state, so each pass needs one."""
        try:
            config = json.loads((self._files("scheduler").folder / "scheduler_config.json").read_bytes())
            # A stochastic solver would draw unseeded noise, and a variance would be cut from the noise again.
            solver = DPMSolverMultistepScheduler.from_config(
                config, algorithm_type="dpmsolver++", variance_type=None
            )
            if solver.config.prediction_type != "epsilon":
                raise ValueError(f"its prediction_type is {solver.config.prediction_type}, not epsilon")
        except (OSError, ValueError, NotImplementedError) as error:
            raise CannotRun(
                f"{self.parameters.scheduler.model} cannot be used as `scheduler`: {error}. "
                "Name the folder that holds the transformer's scheduler_config.json."
            ) from error
        return solver

    def adapter(self, um_per_px: float) -> tuple[networks.LayoutAdapter, networks.AdapterRecord]:
        """Load the layout adapter, and refuse one that was trained for other models or another scale."""
        assert self.parameters.adapter is not None
        name, files = self.parameters.adapter.model, self._files("adapter")
        record = networks.read_record(files.folder, name)
        problems = [
            f"The adapter {name} was trained with another `{role}`, of digest {record.models.get(role)}."
            for role, digest in self.digests(FROZEN_ROLES).items()
            if record.models.get(role) != digest
        ]
        if record.um_per_px != um_per_px:
            problems.append(f"The adapter {name} was trained at {record.um_per_px} µm/px, not {um_per_px}.")
        if problems:
            raise BadInput(*problems, "Run `train-adapter` for this manifest, into an empty folder.")
        return _adapter(files, self.denoiser, self.device), record

    def _files(self, role: str) -> ModelFiles:
        weights = {
            "transformer": (networks.DENOISER_WEIGHTS,),
            "scheduler": (),
            "vae": SAFETENSORS,
            "encoder": UNI_WEIGHTS if self.parameters.encoder.is_uni else SAFETENSORS,
            "adapter": (networks.ADAPTER_WEIGHTS,),
        }
        return locate(getattr(self.parameters, role), weights[role])


@loaded_once()
def _denoiser(files: ModelFiles, name: str, device: torch.device) -> networks.PixCell:
    return moved_to(device, networks.load_pixcell(files.folder, name), name)


@loaded_once()
def _autoencoder(files: ModelFiles, name: str, device: torch.device) -> Autoencoder:
    return moved_to(device, load_autoencoder(files.folder, name), name)


@loaded_once()
def _adapter(files: ModelFiles, denoiser: networks.PixCell, device: torch.device) -> networks.LayoutAdapter:
    return moved_to(device, networks.load_adapter(files.folder, denoiser), "the adapter")


def autocast_to(device: torch.device, precision: Precision) -> torch.autocast:
    """Return the context in which the networks compute at this precision."""
    return torch.autocast(device.type, getattr(torch, precision), enabled=precision != "float32")
