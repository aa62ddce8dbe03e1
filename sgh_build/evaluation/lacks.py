"""What each section of an evaluation could not work out, and what would let it."""

from collections.abc import Iterator
from typing import get_args

from sgh_build.evaluation.intervals import LEAST_UNITS
from sgh_build.evaluation.layout import follows
from sgh_build.evaluation.metrics import BETTER, by_category, column, held_out
from sgh_build.evaluation.realism import LEAST_UNITS_A_SIDE, NEIGHBOURS
from sgh_build.evaluation.result import Evaluation, Section
from sgh_build.manifest.load import unknown
from sgh_build.values import listed

_AXIS_NEEDS = {
    "envelope_d": "enough training references",
    "ring_gap": "gland rings in the images and in the held-out references",
    "copy_margin": "`embedding` under the manifest's `screens`, and its model",
}


def lacks(found: Evaluation) -> Iterator[tuple[Section, str]]:
    if not found.images:
        yield from ((section, "There is no usable image yet.") for section in get_args(Section))
        return
    yield from (("features", it) for it in _features(found))
    yield from (("differences", it) for it in _differences(found))
    yield from (("front", it) for it in _front(found))
    if not found.declared:
        yield from (("layout", it) for it in _layout(found))
        yield from (("realism", it) for it in _realism(found))
        if lone := [arm.name for arm in found.arms if not arm.similarity]:
            yield "similarity", f"Nothing to compare within {listed(lone)}: that takes two images."


def _features(found: Evaluation) -> Iterator[str]:
    real = by_category(held_out(found.real))
    if bare := sorted({row.category for row in found.images} - real.keys()):
        yield f"No real row for {listed(bare)}: add references with the split `heldout`."


def _differences(found: Evaluation) -> Iterator[str]:
    arms = [arm.name for arm in found.arms]
    if found.baseline and found.baseline not in arms:
        yield f"No baseline: among the usable images {unknown('arm', found.baseline, arms)}"
    elif not found.comparisons:
        yield "There is only one arm, and no parent to compare it with."
    if any(it.low is None for comparison in found.comparisons for it in comparison.differences.values()):
        yield f"A difference has no interval where it rests on fewer than {LEAST_UNITS} cartoons or images."


def _front(found: Evaluation) -> Iterator[str]:
    rest = f"The front is drawn on {listed(found.axes)}." if found.axes else ""
    for axis in BETTER:
        if axis not in found.axes:
            yield f"No {axis}, which needs {_AXIS_NEEDS[axis]}. {rest}".strip()
    if len({tuple(arm.categories) for arm in found.arms}) > 1:
        yield (
            "The arms do not all cover the same categories, so their overall medians are not like for like. "
            "The paired differences are."
        )


def _layout(found: Evaluation) -> Iterator[str]:
    if bare := [arm.name for arm in found.arms if not arm.layout.drawing]:
        yield f"No usable label map in {listed(bare)}, so there is no drawing to follow. Add `label_map`."
    if few := [it.name for it in found.arms if it.layout.drawing and it.layout.drawing.gain.low is None]:
        yield f"Too few different label maps for an interval in {listed(few)}: that takes {LEAST_UNITS}."
    if not column(found.images, "donor_iou"):
        yield "No overlap with a donor: that takes a single donor of the canvas's size, with lumina."
    if any(arm.layout.drawing or arm.layout.donor for arm in found.arms) and not follows(
        found.layout_control
    ):
        yield (
            f"The positive control did not succeed, which takes {LEAST_UNITS} held-out fields with lumina. "
            "So a low overlap may be the instrument's fault, and not the arm's."
        )


def _realism(found: Evaluation) -> Iterator[str]:
    if bare := [arm.name for arm in found.arms if not arm.realism.auc]:
        yield f"No classifier for {listed(bare)}: that takes two real slides, and two seeds or images."
    if few := [arm.name for arm in found.arms if arm.realism.auc and arm.realism.auc.low is None]:
        yield (
            f"The AUC of {listed(few)} is rough, and has no interval: that takes {LEAST_UNITS_A_SIDE} real "
            "slides, and as many seeds or images."
        )
    if bare := [arm.name for arm in found.arms if arm.realism.precision is None]:
        yield (
            f"No precision or recall for {listed(bare)}: they take {NEIGHBOURS + 1} images and as many real "
            "fields in one category."
        )
    if any(not row.slide for row in found.real):
        yield "Some references name no `slide`. Each counts as its own, which flatters the classifier."
