"""Loading a study: its manifest, its tables and the candidates that its generators will make."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path

from sgh_build.base.display import Displayable
from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.reading import locate, nfc
from sgh_build.base.files.tables import InputTable, read_table
from sgh_build.base.memory import collector_paused
from sgh_build.base.patients import group_of, patient_label
from sgh_build.base.project import Project
from sgh_build.base.text import counted
from sgh_build.parts.field_names import split_name
from sgh_build.study.manifest import Manifest
from sgh_build.study.manifest.reading import (
    Fetch,
    ManifestFile,
    read_manifest,
    same_path,
    unknown_name_message,
)
from sgh_build.study.manifest.setups import Setups, read_setups
from sgh_build.study.manifest.sweep_records import RecordResolver, is_records_file, read_record_table
from sgh_build.study.manifest.tables import (
    CANDIDATE_COLUMNS,
    REFERENCE_COLUMNS,
    CandidateRow,
    ReferenceRow,
    candidate_rows,
    generated_rows,
    reference_rows,
    without_missing,
)
from sgh_build.study.manifest.value_origins import ValueOrigins, advisory_uses, find_origins, uses
from sgh_build.study.rule.pool import Pool, PoolEntry, Value

_CANDIDATES_NEED = ("arm", "category", ("file", "id"))
_REFERENCES_NEED = ("category", "split", ("file", "id"))


@dataclass(frozen=True, repr=False)
class Study(Displayable):
    """All that is known about a study before any image is opened."""

    project: Project
    manifest: Manifest
    setups: Setups
    origins: ValueOrigins
    candidates: Mapping[str, CandidateRow]
    """By id, in order of id."""
    references: Mapping[str, ReferenceRow]
    """By id, in order of id."""
    pairs: Mapping[tuple[str, frozenset[str]], Decimal]
    """Declared pairwise values, by metric and the two ids."""
    tables: Mapping[str, InputTable]
    """By name, with their cells as they were written."""
    extended: Sequence[Path] = ()
    """The manifests that this one extends, nearest first."""
    fetch: Fetch = same_path
    """Maps each of the project's paths to the file that is read for it."""

    def path(self, name: str) -> Path:
        """Return the path of a file that the manifest or a table names."""
        return self.fetch(locate(self.project.folder, name))

    def path_texts(self, names: Iterable[str]) -> list[str]:
        """Return the absolute `path` of each name as text, which for many names is ten times as quick."""
        folder, is_own = str(self.project.folder.absolute()), self.fetch is same_path
        return [
            os.path.join(folder, name) if is_own and name.isascii() else str(self.path(name).absolute())  # noqa: PTH118
            for name in names
        ]

    def image_files(self) -> set[str]:
        """Return the name of every image that the tables list."""
        of_candidates = (
            name for row in self.candidates.values() for name in (row.file, row.label_map, row.overlaid)
        )
        return {*of_candidates, *(row.file for row in self.references.values()), *self.mask_files()} - {""}

    def mask_files(self) -> set[str]:
        """Return the name of every mask that may ship, or that those are compared with."""
        rows: list[CandidateRow | ReferenceRow] = [*self.candidates.values(), *self.references.values()]
        return {name for row in rows for name in row.masks.values()}

    def row_of(self, name: str) -> ReferenceRow:
        """Return the row of a reference, or of the slide that it is a field of."""
        return self.references.get(name) or self.references[split_name(name)[0]]

    def patient_of(self, reference: str) -> str:
        """Return the `patient_label` of a reference, or of an image that no row lists."""
        row = self.references.get(reference)
        return self._patient_labels[row.group] if row else patient_label("", "", reference)

    def patients_of(self, candidate: str, references: Iterable[str]) -> frozenset[str]:
        """Return the patients of the references that a candidate draws on, and those that its row names."""
        named = (self._patient_labels[group_of(name, "", "")] for name in self.candidates[candidate].patients)
        return frozenset((*named, *map(self.patient_of, references)))

    @cached_property
    def _patient_labels(self) -> dict[str, str]:
        """One label for each group, however its rows spell it. The references' spelling comes first."""
        named = {group_of(name, "", ""): name for row in self.candidates.values() for name in row.patients}
        rows = self.references.values()
        return named | {row.group: patient_label(row.patient, row.slide, row.id) for row in rows}

    @cached_property
    def table_digests(self) -> dict[str, str]:
        """The digest of each table's cells, by the table's name."""
        return {name: digest_cells(table) for name, table in sorted(self.tables.items())}


