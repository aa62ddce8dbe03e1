from .base.errors import BadInput, CannotRun, CheckFailed, GatesOpen, SghError
from .base.options import Options
from .base.version import __version__
from .commands.build import build
from .commands.build.dry_run import plan_build
from .commands.cache import trim_cache
from .commands.demo import make_demo
from .commands.diff import diff
from .commands.evaluate import evaluate
from .commands.explain import explain_candidate, explain_slot
from .commands.init import init_project
from .commands.measure import measure
from .commands.screen import screen
from .commands.select import select
from .commands.train_adapter import train_adapter
from .commands.verify import verify_project
from .commands.withdrawal import explain_patient
from .package.check import verify_package
from .package.writing import write_package
from .protocol.freezing import amend, decision_log, freeze
from .protocol.run import run_protocol
from .review.blind import write_blind_test
from .review.writing import write_review
from .slides.extraction import extract_references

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
    "explain_patient",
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
