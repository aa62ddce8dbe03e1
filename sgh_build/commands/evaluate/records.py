"""A sweep's records as the candidates of an evaluation. A bad line is left out, and the others are used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import nfc, path_from
from sgh_build.base.files.tables import stated
from sgh_build.commands.evaluate.result import LeftOut
from sgh_build.study.loading import Study
from sgh_build.study.manifest.reading import join, unknown_name_message
from sgh_build.study.manifest.sweep_records import RecordResolver, record_cells, record_lines
from sgh_build.study.manifest.tables import CandidateRow

_NO_ARM = "(no arm)"


@dataclass
class SweepRecords:
    """The usable records as candidates, those left out, and notes on faults in the usable ones."""

    candidates: dict[str, CandidateRow] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_records(paths: Sequence[Path], study: Study) -> SweepRecords:
    """Read files of records as candidates of a study.

    Of two records with one id the later counts, since a job that is run again appends its lines.
    """
    records, places = SweepRecords(), dict[str, str]()
    for path in paths:
        folder = path_from(study.project.folder, path.parent)
        resolver = RecordResolver.of(study.manifest, study.project.folder, folder, study.references.values())
        for number, line in record_lines(path):
            where = f"{join(folder, path.name)}:{number}"
            try:
                candidate = _candidate(resolver.cells(record_cells(line)), study)
            except BadInput as error:
                records.left_out.append(LeftOut(name=where, problem=" ".join(error.problems)))
                continue
            records.notes += [
                f"{where}: the donor '{donor}' is not one reference, and is passed over."
                for donor in candidate.cells["donors"].split("|")
                if stated(donor) and donor not in study.references
            ]
            if candidate.id in places:
                problem = f"{where} is also about {candidate.id}, and replaces it."
                records.left_out.append(LeftOut(name=places[candidate.id], problem=problem))
            records.candidates[candidate.id], places[candidate.id] = candidate, where
    records.candidates = dict(sorted(records.candidates.items()))
    return records


def _candidate(cells: Mapping[str, str], study: Study) -> CandidateRow:
    if cells["category"] not in study.manifest.categories:
        raise BadInput(unknown_name_message("category", cells["category"], study.manifest.categories))
    return CandidateRow(
        id=cells["id"],
        arm=nfc(cells.get("arm", _NO_ARM)),
        category=cells["category"],
        cells=cells,
        file=cells["file"],
        label_map=stated(cells.get("label_map", "")),
        um_per_px=_scale(stated(cells.get("um_per_px", ""))),
        donors=tuple(sorted(study.references.keys() & cells["donors"].split("|"))),
    )


def _scale(cell: str) -> float | None:
    try:
        return float(cell) if cell else None
    except ValueError as error:
        raise BadInput(f"`um_per_px` is '{cell}'. Give a number, or leave it out.") from error
