"""The folder that a signer is sent.

Its one HTML file holds the page's data, style and scripts, and may load nothing but pictures from disk.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from sgh_build.base.files.writing import GITIGNORE, OutputFolder, output_folder
from sgh_build.base.project import Project
from sgh_build.base.text import RIGHT_TO_LEFT
from sgh_build.review.page_data import AnyPage

PAGE = "index.html"

_HOW_TO_OPEN = f"Unzip this whole folder, then open {PAGE} in a web browser. It needs no internet."
_HOW_TO_SEND_BATCHES = f"Each batch folder is a review of its own. Open the {PAGE} inside it."

_HERE = Path(__file__).parent

_SHARED_SCRIPTS = ("dom", "storage", "places", "shortcuts", "viewer")
REVIEW_SCRIPTS = (
    *_SHARED_SCRIPTS,
    *("ssh", "keyring", "signers", "statement", "details", "signed", "answers", "answer-file"),
    *("reply", "question", "stage", "plot", "evidence", "sight", "tile", "sheet-step"),
    *("start-step", "images-step", "package-step", "key-form", "send-section", "sign-step"),
    *("draw-step", "review"),
)
BLIND_SCRIPTS = (*_SHARED_SCRIPTS, "blind")


def page_html(title: str, data: AnyPage, scripts: Sequence[str], warning: str) -> bytes:
    """Return the HTML of a page, with a content security policy that allows only its own scripts.

    The scripts are joined into one module, since browsers let no page from disk import one.
    """
    viewer, style = _read_asset("vendor/openseadragon.min.js"), _read_asset("page/style.css")
    script = "\n".join(_read_asset(f"page/{name}.js") for name in scripts)
    policy = {
        "default-src": "'none'",
        "script-src": f"{_csp_hash(viewer)} {_csp_hash(script)}",
        "style-src": _csp_hash(style),
        "img-src": "file:",
        "frame-src": "file:",
        "base-uri": "'none'",
        "form-action": "'none'",
    }
    environment = Environment(autoescape=True, undefined=StrictUndefined, keep_trailing_newline=True)
    # A statement's keys keep their order, so that the page writes the bytes that `sign` would.
    environment.policies["json.dumps_kwargs"] = {"sort_keys": False}
    html = environment.from_string(_read_asset("page/page.html")).render(
        title=title,
        policy="; ".join(f"{name} {sources}" for name, sources in policy.items()),
        warning=warning,
        right_to_left=RIGHT_TO_LEFT,
        data=data.model_dump(mode="json"),
        style=style,
        viewer=viewer,
        viewer_licence=_read_asset("vendor/openseadragon.LICENSE.txt"),
        script=script,
    )
    return html.encode()


def _read_asset(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _csp_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@contextmanager
def new_folder(
    project: Project, output: Path, warning: str, *, has_batches: bool = False
) -> Iterator[OutputFolder]:
    """Yield a review folder to fill, which already holds a note on how to open it."""
    with output_folder(project, output, "review") as folder:
        _add_note(folder, _HOW_TO_SEND_BATCHES if has_batches else _HOW_TO_OPEN, warning)
        yield folder


@contextmanager
def batch_folder(review: OutputFolder, name: str, warning: str) -> Iterator[OutputFolder]:
    """Yield a folder inside a review that can be sent by itself, and stays out of git wherever it goes."""
    folder = OutputFolder(review.path / name)
    folder.add(GITIGNORE, b"*\n")
    _add_note(folder, _HOW_TO_OPEN, warning)
    yield folder
    review.digests |= {f"{name}/{file}": digest for file, digest in folder.digests.items()}


def _add_note(folder: OutputFolder, advice: str, warning: str) -> None:
    folder.add("READ ME FIRST.txt", f"{advice}\n\n{warning}\n".encode())
