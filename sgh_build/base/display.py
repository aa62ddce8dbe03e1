"""How results show at a Python prompt and in a notebook: one short line, or a table."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from html import escape
from typing import Any, ClassVar, Generic, TypeVar

from sgh_build.base.text import counted, first_and_rest, listed, show

_LONGEST_VALUE = 60
_LONGEST_NESTED = 80
_LONGEST_CELL = 300
_FIELDS_SHOWN = 12
_ROWS_SHOWN = 60


class Displayable:
    """A base for dataclasses (declared with `repr=False`) and models, which can hold a whole build."""

    rows_field: ClassVar[str] = ""
    """The list whose items are the table's rows. Without one, the table has a row for each field."""

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return the result as the rows of a table, which `pandas.DataFrame` takes."""
        if self.rows_field:
            return [dict(item._fields()) for item in getattr(self, self.rows_field)]
        return [{"field": name, "value": value} for name, value in self._fields()]

    def _fields(self) -> Iterator[tuple[str, object]]:
        kind: Any = type(self)
        if dataclasses.is_dataclass(kind):
            names = [field.name for field in dataclasses.fields(kind)]
        else:
            names = [*kind.model_computed_fields, *kind.model_fields]  # The computed ones are the verdicts.
        return ((name, getattr(self, name)) for name in names if name != "format")

    def __repr__(self) -> str:
        filled = [(name, value) for name, value in self._fields() if not _is_empty(value)]
        shown, rest = first_and_rest(filled, _FIELDS_SHOWN)
        fields = [f"{name}={_abridged(value)}" for name, value in shown]
        return f"{type(self).__name__}({', '.join(filter(None, [*fields, rest]))})"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        # The caption keeps in view what the rows leave out, such as a verdict or faults.
        is_by_field = not self.rows_field and type(self).as_rows is Displayable.as_rows
        return _html_table(type(self).__name__ if is_by_field else repr(self), self.as_rows())


D = TypeVar("D", bound=Displayable)


class ResultList(list[D], Generic[D]):
    """A list of results that shows as one table."""

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return the rows of all its results, which `pandas.DataFrame` takes."""
        return [row for result in self for row in result.as_rows()]

    def __repr__(self) -> str:
        shown, rest = first_and_rest(self, 3)
        return f"[{', '.join(filter(None, [*map(repr, shown), rest]))}]"

    def _repr_html_(self) -> str:
        return _html_table(counted(len(self), "result"), self.as_rows())


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, Collection) and not len(value))


def _abridged(value: Any) -> str:
    """Return a value's repr if that is short, and otherwise its type and size."""
    if isinstance(value, Displayable) and len(text := repr(value)) <= _LONGEST_NESTED:
        return text
    if isinstance(value, Displayable) or dataclasses.is_dataclass(value):
        return f"{type(value).__name__}(…)"
    if isinstance(value, Collection) and not isinstance(value, str):
        is_short = len(value) <= _FIELDS_SHOWN and len(text := repr(value)) <= _LONGEST_VALUE
        return text if is_short else f"<{type(value).__name__} of {len(value):,}>"
    return _cut(repr(value), _LONGEST_VALUE)


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _html_table(caption: str, rows: Sequence[Mapping[str, object]]) -> str:
    shown, rest = first_and_rest(rows, _ROWS_SHOWN)
    columns = list(dict.fromkeys(column for row in shown for column in row))
    head = "".join(f"<th>{escape(column)}</th>" for column in columns)
    body = "".join(
        f"<tr>{''.join(f'<td>{escape(_cell(row.get(column)))}</td>' for column in columns)}</tr>"
        for row in shown
    )
    foot = f"<p>{rest}, which <code>as_rows()</code> gives.</p>" if rest else ""
    # The classes keep Jupyter from reading dollar signs in users' text as mathematics.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{foot}"
    )


def _cell(value: object) -> str:
    if value is None or isinstance(value, Decimal):
        return show(value)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return _cut(listed(value), _LONGEST_CELL)
    is_container = isinstance(value, Collection) and not isinstance(value, str)
    return _abridged(value) if is_container else _cut(str(value), _LONGEST_CELL)
