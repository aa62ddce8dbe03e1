"""`doc/index`: each final whole, and a crop at 1:1."""

from operator import attrgetter

from sgh_build.base.document import Block, Document, Gallery, Heading, Link, Paragraph, Picture, left_out
from sgh_build.base.text import from_each_group
from sgh_build.report.pages import INDEX_PAGE, REPORT_DATA_FILE, REPORT_PAGE, failure_notice
from sgh_build.report.pictures import CROP_PX, OVERVIEW_PX
from sgh_build.study.records.report_data import ReportData

_FINALS_SHOWN = 200


def picture_index(report: ReportData) -> Document:
    canvas = report.canvas
    whole, crop = _extent(report, max(canvas.width, canvas.height)), _extent(report, CROP_PX)
    blocks: list[Block] = [
        *failure_notice(report),
        Paragraph(
            (
                f"Each final as it ships: whole, at no more than {OVERVIEW_PX} px, and its middle at 1:1. "
                "Open a picture to see it at its own size. A label is the intended category, and no "
                "diagnosis. Back to",
                Link("the report.", f"{REPORT_PAGE}.md"),
            )
        ),
    ]
    pictured = from_each_group(report.shipped, _FINALS_SHOWN, attrgetter("category"))
    for final in pictured:
        name = f"Slot {final.slot}"
        pictures = [
            Picture(final.overview, f"{name}, whole", (f"Whole, {whole}.", Link("Full size", final.file))),
            Picture(final.crop, f"{name}, at 1:1", f"The middle at 1:1, {crop}."),
        ]
        blocks += [
            Heading(f"{name}: {report.categories[final.category].label}", 3),
            Paragraph((f"{final.id}, {final.provenance}.", *(overlay.summary for overlay in final.overlays))),
            Gallery(pictures, columns=2),
        ]
    rest = left_out(len(report.shipped), REPORT_DATA_FILE, len(pictured))
    return Document(INDEX_PAGE, f"{report.name}: the finals", [*blocks, *rest])


def _extent(report: ReportData, side_px: int) -> str:
    """Return the size in µm of a central crop of at most `side_px`."""
    canvas = report.canvas
    return (
        " × ".join(f"{min(side, side_px) * canvas.um_per_px:.0f}" for side in (canvas.width, canvas.height))
        + " µm"
    )
