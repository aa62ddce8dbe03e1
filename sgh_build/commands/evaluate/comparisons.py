"""Comparing arms: paired differences with their intervals, layout, near-copies and the Pareto front."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from statistics import median
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.statistics import draws, ends
from sgh_build.base.values import Bootstrap
from sgh_build.commands.evaluate.metrics import (
    DONOR_IOU,
    NEAREST_SSIM,
    SHARE_DECIMALS,
    TURNED,
    better_sign,
    sweep_metric,
)
from sgh_build.commands.evaluate.result import (
    ArmComparison,
    Estimate,
    LayoutResult,
    MapOverlap,
    NearCopies,
    SweepRow,
    Values,
)
from sgh_build.commands.evaluate.sweep import by_category, column, grouped, median_of
from sgh_build.study.manifest.sweep_records import ImageFinder

Floats: TypeAlias = NDArray[np.float64]

LEAST_UNITS = 5
"""The fewest for an interval. Even the whole range of four values misses the median one time in eight."""

_BOOTSTRAP = Bootstrap()
_MOST_RESAMPLED = 300
"""Of more values, only the rank of each resample's median is drawn."""

_ROWS_AT_ONCE = 256

_BASELINE_NAMES = ("baseline", "base", "control")
_LEAST_IN_GROUP = 3
"""With fewer images of a cut than this, the median is that of the whole category."""

_Match: TypeAlias = tuple[list[SweepRow], Sequence[SweepRow]]
"""Some images, and those that they are set against."""

LEAST_GAIN = 0.05
"""An arm follows a map only if it gains this much over the turned map, however narrow the interval."""

_VERDICTS: dict[tuple[bool, bool], Literal["drawing", "donor", "both", "neither"]] = {
    (True, True): "both",
    (True, False): "drawing",
    (False, True): "donor",
    (False, False): "neither",
}

NEAR_COPY_SSIM = 0.75
"""From this SSIM, two images are near-copies. It is the SGH programme's bound on two finals."""


@lru_cache(maxsize=64)
def resamples(units: int, stream: int = 0) -> NDArray[np.int64]:
    """Return bootstrap indices of shape (draws, units). Different streams are independent."""
    return np.concatenate(list(draws(units, Bootstrap(seed=stream))))


def estimate(value: float, resampled: Floats, units: int, decimals: int) -> Estimate:
    """Return a value with the percentile interval of its resampled values, if there are enough units."""
    low = high = None
    if units >= LEAST_UNITS and len(resampled):
        ordered = np.sort(resampled)
        low, high = (round(float(ordered[end]), decimals) + 0.0 for end in ends(len(ordered), _BOOTSTRAP))
    return Estimate(value=round(value, decimals) + 0.0, low=low, high=high, units=units)


def median_difference(
    paired: Sequence[float],
    unpaired: Sequence[tuple[Sequence[float], Sequence[float]]] = (),
    *,
    decimals: int,
) -> Estimate:
    """Estimate the median of paired differences, and of unpaired values minus the median of their group.

    `unpaired` holds some values with the group that they are set against. A group's median is itself
    uncertain, so the groups are resampled too: without that, equal arms would often seem to differ.
    """
    differences = np.concatenate([paired, *(np.array(own) - median(group) for own, group in unpaired)])
    errors = [
        _resampled_medians(np.array(group), stream) - median(group)
        for stream, (_, group) in enumerate(unpaired, 1)
    ]
    if len(differences) > _MOST_RESAMPLED:
        # Each group's error moves the median of so many by that group's share of them.
        medians = _resampled_medians(differences, 0)
        for (own, _), error in zip(unpaired, errors, strict=True):
            medians -= error * len(own) / len(differences)
    else:
        drawn, start = resamples(len(differences)), len(paired)
        resampled = differences[drawn]
        for (own, _), error in zip(unpaired, errors, strict=True):
            resampled -= error[:, None] * ((drawn >= start) & (drawn < start + len(own)))
            start += len(own)
        medians = _medians(resampled)
    # Twenty images that all lean on the same two are no more sure than those two.
    units = len(paired) + sum(min(len(own), len(group)) for own, group in unpaired)
    return estimate(median(differences.tolist()), medians, units, decimals)


