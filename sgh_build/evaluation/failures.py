"""The images of a sweep that would fail a check, each beside the place that it was found in."""

from collections.abc import Iterator
from itertools import islice

from sgh_build.evaluation.page import DATA_FILE
from sgh_build.evaluation.result import Evaluation, Finding
from sgh_build.files.images import encode_png
from sgh_build.output import Folder
from sgh_build.pipeline.opening import Shelf
from sgh_build.report.album import both_places
from sgh_build.report.document import Block, Cell, Gallery, Heading, Paragraph, Picture, Strong, table

_PICTURED = 24


def failures(found: Evaluation, shelf: Shelf | None, folder: Folder) -> Iterator[Block]:
    """The pictures are written into `folder`."""
    failing = {
        row.id: sorted(findings, key=lambda finding: not finding.copied)
        for row in found.images
        if (findings := [finding for finding in row.findings.values() if finding.fails])
    }
    if not failing or shelf is None:
        return
    yield Heading("Images that would fail a check", 3)
    rows: list[list[Cell]] = [
        [name, "; ".join(dict.fromkeys(finding.evidence for finding in findings))]
        for name, findings in failing.items()
    ]
    yield from table(["image", "why"], rows, rest_in=DATA_FILE)
    if pictures := list(islice(_pictures(failing, shelf, folder), _PICTURED)):
        yield Paragraph("The image is on the left, and the real field on the right.")
        yield Gallery(pictures, columns=2)


def _pictures(failing: dict[str, list[Finding]], shelf: Shelf, folder: Folder) -> Iterator[Picture]:
    for name, findings in failing.items():
        if match := next((finding.match for finding in findings if finding.match), None):
            both = both_places(shelf.candidates[name], shelf.references[match.reference], match)
            path = folder.add_picture(encode_png(both, None))
            yield Picture(path, f"{name} beside {match.reference}", (Strong(f"{name}:"), match.places))
