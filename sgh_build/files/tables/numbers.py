"""Numbers as spreadsheets in any locale write them. What could be read in two ways is refused."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

MAX_EXPONENT = 400
"""Beyond the range of a float, so that whatever a program printed is read."""
MAX_LENGTH = 100

_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"})
_NUMBER = re.compile(r"[+\-−]?(?:[0-9]+(?:([.,])[0-9]*)?|([.,])[0-9]+)(?:[eE]([+-]?[0-9]+))?")
_TWO_WAYS = re.compile(r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[+\-−]?[0-9]{1,3}(?:[.,'’\s][0-9]{2,3})+(?:[.,][0-9]+)?")
_PLAIN_CELL = r"(?:-?[0-9]{1,30}+(?:\.[0-9]{1,30}+)?+)?+"
_PLAIN_COLUMN = re.compile(rf"(?:{_PLAIN_CELL}\0)*+")


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """The marks that these cells use where they cannot be separating thousands, as in 0,5 or 12.25."""
    marks = set()
    for cell in cells:
        if (
            ("." in cell or "," in cell)
            and (match := _NUMBER.fullmatch(cell))
            and not _TWO_WAYS.fullmatch(cell)
        ):
            marks.add(match[1] or match[2])
    return frozenset(marks)


def parse_column(
    cells: Sequence[str], table_marks: Callable[[], frozenset[str]]
) -> tuple[list[Decimal | None], dict[int, str]]:
    """A column's values, and what is wrong with each bad cell, by index.

    Whether 1,234 is about one or about a thousand is settled by the column's other cells, failing that by
    the rest of the table. With no sign either way a point is a decimal point, and a comma is refused.
    """
    if _PLAIN_COLUMN.fullmatch("\0".join([*cells, ""])) and _points_are_decimal(cells, table_marks):
        return [Decimal(cell) if cell else None for cell in cells], {}
    marks = decimal_marks(cells) or table_marks() or frozenset(".")
    values: list[Decimal | None] = []
    problems = {}
    for index, cell in enumerate(cells):
        if cell.lower() in _MISSING:
            values.append(None)
        elif problem := _problem(cell, marks):
            problems[index] = problem
        else:
            values.append(Decimal(cell.replace(",", ".").replace("−", "-")))
    return values, problems


def _points_are_decimal(cells: Sequence[str], table_marks: Callable[[], frozenset[str]]) -> bool:
    pointed = [cell for cell in cells if "." in cell]
    return not pointed or not all(map(_TWO_WAYS.fullmatch, pointed)) or "," not in table_marks()


def _problem(cell: str, marks: frozenset[str]) -> str | None:
    if len(cell) > MAX_LENGTH:
        return f"is over the limit of {MAX_LENGTH} characters for a number. Round it."
    if not (match := _NUMBER.fullmatch(cell)):
        if _GROUPED.fullmatch(cell):
            return "has a thousands separator. Write the number without it."
        if cell.lower().lstrip("+-") in ("inf", "infinity"):
            return "is not a finite number. Leave the cell blank if there is no value."
        return "is not a number. Write it like 0.25, with no unit or % sign, or leave the cell blank."
    if match[3] and abs(int(match[3])) > MAX_EXPONENT:
        return f"has an exponent beyond ±{MAX_EXPONENT}. Correct it."
    if marks != {match[1]} and _TWO_WAYS.fullmatch(cell):
        whole, fraction = cell.split(match[1])
        readings = f"{whole}.{fraction}0 or {whole}{fraction}"
        return f"could be a decimal, or have a thousands separator. Write {readings}."
    return None
