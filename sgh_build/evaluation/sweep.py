"""A sweep with its values, which is all that the analysis sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from sgh_build import catalog
from sgh_build.evaluation.metrics import BETTER, SHOWN
from sgh_build.evaluation.result import Lacks, LeftOut, Row, Values
from sgh_build.manifest.origins import uses
from sgh_build.manifest.study import Study
from sgh_build.parts.declaration import FittedPart, InstrumentPart
from sgh_build.rule.pool import Value


@dataclass
class Sweep:
    name: str
    categories: list[str]
    metrics: list[str]
    """Those to compare, where any image has them."""
    declared: bool = False
    images: list[Row] = field(default_factory=list)
    real: list[Row] = field(default_factory=list)
    screens: list[str] = field(default_factory=list)
    """Those that ran."""
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lacks: Lacks = field(default_factory=list)
    could_not_run: list[str] = field(default_factory=list)


def empty_sweep(study: Study) -> Sweep:
    """It will compare the usual metrics, and those of the rule that an instrument gives."""
    of_rule = [
        use.name
        for use in uses(study.manifest)
        if (found := catalog.find_metric(use.name)) and isinstance(found[0], InstrumentPart | FittedPart)
    ]
    metrics = list(dict.fromkeys([*BETTER, *SHOWN, *of_rule]))
    return Sweep(study.manifest.name, list(study.manifest.categories), metrics)


def declared_sweep(study: Study) -> Sweep:
    """For a study of tables alone."""
    sweep = empty_sweep(study)
    sweep.declared = True
    sweep.metrics = list(dict.fromkeys([*sweep.metrics, *study.origins.declared]))
    sweep.images = [
        Row(id=it.id, category=it.category, arm=it.arm, fields=it.fields, values=numbers(it.declared))
        for it in study.candidates.values()
    ]
    sweep.real = [
        Row(id=it.id, category=it.category, split=it.split, slide=it.slide, values=numbers(it.declared))
        for it in study.references.values()
        if it.category in sweep.categories
    ]
    for section in ("layout", "similarity", "screens", "realism", "sheets"):
        sweep.lacks.append((section, "The tables name no image. Add a `file` column."))
    return sweep


def numbers(values: Mapping[str, Value]) -> Values:
    return {name: float(value) for name, value in values.items() if isinstance(value, Decimal)}
