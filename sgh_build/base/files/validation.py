"""Pydantic's failures as one list of problems in plain words, each with its file and line."""

import re
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sgh_build.base.errors import BadInput
from sgh_build.base.text import closest, did_you_mean

M = TypeVar("M", bound=BaseModel)
Keys = Sequence[str | int]

_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_LONGEST_QUOTE = 60

# By the first word of pydantic's error type, as in `int_parsing` and `int_type`.
_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "decimal": "a number",
    "bool": "true or false",
    "string": "text",
    "path": "a path",
    "date": "a date such as 2026-01-31",
    "list": "a list",
    "tuple": "a list",
    "set": "a list",
    "frozen": "a list",
    "dict": "a mapping ('key: value' lines)",
    "mapping": "a mapping ('key: value' lines)",
    "model": "a mapping ('key: value' lines)",
}
_BOUNDS = {
    "greater_than": "above {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "below {lt}",
    "less_than_equal": "at most {le}",
    "finite_number": "a finite number",
    "literal_error": "{expected}",
    "enum": "{expected}",
    "string_pattern_mismatch": "text of the form {pattern}",
}


@dataclass(frozen=True)
class _Failure:
    keys: tuple[str | int, ...]
    """The path in the data, without the labels that pydantic adds for the members of a union."""
    unions: tuple[tuple[tuple[str | int, ...], str | int], ...]
    """For each union on the way: its place in pydantic's path, and the member that was being tried."""
    known: tuple[str, ...]
    """The keys that the innermost model accepts."""
    details: ErrorDetails


def validate(model: type[M], data: Any, where: Callable[[Keys], str]) -> M:
    """Validate `data`, or raise every problem at once. `where` gives `file:line` for a path of keys."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        failures = [_trace(model, details) for details in error.errors(include_url=False)]
        raise BadInput(*_problems(_likeliest(failures), where)) from error


def _trace(model: type[BaseModel], details: ErrorDetails) -> _Failure:
    """Follow pydantic's path through the annotations, to tell the user's keys from pydantic's labels."""
    location = details["loc"]
    keys: list[str | int] = []
    unions = []
    known: tuple[str, ...] = ()
    options: list[Any] = [model]
    expects_label = False
    for place, step in enumerate(location):
        if expects_label:
            unions.append((location[:place], step))
            options, expects_label = _members_named(options, str(step)), False
        elif step != "[key]":
            keys.append(step)
            known = tuple(name for option in options for name in _fields(option))
            options = next((inner for option in options if (inner := _inside(option, step))), [])
            expects_label = len(options) > 1 and location[place + 1 : place + 2] != ("[key]",)
    return _Failure(tuple(keys), tuple(unions), known, details)


def _members(annotation: Any) -> list[Any]:
    """The types that an annotation allows, None aside."""
    annotation = getattr(annotation, "__value__", annotation)  # a named type alias
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _members(arguments[0])
    if origin in (Union, types.UnionType):
        return [member for argument in arguments for member in _members(argument)]
    return [] if annotation is type(None) else [annotation]


def _members_named(options: list[Any], label: str) -> list[Any]:
    """A label holds a member's class name, or is the tag of a discriminated one."""
    words = set(re.findall(r"\w+", label))
    named = [
        option
        for option in options
        if getattr(option, "__name__", None) in words
        or any(label in get_args(annotation) for annotation in _fields(option).values())
    ]
    return named or options


def _fields(annotation: Any) -> dict[str, Any]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {}
    return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}


def _inside(annotation: Any, key: str | int) -> list[Any]:
    fields, arguments = _fields(annotation), get_args(annotation)
    if key in fields:
        return _members(fields[str(key)])
    origin = get_origin(annotation)
    if not (isinstance(origin, type) and arguments):
        return []
    if issubclass(origin, Mapping):
        return _members(arguments[1])
    if isinstance(key, int):
        is_fixed_tuple = origin is tuple and ... not in arguments and key < len(arguments)
        return _members(arguments[key if is_fixed_tuple else 0])
    return []