@collector_paused()
def load_study(path: Path, fetch: Fetch = same_path) -> Study:
    """Read and check a manifest and its tables. No image is opened.

    Raises `BadInput` with every problem that was found.
    """
    file = read_manifest(path, fetch)
    manifest, problems = file.manifest, Problems()
    written = _read_tables(file, fetch, problems)
    tables = {
        name: table if name == manifest.pairs else without_missing(file, table)
        for name, table in written.items()
    }
    with problems.gathered():
        setups = read_setups(file)
    if manifest.protocol:
        with problems.gathered():
            problems += advisory_uses(file, fetch(locate(path.parent, manifest.protocol)))
    problems.raise_any()

    reference_table, pair_table = tables.get(manifest.references or ""), tables.get(manifest.pairs or "")
    references = reference_rows(file, reference_table, problems) if reference_table else []
    listed = {}
    for name in manifest.candidates:
        folder = posixpath.dirname(name)
        if is_records_file(name):
            resolved = RecordResolver.of(manifest, path.parent, folder, references).table(written[name])
            tables[name], folder = without_missing(file, resolved), ""
        listed[name] = list(candidate_rows(file, folder, tables[name], references, problems))
    generated = [row for arm, grid in setups.grids.items() for row in generated_rows(file, arm, grid)]
    problems += _repeated_ids([(reference_table, references)] if reference_table else [], file)
    problems += _repeated_ids(
        [*((tables[name], rows) for name, rows in listed.items()), (None, generated)], file
    )
    with problems.gathered():
        origins = find_origins(
            file, [tables[name] for name in listed], generated, reference_table, pair_table
        )
        for name, rows in listed.items():
            _fill_declared(tables[name], rows, origins, problems)
            problems += _unmeasurable(tables[name], rows, origins)
        _fill_declared(_grid_table(file, generated), generated, origins, problems)
        if reference_table:
            _fill_declared(reference_table, references, origins, problems)
        pairs = _pairs(pair_table, origins, problems) if pair_table else {}
    all_candidates = {row.id: row for rows in (*listed.values(), generated) for row in rows}
    problems += _unknown_ids(file, all_candidates)
    problems.raise_any()

    # An extending manifest that removes a category or an arm leaves their rows aside.
    kept = (
        row
        for row in all_candidates.values()
        if row.category in manifest.categories and row.arm in manifest.arms
    )
    return Study(
        project=Project(path),
        manifest=manifest,
        setups=setups,
        origins=origins,
        candidates={row.id: row for row in sorted(kept, key=lambda row: row.id)},
        references={row.id: row for row in sorted(references, key=lambda row: row.id)},
        pairs=pairs,
        tables=written,
        extended=file.layers.extended,
        fetch=fetch,
    )


def load_without_candidates(path: Path) -> Study:
    """Load only the canvas, categories, references and parts, for candidates that are listed elsewhere."""
    file, problems = read_manifest(path, needs_candidates=False), Problems()
    with problems.gathered():
        setups = read_setups(file)
    references: list[ReferenceRow] = []
    if name := file.manifest.references:
        with problems.gathered():
            table = read_table(locate(path.parent, name), required=_REFERENCES_NEED, known=REFERENCE_COLUMNS)
            references = reference_rows(file, without_missing(file, table), problems)
            problems += _repeated_ids([(table, references)], file)
    problems.raise_any()
    return Study(
        project=Project(path),
        manifest=file.manifest,
        setups=setups,
        origins=ValueOrigins((), (), (), (), ()),
        candidates={},
        references={row.id: row for row in sorted(references, key=lambda row: row.id)},
        pairs={},
        tables={},
    )


def _read_tables(file: ManifestFile, fetch: Fetch, problems: Problems) -> dict[str, InputTable]:
    manifest = file.manifest
    named = [use.name for use in uses(manifest)]
    tables = {}
    for name, required, known in (
        (manifest.references, _REFERENCES_NEED, REFERENCE_COLUMNS),
        *((name, _CANDIDATES_NEED, (*CANDIDATE_COLUMNS, "provenance")) for name in manifest.candidates),
        (manifest.pairs, ("a", "b"), ()),
    ):
        if name is not None:
            with problems.gathered():
                path = fetch(locate(file.path.parent, name))
                tables[name] = (
                    read_record_table(path)
                    if name in manifest.candidates and is_records_file(name)
                    else read_table(path, required=required, known=[*known, *named])
                )
    return tables


def _repeated_ids(
    groups: Sequence[tuple[InputTable | None, Sequence[CandidateRow | ReferenceRow]]], file: ManifestFile
) -> Iterator[str]:
    def where(table: InputTable | None, index: int) -> str:
        return table.where(index) if table else file.where("arms")

    first: dict[str, tuple[InputTable | None, int]] = {}
    for table, rows in groups:
        for index, row in enumerate(rows):
            if row.id and row.id in first:
                yield (
                    f"{where(table, index)}: the id '{row.id}' is used twice, here and at "
                    f"{where(*first[row.id])}. Remove one, or give each its own `id`."
                )
            first.setdefault(row.id, (table, index))


