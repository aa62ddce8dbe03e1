"""The base of every parsed or recorded value, and the exact numbers that they hold."""

from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from itertools import groupby
from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema

EXACT = Context(prec=200)
"""Wide enough that sums and products of written decimals are never rounded."""

_LARGEST = Decimal("1e100")


class Model(BaseModel):
    """Frozen, closed to unknown keys, and built on first use so that start-up stays quick."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
    )


def json_number(number: Decimal) -> int | float:
    return int(number) if number == number.to_integral_value() else float(number)


Number: TypeAlias = Annotated[
    Decimal,
    Field(gt=-_LARGEST, lt=_LARGEST),
    PlainSerializer(json_number, when_used="json"),
    WithJsonSchema({"type": "number"}),
]
"""A decimal that compares exactly as written, and is a plain number in JSON."""

Sha256: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]

Text: TypeAlias = Annotated[str, Field(pattern=r"\S")]
"""Text that says something."""


def show(value: Decimal | str | None) -> str:
    """A value as people read it: no exponent, and a dash where it is missing."""
    if value is None:
        return "–"
    return f"{value:f}" if isinstance(value, Decimal) else value


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """`1 image`, `2 images`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listed(items: Iterable[object], *, most: int = 8) -> str:
    """`a, b and c`, and past a few, `a, b and 40 more`."""
    names = [str(item) for item in items]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def slots(numbers: Sequence[int]) -> str:
    """`slot 1`, `slots 1 and 4`, `slots 1 to 10 and 12`."""
    parts: list[object] = []
    for _, group in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    return f"slot{'s' if len(numbers) > 1 else ''} {listed(parts)}"


def percent(share: Decimal | float | None) -> str:
    """In whole percent. Neither some nor nearly all is rounded to none or all."""
    if share is None:
        return show(None)
    text = f"{share:.0%}"
    return text if share in (0, 1) else {"0%": "<1%", "100%": ">99%"}.get(text, text)
