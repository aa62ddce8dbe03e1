"""The base class of every parsed or recorded value, and the numbers and scales that they hold."""

from collections.abc import Mapping
from decimal import Context, Decimal
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema

from sgh_build.base.display import Displayable

EXACT = Context(prec=200)
"""Wide enough that sums and products of written decimals are never rounded."""

_LARGEST = Decimal("1e100")


def _drop_attributes_section(schema: dict[str, Any]) -> None:
    """A schema describes each key in its place, so it needs no list of them from the docstring."""
    if "description" in schema:
        schema["description"] = schema["description"].partition("\n\nAttributes\n")[0]


class Model(Displayable, BaseModel):
    """A frozen value that refuses unknown keys. Its validator is built on first use, for a quick start."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        json_schema_extra=_drop_attributes_section,
    )


def json_number(number: Decimal) -> int | float:
    """Return a decimal as the number that JSON writes: a whole number without its point."""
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
"""Text that is not blank."""


PLAUSIBLE_UM_PER_PX = (0.1, 10.0)
"""From a 100× objective to a 1× overview. Print defaults such as 72 or 600 dpi lie far above."""

UM_PER_UNIT: Mapping[str, float] = {"inch": 25_400.0, "centimeter": 10_000.0, "micron": 1.0}

SQUARE_WITHIN = 0.01
"""Scanners state a slightly different scale across and down. More than this share is a distorted image."""


def plausible_scale(across: float, down: float) -> float | None:
    """Return the scale in µm/px of square pixels of microscopic size, and None for any others."""
    low, high = PLAUSIBLE_UM_PER_PX
    # Five digits undo the rounding of a scale that was stored as whole pixels per metre.
    scale = float(f"{(across + down) / 2:.5g}")
    return scale if low <= scale <= high and abs(across - down) <= SQUARE_WITHIN * scale else None


MAX_DRAWS = 10_000


class Bootstrap(Model):
    """Resampling of whole units, with replacement. Intervals are percentile intervals."""

    draws: int = Field(2000, ge=100, le=MAX_DRAWS, description="How many resamples.")
    seed: int = Field(0, ge=0, lt=2**32, description="The same seed gives the same draws everywhere.")
    confidence: Number = Field(
        Decimal("0.95"), gt=0, lt=1, description="Two-sided, so that 0.95 leaves 2.5% under the lower bound."
    )
