"""Finds, checks and loads an arm's models, once for all the generators and threads of a process."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, lru_cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
import torch
from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.generators import DiffusionParameters, Precision, TokenEncoderRef
from sgh_build.generators.diffusion import networks
from sgh_build.generators.diffusion.geometry import Geometry
from sgh_build.generators.diffusion.networks import Autoencoder, load_autoencoder
from sgh_build.generators.diffusion.tokens import Floats
from sgh_build.parts import encoders
from sgh_build.parts.encoders import Encoder, torch_device
from sgh_build.parts.interfaces import Rgb
from sgh_build.parts.model_files import SAFETENSORS, ModelFiles, locate
from sgh_build.parts.models import Device, ModelRef

P = ParamSpec("P")
T = TypeVar("T")

_LOADING = threading.RLock()
_KEPT = 2
"""Loaded models of each role. They take gigabytes, and a manifest's arms seldom name more than one."""
FROZEN_ROLES = ("transformer", "scheduler", "vae", "encoder")

_GPU = threading.Lock()


def _shared(kept: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Cache a loader, and have other threads wait for its result instead of loading a second copy."""

    def decorate(load: Callable[P, T]) -> Callable[P, T]:
        cached = cast("Callable[P, T]", lru_cache(kept)(load))

        @wraps(load)
        def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            with _LOADING:
                return cached(*args, **kwargs)

        return locked

    return decorate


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
        encoder = _encoder(self.parameters.encoder, self._files("encoder"), self.parameters.device)
        tokens = encoder.embed(patches)
        if tokens.shape[1] != self.denoiser.token_width:
            raise BadInput(
                f"`encoder` gives tokens of {tokens.shape[1]} numbers, and `transformer` takes "
                f"{self.denoiser.token_width}. Name the encoder that the transformer was trained with."
            )
        return tokens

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
            "encoder": encoders.UNI_WEIGHTS if self.parameters.encoder.is_uni else SAFETENSORS,
            "adapter": (networks.ADAPTER_WEIGHTS,),
        }
        ref = getattr(self.parameters, role)
        return _located(ref, weights[role], _state(ref))


def _state(ref: ModelRef) -> frozenset[tuple[str, int, int, int]]:
    """Return a value that changes when a folder's files do. Only `st_ctime` cannot be set back."""
    stats = {path: path.stat() for path in Path(ref.model, ref.subfolder or "").glob("*") if path.is_file()}
    return frozenset(
        (str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for path, stat in stats.items()
    )


@_shared(kept=64)
def _located(ref: ModelRef, weights: tuple[str, ...], state: object) -> ModelFiles:
    return locate(ref, weights)


@_shared(_KEPT)
def _denoiser(files: ModelFiles, name: str, device: torch.device) -> networks.PixCell:
    return networks.load_pixcell(files.folder, name).to(device)


@_shared(_KEPT)
def _autoencoder(files: ModelFiles, name: str, device: torch.device) -> Autoencoder:
    return load_autoencoder(files.folder, name).to(device)


@_shared(_KEPT)
def _encoder(ref: TokenEncoderRef, files: ModelFiles, device: Device) -> Encoder:
    return encoders.UniEncoder(ref, device=device) if ref.is_uni else Encoder(ref, device=device)


@_shared(_KEPT)
def _adapter(files: ModelFiles, denoiser: networks.PixCell, device: torch.device) -> networks.LayoutAdapter:
    return networks.load_adapter(files.folder, denoiser).to(device)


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


def autocast_to(device: torch.device, precision: Precision) -> torch.autocast:
    """Return the context in which the networks compute at this precision."""
    return torch.autocast(device.type, getattr(torch, precision), enabled=precision != "float32")
