"""The rows of the references' and the candidates' tables."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from sgh_build.base.errors import Problems
from sgh_build.base.files.reading import loose_name, nfc, relative_path
from sgh_build.base.files.tables import InputTable, stated
from sgh_build.base.patients import group_of, is_placeholder, one_spelling
from sgh_build.parts.declaration import GeneratorPart, Setup
from sgh_build.study.manifest import LARGEST_UM_PER_PX, SMALLEST_UM_PER_PX
from sgh_build.study.manifest.reading import ManifestFile, join, unknown_name_message
from sgh_build.study.manifest.setups import GridPoint
from sgh_build.study.rule.pool import Value

REFERENCE_COLUMNS = ("id", "file", "category", "split", "slide", "um_per_px")
CANDIDATE_COLUMNS = ("id", "file", "arm", "category", "donors", "label_map", "um_per_px", "notes", "overlaid")

_MASK_COLUMN = re.compile(r"(.*[ _.-])?(mask|label[ _.-]?map)([ _.-]?(file|path))?", re.IGNORECASE)
_PATIENT_COLUMN = re.compile(r"patient([ _.-]?id)?", re.IGNORECASE)


@dataclass(slots=True)
class ReferenceRow:
    """A row of the references' table: one real image. One without a category is only screened against."""

    id: str
    file: str
    """Relative to the manifest. Empty where an id stands in for it."""
    category: str
    split: Literal["train", "heldout"]
    slide: str
    um_per_px: float | None
    declared: dict[str, Value] = field(default_factory=dict)
    patient: str = ""
    """Spelt alike in all of a patient's rows. Empty where the table names none for the row or its slide."""
    masks: dict[str, str] = field(default_factory=dict)
    """The files of its own masks, by column. They are read only where the package has masks."""

    @property
    def group(self) -> str:
        """What related references share: their patient, or else their slide, or else nothing."""
        return group_of(self.patient, self.slide, self.id)


@dataclass(slots=True)
class CandidateRow:
    """A candidate: a row of a table, or a point of an arm's grid."""

    id: str
    arm: str
    category: str
    cells: Mapping[str, str]
    file: str = ""
    label_map: str = ""
    overlaid: str = ""
    um_per_px: float | None = None
    donors: tuple[str, ...] = ()
    generator: Setup[GeneratorPart] | None = None
    declared: dict[str, Value] = field(default_factory=dict)
    """The cells that the rule names, parsed."""
    masks: dict[str, str] = field(default_factory=dict)
    """The files of the masks that would ship with it, by their keys in `package.masks`."""

    @property
    def fields(self) -> dict[str, str]:
        """The cells of the user's own columns, in order of name."""
        return {name: cell for name, cell in sorted(self.cells.items()) if name not in CANDIDATE_COLUMNS}

    @property
    def patients(self) -> list[str]:
        """The patients that its own `patient` cell names, separated by `|`."""
        cells = (self.cells[column] for column in patient_columns(self.cells)[:1])
        return [nfc(name.strip()) for cell in cells for name in cell.split("|") if not is_placeholder(name)]


class _NameMatcher:
    """Finds a manifest's name from a cell that may differ in case, spaces, hyphens or underscores."""

    def __init__(self, kind: str, names: Collection[str], removed: Collection[str] = ()) -> None:
        self._kind, self._names = kind, names
        loose: dict[str, list[str]] = {}
        for name in (*names, *removed):
            loose.setdefault(loose_name(name), []).append(name)
        self._loose = {spelling: found[0] for spelling, found in loose.items() if len(found) == 1}
        self._exact = {*names, *removed}

    def find(self, cell: str, table: InputTable, index: int, problems: Problems) -> str:
        name = cell if cell in self._exact else self._loose.get(loose_name(cell))
        if name is None:
            what = (
                unknown_name_message(self._kind, cell, self._names)
                if cell
                else f"the {self._kind} is blank. Fill it in."
            )
            problems.append(f"{table.where(index)}: {what}")
        return name or cell


