"""Whether an arm's layout follows its drawing or its donor."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from sgh_build.evaluation.intervals import median_difference
from sgh_build.evaluation.metrics import SHARE_DECIMALS, column, grouped, median_of
from sgh_build.evaluation.result import Following, Layout, Row

LEAST_GAIN = 0.05
"""A smaller gain over the turned map is no following, however sure."""

_VERDICTS: dict[tuple[bool, bool], Literal["drawing", "donor", "both", "neither"]] = {
    (True, True): "both",
    (True, False): "drawing",
    (False, True): "donor",
    (False, False): "neither",
}


def following(rows: Sequence[Row], metric: str) -> Following | None:
    """The turned map has lumina of the same area and shapes, so it shows the overlap that chance gives."""
    turned = f"{metric}_turned"
    usable = [row for row in rows if metric in row.values and turned in row.values]
    own, by_chance = median_of(usable, metric), median_of(usable, turned)
    if own is None or by_chance is None:
        return None
    # Images of one map share its luck, so they count once.
    maps = grouped(usable, lambda row: (row.donors[0] if metric == "donor_iou" else row.label_map) or row.id)
    gains = [median(row.values[metric] - row.values[turned] for row in same) for same in maps.values()]
    return Following(own=own, turned=by_chance, gain=median_difference(gains, decimals=SHARE_DECIMALS))


def follows(found: Following | None) -> bool:
    return found is not None and found.gain.side() > 0 and found.gain.value >= LEAST_GAIN


def layout(rows: Sequence[Row]) -> Layout:
    drawing, donor = following(rows, "layout_iou"), following(rows, "donor_iou")
    inherited = column(rows, "layout_inheritance")
    traced = sum(it > 0 for it in inherited) if inherited else None
    found = follows(drawing), follows(donor) or 2 * (traced or 0) > len(rows)
    is_tested = any(found) or (drawing is not None and drawing.gain.low is not None)
    return Layout(
        drawing=drawing,
        ceiling=median_of(rows, "layout_iou_ceiling"),
        donor=donor,
        traced=traced,
        follows=_VERDICTS[found] if is_tested else None,
    )
