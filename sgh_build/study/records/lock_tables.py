"""The form in which a large lock holds its steps and finals: like records as rows, and each result once."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from sgh_build.base.values import Model
from sgh_build.study.records.provenance import MetricReading, Provenance
from sgh_build.study.records.step_results import MeasuredValues, Result, ScreenRecord

_CELL = "$"
_SAME_AS = "same_as"


class RecordTable(Model):
    """Records that have the same keys, and lists of the same lengths."""

    pattern: dict[str, Any] = Field(
        description='What they share. "$1" stands for the first cell of a row, "$2" for its second.'
    )
    rows: dict[str, list[Any]] = Field(description="The cells of each record, by its label.")

    @property
    def unfolded_size(self) -> int:
        """About how many bytes the pattern would take if every record repeated it."""
        return len(json.dumps(self.pattern)) * len(self.rows)

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each label with its record. Records share their equal parts, so do not change them."""
        columns = zip(*self.rows.values(), strict=True)
        cells = {f"{_CELL}{number}": column for number, column in enumerate(columns, start=1)}
        return zip(self.rows, _filled(self.pattern, cells) or repeat(self.pattern), strict=False)


def tables_of(records: Iterable[tuple[str, dict[str, Any]]]) -> list[RecordTable]:
    """Return labelled JSON objects as tables, in the order of each table's first label."""
    by_shape: dict[object, dict[str, Any]] = {}
    for label, record in records:
        by_shape.setdefault(_shape(record), {})[label] = record
    tables = []
    for alike in by_shape.values():
        columns: list[Sequence[Any]] = []
        pattern = _pattern(list(alike.values()), columns)
        rows = {label: cells for label, *cells in zip(alike, *columns, strict=True)}
        tables.append(RecordTable(pattern=pattern, rows=rows))
    return tables


def _shape(value: object) -> object:
    if isinstance(value, dict):
        return "object", *value, *map(_shape, value.values())
    return ("list", *map(_shape, value)) if isinstance(value, list) else None


def _pattern(values: Sequence[Any], columns: list[Sequence[Any]]) -> Any:
    """Return what some values of one shape share, and add what differs to `columns`."""
    first = values[0]
    if isinstance(first, dict):
        return {key: _pattern([value[key] for value in values], columns) for key in first}
    if isinstance(first, list):
        return [_pattern(items, columns) for items in zip(*values, strict=True)]
    written = repr(first)  # 1, 1.0 and True are equal, but are written differently.
    if not _is_cell(first) and all(repr(value) == written for value in values):
        return first
    columns.append(values)
    return f"{_CELL}{len(columns)}"


def _is_cell(value: object) -> bool:
    return isinstance(value, str) and value.startswith(_CELL)


def _filled(pattern: Any, cells: Mapping[str, Sequence[Any]]) -> Sequence[Any] | None:
    """Return a part of a pattern as each row has it, or None if it holds no cell."""
    if not isinstance(pattern, dict | list):
        if _is_cell(pattern) and pattern not in cells:
            raise ValueError(f"its rows have no cell {pattern}")
        return cells.get(pattern)
    parts = list(pattern.values()) if isinstance(pattern, dict) else pattern
    filled = [_filled(part, cells) for part in parts]
    if not any(filled):
        return None
    rows = zip(*(own or repeat(part) for part, own in zip(parts, filled, strict=True)), strict=False)
    if isinstance(pattern, list):
        return list(map(list, rows))
    return [dict(zip(pattern, row, strict=True)) for row in rows]


def step_tables(steps: Mapping[str, Result]) -> list[RecordTable]:
    """Return steps as tables. A final's step that gave what its candidate's did only names that one."""

    def record(label: str, result: Result) -> dict[str, Any]:
        about, _, rest = label.partition(" ")
        if about == "final" and _is_same(result, steps.get(other := f"candidate {rest}")):
            return {_SAME_AS: other}
        return result.model_dump(mode="json")

    return tables_of((label, record(label, result)) for label, result in steps.items())


def steps_from(tables: Sequence[RecordTable]) -> dict[str, Result]:
    """Undo `step_tables`, with the labels in order. Raises `ValueError` if the tables do not fit."""
    adapter = TypeAdapter(dict[str, Result])
    steps: dict[str, Result] = {}
    for table in sorted(tables, key=lambda table: _SAME_AS in table.pattern):
        if list(table.pattern) == [_SAME_AS]:
            steps |= {label: _step(steps, str(record[_SAME_AS])) for label, record in table.records()}
        else:
            steps |= adapter.validate_python(dict(table.records()))
    if len(steps) < sum(len(table.rows) for table in tables):
        raise ValueError("a step is there twice")
    return {label: steps[label] for label in sorted(steps)}