def without_missing(file: ManifestFile, table: InputTable) -> InputTable:
    """Blank each `NA` and its kin in a table of images, unless it names something in its column."""
    manifest = file.manifest
    names: defaultdict[str, list[str]] = defaultdict(list)
    names["category"] += [*manifest.categories, *file.layers.removed_categories]
    names["arm"] += [*manifest.arms, *file.layers.removed_arms]
    names["provenance"] += [arm.provenance for arm in manifest.arms.values()]
    # An id is one row's alone. Donors are judged later, against the references' ids.
    ids = Counter(row.get("id", "") for row in table.rows)
    names["id"] += [name for name, rows in ids.items() if rows == 1 and not stated(name)]
    names["donors"] += {row.get("donors", "") for row in table.rows}
    for constraint in manifest.selection.constraints.values():
        for column, values in constraint.where.items():
            names[column] += values
    for step in manifest.selection.rank:
        names[step.by] += step.order if isinstance(step.order, list) else []
    return table.without_missing(names)


def reference_rows(file: ManifestFile, table: InputTable, problems: Problems) -> list[ReferenceRow]:
    """Return the rows of the references' table, and add what is wrong with them to `problems`."""
    folder = posixpath.dirname(file.manifest.references or "")
    categories = _NameMatcher("category", file.manifest.categories, {"", *file.layers.removed_categories})
    splits = _NameMatcher("split", ("train", "heldout"))
    scales, patients = _scales(table, problems), _patients(table, problems)
    shipped = file.manifest.package.masks
    mask_columns = [
        name for name in table.columns if shipped and (name in shipped or _MASK_COLUMN.fullmatch(name))
    ]
    rows = [
        ReferenceRow(
            split="heldout" if splits.find(row["split"], table, index, problems) == "heldout" else "train",
            id=_id(table, index, problems),
            file=_path(folder, row, "file"),
            category=categories.find(row["category"], table, index, problems),
            slide=row.get("slide", ""),
            patient=patients[index],
            um_per_px=scales[index],
            masks=_paths(folder, row, mask_columns),
        )
        for index, row in enumerate(table.rows)
    ]
    problems.extend(_in_both_splits(table, rows))
    return rows


def patient_columns(columns: Iterable[str]) -> list[str]:
    """Return the columns that name patients, such as `Patient ID`. The first is the one that is read."""
    # They are not among the known columns, since a header that is respelt changes the table's digest.
    return sorted(filter(_PATIENT_COLUMN.fullmatch, columns), key=lambda name: (len(name), name))


def _patients(table: InputTable, problems: Problems) -> list[str]:
    """Return each row's patient: its own, or else the one that another row gives its slide."""
    column = next(iter(patient_columns(table.columns)), None)
    cells = [nfc(row[column]) if column and not is_placeholder(row[column]) else "" for row in table.rows]
    spelling = one_spelling(cells)
    patients = [spelling[cell] for cell in cells]
    slides = [row.get("slide", "").casefold() for row in table.rows]
    named_at: dict[str, int] = {}
    reported = set()
    for index, (slide, patient) in enumerate(zip(slides, patients, strict=True)):
        first = named_at.setdefault(slide, index) if slide and patient else index
        if patients[first] != patient and (slide, patient) not in reported:
            reported.add((slide, patient))
            problems.append(
                f"{table.where(index)}: slide '{table.rows[index]['slide']}' belongs to patient '{patient}' "
                f"here, and to '{patients[first]}' at {table.where(first)}. Correct the patient, or give two "
                "slides different names."
            )
    return [patient or patients[named_at.get(slides[index], index)] for index, patient in enumerate(patients)]


def _in_both_splits(table: InputTable, rows: Sequence[ReferenceRow]) -> Iterator[str]:
    first_rows: dict[str, dict[str, int]] = {}
    for index, row in enumerate(rows):
        if row.patient or row.slide:
            first_rows.setdefault(row.group, {}).setdefault(row.split, index)
    for first, later in (sorted(by_split.values()) for by_split in first_rows.values() if len(by_split) > 1):
        kind, name = ("patient", rows[later].patient) if rows[later].patient else ("slide", rows[later].slide)
        yield (
            f"{table.where(later)}: {kind} '{name}' is in both splits, here and at {table.where(first)}. "
            f"Held-out fields must come from {kind}s that nothing was trained on: put all of this {kind}'s "
            "fields in one split."
        )


