"""A document as one HTML page, with no script and nothing from a network."""

import re
from functools import cache, lru_cache
from urllib.parse import quote
from xml.etree.ElementTree import tostring

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from sgh_build.base.document import Document, Heading, Words, inlines, plain
from sgh_build.base.text import by_direction

# HTML allows none of these, even when they are escaped.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_LONG_NAME = re.compile(r"(\S{15,}|[\u2e80-\U0003ffff]{7,})")
_SENTENCE_WORDS = 8


def as_html(document: Document) -> bytes:
    page = _template().render(
        document=document,
        sections=[block for block in document.blocks if isinstance(block, Heading) and block.level == 2],
        inlines=inlines,
        text=_text,
        cell_class=_cell_class,
        svg=lambda drawing: Markup(tostring(drawing, encoding="unicode")),
        kind=lambda value: type(value).__name__,
        href=lambda path: quote(document.href(re.sub(r"\.md$", ".html", path))),
        anchor=lambda heading: re.sub(r"\W+", "-", heading.text.lower()),
    )
    return _CONTROLS.sub(" ", page).encode()


@lru_cache(maxsize=4096, typed=True)  # Tables repeat their words.
def _text(text: str) -> Markup:
    """Escape a text, and isolate its right-to-left stretches."""
    return Markup().join(
        Markup('<bdi dir="rtl">{}</bdi>').format(part) if is_right_to_left else _breakable(part)
        for part, is_right_to_left in by_direction(text)
    )


def _breakable(text: str) -> Markup:
    """Escape a text, and let its long names break after `_` and `/`."""
    return Markup().join(
        Markup("<wbr>").join(re.split(r"(?<=[_/])(?=.)", part) if place % 2 else [part])
        for place, part in enumerate(_LONG_NAME.split(text))
    )


def _cell_class(words: Words, is_figure: bool) -> str:
    """Return the classes that say how narrow a cell may get, and where its lines may break."""
    text = plain(words)
    classes = {
        "figure": is_figure,
        "long": _LONG_NAME.search(text),
        "sentence": len(text.split()) >= _SENTENCE_WORDS,
    }
    return " ".join(name for name, applies in classes.items() if applies)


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
