"""A final's checks, in words for someone who is no programmer."""

from collections.abc import Iterator

from sgh_build.records.checks import (
    COPY,
    INHERITED_LAYOUT,
    TWINS,
    UNLIKE_TISSUE,
    UNSCREENED_REFERENCES,
    CheckName,
    failed,
)
from sgh_build.records.provenance import Provenance
from sgh_build.review.model import Check

_LOOKS_FOR: dict[CheckName, str] = {
    COPY: "Pixels copied from a real field",
    INHERITED_LAYOUT: "A real field's arrangement, redrawn",
    UNLIKE_TISSUE: "A blank, noise or a wrong scale",
    TWINS: "The same tissue as another of these images",
    UNSCREENED_REFERENCES: "Real fields that could not be searched",
}


def checks_of(final: Provenance) -> Iterator[Check]:
    return (Check(looks_for=_LOOKS_FOR[name], **dict(result)) for name, result in final.checks.items())


def is_copy(final: Provenance) -> bool:
    """Whether it holds a real field's pixels. A build of the first release has matches, and no checks."""
    matches = (match for screen in final.screens.values() for match in screen.matches)
    return COPY in failed(final.checks) or any(match.is_copy for match in matches)
