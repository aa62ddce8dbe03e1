"""A document as one HTML page, with no script and nothing from a network."""

import re
from functools import cache
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from sgh_build.base.document import Document, Heading, inlines

# HTML allows none of these, even when they are escaped.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def as_html(document: Document) -> bytes:
    page = _template().render(
        document=document,
        sections=[block for block in document.blocks if isinstance(block, Heading) and block.level == 2],
        inlines=inlines,
        kind=lambda value: type(value).__name__,
        href=lambda path: quote(document.href(re.sub(r"\.md$", ".html", path))),
        anchor=lambda heading: re.sub(r"\W+", "-", heading.text.lower()),
    )
    return _CONTROLS.sub(" ", page).encode()


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("sgh_build.base.document"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("page.html")
