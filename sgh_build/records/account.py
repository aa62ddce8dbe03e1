"""`SELECTION.json` and `selection/fits.json`."""

from typing import Literal

from pydantic import Field, JsonValue

from sgh_build.rule.result import Selection
from sgh_build.values import Model


class Account(Selection):
    """The selection, with the counts that the report states."""

    format: Literal["sgh-build/selection/1"] = Field("sgh-build/selection/1", alias="schema")
    name: str
    declared: list[str] = Field(description="Metrics that were read from tables, and never measured.")
    measured: list[str]


class Fits(Model):
    """The fitted state that recorded values come from."""

    format: Literal["sgh-build/fits/1"] = Field("sgh-build/fits/1", alias="schema")
    fits: dict[str, dict[str, dict[str, JsonValue]]] = Field(description="By instrument, then by category.")
