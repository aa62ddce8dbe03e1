"""One HTML file that holds a page's data, style and scripts, and may load nothing but pictures from disk."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from sgh_build.base.files.writing import OutputFolder, output_folder
from sgh_build.base.project import Project
from sgh_build.review.page_data import AnyPage

_HERE = Path(__file__).parent

_SHARED = ("dom", "storage", "places", "shortcuts", "viewer")
REVIEW_SCRIPTS = (
    *_SHARED,
    *("ssh", "keyring", "signers", "statement", "signed", "answers", "answer-file"),
    *("reply", "question", "stage", "plot", "evidence"),
    *("start-step", "images-step", "package-step", "key-form", "send-section", "sign-step", "review"),
)
BLIND_SCRIPTS = (*_SHARED, "blind")


def page_html(title: str, data: AnyPage, scripts: Sequence[str], warning: str) -> bytes:
    """The scripts are joined into one module, since browsers let no page from disk import one."""
    viewer, style = _text("vendor/openseadragon.min.js"), _text("page/style.css")
    script = "\n".join(_text(f"page/{name}.js") for name in scripts)
    policy = {
        "default-src": "'none'",
        "script-src": f"{_hash(viewer)} {_hash(script)}",
        "style-src": _hash(style),
        "img-src": "file:",
        "base-uri": "'none'",
        "form-action": "'none'",
    }
    environment = Environment(autoescape=True, undefined=StrictUndefined, keep_trailing_newline=True)
    # A statement's keys keep their order, so that the page writes the bytes that `sign` would.
    environment.policies["json.dumps_kwargs"] = {"sort_keys": False}
    html = environment.from_string(_text("page/page.html")).render(
        title=title,
        policy="; ".join(f"{name} {sources}" for name, sources in policy.items()),
        warning=warning,
        data=data.model_dump(mode="json"),
        style=style,
        viewer=viewer,
        viewer_licence=_text("vendor/openseadragon.LICENSE.txt"),
        script=script,
    )
    return html.encode()


def _text(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


PAGE = "index.html"

_HOW_TO_OPEN = f"Unzip this whole folder, then open {PAGE} in a web browser. It needs no internet."


@contextmanager
def new_folder(project: Project, output: Path, warning: str) -> Iterator[OutputFolder]:
    with output_folder(project, output, "review") as folder:
        folder.add("READ ME FIRST.txt", f"{_HOW_TO_OPEN}\n\n{warning}\n".encode())
        yield folder
