"""One of the two things that `diff` compares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from sgh_build.files.tables import Table
from sgh_build.gates.report import GateReport
from sgh_build.gates.requests import Request
from sgh_build.manifest.model import Manifest
from sgh_build.records.check_report import CheckReport
from sgh_build.records.lock import Inputs
from sgh_build.rule.result import Selection


@dataclass(frozen=True)
class Holder:
    """A final."""

    slot: int
    id: str
    category: str
    arm: str
    provenance: str
    relaxation: str | None
    donors: tuple[str, ...]
    """Those that its row declares. A generator's are known only once it has run."""
    values: Mapping[str, Decimal | None]
    """Those that the rule names."""
    pixel_sha256: str | None = None
    """Of the image that ships, once it is built."""


@dataclass(frozen=True, kw_only=True)
class Side:
    name: str
    manifest: Manifest
    selection: Selection
    finals: Mapping[int, Holder]
    checks: CheckReport
    inputs: Inputs
    sources: Mapping[str, tuple[str, ...]]
    """By the id of a final: the input files that it is made from."""
    tables: Mapping[str, Table] = field(default_factory=dict)
    """A lock holds only their digests."""
    outputs: Mapping[str, str] | None = None
    """Null unless there is a build."""
    requests: list[Request] | None = None
    gates: GateReport | None = None