def final_tables(finals: Iterable[Provenance], steps: Mapping[str, Result]) -> list[RecordTable]:
    """Return finals as tables. Their values, details and screens name the step that holds them, if one does.

    The name leaves the final's id out, as in `candidate: tissue`, so that all rows share it.
    """
    return tables_of((f"slot {final.slot}", _final_record(final, steps)) for final in finals)


def _final_record(final: Provenance, steps: Mapping[str, Result]) -> dict[str, Any]:
    @cache
    def measured(part: str | None) -> MeasuredValues | None:
        return _measured(steps.get(f"candidate {final.id}: {part}"))

    def value(metric: str, reading: MetricReading) -> object:
        found = measured(reading.instrument) if reading.instrument and reading.origin == "measured" else None
        if found and (found.values.get(metric, ...), found.missing.get(metric)) == (
            reading.value,
            reading.missing,
        ):
            return f"candidate: {reading.instrument}"
        return reading.model_dump(mode="json")

    def details(part: str, own: object) -> object:
        found = measured(part)
        return f"candidate: {part}" if found and repr(found.details) == repr(own) else own

    def screen(name: str, record: ScreenRecord) -> object:
        for about in ("final", "candidate"):
            if _is_same(record, steps.get(f"{about} {final.id}: {name}")):
                return f"{about}: {name}"
        return record.model_dump(mode="json")

    return final.model_dump(mode="json", exclude={"values", "details", "screens"}) | {
        "values": {metric: value(metric, reading) for metric, reading in final.values.items()},
        "details": {part: details(part, own) for part, own in final.details.items()},
        "screens": {name: screen(name, record) for name, record in final.screens.items()},
    }


def finals_from(tables: Sequence[RecordTable], steps: Mapping[str, Result]) -> list[Provenance]:
    """Undo `final_tables`, in the order of the slots. Raises `ValueError` if the tables do not fit."""

    # Rounded values recur, and most of a lock's memory would otherwise go to their readings.
    readings: dict[tuple[str, str, str | None], MetricReading] = {}
    finals = (_final(record, steps, readings) for table in tables for _, record in table.records())
    return sorted(finals, key=lambda final: final.slot)


def _final(
    record: dict[str, Any],
    steps: Mapping[str, Result],
    readings: dict[tuple[str, str, str | None], MetricReading],
) -> Provenance:
    found: dict[str, MeasuredValues] = {}

    def step(name: str) -> Result:
        return _step(steps, name.replace(": ", f" {record.get('id')}: ", 1))

    def measured(name: str) -> MeasuredValues:
        if (result := _measured(step(name))) is None:
            raise ValueError(f"the step '{name}' of {record.get('id')} holds no values")
        return found.setdefault(name, result)

    def reading(metric: str, name: str) -> MetricReading:
        result = found.get(name) or measured(name)
        if metric not in result.values:
            raise ValueError(f"the step '{name}' of {record.get('id')} does not give {metric}")
        value, missing = result.values[metric], result.missing.get(metric)
        if (key := (name, str(value), missing)) not in readings:  # Text is quicker to hash than a decimal.
            part = name.partition(": ")[2]
            readings[key] = MetricReading(value=value, origin="measured", instrument=part, missing=missing)
        return readings[key]

    readers: dict[str, Callable[[str, str], object]] = {
        "values": reading,
        "details": lambda _, name: measured(name).details,
        "screens": lambda _, name: step(name),
    }
    from_steps = {
        key: {name: read(name, own) if isinstance(own, str) else own for name, own in record[key].items()}
        for key, read in readers.items()
        if isinstance(record.get(key), dict)
    }
    return Provenance.model_validate(record | from_steps)


def _is_same(one: BaseModel, other: BaseModel | None) -> bool:
    return one is other or (other is not None and one.model_dump_json() == other.model_dump_json())


def _step(steps: Mapping[str, Result], label: str) -> Result:
    if label not in steps:
        raise ValueError(f"there is no step '{label}'")
    return steps[label]


def _measured(result: Result | None) -> MeasuredValues | None:
    if isinstance(result, ScreenRecord):
        return result.measured
    return result if isinstance(result, MeasuredValues) else None
