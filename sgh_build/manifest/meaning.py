"""What a manifest says, apart from how it is laid out."""

from collections.abc import Iterable
from typing import Any

from sgh_build.manifest.model import Manifest


def meaning(manifest: Manifest) -> dict[str, Any]:
    """The manifest as JSON, with the order of those mappings whose order counts spelled out."""
    ordered: dict[str, Iterable[str]] = {
        "categories": manifest.categories,
        "filters": manifest.selection.filters,
        "constraints": manifest.selection.constraints,
        "relaxations": manifest.relaxations,
        "overlays": manifest.overlays,
        "package columns": manifest.package.columns,
    }
    return manifest.model_dump(mode="json") | {"order": {name: list(keys) for name, keys in ordered.items()}}
