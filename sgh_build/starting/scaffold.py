"""Writing the first files of a project."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sgh_build.errors import Problems
from sgh_build.files.atomic import write_atomic
from sgh_build.rule.pasting import yaml_scalar
from sgh_build.schemas import manifest_schema

MANIFEST = "study.yaml"
_SCHEMA = "manifest.schema.json"


def refuse_to_replace(folder: Path, names: Iterable[str]) -> None:
    Problems(
        f"{folder / name}: this already exists, and is never replaced. Choose another folder."
        for name in names
        if (folder / name).exists()
    ).raise_any()


def write_project(folder: Path, template: str, tables: Mapping[str, bytes], **facts: object) -> Path:
    """The manifest comes last, so that a project which has one is whole."""
    templates = Environment(
        loader=PackageLoader("sgh_build.starting"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = yaml_scalar
    for name, table in tables.items():
        write_atomic(folder / name, table)
    if not (folder / _SCHEMA).exists():
        write_atomic(folder / _SCHEMA, (json.dumps(manifest_schema(), indent=2) + "\n").encode())
    write_atomic(
        folder / MANIFEST, templates.get_template(template).render(schema_file=_SCHEMA, **facts).encode()
    )
    return folder / MANIFEST
