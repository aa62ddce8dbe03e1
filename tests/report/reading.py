"""Reading a build's reports as a browser or a Markdown viewer would."""

import json
import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from tests.projects import run

DOCUMENTS = ("SELECTION", "screens/RESULTS", "doc/index")

_PLOT = re.compile(r'<div class="plot".*?<a href="([^"]+)">Open as SVG</a>', re.DOTALL)
_INVISIBLE = re.compile(r"<wbr>|</?bdi[^>]*>|[\u2067\u2069]")


class Page(HTMLParser):
    """The words, tags, table rows and targets in the body of an HTML page. A plot counts as its SVG file."""

    def __init__(self, html):
        super().__init__()
        self.words, self.tags, self.rows, self.pictures, self.links = [], set(), [], [], []
        self._cell = None
        body = _PLOT.sub(r'<img src="\1">', html.partition("<main>")[2] or html)
        self.feed(_INVISIBLE.sub("", body))

    @staticmethod
    def of_markdown(markdown):
        return Page(MarkdownIt().enable(["table", "strikethrough"]).render(markdown))

    @property
    def text(self):
        return " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self._cell = len(self.words)
        elif tag == "img":
            self.pictures.append(dict(attributes)["src"])
        elif tag == "a":
            self.links.append(dict(attributes)["href"])

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[-1].append(" ".join(self.words[self._cell :]))

    def handle_data(self, data):
        self.words += data.split()


def folder(manifest):
    return manifest.parent / "build" / manifest.stem


def page(manifest, name="SELECTION"):
    return Page((folder(manifest) / f"{name}.html").read_text(encoding="utf-8"))


def report_data(manifest):
    return json.loads((folder(manifest) / "SELECTION.json").read_bytes())


def caveats(manifest):
    return {caveat["topic"]: caveat["text"] for caveat in report_data(manifest)["caveats"]}


def build(manifest, code=0):
    result = run("build", manifest)
    assert result.code == code, result.text
    return manifest
