"""Holds a part from another package to `interfaces`: it fills in defaults, and checks every result."""

import json
import math
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from sgh_build.base.errors import CannotRun
from sgh_build.base.text import closest, counted
from sgh_build.parts.declaration import Parameters, Part, has_own_method
from sgh_build.parts.interfaces import (
    Arrays,
    Box,
    Details,
    Features,
    Generated,
    Generator,
    LabelledField,
    LabelMap,
    Match,
    Missing,
    Overlaid,
    Reference,
    Rgb,
    Screen,
    Screened,
    Subject,
    Tissue,
    Values,
)

T = TypeVar("T")

_DEFAULTS = Generator()
_OPTIONAL_METHODS = ("models", "describe", "prepare", "preparation", "same_image")

_TEXT = TypeAdapter(str)
_OPTIONAL_TEXT: TypeAdapter[str | None] = TypeAdapter(str | None)
_NAMES = TypeAdapter(tuple[str, ...])
_DIGESTS = TypeAdapter(dict[str, str])
_BOXES = TypeAdapter(tuple[Box, ...])
_MATCHES = TypeAdapter(tuple[Match, ...], config=ConfigDict(revalidate_instances="always"))


class _WrongResult(Exception):
    """A part returned something other than its interface asks for. The text follows "returned"."""


class CheckedImplementation(Screen, Generator):
    """Stands in for the implementation of an outside part of any kind.

    A part that cannot run, or that returns the wrong thing, raises `CannotRun` with its name and the cause.
    Any other exception is a fault in its code, and keeps its traceback.
    """

    def __init__(
        self,
        part: Part,
        create: Callable[[Parameters, float], object],
        parameters: Parameters,
        um_per_px: float,
    ) -> None:
        self._part = part
        with self._naming_part("__init__"):
            self._implementation = create(parameters, um_per_px)

    def models(self) -> Mapping[str, str]:
        with self._call("models") as digests:
            return _validated(_DIGESTS, digests, "digests")

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        with self._call("measure", rgb, label_map) as values:
            return self._values(values)

    def compare(self, first: Rgb, second: Rgb) -> Values:
        with self._call("compare", first, second) as values:
            return self._values(values)

    def fit(self, train: Sequence[Features], heldout: Sequence[Features]) -> Details:
        with self._call("fit", train, heldout) as fit:
            return _details(fit)

    def fit_among(
        self, category: str, train: Sequence[LabelledField], heldout: Sequence[LabelledField]
    ) -> Details:
        with self._call("fit_among", category, train, heldout) as fit:
            return _details(fit)

    def apply(self, fit: Details, features: Features) -> tuple[Values, Details]:
        with self._call("apply", fit, features) as result:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise _WrongResult(f"{type(result).__name__} in place of a pair of values and details")
            return self._values(result[0]), _details(result[1] or {})

    def describe(self, rgb: Rgb) -> Arrays:
        with self._call("describe", rgb) as arrays:
            return _arrays(arrays)

    def prepare(self, references: Sequence[Reference]) -> Arrays:
        with self._call("prepare", references) as arrays:
            return _arrays(dict(arrays) if isinstance(arrays, Iterator) else arrays)

    def search(
        self, subjects: Sequence[Subject], references: Sequence[Reference], prepared: Arrays
    ) -> list[Screened]:
        with self._call("search", subjects, references, prepared) as found:
            results = [self._screened(result) for result in _results(found)]
            if len(results) != len(subjects):
                raise _WrongResult(f"{counted(len(results), 'result')} for {counted(len(subjects), 'image')}")
            named = {match.reference for result in results for match in (*result.matches, *result.nearest)}
            if unknown := named - {reference.name for reference in references}:
                raise _WrongResult(f"a match with '{min(unknown)}', which is none of the references")
            return results

    def merge(self, results: Sequence[Screened]) -> Screened:
        with self._call("merge", results) as merged:
            return self._screened(merged)

    def preparation(self) -> Details | None:
        with self._call("preparation") as settings:
            return None if settings is None else _details(settings)

    def generate(
        self, category: str, width: int, height: int, references: Sequence[Reference], prepared: Arrays
    ) -> Generated:
        with self._call("generate", category, width, height, references, prepared) as result:
            made = _instance(result, Generated)
            _check_pixels(made.rgb, "rgb", (height, width, 3))
            if made.label_map is not None:
                _check_pixels(made.label_map, "label_map", (height, width))
                if made.label_map.max() > max(Tissue):
                    raise _WrongResult(f"a label_map with {made.label_map.max()}, which is no Tissue")
            return replace(
                made,
                donors=_validated(_NAMES, made.donors, "donors"),
                trained_on=_validated(_NAMES, made.trained_on, "trained_on"),
                provenance=_validated(_OPTIONAL_TEXT, made.provenance, "provenance"),
                details=_details(made.details),
            )

    def same_image(self, recorded: Rgb, remade: Rgb) -> bool:
        with self._call("same_image", recorded, remade) as is_same:
            if not isinstance(is_same, bool | np.bool_):
                raise _WrongResult(f"{type(is_same).__name__} in place of bool")
            return bool(is_same)

    def draw(self, rgb: Rgb, seed: int) -> Overlaid:
        with self._call("draw", rgb, seed) as result:
            drawn = _instance(result, Overlaid)
            _check_pixels(drawn.rgb, "rgb", rgb.shape)
            return replace(
                drawn,
                marks=_validated(_BOXES, drawn.marks, "marks"),
                summary=_validated(_TEXT, drawn.summary, "summary"),
                details=_details(drawn.details),
            )

    @contextmanager
    def _call(self, method: str, *arguments: object) -> Iterator[Any]:
        """Yield what a method or its default returns, for the block to check."""
        owner = self._implementation
        if not has_own_method(owner, method):
            if method not in _OPTIONAL_METHODS:
                raise CannotRun(
                    f"{self._subject} has no method `{method}`. Add it to {self._part.implementation}."
                )
            owner = _DEFAULTS
        with self._naming_part(method):
            yield getattr(owner, method)(*arguments)

    @contextmanager
    def _naming_part(self, method: str) -> Iterator[None]:
        try:
            yield
        except _WrongResult as error:
            raise CannotRun(f"{self._subject} is faulty: `{method}` returned {error}.") from error
        except (ImportError, OSError) as error:
            raise CannotRun(f"{self._subject} lacks something that `{method}` needs: {error}.") from error

    @property
    def _subject(self) -> str:
        assert self._part.distribution is not None
        return f"The part '{self._part.name}' of {self._part.distribution.name}"

    def _values(self, result: object) -> Values:
        given = _mapping(result)
        declared = [metric.name for metric in self._part.metrics]
        for name in declared:
            if name not in given:
                slip = closest(name, map(str, given.keys() - declared))
                raise _WrongResult(f"no value for '{name}'" + (f", but one for '{slip}'" if slip else ""))
        return {name: _value(given[name], name) for name in declared}

    def _screened(self, result: object) -> Screened:
        screened = _instance(result, Screened)
        matches = _validated(_MATCHES, screened.matches, "matches")
        near = _validated(_MATCHES, screened.nearest, "nearest")
        for match in (*matches, *near):
            _number(match.score, "a match's score")
            if match.copy and not match.fails:
                raise _WrongResult(f"a copy of '{match.reference}' whose `fails` is false")
        if any(match.fails for match in near):
            raise _WrongResult("a match that fails under `nearest`, in place of `matches`")
        return Screened(
            values=self._values(screened.values),
            matches=matches,
            screened_share=_number(screened.screened_share, "screened_share"),
            nearest=near,
            details=_details(screened.details),
            failure=_validated(_TEXT, screened.failure, "failure"),
        )


