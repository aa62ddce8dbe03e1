"""`doc/index`: each listed final whole, and a crop at 1:1."""

from sgh_build.base.document import (
    Block,
    Document,
    Gallery,
    Heading,
    Link,
    Paragraph,
    Picture,
    Strong,
    left_out,
)
from sgh_build.report.pages import INDEX_PAGE, REPORT_PAGE, failure_notice
from sgh_build.report.pictures import CROP_PX, OVERVIEW_PX
from sgh_build.study.records.report_data import ReportData

_PAGE_PX = 900
_MOST_COLUMNS = 3


def picture_index(report: ReportData) -> Document:
    are_cropped = any(final.crop for final in report.shipped)
    how = f"at no more than {OVERVIEW_PX} px, and its middle at 1:1" if are_cropped else "at 1:1"
    which = f"Each of {len(report.shipped):,} listed finals" if report.is_summary else "Each final"
    blocks: list[Block] = [
        *failure_notice(report),
        Paragraph(
            (
                f"{which} as it ships: whole, {how}. Open a picture to see it at its own size. A label is "
                "the intended category, and no diagnosis. Back to",
                Link("the report.", f"{REPORT_PAGE}.md"),
            )
        ),
    ]
    canvas = report.canvas
    whole, crop = _extent(report, max(canvas.width, canvas.height)), _extent(report, CROP_PX)
    uncropped = []
    for final in report.shipped:
        name = f"Slot {final.slot}"
        title = f"{name}: {report.categories[final.category].label}"
        facts = (
            f"{final.id}, {final.provenance}.",
            *(overlay.summary for overlay in final.overlays),
            final.why_listed and f"Listed as: {final.why_listed}.",
        )
        caption = f"Whole, {whole}.", Link("Full size", final.file)
        if final.crop:
            pictures = [
                Picture(final.overview, f"{name}, whole", caption),
                Picture(final.crop, f"{name}, at 1:1", f"The middle at 1:1, {crop}."),
            ]
            blocks += [Heading(title, 3), Paragraph(facts), Gallery(pictures, columns=2)]
        else:
            uncropped.append(Picture(final.overview, name, (Strong(f"{title}."), *facts, *caption)))
    if uncropped:
        blocks.append(Gallery(uncropped, columns=min(_MOST_COLUMNS, max(1, _PAGE_PX // canvas.width))))
    rest = left_out(len(report.finals), "metadata.csv", len(report.shipped))
    return Document(INDEX_PAGE, f"{report.name}: the finals", [*blocks, *rest])


def _extent(report: ReportData, side_px: int) -> str:
    """Return the size in µm of a central crop of at most `side_px`."""
    canvas = report.canvas
    return (
        " × ".join(f"{min(side, side_px) * canvas.um_per_px:.0f}" for side in (canvas.width, canvas.height))
        + " µm"
    )
