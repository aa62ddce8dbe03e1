"""Setting each image against its counterpart in another arm."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Literal, TypeAlias

from sgh_build.evaluation.finding import Finder
from sgh_build.evaluation.intervals import median_difference
from sgh_build.evaluation.metrics import by_category, column, decimals, grouped
from sgh_build.evaluation.result import Comparison, Estimate, Row

BASELINE_NAMES = ("baseline", "base", "control")
LEAST_IN_GROUP = 3
"""With fewer images of a cut than this, the median is that of the whole category."""

_Match: TypeAlias = tuple[list[Row], Sequence[Row]]
"""Some images, and those that they are set against."""


def drawing_names(row: Row) -> dict[str, str]:
    """What tells an image's cartoon, the surest first."""
    seed = row.fields.get("seed")
    names = {
        "cartoon": row.fields.get("cartoon", ""),
        "label_map": row.label_map,
        "seed": f"{seed}\0{row.cut}" if seed else "",
    }
    return {kind: name for kind, name in names.items() if name}


class Drawings:
    """Finds, among some images, those on the same cartoon as another."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self._rows: dict[tuple[str, str, str], list[Row]] = {}
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        for kind, name in drawing_names(row).items():
            self._rows.setdefault((row.category, kind, name), []).append(row)

    def same_as(self, row: Row) -> list[Row]:
        """The surest name that both have decides: one seed with two label maps is two cartoons."""
        names, found = drawing_names(row), []
        for kind, name in names.items():
            for other in self._rows.get((row.category, kind, name), ()):
                if kind == next(it for it in drawing_names(other) if it in names):
                    found.append(other)
        return found


def default_baseline(arms: Mapping[str, Sequence[Row]]) -> str | None:
    """An arm that is called so, or else the largest that has no parent."""

    def claim(arm: str) -> tuple[bool, bool, int, str]:
        has_parent = any("parent" in row.fields for row in arms[arm])
        return arm.casefold() not in BASELINE_NAMES, has_parent, -len(arms[arm]), arm

    return min(arms, key=claim, default=None)


def against_parents(
    arms: Mapping[str, Sequence[Row]], metrics: Sequence[str], lacking: list[str]
) -> Iterator[Comparison]:
    """A `parent` names a record, or an arm. An image whose parent is gone is taken for its arm's usual."""
    rows = {row.id: row for members in arms.values() for row in members}
    if not any("parent" in row.fields for row in rows.values()):
        return
    finder = Finder((row.id, row.file) for row in rows.values())
    for arm, members in arms.items():
        written = {row.id: row.fields["parent"] for row in members if "parent" in row.fields}
        parents = {
            child: rows[found]
            for child, name in written.items()
            if (found := finder.find(name)) and found != child
        }
        homes = {child: name for child, name in written.items() if name in arms and name != arm}
        homes |= {child: parent.arm for child, parent in parents.items()}
        if written and not homes:
            lacking.append(f"None of the parents that arm {arm} names is among the usable records.")
        for usual, _ in Counter(homes.values()).most_common(1):
            children = [row for row in members if row.id in written]
            for other, own in sorted(grouped(children, lambda row: homes.get(row.id, usual)).items()):  # noqa: B023
                others = [row for row in arms[other] if other != arm or row.id not in written]
                yield compare(own, others or arms[other], metrics, "parent", parents)


def compare(
    own: Sequence[Row],
    others: Sequence[Row],
    metrics: Sequence[str],
    kind: Literal["baseline", "parent", "runner-up"],
    parents: Mapping[str, Row] | None = None,
) -> Comparison:
    """Each image against its parent, its cartoon's twin, or else the median of its category and cut."""
    drawings, categories = Drawings(others), by_category(others)
    cuts = grouped(others, lambda row: (row.category, row.cut))
    pairs: dict[tuple[str, ...], _Match] = {}
    groups: dict[tuple[str, ...], _Match] = {}
    for row in own:
        twins = [parents[row.id]] if parents and row.id in parents else drawings.same_as(row)
        group = cuts.get((row.category, row.cut), [])
        group = group if len(group) >= LEAST_IN_GROUP else categories.get(row.category, [])
        if counterparts := twins or group:
            matches = pairs if twins else groups
            matches.setdefault(tuple(it.id for it in counterparts), ([], counterparts))[0].append(row)
    paired, by_median = (sum(len(rows) for rows, _ in it.values()) for it in (pairs, groups))
    found = {metric: _difference(list(pairs.values()), list(groups.values()), metric) for metric in metrics}
    return Comparison(
        arm=own[0].arm,
        against=others[0].arm,
        kind=kind,
        paired=paired,
        by_median=by_median,
        unmatched=len(own) - paired - by_median,
        differences={metric: it for metric, it in found.items() if it},
    )


def _difference(pairs: Sequence[_Match], groups: Sequence[_Match], metric: str) -> Estimate | None:
    """Images that share a counterpart are not independent, so together they give one difference."""

    def values(matches: Sequence[_Match]) -> list[tuple[list[float], list[float]]]:
        both = ((column(own, metric), column(others, metric)) for own, others in matches)
        return [it for it in both if all(it)]

    paired = [median(own) - median(others) for own, others in values(pairs)]
    unpaired = values(groups)
    return median_difference(paired, unpaired, decimals=decimals(metric)) if paired or unpaired else None
