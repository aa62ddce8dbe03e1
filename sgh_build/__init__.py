"""Select, audit, sign and package synthetic histology images from one manifest.

Each name below loads its module on first use, so that importing the package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sgh_build.errors import BadInput, CannotRun, CheckFailed, GatesOpen, SghError
from sgh_build.version import __version__

if TYPE_CHECKING:
    from sgh_build.audit.verify import verify_project
    from sgh_build.building.build import build
    from sgh_build.options import Options
    from sgh_build.package.check import verify_package
    from sgh_build.pipeline.choosing import select
    from sgh_build.standalone.measure import measure
    from sgh_build.standalone.screen import screen
    from sgh_build.starting.demo import make_demo
    from sgh_build.starting.init import init_project

_HOMES = {
    "Options": "options",
    "build": "building.build",
    "init_project": "starting.init",
    "make_demo": "starting.demo",
    "measure": "standalone.measure",
    "screen": "standalone.screen",
    "select": "pipeline.choosing",
    "verify_package": "package.check",
    "verify_project": "audit.verify",
}

__all__ = [
    "BadInput",
    "CannotRun",
    "CheckFailed",
    "GatesOpen",
    "Options",
    "SghError",
    "__version__",
    "build",
    "init_project",
    "make_demo",
    "measure",
    "screen",
    "select",
    "verify_package",
    "verify_project",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'sgh_build' has no attribute {name!r}")
        return getattr(import_module(f"sgh_build.{_HOMES[name]}"), name)
