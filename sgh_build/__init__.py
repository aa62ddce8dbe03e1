"""Select, audit, sign and package synthetic histology images from one manifest.

Each name below loads its module on first use, so that importing the package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sgh_build.errors import BadInput, CannotRun, CheckFailed, GatesOpen, SghError
from sgh_build.version import __version__

if TYPE_CHECKING:
    from sgh_build.audit.verify import verify_project
    from sgh_build.building.adapter import train_adapter
    from sgh_build.building.build import build
    from sgh_build.building.cache import trim_cache
    from sgh_build.building.plan import plan_build
    from sgh_build.comparing.explain import explain_candidate, explain_slot
    from sgh_build.comparing.reading import diff
    from sgh_build.evaluation.run import evaluate
    from sgh_build.options import Options
    from sgh_build.package.check import verify_package
    from sgh_build.package.writing import write_package
    from sgh_build.pipeline.choosing import select
    from sgh_build.protocol.freezing import amend, decision_log, freeze
    from sgh_build.protocol.run import run_protocol
    from sgh_build.review.blind import write_blind_test
    from sgh_build.review.writing import write_review
    from sgh_build.slides.extraction import extract_references
    from sgh_build.standalone.measure import measure
    from sgh_build.standalone.screen import screen
    from sgh_build.starting.demo import make_demo
    from sgh_build.starting.init import init_project

_HOMES = {
    "Options": "options",
    "amend": "protocol.freezing",
    "build": "building.build",
    "decision_log": "protocol.freezing",
    "diff": "comparing.reading",
    "evaluate": "evaluation.run",
    "explain_candidate": "comparing.explain",
    "explain_slot": "comparing.explain",
    "extract_references": "slides.extraction",
    "freeze": "protocol.freezing",
    "init_project": "starting.init",
    "make_demo": "starting.demo",
    "measure": "standalone.measure",
    "plan_build": "building.plan",
    "run_protocol": "protocol.run",
    "screen": "standalone.screen",
    "select": "pipeline.choosing",
    "train_adapter": "building.adapter",
    "trim_cache": "building.cache",
    "verify_package": "package.check",
    "verify_project": "audit.verify",
    "write_blind_test": "review.blind",
    "write_package": "package.writing",
    "write_review": "review.writing",
}

__all__ = [
    "BadInput",
    "CannotRun",
    "CheckFailed",
    "GatesOpen",
    "Options",
    "SghError",
    "__version__",
    "amend",
    "build",
    "decision_log",
    "diff",
    "evaluate",
    "explain_candidate",
    "explain_slot",
    "extract_references",
    "freeze",
    "init_project",
    "make_demo",
    "measure",
    "plan_build",
    "run_protocol",
    "screen",
    "select",
    "train_adapter",
    "trim_cache",
    "verify_package",
    "verify_project",
    "write_blind_test",
    "write_package",
    "write_review",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'sgh_build' has no attribute {name!r}")
        return getattr(import_module(f"sgh_build.{_HOMES[name]}"), name)