def _resampled_medians(values: Floats, stream: int) -> Floats:
    """Return the median of each bootstrap resample. Among many values, its rank is nearly binomial."""
    if len(values) <= _MOST_RESAMPLED:
        return _medians(values[resamples(len(values), stream)])
    # NumPy keeps the streams of `RandomState` fixed.
    return np.sort(values)[np.random.RandomState(stream).binomial(len(values) - 1, 0.5, _BOOTSTRAP.draws)]


def _medians(rows: Floats) -> Floats:
    """Return each row's median. Sorting short rows is several times quicker than `np.median`."""
    ordered, middle = np.sort(rows, axis=1), rows.shape[1] // 2
    return np.asarray((ordered[:, middle] + ordered[:, ~middle]) / 2)


def _drawing_keys(row: SweepRow) -> dict[str, str]:
    """Return the keys that identify an image's cartoon, the most reliable first."""
    seed = row.fields.get("seed", "").removesuffix(".0")  # pandas writes 1.0 in a column that has a blank.
    names = {
        "cartoon": row.fields.get("cartoon", ""),
        "label_map": row.label_map,
        "seed": f"{seed}\0{row.cut}" if seed else "",
    }
    return {kind: name for kind, name in names.items() if name}


class SameDrawingIndex:
    """Finds, among some images, those on the same cartoon as another."""

    def __init__(self, rows: Sequence[SweepRow] = ()) -> None:
        self._rows: dict[tuple[str, str, str], list[SweepRow]] = {}
        for row in rows:
            self.add(row)

    def add(self, row: SweepRow) -> None:
        for kind, name in _drawing_keys(row).items():
            self._rows.setdefault((row.category, kind, name), []).append(row)

    def same_as(self, row: SweepRow) -> list[SweepRow]:
        """Return the images on the same cartoon as `row`.

        The most reliable key that both have decides, so one seed with two label maps is two cartoons.
        """
        names, found = _drawing_keys(row), []
        for kind, name in names.items():
            for other in self._rows.get((row.category, kind, name), ()):
                if kind == next(key for key in _drawing_keys(other) if key in names):
                    found.append(other)
        return found


def shared_drawings(rows: Sequence[SweepRow]) -> list[list[SweepRow]]:
    """Group images by their cartoon or seed, in the order given. One that has neither stands alone."""
    firsts, groups = SameDrawingIndex(), dict[str, list[SweepRow]]()
    for row in rows:
        if not (same := firsts.same_as(row)):
            firsts.add(row)
        groups.setdefault(same[0].id if same else row.id, []).append(row)
    return list(groups.values())


def default_baseline(arms: Mapping[str, Sequence[SweepRow]]) -> str | None:
    """Return the arm that is named as a baseline, or else the largest that has no parent."""

    def preference(arm: str) -> tuple[bool, bool, int, str]:
        has_parent = any("parent" in row.fields for row in arms[arm])
        return arm.casefold() not in _BASELINE_NAMES, has_parent, -len(arms[arm]), arm

    return min(arms, key=preference, default=None)


