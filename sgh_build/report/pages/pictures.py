"""`doc/index`: each final whole, and a crop at 1:1."""

from sgh_build.report.document import Block, Document, Gallery, Heading, Link, Paragraph, Picture, left_out
from sgh_build.report.pages import ACCOUNT, INDEX_PAGE, REPORT_PAGE, failure
from sgh_build.report.pictures import CROP_PX, OVERVIEW_PX
from sgh_build.study.records.report_data import ReportData

_FINALS_SHOWN = 200


def picture_index(account: ReportData) -> Document:
    canvas = account.canvas
    whole, crop = _extent(account, max(canvas.width, canvas.height)), _extent(account, CROP_PX)
    blocks: list[Block] = [
        *failure(account),
        Paragraph(
            (
                f"Each final as it ships: whole, at no more than {OVERVIEW_PX} px, and its middle at 1:1. "
                "Open a picture to see it at its own size. A label is the intended category, and no "
                "diagnosis. Back to",
                Link("the report.", f"{REPORT_PAGE}.md"),
            )
        ),
    ]
    for final in account.shipped[:_FINALS_SHOWN]:
        name = f"Slot {final.slot}"
        pictures = [
            Picture(final.overview, f"{name}, whole", (f"Whole, {whole}.", Link("Full size", final.file))),
            Picture(final.crop, f"{name}, at 1:1", f"The middle at 1:1, {crop}."),
        ]
        blocks += [
            Heading(f"{name}: {account.categories[final.category].label}", 3),
            Paragraph((f"{final.id}, {final.provenance}.", *(it.summary for it in final.overlays))),
            Gallery(pictures, columns=2),
        ]
    rest = left_out(len(account.shipped), ACCOUNT, _FINALS_SHOWN)
    return Document(INDEX_PAGE, f"{account.name}: the finals", [*blocks, *rest])


def _extent(account: ReportData, side_px: int) -> str:
    canvas = account.canvas
    return (
        " × ".join(f"{min(side, side_px) * canvas.um_per_px:.0f}" for side in (canvas.width, canvas.height))
        + " µm"
    )
