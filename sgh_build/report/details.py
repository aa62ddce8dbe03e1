"""Reading the free-form details that instruments and screens put on record."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from pydantic import JsonValue, TypeAdapter, ValidationError

T = TypeVar("T")


def detail(details: Mapping[str, JsonValue], key: str, kind: type[T]) -> T | None:
    """None where it is absent or of another kind: a plug-in or an altered lock can put anything there."""
    try:
        found: T = _adapter(kind).validate_python(details.get(key))  # type: ignore[arg-type]
    except ValidationError:
        return None
    return found


@cache
def _adapter(kind: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
