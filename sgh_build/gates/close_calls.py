"""Which finals need a look of their own, since no sample may stand for them."""

from collections.abc import Iterator

from sgh_build.screens import EMBEDDING, LAYOUT, LIKENESS, PLAUSIBILITY, REGIONS
from sgh_build.study.records.checks import IMAGE_CHECKS
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import ScreenRecord, detail

_REGIONS_SCORE = 0.44
"""Four fifths of the lowest score that confirms a copy."""
_OF_LAYOUT_LINE = 0.92
_OF_EMBEDDING_GAP = 1.1
"""Its scores crowd below 1, so a score is judged by its gap to 1, against the line's."""
_TEXTURED_SHARE = 0.1
"""Twice the share under which an image is blank."""
_SCALE_FACTOR = 2
"""No line is nearer to the references' scale than a factor of 2.3."""


def why_always_seen(final: Provenance) -> str:
    """Return why every signer must see a final, in sentences, or "" if a sample may stand for it."""
    return " ".join(_reasons(final))


def _reasons(final: Provenance) -> Iterator[str]:
    if final.swap:
        yield "It was swapped in."
    # An image past a line is no safer than one near it, whatever the author allows.
    past = [
        name
        for name, result in final.checks.items()
        if name in IMAGE_CHECKS and result.outcome in ("failed", "allowed")
    ]
    yield from (f"It fails the check '{name}'." for name in past)
    near = [] if past else [name for name, screen in final.screens.items() if is_near(name, screen)]
    yield from (f"It came near the line of the screen '{name}'." for name in near)


def is_near(name: str, screen: ScreenRecord) -> bool:
    """Return whether the screen of this name found something, or came near its line."""
    if name == LIKENESS.name:  # It decides no check.
        return False
    if screen.matches:  # A hit that was not confirmed.
        return True
    if name == PLAUSIBILITY.name:
        textured, scale = (screen.measured.values.get(metric) for metric in ("textured_share", "scale_ratio"))
        is_faint = textured is not None and textured < _TEXTURED_SHARE
        return is_faint or (scale is not None and not 1 / _SCALE_FACTOR < scale < _SCALE_FACTOR)
    least = _least_near_score(name, screen)
    return least is not None and any(match.score >= least for match in screen.nearest)


def _least_near_score(name: str, screen: ScreenRecord) -> float | None:
    if name == REGIONS.name:
        return _REGIONS_SCORE
    line = detail(screen.measured.details, "line", float) if name in (LAYOUT.name, EMBEDDING.name) else None
    if line is None:
        return None
    return line * _OF_LAYOUT_LINE if name == LAYOUT.name else 1 - (1 - line) * _OF_EMBEDDING_GAP
