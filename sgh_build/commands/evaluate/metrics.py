"""The metrics that `evaluate` compares and ranks by, and those that it adds to the parts' own."""

from dataclasses import replace
from functools import cache

from sgh_build.parts.declaration import Metric
from sgh_build.report.metrics import metric_named

AXES = ("envelope_d", "ring_gap", "copy_margin")
"""The axes of the Pareto front, in the order that ranks the arms."""

ALWAYS_COMPARED = (
    "ring_fraction",
    "pale_fraction",
    "detail",
    "nuclei_per_mm2",
    "stromal_nuclei_per_mm2",
    "seam_ratio",
    "texture_variety",
    "label_margin",
)
"""Compared whatever the rule names."""

SHARE_DECIMALS = 3


def _derived(source: str, name: str, title: str, definition: str) -> Metric:
    """Declare a metric with the unit, rounding and direction of the one that it is computed from."""
    return replace(metric_named(source), name=name, title=title, definition=definition, meaning="")


RING_GAP = replace(
    _derived(
        "ring_fraction",
        "ring_gap",
        "Gap in glands with a lumen",
        "The distance of ring_fraction from the median of the category's held-out fields.",
    ),
    better="lower",
)
NEAREST_SSIM = _derived(
    "ssim",
    "nearest_ssim",
    "Likeness to its nearest image",
    "The SSIM with the image of the same arm whose thumbnail is most like its own.",
)
DONOR_IOU = replace(
    _derived(
        "layout_iou",
        "donor_iou",
        "Overlap with the donor",
        "The overlap of an image's lumina with those found in its one donor.",
    ),
    better="lower",
)
CONTROL_IOU = _derived(
    "layout_iou",
    "control_iou",
    "Overlap of the positive control",
    "The overlap of a held-out field's lumina before and after it is blurred, tinted and grained.",
)
TURNED = {
    overlap.name: replace(
        _derived(
            "layout_iou",
            f"{overlap.name}_turned",
            f"{overlap.title}, by chance",
            f"The same as {overlap.name}, with the map turned by half.",
        ),
        better=None,
    )
    for overlap in (metric_named("layout_iou"), DONOR_IOU, CONTROL_IOU)
}
"""For each overlap, by name, the metric that shows what chance gives."""

_ADDED = {
    metric.name: metric for metric in (RING_GAP, NEAREST_SSIM, DONOR_IOU, CONTROL_IOU, *TURNED.values())
}


@cache
def sweep_metric(name: str) -> Metric:
    """Return the declaration of any value in a sweep: one added here, a part's, or a declared column."""
    return _ADDED.get(name) or metric_named(name)


def better_sign(name: str) -> int:
    """Return 1 if a higher value of the metric is better, −1 if a lower one is, and 0 if neither."""
    return {"higher": 1, "lower": -1, None: 0}[sweep_metric(name).better]
