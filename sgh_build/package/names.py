"""The map from a package's neutral names to the finals. It stays in the project's `private/`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.gates.store import write_private
from sgh_build.project import Project
from sgh_build.records.lock import Lock
from sgh_build.records.storage import record_bytes
from sgh_build.release.shipment import finals_by_name
from sgh_build.values import Model, Sha256

_DIGITS = 12
"""How much of a package's digest its map is named after."""


class Behind(Model):
    """The final behind one neutral name."""

    slot: int
    id: str
    category: str
    label: str
    pixel_sha256: Sha256


class NameMap(Model):
    """Undoes one package's anonymity."""

    format: Literal["sgh-build/names/1"] = Field("sgh-build/names/1", alias="schema")
    package_sha256: Sha256 = Field(description="Of the zip.")
    names: dict[str, Behind]


def write_name_map(project: Project, lock: Lock, package_sha256: str) -> Path:
    """Each package has a map of its own, so a later one never replaces that of one already sent."""
    names = {
        name: Behind(
            slot=it.slot, id=it.id, category=it.category, label=it.label, pixel_sha256=it.image.pixel_sha256
        )
        for name, it in finals_by_name(lock).items()
    }
    record = record_bytes(NameMap(package_sha256=package_sha256, names=names))
    return write_private(project, f"{project.manifest.stem}.{package_sha256[:_DIGITS]}.json", record)


def has_name_map(project: Project, package_sha256: str) -> bool:
    """Whether a manifest of this folder wrote exactly that zip."""
    return any(project.private.glob(f"*.{package_sha256[:_DIGITS]}.json"))
