"""The versions of the libraries that results depend on."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata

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
    "tifffile",
)


def versions(libraries: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of sgh-build, its core libraries and some others, as far as they are installed."""
    found = {name: installed_version(name) for name in sorted({*_CORE, *libraries} - {"sgh-build"})}
    return {"sgh-build": __version__} | {name: version for name, version in found.items() if version}


@cache
def installed_version(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError, ValueError):  # An empty name raises ValueError.
        return metadata.version(distribution)
    return None
