"""One built project and one signed one, made once. Tests work on copies."""

import shutil
from functools import cache

from sgh_build import build
from tests.projects import small_project
from tests.signing import sign_everything


@cache
def built(base):
    manifest = small_project(base / "gates-built")
    build(manifest)
    return manifest


@cache
def signed(base):
    """The manifest, and the key that signed every gate."""
    folder = base / "gates-signed"
    manifest = copy(built(base), folder)
    return manifest, sign_everything(manifest, folder / "keys")


def copy(manifest, folder):
    return shutil.copytree(manifest.parent, folder / "project") / manifest.name
