"""The files of an evaluation's folder: the page, its pictures, and the tables."""

from collections.abc import Iterator
from itertools import islice

from sgh_build.base.document import Picture, Strong
from sgh_build.base.files.png import encode_png
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import OutputFolder
from sgh_build.commands.evaluate.contact_sheets import contact_sheets
from sgh_build.commands.evaluate.metrics import AXES
from sgh_build.commands.evaluate.page import DATA_FILE, FEATURES_FILE, MEDIANS_FILE, evaluation_pages
from sgh_build.commands.evaluate.result import Evaluation, SweepRow, Values
from sgh_build.commands.evaluate.summary import figure
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.report.pictures import both_places
from sgh_build.report.realism import REAL_LABEL
from sgh_build.report.writing import document_files

_FAILURES_PICTURED = 24


def write_report(evaluation: Evaluation, image_set: ImageSet | None, folder: OutputFolder) -> str:
    """Write the report into `folder`, and return the name of its HTML page.

    A study of tables alone has no `image_set`, and gets no contact sheets or other pictures of images.
    """
    sheets = contact_sheets(evaluation, image_set, folder) if image_set else []
    failures = _failure_pictures(evaluation, image_set, folder) if image_set else ()
    pages = evaluation_pages(evaluation, sheets, list(islice(failures, _FAILURES_PICTURED)))
    files = {name: data for page in pages for name, data in document_files(page).items()}
    files[FEATURES_FILE] = _features_csv(evaluation)
    files[MEDIANS_FILE] = _medians_csv(evaluation)
    files[DATA_FILE] = evaluation.model_dump_json(indent=1, exclude={"report"}).encode() + b"\n"
    for name, data in files.items():
        folder.add(name, data)
    return f"{pages[0].name}.html"


def _failure_pictures(evaluation: Evaluation, image_set: ImageSet, folder: OutputFolder) -> Iterator[Picture]:
    """Write each failing image's clearest match into `folder`, as the pictures are asked for."""
    for row in evaluation.images:
        if match := next((finding.match for finding in row.failures() if finding.match), None):
            both = both_places(image_set.candidates[row.id], image_set.references[match.reference], match)
            path = folder.add_picture(encode_png(both, None))
            yield Picture(path, f"{row.id} beside {match.reference}", (Strong(f"{row.id}:"), match.places))


def _features_csv(evaluation: Evaluation) -> bytes:
    rows = [*evaluation.images, *evaluation.real]
    best = {name for arm in evaluation.arms for name in arm.images_on_front}
    facts = [_fixed_columns(row, row.id in best) for row in rows]
    fixed = list(facts[0]) if facts else ["id"]
    metrics = dict.fromkeys([*evaluation.compared, *sorted({name for row in rows for name in row.values})])
    # What a record says of itself must not pass for a measurement.
    taken = {*fixed, *metrics, *AXES}
    fields = {
        name: f"record.{name}" if name in taken else name for row in rows for name in sorted(row.fields)
    }
    cells = (
        {fields[name]: cell for name, cell in row.fields.items()} | known | _figures(row.values)
        for row, known in zip(rows, facts, strict=True)
    )
    return table_bytes([*fixed, *sorted(fields.values()), *metrics], cells)


def _fixed_columns(row: SweepRow, is_on_front: bool) -> dict[str, object]:
    return {
        "id": row.id,
        "arm": row.arm,
        "split": row.split,
        "category": row.category,
        "file": row.file,
        "slide": row.slide,
        "patient": row.patient,
        "donors": "|".join(row.donors),
        "on_front": "" if row.split else "yes" if is_on_front else "no",
        "fails": row.failed_screens(),
        "nearest": row.nearest,
        "twin": row.twin,
    }


def _medians_csv(evaluation: Evaluation) -> bytes:
    rows = (
        {
            "category": group.category,
            "cut": "all" if group.cut is None else group.cut,
            "arm": group.arm or REAL_LABEL,
        }
        | {"images": group.images}
        | _figures(group.values)
        for group in evaluation.medians
    )
    return table_bytes(["category", "cut", "arm", "images", *evaluation.compared], rows)


def _figures(values: Values) -> dict[str, object]:
    return {name: figure(value, name) for name, value in values.items()}