def compare_with_parents(
    arms: Mapping[str, Sequence[SweepRow]], metrics: Sequence[str], lacking: list[str]
) -> Iterator[ArmComparison]:
    """Compare each arm with the arms that its images name as `parent`.

    A `parent` names a record or an arm. An image whose parent is missing is set against the arm that most
    of its siblings name. If an arm has none of its parents, a sentence is appended to `lacking`.
    """
    rows = {row.id: row for members in arms.values() for row in members}
    if not any("parent" in row.fields for row in rows.values()):
        return
    finder = ImageFinder((row.id, row.file) for row in rows.values())
    for arm, members in arms.items():
        written = {row.id: row.fields["parent"] for row in members if "parent" in row.fields}
        parents = {
            child: rows[found]
            for child, name in written.items()
            if (found := finder.find(name)) and found != child
        }
        parent_arms = {child: name for child, name in written.items() if name in arms and name != arm}
        parent_arms |= {child: parent.arm for child, parent in parents.items()}
        if written and not parent_arms:
            lacking.append(f"None of the parents that arm {arm} names is among the usable records.")
        for usual, _ in Counter(parent_arms.values()).most_common(1):
            children = [row for row in members if row.id in written]
            for other, own in sorted(grouped(children, lambda row: parent_arms.get(row.id, usual)).items()):  # noqa: B023
                others = [row for row in arms[other] if other != arm or row.id not in written]
                yield compare_arms(own, others or arms[other], metrics, "parent", parents)


def compare_arms(
    own: Sequence[SweepRow],
    others: Sequence[SweepRow],
    metrics: Sequence[str],
    kind: Literal["baseline", "parent", "runner-up"],
    parents: Mapping[str, SweepRow] | None = None,
) -> ArmComparison:
    """Return the median differences of `own` from `others`.

    Each image is set against its parent, or the images on the same cartoon, or else the median of its
    category and cut.
    """
    drawings, categories = SameDrawingIndex(others), by_category(others)
    cuts = grouped(others, lambda row: (row.category, row.cut))
    pairs: dict[Hashable, _Match] = {}
    groups: dict[Hashable, _Match] = {}
    for row in own:
        same_drawing = [parents[row.id]] if parents and row.id in parents else drawings.same_as(row)
        group = cuts.get((row.category, row.cut), [])
        group = group if len(group) >= _LEAST_IN_GROUP else categories.get(row.category, [])
        if counterparts := same_drawing or group:
            # A cut lies within its category, so the first image and the size tell the groups apart.
            key = tuple(other.id for other in same_drawing) or (group[0].id, len(group))
            (pairs if same_drawing else groups).setdefault(key, ([], counterparts))[0].append(row)
    paired, by_median = (sum(len(rows) for rows, _ in found.values()) for found in (pairs, groups))
    estimates = {
        metric: _difference(list(pairs.values()), list(groups.values()), metric) for metric in metrics
    }
    return ArmComparison(
        arm=own[0].arm,
        against=others[0].arm,
        kind=kind,
        paired=paired,
        by_median=by_median,
        unmatched=len(own) - paired - by_median,
        differences={metric: estimated for metric, estimated in estimates.items() if estimated},
    )


def _difference(pairs: Sequence[_Match], groups: Sequence[_Match], metric: str) -> Estimate | None:
    """Estimate one difference.

    Images that share a counterpart, or whose donors are one patient's, are related, so they count once.
    """

    def by_patient(rows: Sequence[SweepRow]) -> list[float]:
        related = grouped([row for row in rows if metric in row.values], _patient_or_itself)
        return [median(column(same, metric)) for same in related.values()]

    differences: dict[tuple[str, str], list[float]] = {}
    for own, others in pairs:
        if (first := column(own, metric)) and (second := column(others, metric)):
            differences.setdefault(_patient_or_itself(own[0]), []).append(median(first) - median(second))
    paired = [median(same) for same in differences.values()]
    unpaired = [both for own, others in groups if all(both := (by_patient(own), by_patient(others)))]
    return (
        median_difference(paired, unpaired, decimals=sweep_metric(metric).decimals)
        if paired or unpaired
        else None
    )


def _patient_or_itself(row: SweepRow) -> tuple[str, str]:
    return ("patient", row.patient) if row.patient else ("image", row.id)