def _likeliest(failures: list[_Failure], level: int = 0) -> list[_Failure]:
    """Every member of a union reports its own failure. Keep those of the member that was meant."""
    kept = [failure for failure in failures if len(failure.unions) <= level]
    unions: dict[tuple[str | int, ...], dict[str | int, list[_Failure]]] = {}
    for failure in failures:
        if len(failure.unions) > level:
            place, member = failure.unions[level]
            unions.setdefault(place, {}).setdefault(member, []).append(failure)
    for members in unions.values():
        attempts = [_likeliest(attempt, level + 1) for attempt in members.values()]
        shallowest = min(len(failure.keys) for attempt in attempts for failure in attempt)
        entered = [a for a in attempts if any(len(f.keys) > shallowest or not _is_kind(f) for f in a)]
        if entered:
            kept.extend(sorted(entered, key=len)[0])
        else:  # the value is of none of their kinds, so the message lists them all
            kept.extend(failure for attempt in attempts for failure in attempt)
    order = {id(failure): place for place, failure in enumerate(failures)}
    return sorted(kept, key=lambda failure: order[id(failure)])


def _is_kind(failure: _Failure) -> bool:
    """Whether the value is of another kind altogether, as opposed to a near miss."""
    return failure.details["type"].endswith(("_type", "_parsing", "literal_error", "enum", "_from_float"))


def _problems(failures: list[_Failure], where: Callable[[Keys], str]) -> list[str]:
    by_keys: dict[tuple[str | int, ...], list[_Failure]] = {}
    for failure in failures:
        by_keys.setdefault(failure.keys, []).append(failure)
    # A mistyped key is unknown and leaves the right one missing. That is one mistake, so it is reported once.
    suggested = {
        (*failure.keys[:-1], closest(str(failure.keys[-1]), failure.known))
        for failure in failures
        if failure.details["type"] == "extra_forbidden"
    }
    problems = []
    for keys, group in by_keys.items():
        kind = group[0].details["type"]
        if kind == "missing" and keys in suggested:
            continue
        if kind == "too_short" and any(other[: len(keys)] == keys and other != keys for other in by_keys):
            continue  # pydantic counts only the items that were valid
        problems.append(f"{where(keys)}: {_explain(group)}")
    return problems


def _explain(group: list[_Failure]) -> str:
    keys, known, details = group[0].keys, group[0].known, group[0].details
    kind, context = details["type"], details.get("ctx", {})
    inside = f" in {key_path(keys[:-1])}" if keys[:-1] else ""
    if kind == "missing" and isinstance(keys[-1], str):
        return f"the key '{keys[-1]}' is missing or blank{inside}. Give it a value."
    if kind == "extra_forbidden" and str(keys[-1]).isdigit() and details["input"] is None:
        return f"the comma before '{keys[-1]}' starts a new key. Write a decimal comma as a point."
    if kind == "extra_forbidden":
        choices = f" Use one of: {', '.join(dict.fromkeys(known))}." if known else " Remove it."
        return f"unknown key '{keys[-1]}'{inside}.{did_you_mean(str(keys[-1]), known) or choices}"
    if kind in ("value_error", "assertion_error"):
        return f"{key_path(keys)}: {context['error']}" if keys else str(context["error"])
    if kind in ("too_short", "string_too_short") and context["min_length"] == 1:
        return f"{key_path(keys)} is empty. Fill it in."
    expected = [text for failure in group if (text := _expected(failure.details))]
    if not expected:
        return f"{key_path(keys)}: {details['msg'].replace(' after validation', '')}."
    wanted = " or ".join(dict.fromkeys(expected))
    return f"{key_path(keys)} must be {wanted}, but is {_found(details['input'])}.{_hint(details, wanted)}"


def _expected(details: ErrorDetails) -> str | None:
    kind = details["type"]
    if kind in _BOUNDS:
        return _BOUNDS[kind].format_map(details.get("ctx", {}))
    return _KINDS.get(kind.split("_")[0]) if kind.endswith(("_type", "_parsing", "_from_float")) else None


def _hint(details: ErrorDetails, wanted: str) -> str:
    value = details["input"]
    if not isinstance(value, str):
        return " Put quotes around text that holds brackets or ': '." if value and wanted == "text" else ""
    if "number" in wanted and _DECIMAL_COMMA.fullmatch(value):
        if "whole" in wanted:
            return " Write it without the comma."
        return f" Write a point in place of the decimal comma: {value.replace(',', '.')}"
    if wanted == "a list":
        return " Put square brackets around it."
    return did_you_mean(value, re.findall(r"'([^']*)'(?=,| or|$)", wanted))


def _found(value: Any) -> str:
    if value is None:
        return "empty"
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    text = str(value)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def key_path(keys: Keys) -> str:
    """Return a path as in `filters[2].min`. Items count from 1, as people count them."""
    path = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys)
    return path.removeprefix(".") or "this"