def _instance(result: object, kind: type[T]) -> T:
    if not isinstance(result, kind):
        raise _WrongResult(f"{type(result).__name__} in place of {kind.__name__}")
    return result


def _results(found: object) -> Sequence[object]:
    if not isinstance(found, list | tuple):
        raise _WrongResult(f"{type(found).__name__} in place of a list")
    return found


def _mapping(result: object) -> Mapping[str, Any]:
    if not isinstance(result, Mapping):
        raise _WrongResult(f"{type(result).__name__} in place of a dict")
    return result


def _validated(adapter: TypeAdapter[T], value: object, name: str) -> T:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        raise _WrongResult(f"unusable {'.'.join(map(str, (name, *first['loc'])))}: {first['msg']}") from error


def _value(value: Any, metric: str) -> float | Missing:
    """NumPy gives NaN for the mean of nothing, so one odd image must not stop a build."""
    if isinstance(value, Missing):
        return value
    with suppress(TypeError):
        if not math.isfinite(value):
            return Missing("not a finite number")
    return _number(value, f"'{metric}'")


def _number(value: Any, name: str) -> float:
    with suppress(TypeError):
        if math.isfinite(value):
            return float(value)
    raise _WrongResult(f"{reprlib.repr(value)} for {name}, in place of a finite number or Missing(reason)")


def _details(result: object) -> Details:
    try:
        details: Details = json.loads(json.dumps(dict(_mapping(result)), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise _WrongResult(f"details that are not plain JSON: {error}") from error
    return details


def _arrays(result: object) -> Arrays:
    given = _mapping(result)
    for name, value in given.items():
        if not isinstance(name, str) or np.asarray(value).dtype.hasobject:
            raise _WrongResult(f"{type(value).__name__} for {name!r}, in place of a named array of numbers")
    return given


def _check_pixels(pixels: object, name: str, shape: tuple[int, ...]) -> None:
    if not isinstance(pixels, np.ndarray):
        raise _WrongResult(f"{type(pixels).__name__} for {name}, in place of an array")
    if pixels.dtype != np.uint8 or pixels.shape != shape:
        raise _WrongResult(f"{pixels.dtype} of shape {pixels.shape} for {name}, in place of uint8 of {shape}")
