"""Records as JSON bytes, and back."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sgh_build.errors import BadInput
from sgh_build.files.reading import MIB, read_bytes
from sgh_build.project import Project
from sgh_build.records.lock import Lock

R = TypeVar("R", bound=BaseModel)

MAX_RECORD_BYTES = 512 * MIB
_PROBLEMS_SHOWN = 10


def record_bytes(record: BaseModel) -> bytes:
    """Keys stay in order, since that of categories, filters and relaxations has meaning."""
    return (json.dumps(record.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n").encode()


def parse_record(model: type[R], data: bytes, name: str) -> R:
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        raise BadInput(
            *(
                f"{name}: does not fit its schema at {'.'.join(map(str, it['loc'])) or 'the top'}: "
                f"{it['msg']}."
                for it in error.errors()[:_PROBLEMS_SHOWN]
            )
        ) from error


def read_record(model: type[R], path: Path) -> R:
    return parse_record(model, read_bytes(path, limit=MAX_RECORD_BYTES), str(path))


def read_lock(project: Project) -> Lock:
    if not project.lock.exists():
        raise BadInput(f"{project.lock}: there is no build yet. Run: sgh-build build {project.manifest}")
    return read_record(Lock, project.lock)
