"""The section of `SELECTION` on what the build gives away about the patients."""

from collections.abc import Iterator
from decimal import Decimal

from sgh_build.base.document import Block, Cell, Heading, Paragraph, Strong, bullets, left_out, table
from sgh_build.base.text import counted, percent
from sgh_build.report.pages import FINALS_FILE
from sgh_build.study.records.exposure import Exposure, Memorisation
from sgh_build.study.records.report_data import ReportData


def exposure_section(report: ReportData) -> Iterator[Block]:
    exposure = report.exposure
    if exposure is None:
        return
    yield Heading("What it gives away about patients")
    yield Paragraph(
        "An image is linked to a patient if it resembles that patient's slides more than other patients' "
        "tissue does. That fails no check. Real tissue that nothing was trained on shows what chance gives. "
        f"The references are from {counted(exposure.training_patients, 'training patient')} and "
        f"{counted(exposure.heldout_patients, 'held-out patient')}."
    )
    yield Paragraph(Strong(exposure.linkage.in_words))
    yield from bullets(list(exposure.linkage.caveats()))
    links: list[list[Cell]] = [
        [str(final.slot), final.link.reference, f"{final.link.score:.3f}"]
        for final in report.shipped
        if final.link
    ]
    yield from table(["slot", "closest field of its patient", "over the threshold"], links, most=None)
    if report.is_summary and exposure.linkage.finals:
        yield from left_out(exposure.linkage.finals.linked, FINALS_FILE, len(links))
    yield Paragraph(
        "A copy holds a real field's pixels, and a redrawing its layout. Only what was searched can be "
        "counted, so where that is not all, the true numbers may be higher."
    )
    columns = [_column(exposure, images) for images in (exposure.finals, exposure.pool)]
    rows: list[list[Cell]] = [[name, *(column[name] for column in columns)] for name in columns[0]]
    yield from table(["", "finals", "pool"], rows)


def _column(exposure: Exposure, images: Memorisation) -> dict[str, Cell]:
    def if_searched(searched: int, cell: Cell) -> Cell:
        return cell if searched else "not measurable"

    is_partial = not (images.searched_for_copies and images.searched_for_redrawings)
    only = f", {images.searched_for} only" * is_partial

    def rate(count: int, among: int, share: Decimal | None) -> Cell:
        return "not measurable" if share is None else f"{count:,} of {among:,} ({percent(share)}){only}"

    return {
        "images": images.images,
        "searched for copies": images.searched_for_copies,
        "searched for redrawings": images.searched_for_redrawings,
        "copies": if_searched(images.searched_for_copies, images.copies),
        "redrawings": if_searched(images.searched_for_redrawings, images.redrawings),
        "images copied or redrawn": rate(
            images.copies + images.redrawings, images.screened, images.image_rate
        ),
        "training patients copied or redrawn": rate(
            images.patients, exposure.training_patients, images.patient_rate
        ),
        "held-out patients copied or redrawn": if_searched(
            images.screened, f"{images.heldout_patients:,}{only}"
        ),
    }
