"""Which of the values that a rule names are declared in a table, and which must be measured."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sgh_build.base.errors import BadInput, CannotRun, Problems
from sgh_build.base.files.tables import InputTable
from sgh_build.base.files.validation import Keys
from sgh_build.base.files.yaml import read_yaml
from sgh_build.base.text import did_you_mean
from sgh_build.parts.declaration import FittedPart, PairwisePart, ScreenPart
from sgh_build.study import catalog
from sgh_build.study.manifest import Manifest
from sgh_build.study.manifest.reading import ManifestFile
from sgh_build.study.manifest.setups import require_recorded_part
from sgh_build.study.manifest.tables import CandidateRow, patient_columns
from sgh_build.study.rule import PATIENT

BUILT_IN_FIELDS = ("id", "arm", "category", "provenance")
PIXEL_DIGEST = "sha256"

_LOOKS_NUMERIC = re.compile(r"[+\-−]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class ValueUse:
    """One place where the rule names a value."""

    name: str
    keys: Keys
    kind: Literal["bounded", "sorted", "compared", "pairwise"]
    from_heldout: bool = False
    categories: Sequence[str] | None = None


def uses(manifest: Manifest) -> Iterator[ValueUse]:
    """Yield each place where the rule names a value: in filters, then constraints, then the ranking."""
    for name, check in manifest.selection.filters.items():
        yield ValueUse(
            check.metric, ("selection", "filters", name), "bounded", check.uses_heldout, check.categories
        )
    for name, constraint in manifest.selection.constraints.items():
        keys = ("selection", "constraints", name)
        columns = (constraint.distinct, *constraint.where, constraint.per != PATIENT and constraint.per)
        yield from (ValueUse(column, keys, "compared") for column in columns if column)
        if constraint.pairwise:
            yield ValueUse(constraint.pairwise, keys, "pairwise")
    for index, step in enumerate(manifest.selection.rank):
        yield ValueUse(
            step.by, ("selection", "rank", index), "compared" if isinstance(step.order, list) else "sorted"
        )


@dataclass(frozen=True)
class ValueOrigins:
    """The names that the rule uses, in the order that it first does. Built-in fields are in none."""

    declared: tuple[str, ...]
    """Numbers from the tables."""
    fields: tuple[str, ...]
    """Text from the tables."""
    measured: tuple[str, ...]
    """Metrics of one image, and `sha256`."""
    declared_pairs: tuple[str, ...]
    measured_pairs: tuple[str, ...]

    @property
    def unmeasured(self) -> tuple[str, ...]:
        """What the rule takes from tables that could have been measured from pixels."""
        return (*self.declared, *self.declared_pairs, *(name for name in self.fields if name == PIXEL_DIGEST))

    @property
    def metrics(self) -> tuple[str, ...]:
        """The numbers of one image, declared or measured."""
        return tuple(name for name in (*self.declared, *self.measured) if name != PIXEL_DIGEST)


def metrics_to_measure(manifest: Manifest, origins: ValueOrigins, category: str) -> list[str]:
    """Return the metrics of one image that the rule needs measured in a category."""
    used = {use.name for use in uses(manifest) if use.categories is None or category in use.categories}
    return [name for name in origins.measured if name in used and name != PIXEL_DIGEST]


def find_origins(
    file: ManifestFile,
    tables: Sequence[InputTable],
    generated: Sequence[CandidateRow],
    references: InputTable | None,
    pairs: InputTable | None,
) -> ValueOrigins:
    """Decide where each value that the rule names comes from, or raise `BadInput` for one with no source."""
    holders = {table.name: set(table.columns) for table in tables}
    holders |= {f"the generated arm '{row.arm}'": set(row.cells) for row in generated}
    by_origin: dict[str, dict[str, None]] = {name: {} for name in ValueOrigins.__annotations__}
    problems = Problems()
    for use in uses(file.manifest):
        try:
            if use.kind == "pairwise":
                by_origin[_pair_origin(file, use, pairs)][use.name] = None
            elif use.name not in BUILT_IN_FIELDS or use.kind == "bounded":
                by_origin[_origin(file, use, holders, references, tables, generated)][use.name] = None
        except BadInput as error:
            problems.append(f"{file.where(*use.keys)}: {error}")
    if not (references and references.rows) and not any(patient_columns(table.columns) for table in tables):
        problems.extend(
            f"{file.where('selection', 'constraints', name)}: nothing tells whose tissue a candidate draws "
            "on. Name a table of real fields under `references`, or give the candidates a `patient` column."
            for name, constraint in file.manifest.selection.constraints.items()
            if constraint.per == PATIENT
        )
    problems.raise_any()
    by_origin["fields"] = {name: None for name in by_origin["fields"] if name not in by_origin["declared"]}
    return ValueOrigins(**{origin: tuple(names) for origin, names in by_origin.items()})


def _pair_origin(file: ManifestFile, use: ValueUse, pairs: InputTable | None) -> str:
    if pairs and use.name in pairs.columns:
        return "declared_pairs"
    known = [metric.name for part in catalog.parts(PairwisePart) for metric in part.metrics]
    if use.name not in known:
        require_recorded_part(file, use.name)
        raise BadInput(
            f"'{use.name}' is neither a column of a `pairs` table nor a pairwise metric."
            f"{did_you_mean(use.name, [*known, *(pairs.columns if pairs else ())])}"
        )
    return "measured_pairs"


def _origin(
    file: ManifestFile,
    use: ValueUse,
    holders: Mapping[str, set[str]],
    references: InputTable | None,
    tables: Sequence[InputTable],
    generated: Sequence[CandidateRow],
) -> str:
    name = use.name
    if use.kind == "bounded" and name in (*BUILT_IN_FIELDS, PIXEL_DIGEST):
        raise BadInput(f"'{name}' is no number, so it cannot be bounded.")
    having = [holder for holder, columns in holders.items() if name in columns]
    lacking = [holder for holder in holders if holder not in having]
    in_references = references is not None and name in references.columns
    if not having:
        _check_measurable(file, use, holders, has_references=bool(references and references.rows))
        if use.from_heldout and references and in_references:
            raise _mixed_origins(name, references.name, "the candidates")
        return "measured"
    if lacking and (name == PIXEL_DIGEST or catalog.find_metric(name)):
        raise _mixed_origins(name, having[0], lacking[0])
    if use.from_heldout and references and not in_references:
        raise _mixed_origins(name, having[0], references.name)
    if use.kind == "sorted" and name != PIXEL_DIGEST:
        rows = [*(row for table in tables for row in table.rows), *(row.cells for row in generated)]
        return "declared" if any(_LOOKS_NUMERIC.fullmatch(row.get(name, "")) for row in rows) else "fields"
    return "declared" if use.kind == "bounded" else "fields"


def _check_measurable(
    file: ManifestFile, use: ValueUse, holders: Mapping[str, set[str]], *, has_references: bool
) -> None:
    if use.name == PIXEL_DIGEST:
        return
    found = catalog.find_metric(use.name)
    if found is None:
        require_recorded_part(file, use.name)
        if patient_columns([use.name.removesuffix("s")]):
            raise BadInput(
                f"'{use.name}' is no column of the candidates. To cap the finals that draw on one patient, "
                "write the constraint as {at_most: 1, per: patient}."
            )
        known = [*BUILT_IN_FIELDS, *catalog.metric_names(), *set().union(*holders.values())]
        raise BadInput(
            f"'{use.name}' is neither a column of the candidates nor a metric.{did_you_mean(use.name, known)}"
        )
    if isinstance(found[0], PairwisePart):
        raise BadInput(
            f"'{use.name}' compares two images. Use it in a constraint, as `pairwise: {use.name}`."
        )
    if isinstance(found[0], ScreenPart | FittedPart) and not has_references:
        raise BadInput(
            f"'{use.name}' is measured against real fields. Name a table of them under `references`."
        )
    for name in found[0].inputs if isinstance(found[0], FittedPart) else ():
        if catalog.find_metric(name) is None:
            require_recorded_part(file, name)
            raise CannotRun(
                f"The part '{found[0].name}' reads the metric '{name}', which no installed part gives."
                f"{did_you_mean(name, catalog.metric_names())}"
            )
    if catalog.is_screened(use.name) and use.from_heldout:
        raise BadInput(
            f"a real field always matches itself, so '{use.name}' has no held-out bound. State a number."
        )


def _mixed_origins(name: str, declaring: str, lacking: str) -> BadInput:
    return BadInput(
        f"'{name}' is declared in {declaring}, but not for {lacking}. A bound from one instrument must not "
        "judge values from another: declare it everywhere, or drop the column to have it measured."
    )


def refusal(column: str) -> str:
    """Return the sentence that refuses to let an advisory column decide anything."""
    return f"'{column}' is advisory. It may raise an anomaly, and can decide nothing: use another column."


def advisory_uses(file: ManifestFile, protocol: Path) -> Iterator[str]:
    """Yield a problem for each use of a column that the protocol calls advisory. No other key is read."""
    data = read_yaml(protocol).data
    advisory = data.get("advisory") if isinstance(data, dict) else None
    for use in uses(file.manifest):
        if isinstance(advisory, dict) and use.name in advisory:
            yield f"{file.where(*use.keys)}: by {file.manifest.protocol}, {refusal(use.name)}"
