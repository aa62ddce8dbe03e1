"""The versions of the libraries that results depend on."""

from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from sgh_build.base.version import __version__

_CORE = (
    "faiss-cpu",
    "imagecodecs",
    "numba",
    "numpy",
    "opencv-python-headless",
    "pillow",
    "scikit-image",
    "scikit-learn",
    "scipy",
)
_MODELS = ("diffusers", "torch", "transformers")


def versions(*, models: bool) -> dict[str, str]:
    names = sorted((*_CORE, *(_MODELS if models else ())))
    return {"sgh-build": __version__} | {name: found for name in names if (found := _installed(name))}


@cache
def _installed(name: str) -> str | None:
    with suppress(PackageNotFoundError):
        return version(name)
    return None
