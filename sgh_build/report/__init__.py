"""The report of a build, and the plots and pictures that other commands also use."""

from sgh_build.parts.declaration import Part

REPORT = Part(name="report", version=2, summary="Writes the reports and their pictures.")
"""The version of the report's data: the figures in `SELECTION.json`, and the pictures.

It goes up when the same build could give other figures or pixels. An audit of another version is incomplete.
"""

WORDING = 1
"""The version of the pages and plots that are written from that data, and of the sentences that it quotes.

It goes up with any change to their bytes. An audit of another version still checks all the data.
"""


def is_page(name: str) -> bool:
    """Whether a file of a build folder is a page or a plot, whose bytes follow `WORDING`."""
    return name.endswith((".md", ".html", ".svg"))