def map_overlap(rows: Sequence[SweepRow], metric: str) -> MapOverlap | None:
    """Compare an overlap metric with the same on the turned map, or return None if no row has both.

    The turned map has lumina of the same area and shapes, so it shows the overlap that chance gives.
    """
    turned = TURNED[metric].name
    usable = [row for row in rows if metric in row.values and turned in row.values]
    own, by_chance = median_of(usable, metric), median_of(usable, turned)
    if own is None or by_chance is None:
        return None
    # Images of one map, or of one patient's fields, share their luck. So they count once.
    maps = grouped(usable, lambda row: (row.label_map or row.id) if metric == "layout_iou" else row.group)
    gains = [median(row.values[metric] - row.values[turned] for row in same) for same in maps.values()]
    return MapOverlap(own=own, turned=by_chance, gain=median_difference(gains, decimals=SHARE_DECIMALS))


def follows(overlap: MapOverlap | None) -> bool:
    """Say whether the gain over the turned map is both certain and large enough."""
    return overlap is not None and overlap.gain.side() > 0 and overlap.gain.value >= LEAST_GAIN


def layout_result(rows: Sequence[SweepRow]) -> LayoutResult:
    """Say whether an arm's images follow their label maps or their donors."""
    drawing, donor = map_overlap(rows, "layout_iou"), map_overlap(rows, DONOR_IOU.name)
    inherited = column(rows, "layout_inheritance")
    traced = sum(share > 0 for share in inherited) if inherited else None
    followed = follows(drawing), follows(donor) or 2 * (traced or 0) > len(rows)
    is_tested = any(followed) or (drawing is not None and drawing.gain.low is not None)
    return LayoutResult(
        drawing=drawing,
        ceiling=median_of(rows, "layout_iou_ceiling"),
        donor=donor,
        traced=traced,
        follows=_VERDICTS[followed] if is_tested else None,
    )


def nearest_neighbours(thumbnails: NDArray[np.uint8]) -> list[int]:
    """Return, for each of two or more rows of pixels, the other row that correlates best with it."""
    # Every pair is compared. That takes about a second for 5,000 images, far less than measuring them.
    # The sums are whole numbers below 2⁵³, so they are exact, and ties break alike on every machine.
    pixels = thumbnails.astype(np.float64)
    sums = pixels.sum(axis=1)
    deviations = np.sqrt(np.maximum(pixels.shape[1] * np.einsum("ij,ij->i", pixels, pixels) - sums**2, 1))
    nearest: list[int] = []
    for start in range(0, len(pixels), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scores = (pixels.shape[1] * (pixels[rows] @ pixels.T) - np.outer(sums[rows], sums)) / deviations
        np.fill_diagonal(scores[:, rows], -np.inf)
        nearest += scores.argmax(axis=1).tolist()
    return nearest


def near_copies(rows: Sequence[SweepRow]) -> NearCopies | None:
    """Sum up each image's likeness to its nearest, or return None if there is no pair."""
    if (typical := median_of(rows, NEAREST_SSIM.name)) is None:
        return None
    return NearCopies(
        median=typical,
        highest=max(column(rows, NEAREST_SSIM.name)),
        near_copies=[
            row.id for row in rows if row.twin or row.values.get(NEAREST_SSIM.name, 0) >= NEAR_COPY_SSIM
        ],
    )


def _costs(values: Values, axes: Sequence[str]) -> list[float]:
    """Return a cost for each axis, where lower is better.

    A missing value is the worst: an image with no rings is far from real.
    """
    return [-better_sign(axis) * values[axis] if axis in values else np.inf for axis in axes]


def on_front(points: Sequence[Values], axes: Sequence[str]) -> list[bool]:
    """Say for each point whether no other is as good on every axis, and better on one."""
    table = np.array([_costs(point, axes) for point in points]).reshape(len(points), len(axes))
    is_on_front = np.zeros(len(points), bool)
    left = np.lexsort(table.T) if axes else np.arange(0)
    while len(left):
        # Nothing beats the first in this order. Its equals join it, and all that it beats drop out.
        best, costs = table[left[0]], table[left]
        is_on_front[left[(costs == best).all(axis=1)]] = np.isfinite(best).any()
        left = left[(costs < best).any(axis=1)]
    return [bool(flag) for flag in is_on_front]