def _grid_table(file: ManifestFile, generated: Sequence[CandidateRow]) -> InputTable:
    """Return the grid values as a table, so that they are parsed in the same way as cells."""
    columns = tuple({axis: None for row in generated for axis in row.cells})
    rows = [{axis: row.cells.get(axis, "") for axis in columns} for row in generated]
    return InputTable(f"{file.path}, generated candidate", columns, rows, list(range(1, len(rows) + 1)))


def _fill_declared(
    table: InputTable, rows: Sequence[CandidateRow | ReferenceRow], origins: ValueOrigins, problems: Problems
) -> None:
    """Copy the columns that the rule names into each row's `declared`."""
    for name in (*origins.declared, *origins.fields):
        if name in table.columns:
            with problems.gathered():
                is_number = name in origins.declared
                values: Sequence[Value] = (
                    table.numbers(name) if is_number else [cells[name] for cells in table.rows]
                )
                for row, value in zip(rows, values, strict=True):
                    row.declared[name] = value


def _unmeasurable(table: InputTable, rows: Sequence[CandidateRow], origins: ValueOrigins) -> Iterator[str]:
    without_file = [index for index, row in enumerate(rows) if not row.file]
    if origins.measured and without_file:
        yield (
            f"{table.where(without_file[0])}: no column holds {', '.join(origins.measured)}, so the rule "
            f"must measure it, but there is no file in {counted(len(without_file), 'row')} from here on. "
            "Add the files or the column."
        )


def _pairs(
    table: InputTable, origins: ValueOrigins, problems: Problems
) -> dict[tuple[str, frozenset[str]], Decimal]:
    values: dict[tuple[str, frozenset[str]], Decimal] = {}
    for metric in origins.declared_pairs:
        for index, (row, value) in enumerate(zip(table.rows, table.numbers(metric), strict=True)):
            key = (metric, frozenset((nfc(row["a"]), nfc(row["b"]))))
            if value is not None and values.setdefault(key, value) != value:
                problems.append(f"{table.where(index)}: this pair has another {metric} further up. Keep one.")
    return values


def _unknown_ids(file: ManifestFile, ids: Mapping[str, CandidateRow]) -> Iterator[str]:
    named = [
        ((key, index, "candidate"), entry.candidate)
        for key in ("rejects", "removals")
        for index, entry in enumerate(getattr(file.manifest, key))
    ]
    for index, swap in enumerate(file.manifest.swaps):
        named += [(("swaps", index, "out"), swap.out), (("swaps", index, "in"), swap.incoming)]
    for keys, name in named:
        if name not in ids:
            yield f"{file.where(*keys)}: {unknown_name_message('candidate', name, ids)}"


def digest_cells(table: InputTable) -> str:
    """Return the SHA-256 of a table's cells, whatever the order of rows and columns or the file's format."""
    columns = sorted(table.columns)
    rows = sorted("\0".join(map(row.__getitem__, columns)) for row in table.rows)
    return digest_bytes("\0\0".join(["\0".join(columns), *rows]).encode())


def declared_pool(study: Study) -> Pool:
    """Return the pool with only the values that the tables declare."""
    excluded = excluded_for_scale(study)
    return Pool(
        candidates=[
            PoolEntry(row.id, row.category, _declared_values(study, row))
            for row in study.candidates.values()
            if row.id not in excluded
        ],
        heldout=[PoolEntry(row.id, row.category, row.declared) for row in heldout_references(study)],
        pair=lambda metric, first, second: declared_pair(study, metric, first, second),
        patients=cache(lambda name: study.patients_of(name, study.candidates[name].donors)),
        excluded=excluded,
    )


def _declared_values(study: Study, candidate: CandidateRow) -> dict[str, Value]:
    return {
        **candidate.declared,
        "id": candidate.id,
        "arm": candidate.arm,
        "category": candidate.category,
        "provenance": study.manifest.arms[candidate.arm].provenance,
    }


def heldout_references(study: Study) -> list[ReferenceRow]:
    """Return the held-out references that belong to one of the manifest's categories."""
    categories = study.manifest.categories
    return [row for row in study.references.values() if row.split == "heldout" and row.category in categories]


def excluded_for_scale(study: Study) -> dict[str, str]:
    """Return the candidates whose stated scale is not the canvas's: by id, the reason to exclude each."""
    canvas = study.manifest.canvas
    return {
        row.id: f"its table says {row.um_per_px:g} µm/px, and the canvas is {canvas.um_per_px:g}"
        for row in study.candidates.values()
        if row.um_per_px is not None and not canvas.has_scale(row.um_per_px)
    }


def declared_pair(study: Study, metric: str, first: str, second: str) -> Decimal:
    """Return a pair's value from the table of pairs. Raises `BadInput` if the table lacks it."""
    value = study.pairs.get((metric, frozenset((first, second))))
    if value is None:
        raise BadInput(
            f"{study.manifest.pairs}: the rule reaches the pair {first} and {second}, which has no {metric}. "
            "Add its row, or drop the column to have every pair measured."
        )
    return value
