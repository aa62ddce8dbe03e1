"""The files of an evaluation's folder."""

from sgh_build.evaluation import checks, page
from sgh_build.evaluation.failures import failures
from sgh_build.evaluation.glance import REAL, figure
from sgh_build.evaluation.metrics import BETTER
from sgh_build.evaluation.result import Evaluation, Row, Values
from sgh_build.evaluation.sheets import contact_sheets
from sgh_build.files.tables import table_bytes
from sgh_build.output import PATIENTS, Folder
from sgh_build.pipeline.opening import Shelf
from sgh_build.report.document import Document, Notice
from sgh_build.report.html import as_html
from sgh_build.report.markdown import as_markdown


def write_report(found: Evaluation, shelf: Shelf | None, folder: Folder) -> str:
    """Returns the page's name. With no shelf, there are no contact sheets."""
    sheets = contact_sheets(found, shelf) if shelf else []
    own = page.Page(found)
    blocks = [
        *page.summary(own),
        *own.section("Pareto front", "front", page.front(own)),
        *own.section("Paired differences", "differences", page.differences(own)),
        *own.section("Layout", "layout", checks.layout(own)),
        *own.section("Near-copies", "similarity", checks.similarity(own)),
        *own.section("Screens", "screens", checks.screens(own)),
        *failures(found, shelf, folder),
        *own.section("Passing for real", "realism", checks.realism(own)),
        *own.section("Contact sheets", "sheets", checks.pictures(found, sheets)),
        *([Notice(PATIENTS)] if sheets and found.real else []),
        *own.section("Medians", "features", page.medians(own)),
        *checks.omissions(found),
    ]
    document = Document("index", f"The arms of {found.name}", blocks)
    files = own.plots | {it.name: it.png for it in sheets}
    files[page.FEATURES_FILE] = _features(found)
    files[page.MEDIANS_FILE] = _medians(found)
    files[page.DATA_FILE] = found.model_dump_json(indent=1, exclude={"report"}).encode() + b"\n"
    files[f"{document.name}.md"] = as_markdown(document)
    for name, data in files.items():
        folder.add(name, data)
    return folder.add(f"{document.name}.html", as_html(document))


def _features(found: Evaluation) -> bytes:
    rows = [*found.images, *found.real]
    best = {name for arm in found.arms for name in arm.images_on_front}
    facts = [_facts(row, row.id in best) for row in rows]
    fixed = list(facts[0]) if facts else ["id"]
    metrics = dict.fromkeys([*found.compared, *sorted({name for row in rows for name in row.values})])
    # What a record says of itself must not pass for a measurement.
    taken = {*fixed, *metrics, *BETTER}
    fields = {
        name: f"record.{name}" if name in taken else name for row in rows for name in sorted(row.fields)
    }
    cells = (
        {fields[name]: cell for name, cell in row.fields.items()} | known | _figures(row.values)
        for row, known in zip(rows, facts, strict=True)
    )
    return table_bytes([*fixed, *sorted(fields.values()), *metrics], cells)


def _facts(row: Row, is_on_front: bool) -> dict[str, object]:
    return {
        "id": row.id,
        "arm": row.arm,
        "split": row.split,
        "category": row.category,
        "file": row.file,
        "slide": row.slide,
        "donors": "|".join(row.donors),
        "on_front": "" if row.split else "yes" if is_on_front else "no",
        "fails": row.faults(),
        "nearest": row.nearest,
        "twin": row.twin,
    }


def _medians(found: Evaluation) -> bytes:
    rows = (
        {"category": it.category, "cut": "all" if it.cut is None else it.cut, "arm": it.arm or REAL}
        | {"images": it.images}
        | _figures(it.values)
        for it in found.medians
    )
    return table_bytes(["category", "cut", "arm", "images", *found.compared], rows)


def _figures(values: Values) -> dict[str, object]:
    return {name: figure(value, name) for name, value in values.items()}
