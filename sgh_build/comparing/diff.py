"""What differs between two sides, and what follows. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping

from sgh_build.comparing.consequences import file_changes, gate_changes, same_pixels
from sgh_build.comparing.result import Both, Diff, InputChange, KeyChange, SlotChange
from sgh_build.comparing.side import Holder, Side
from sgh_build.files.tables import Table
from sgh_build.manifest.meaning import meaning
from sgh_build.records.check_report import CheckReport
from sgh_build.records.differences import Absent, differences
from sgh_build.rule.alternatives import Change
from sgh_build.rule.limits import Limit, failed_limits
from sgh_build.rule.pool import Entry
from sgh_build.rule.result import Concession
from sgh_build.values import counted

_ROWS_NAMED = 3


def compare(before: Side, after: Side) -> Diff:
    manifest, inputs = list(_key_changes(before, after)), list(_input_changes(before, after))
    slots, files = list(_slot_changes(before, after)), file_changes(before, after)
    changed = {change.slot for change in slots}
    mixes = [Counter(final.provenance for final in side.finals.values()) for side in (before, after)]
    return Diff(
        names=Both[str](before=before.name, after=after.name),
        same=not (manifest or inputs or slots or files.changed),
        manifest=manifest,
        bounds=list(_bound_changes(before, after)),
        inputs=inputs,
        slots=slots,
        untouched=[slot for slot in after.finals if slot not in changed],
        rests_on=Both[list[Concession]](
            before=before.selection.concessions, after=after.selection.concessions
        ),
        provenance_mix={
            name: Both[int](before=mixes[0][name], after=mixes[1][name])
            for name in sorted(mixes[0] | mixes[1])
        },
        checks=Both[CheckReport](before=before.checks, after=after.checks),
        files=files,
        signatures=gate_changes(before, after),
        faults=Both[list[str]](before=before.selection.faults, after=after.selection.faults),
    )


def _key_changes(before: Side, after: Side) -> Iterator[KeyChange]:
    first, second = meaning(before.manifest), meaning(after.manifest)
    orders = first.pop("order"), second.pop("order")
    for it in differences(first, second):
        yield KeyChange(key=it.place, before=_stated(it.first), after=_stated(it.second))
    for name in orders[0]:
        one, other = ([key for key in own[name] if key in rest[name]] for own, rest in (orders, orders[::-1]))
        if one != other:
            yield KeyChange(key=f"order of {name}", before=list(one), after=list(other))


def _stated(value: object) -> object:
    """Without the keys that were left unset."""
    if isinstance(value, dict):
        return {
            key: _stated(inner) for key, inner in value.items() if inner is not None and inner is not False
        }
    return None if value is Absent else value


def _bound_changes(before: Side, after: Side) -> Iterator[Both[Limit | None]]:
    first, second = (
        {(it.category, it.filter, it.bound): it for it in side.selection.limits} for side in (before, after)
    )
    for place in first | second:
        one, other = first.get(place), second.get(place)
        if one is None or other is None or (one.metric, one.value) != (other.metric, other.value):
            yield Both[Limit | None](before=one, after=other)


def _input_changes(before: Side, after: Side) -> Iterator[InputChange]:
    for name in sorted(before.inputs.tables.keys() | after.inputs.tables.keys()):
        one, other = before.inputs.tables.get(name), after.inputs.tables.get(name)
        if one != other:
            both = name in before.tables and name in after.tables
            rows = _row_changes(before.tables[name], after.tables[name]) if both else "cells changed"
            yield InputChange(
                path=name, change="added" if one is None else "removed" if other is None else rows
            )
    # A build digests only the files that it reads, so one that a side lacks may be no change.
    for name in sorted(before.inputs.files.keys() & after.inputs.files.keys()):
        one, other = before.inputs.files[name], after.inputs.files[name]
        if one != other:
            yield InputChange(
                path=name, change="added" if one is None else "removed" if other is None else "changed"
            )


def _row_changes(before: Table, after: Table) -> str:
    def by_id(table: Table) -> Mapping[str, dict[str, str]]:
        return {
            row.get("id") or row.get("file") or f"{row.get('a')} and {row.get('b')}": row
            for row in table.rows
        }

    first, second = by_id(before), by_id(after)
    groups = {
        "added": sorted(second.keys() - first.keys()),
        "removed": sorted(first.keys() - second.keys()),
        "changed": [
            f"{name}: {', '.join(it.place for it in differences(first[name], second[name]))}"
            for name in sorted(first.keys() & second.keys())
            if first[name] != second[name]
        ],
    }
    return "; ".join(
        f"{counted(len(rows), 'row')} {what} "
        f"({'; '.join(rows[:_ROWS_NAMED])}{'; …' if rows[_ROWS_NAMED:] else ''})"
        for what, rows in groups.items()
        if rows
    )


def _slot_changes(before: Side, after: Side) -> Iterator[SlotChange]:
    picks = [{pick.slot: pick for pick in side.selection.finals} for side in (before, after)]
    for slot in sorted(before.finals.keys() | after.finals.keys()):
        old, new = before.finals.get(slot), after.finals.get(slot)
        altered = _alteration(old, new, before, after) if old and new and old.id == new.id else None
        if old and new and old.id == new.id and not altered:
            continue
        values = [holder.values if holder else {} for holder in (old, new)]
        yield SlotChange(
            slot=slot,
            outgoing=picks[0].get(slot),
            incoming=picks[1].get(slot),
            provenance=Both[str | None](before=old and old.provenance, after=new and new.provenance),
            metrics={
                name: Change(before=values[0].get(name), after=values[1].get(name))
                for name in {**values[0], **values[1]}
            },
            reason=altered or _reason(slot, old, new, before, after),
        )


def _alteration(old: Holder, new: Holder, before: Side, after: Side) -> str | None:
    """How a final that keeps its slot is no longer what was signed."""
    labels = [side.manifest.categories[it.category].label for side, it in ((before, old), (after, new))]
    if not same_pixels(before, old, after, new):
        return "The same candidate, with other pixels or another scale."
    return f"Its label goes from '{labels[0]}' to '{labels[1]}'." if labels[0] != labels[1] else None


def _reason(slot: int, old: Holder | None, new: Holder | None, before: Side, after: Side) -> str:
    if swaps := [it for it in after.manifest.swaps if it.slot == slot and it not in before.manifest.swaps]:
        return " ".join(f"Swap: {swap.reason}" for swap in swaps)
    if any(it.slot == slot and it not in after.manifest.swaps for it in before.manifest.swaps):
        return "A swap was taken back."
    if old is None or new is None:
        return "The slot is new." if old is None else "The slot is gone, or could not be filled."
    return _why_out(old, after) or f"{new.id} now ranks higher, or is newly admitted."


def _why_out(old: Holder, after: Side) -> str | None:
    if moved := next((it for it in after.finals.values() if it.id == old.id), None):
        return f"{old.id} moved to slot {moved.slot}."
    if old.id in after.selection.excluded:
        return f"{old.id} is now excluded: {after.selection.excluded[old.id]}"
    if kept_out := next((each for each in after.checks.kept_out if each.id == old.id), None):
        return f"{old.id} is now kept out. {kept_out.why}"
    if rung := next((rung for rung in after.selection.walk if rung.id == old.id and rung.by), None):
        return f"{old.id} is now skipped by '{rung.by}': {rung.why}"
    limits = [limit for limit in after.selection.limits_of(old.category) if limit.metric in old.values]
    if failed := failed_limits(Entry(old.id, old.category, old.values), limits):
        return f"With its earlier values, {old.id} fails {' and '.join(map(str, failed))}."
    return None
