"""A document as one HTML page, with no script and nothing from a network."""

import re
from urllib.parse import quote

from sgh_build.report.document import Document, Heading, inlines
from sgh_build.report.markup import render


def as_html(document: Document) -> bytes:
    sections = [it for it in document.blocks if isinstance(it, Heading) and it.level == 2]
    return render(
        "page.html",
        document=document,
        sections=sections,
        inlines=inlines,
        kind=lambda value: type(value).__name__,
        href=lambda path: quote(document.href(re.sub(r"\.md$", ".html", path))),
        anchor=lambda heading: re.sub(r"\W+", "-", heading.text.lower()),
    )