def candidate_rows(
    file: ManifestFile, folder: str, table: InputTable, references: Sequence[ReferenceRow], problems: Problems
) -> Iterator[CandidateRow]:
    """Yield the rows of a candidates' table with paths from `folder`, and add its faults to `problems`."""
    manifest = file.manifest
    categories = _NameMatcher("category", manifest.categories, file.layers.removed_categories)
    arms = _NameMatcher("arm", manifest.arms, file.layers.removed_arms)
    donor_ids = reference_ids(references)
    for index, (row, scale) in enumerate(zip(table.rows, _scales(table, problems), strict=True)):
        arm = arms.find(row["arm"], table, index, problems)
        provenance = row.get("provenance")
        if provenance and arm in manifest.arms and provenance != manifest.arms[arm].provenance:
            problems.append(
                f"{table.where(index)}: its provenance is '{provenance}', but that of arm '{arm}' is "
                f"'{manifest.arms[arm].provenance}'. Make them agree, or drop the column."
            )
        yield CandidateRow(
            id=_id(table, index, problems),
            arm=arm,
            category=categories.find(row["category"], table, index, problems),
            cells=row,
            file=_path(folder, row, "file"),
            label_map=_path(folder, row, "label_map"),
            overlaid=_path(folder, row, "overlaid"),
            masks=_paths(folder, row, manifest.package.masks or ()),
            um_per_px=scale,
            donors=_donors(table, index, folder, donor_ids, problems) if row.get("donors") else (),
        )


def reference_ids(references: Collection[ReferenceRow]) -> dict[str, str]:
    """Return each reference's id by the names that a donor may go by: that id, and its file."""
    return {row.file: row.id for row in references if row.file} | {row.id: row.id for row in references}


def generated_rows(file: ManifestFile, arm: str, grid: Sequence[GridPoint]) -> Iterator[CandidateRow]:
    """Yield the candidates that an arm's generator will make.

    An id reads like `arm.category_s11_across`: the seed, then the other axes in order of name.
    """
    block = file.manifest.arms[arm].generator
    for category in file.manifest.categories:
        if block and (block.categories is None or category in block.categories):
            for point in grid:
                suffix = "".join(
                    f"_s{value}" if axis == "seed" else f"_{value}" for axis, value in point.values.items()
                )
                seed = getattr(point.setup.parameters, "seed", None)
                cells = ({} if seed is None else {"seed": str(seed)}) | dict(point.values)
                yield CandidateRow(f"{arm}.{category}{suffix}", arm, category, cells, generator=point.setup)


def _id(table: InputTable, index: int, problems: Problems) -> str:
    row = table.rows[index]
    name = nfc(row.get("id", "")) or relative_path(row.get("file", ""))
    if not name:
        problems.append(f"{table.where(index)}: this row has neither a file nor an id. Give it one.")
    return name


def _path(folder: str, row: Mapping[str, str], column: str) -> str:
    return join(folder, cell) if (cell := row.get(column)) else ""


def _paths(folder: str, row: Mapping[str, str], columns: Collection[str]) -> dict[str, str]:
    return {column: path for column in sorted(columns) if (path := _path(folder, row, column))}


def _donors(
    table: InputTable, index: int, folder: str, ids: Mapping[str, str], problems: Problems
) -> tuple[str, ...]:
    donors = set()
    for written in filter(None, map(str.strip, table.rows[index]["donors"].split("|"))):
        donor = ids.get(nfc(written)) or ids.get(relative_path(written)) or ids.get(join(folder, written))
        if donor:
            donors.add(donor)
        elif stated(written):
            problems.append(
                f"{table.where(index)}: in `donors`, {unknown_name_message('reference', written, ids)}"
            )
    return tuple(sorted(donors))


def _scales(table: InputTable, problems: Problems) -> list[float | None]:
    scales: list[Decimal | None] = [None] * len(table.rows)
    if "um_per_px" in table.columns:
        with problems.gathered():
            scales = table.numbers("um_per_px")
    problems.extend(
        f"{table.where(index)}: {scale} is no scale in micrometres a pixel, which lie between "
        f"{SMALLEST_UM_PER_PX} and {LARGEST_UM_PER_PX}. Correct it, or leave it blank for the canvas's."
        for index, scale in enumerate(scales)
        if scale is not None and not SMALLEST_UM_PER_PX <= float(scale) <= LARGEST_UM_PER_PX
    )
    return [None if scale is None else float(scale) for scale in scales]
