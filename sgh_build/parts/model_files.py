"""Finds a model's files and digests them. Only configs and weights are fetched, never code."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from huggingface_hub import snapshot_download
from huggingface_hub.errors import (  # type: ignore[attr-defined]
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    HTTPError,  # of whichever HTTP library this version of the hub uses
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils.tqdm import tqdm

from sgh_build.base.errors import CannotRun
from sgh_build.base.text import printable
from sgh_build.parts.models import ModelRef, loaded_once

CONFIGS = ("config.json", "preprocessor_config.json", "scheduler_config.json")
SAFETENSORS = tuple(
    stem + ending
    for stem in ("model", "diffusion_pytorch_model")
    for ending in (".safetensors", "-*-of-*.safetensors", ".safetensors.index.json")
)
"""The weights of transformers and diffusers models, whole or in shards."""

_LONGEST_REASON = 400


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    """Holds the configs and weights: the subfolder, if one was named."""
    digest: str
    """SHA-256 of the lines that `sha256sum` prints for them, in order of name."""


def locate(ref: ModelRef, weights: Sequence[str] = SAFETENSORS) -> ModelFiles:
    """Find a model, downloading it if need be, and hold it to its pinned digest.

    `weights` are the patterns of the weight files' names; a scheduler has none. The same files give the
    same digest on the hub and in a folder. A process hashes a model once, and again when its folder changes.
    """
    return _located(ref.plain(), tuple(weights), _folder_state(ref))


def _folder_state(ref: ModelRef) -> frozenset[tuple[str, int, int, int]]:
    """Return a value that changes when a folder's files do. Only `st_ctime` cannot be set back."""
    stats = {path: path.stat() for path in Path(ref.model, ref.subfolder or "").glob("*") if path.is_file()}
    return frozenset(
        (str(path.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for path, stat in stats.items()
    )


@loaded_once(kept=64)
def _located(ref: ModelRef, weights: tuple[str, ...], folder_state: object) -> ModelFiles:
    patterns = (*CONFIGS, *weights)
    root = Path(ref.model) if Path(ref.model).is_dir() else _download(ref, patterns)
    folder = root / (ref.subfolder or "")
    needed = weights or CONFIGS
    if not _matching(folder, needed):
        where = PurePosixPath(ref.model, ref.subfolder or "")
        raise CannotRun(f"{where} holds none of {', '.join(needed)}. Check `model` and `subfolder`.")
    digest = _digest(_matching(folder, patterns))
    if ref.sha256 not in (None, digest):
        raise CannotRun(
            f"{ref.model} is not the pinned model: its digest is {digest}, and `sha256` says {ref.sha256}. "
            "Name the revision or folder that was pinned, or change `sha256` if you mean to change the model."
        )
    return ModelFiles(folder, digest)


def _download(ref: ModelRef, patterns: Sequence[str]) -> Path:
    allowed = [str(PurePosixPath(ref.subfolder or "", pattern)) for pattern in patterns]
    snapshot = partial(snapshot_download, ref.model, revision=ref.revision, allow_patterns=allowed)
    try:
        return Path(str(snapshot(tqdm_class=_TerminalProgress)))
    except GatedRepoError as error:
        raise CannotRun(
            f"{ref.model} is gated ({_reason(error)}). Accept its terms at "
            f"https://huggingface.co/{ref.model} and run `hf auth login`, or set `model` to a folder that "
            "holds it."
        ) from error
    except RevisionNotFoundError as error:
        raise CannotRun(f"{ref.model} has no revision '{ref.revision}'. Correct `revision`.") from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise CannotRun(
            f"{ref.model} is neither a folder nor a Hugging Face model that you may read. "
            "Correct `model`, or run `hf auth login` if it is private."
        ) from error
    except (OSError, HTTPError) as error:
        if not isinstance(error, OSError):  # The hub turns to its cache when offline, but not after these.
            with suppress(OSError):
                return Path(str(snapshot(local_files_only=True)))
        raise CannotRun(
            f"{ref.model} is not on this machine and could not be downloaded ({_reason(error)}). "
            "Put that right, or set `model` to a folder that holds it."
        ) from error


def _reason(error: BaseException) -> str:
    """Return what the hub, a proxy or the system said. The hub wraps most of these in an error of its own."""
    while error.__cause__ and not isinstance(error, HTTPError):
        error = error.__cause__
    if isinstance(error, HfHubHTTPError):
        response = error.response
        reason = f"the hub answered {response.status_code}: {error.server_message or response.reason_phrase}"
    else:
        reason = f"{type(error).__name__}: {error}"
    return printable(reason[:_LONGEST_REASON]).rstrip(". ")


class _TerminalProgress(tqdm):
    """Shows a download's progress on a terminal only."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **{**kwargs, "disable": None, "leave": False})  # type: ignore[no-untyped-call]


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    found = {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}
    return sorted(found, key=lambda path: path.name)


def _digest(paths: Sequence[Path]) -> str:
    listing = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            listing.update(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n".encode())
    return listing.hexdigest()
