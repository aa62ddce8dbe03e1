"""The templates of pages and plots, which escape all that they are given."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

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
