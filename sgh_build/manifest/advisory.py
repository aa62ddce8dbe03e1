"""Keeping a protocol's advisory columns out of the rule of a manifest that names it."""

from collections.abc import Iterator
from pathlib import Path

from sgh_build.files.yaml_text import read_yaml
from sgh_build.manifest.load import ManifestFile
from sgh_build.manifest.origins import uses


def refusal(column: str) -> str:
    return f"'{column}' is advisory. It may raise an anomaly, and can decide nothing: use another column."


def advisory_uses(file: ManifestFile, protocol: Path) -> Iterator[str]:
    """Only that one key of the protocol is read here. Running it checks the rest."""
    data = read_yaml(protocol).data
    advisory = data.get("advisory") if isinstance(data, dict) else None
    for use in uses(file.manifest):
        if isinstance(advisory, dict) and use.name in advisory:
            yield f"{file.where(*use.keys)}: by {file.manifest.protocol}, {refusal(use.name)}"
