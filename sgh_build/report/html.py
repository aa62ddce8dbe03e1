"""A document as one HTML page, with no script and nothing from a network."""

import re
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from sgh_build.report.document import Document, Heading, inlines

# XML refuses these even when they are escaped.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def render(template: str, /, **values: Any) -> bytes:
    return _CONTROLS.sub(" ", _environment().get_template(template).render(values)).encode()


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("sgh_build.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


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
