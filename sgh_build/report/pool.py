"""The pool as the account tells it: tallies, the cost of swaps, and the best of each class."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from sgh_build.pipeline.deciding import Decision
from sgh_build.pipeline.opening import Shelf
from sgh_build.pipeline.sample import Sample
from sgh_build.project import REAL
from sgh_build.records.account import Best, Comparison, Standing, SwapCost, Tally
from sgh_build.report.album import COMPARISON_PX, Album
from sgh_build.rule.limits import failed_limits
from sgh_build.rule.order import ranked
from sgh_build.rule.pool import Entry
from sgh_build.values import EXACT

_CATEGORIES_COMPARED = 12
_CLASSES_COMPARED = 5


class RankedPool:
    def __init__(self, decision: Decision) -> None:
        self._decision = decision
        manifest = decision.study.manifest
        self._members: dict[str, list[Entry]] = {name: [] for name in manifest.categories}
        for entry in ranked(decision.pool.candidates, manifest.selection.rank):
            self._members[entry.category].append(entry)
        self._entries = {entry.id: entry for entry in decision.pool.candidates}
        self._slots = {pick.id: pick.slot for pick in decision.selection.finals}
        by_hand = {it.candidate for it in manifest.rejects} | {it.out for it in manifest.swaps}
        self._turned_down = by_hand - self._slots.keys()
        self.ranks: dict[str, int] = {}
        self._fails: dict[str, list[str]] = {}
        for category, members in self._members.items():
            limits = decision.selection.limits_of(category)
            for place, entry in enumerate(members, 1):
                self.ranks[entry.id] = place
                self._fails[entry.id] = list(dict.fromkeys(it.filter for it in failed_limits(entry, limits)))

    def tallies(self, field: str) -> Iterator[Tally]:
        for name, entries in _grouped(self._entries.values(), field):
            categories = Counter(entry.category for entry in entries)
            yield Tally(
                name=name,
                classes=sorted({str(entry.values["provenance"]) for entry in entries}),
                candidates=len(entries),
                by_category={category: categories[category] for category in self._members},
                passing=sum(not self._fails[entry.id] for entry in entries),
                finals=sum(entry.id in self._slots for entry in entries),
            )

    def swap_costs(self) -> Iterator[SwapCost]:
        for swap in self._decision.study.manifest.swaps:
            outgoing, incoming = self._standing(swap.out), self._standing(swap.incoming)
            pairs = {name: (value, incoming.values[name]) for name, value in outgoing.values.items()}
            changes = {
                name: None if before is None or after is None else EXACT.subtract(after, before)
                for name, (before, after) in pairs.items()
            }
            yield SwapCost(swap=swap, outgoing=outgoing, incoming=incoming, changes=changes)

    def comparisons(self, album: Album) -> Iterator[Comparison]:
        for number, category in enumerate(list(self._members)[:_CATEGORIES_COMPARED], 1):
            # A losing candidate may never have been screened, so its crop counts as real too.
            stem, real = f"{REAL}classes/category-{number}", self._real_field(category)
            classes = list(_grouped(self._members[category], "provenance"))[:_CLASSES_COMPARED]
            yield Comparison(
                category=category,
                reference=real.id if real else None,
                reference_split=self._decision.study.references[real.id].split if real else None,
                reference_crop=album.crop(f"{stem}.real.png", real, COMPARISON_PX) if real else None,
                best=[
                    self._best(entries, album, f"{stem}.class-{place}.png")
                    for place, (_, entries) in enumerate(classes, 1)
                ],
            )

    def _best(self, in_rank_order: Iterable[Entry], album: Album, picture: str) -> Best:
        best = min(in_rank_order, key=lambda it: (it.id in self._turned_down, len(self._fails[it.id])))
        sample = self._opened(best.id)
        return Best(
            candidate=self._standing(best.id),
            slot=self._slots.get(best.id),
            turned_down=best.id in self._turned_down,
            crop=album.crop(picture, sample, COMPARISON_PX) if sample else None,
        )

    def _opened(self, name: str) -> Sample | None:
        shelf = self._decision.shelf
        if name not in shelf.candidates:
            # On a shelf of its own, since a file that the rule never needed must exclude nothing.
            shelf = Shelf(shelf.bench)
            shelf.open([self._decision.study.candidates[name]])
        return shelf.candidates.get(name)

    def _real_field(self, category: str) -> Sample | None:
        rows = [it for it in self._decision.study.references.values() if it.category == category and it.file]
        first = min(rows, key=lambda row: row.split != "heldout", default=None)
        return self._decision.shelf.references[first.id] if first else None

    def _standing(self, name: str) -> Standing:
        entry = self._entries[name]
        return Standing(
            id=name,
            category=entry.category,
            arm=str(entry.values["arm"]),
            provenance=str(entry.values["provenance"]),
            rank=self.ranks[name],
            fails=self._fails[name],
            values={metric: entry.number(metric) for metric in self._decision.study.origins.metrics},
        )


def _grouped(entries: Iterable[Entry], field: str) -> Iterator[tuple[str, list[Entry]]]:
    """By a field's text. Each group keeps the order that it had."""

    def text(entry: Entry) -> str:
        return str(entry.values[field])

    return ((name, list(group)) for name, group in groupby(sorted(entries, key=text), key=text))
