"""Works out what differs between two sides of a diff, and what follows from it. It reads no files."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, cached_property

from pydantic_core import to_jsonable_python

from sgh_build.base.differences import Absent, differences
from sgh_build.base.files.tables import InputTable
from sgh_build.base.text import counted
from sgh_build.commands.diff.result import (
    BeforeAfter,
    Diff,
    FileChanges,
    GateChange,
    InputChange,
    KeyChange,
    SlotChange,
)
from sgh_build.gates.definition import AUTHORITY, LAYOUT, Gate, gates_of
from sgh_build.gates.requests import Request
from sgh_build.gates.result import GateReport, ItemState
from sgh_build.study.manifest import Manifest, meaning
from sgh_build.study.records.build_folder import image_name
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Inputs
from sgh_build.study.rule.bounds import Limit, failed_limits
from sgh_build.study.rule.explanation import MetricChange
from sgh_build.study.rule.pool import PoolEntry
from sgh_build.study.rule.result import Concession, Selection

_ROWS_NAMED = 3


@dataclass(frozen=True)
class SlotHolder:
    """What a diff needs to know of one final, built or not."""

    slot: int
    id: str
    category: str
    arm: str
    provenance: str
    relaxation: str | None
    donors: tuple[str, ...]
    """The donors that its row declares. A generator's are known only once it has run."""
    values: Mapping[str, Decimal | None]
    """The metrics that the rule names."""
    pixel_sha256: str | None = None
    """The digest of the image that ships, once it is built."""


@dataclass(frozen=True, kw_only=True)
class DiffSide:
    """One manifest or lock, with its selection."""

    name: str
    manifest: Manifest
    selection: Selection
    finals: Mapping[int, SlotHolder]
    checks: CheckReport
    inputs: Inputs
    sources: Mapping[str, tuple[str, ...]]
    """By the id of a final: the input files that it is made from."""
    tables: Mapping[str, InputTable] = field(default_factory=dict)
    """Empty for a lock, which holds only their digests."""
    outputs: Mapping[str, str] | None = None
    """The digests of the built files. This, `requests` and `gates` are None without a build."""
    requests: list[Request] | None = None
    gates: GateReport | None = None

    @cached_property
    def pixel_inputs(self) -> dict[int, Hashable]:
        """By slot: all that decides a final's pixels."""
        manifest = self.manifest

        @cache
        def finishing(category: str) -> str:
            overlays = manifest.overlays.items()
            return _text(
                [
                    manifest.canvas,
                    [(name, own.parameters) for name, own in overlays if category in own.categories],
                ]
            )

        def source(final: SlotHolder) -> Hashable:
            files = tuple(self.inputs.files.get(name) for name in self.sources[final.id])
            if files and all(files):
                return files
            generator = manifest.arms[final.arm].generator
            return final.id, generator and _text([generator.kind, generator.parameters])

        return {slot: (source(final), finishing(final.category)) for slot, final in self.finals.items()}

    @cached_property
    def fates(self) -> dict[str, str]:
        """By id: what has become of a candidate that was a final elsewhere, where the selection tells."""
        selection, reasons = self.selection, {each.candidate: each.reason for each in self.manifest.removals}
        return (
            {step.id: f"is now skipped by '{step.by}': {step.why}" for step in selection.walk if step.by}
            | {each.id: f"is now kept out. {each.why}" for each in self.checks.kept_out}
            | {name: f"is now excluded: {why}" for name, why in selection.excluded.items()}
            | {pick.id: f"was removed: {reasons[pick.id]}" for pick in selection.removed}
            | {pick.id: f"moved to slot {pick.slot}." for pick in selection.finals}
        )


def _text(value: object) -> str:
    """Return a text that is the same for equal values of a manifest, and can be looked up in a set."""
    return json.dumps(to_jsonable_python(value), sort_keys=True)


def compare(before: DiffSide, after: DiffSide) -> Diff:
    """Return the changes from `before` to `after`, and their effect on slots, files and signatures."""
    manifest, inputs = list(_key_changes(before, after)), list(_input_changes(before, after))
    slots, files = list(_slot_changes(before, after)), _file_changes(before, after)
    changed = {change.slot for change in slots}
    mixes = [Counter(final.provenance for final in side.finals.values()) for side in (before, after)]
    return Diff(
        names=BeforeAfter[str](before=before.name, after=after.name),
        same=not (manifest or inputs or slots or files.changed),
        manifest=manifest,
        bounds=list(_bound_changes(before, after)),
        inputs=inputs,
        slots=slots,
        untouched=[slot for slot in after.finals if slot not in changed],
        rests_on=BeforeAfter[list[Concession]](
            before=before.selection.concessions, after=after.selection.concessions
        ),
        provenance_mix={
            name: BeforeAfter[int](before=mixes[0][name], after=mixes[1][name])
            for name in sorted(mixes[0] | mixes[1])
        },
        checks=BeforeAfter[CheckReport](before=before.checks, after=after.checks),
        files=files,
        signatures=_gate_changes(before, after),
        faults=BeforeAfter[list[str]](before=before.selection.faults, after=after.selection.faults),
    )


def _key_changes(before: DiffSide, after: DiffSide) -> Iterator[KeyChange]:
    first, second = meaning(before.manifest), meaning(after.manifest)
    orders = first.pop("order"), second.pop("order")
    for difference in differences(first, second):
        yield KeyChange(
            key=difference.place,
            before=_without_unset(difference.first),
            after=_without_unset(difference.second),
        )
    for name in orders[0]:
        one, other = ([key for key in own[name] if key in rest[name]] for own, rest in (orders, orders[::-1]))
        if one != other:
            yield KeyChange(key=f"order of {name}", before=list(one), after=list(other))


def _without_unset(value: object) -> object:
    """Return a value of the manifest without the keys that were left unset."""
    if isinstance(value, dict):
        return {
            key: _without_unset(inner)
            for key, inner in value.items()
            if inner is not None and inner is not False
        }
    return None if value is Absent else value


def _bound_changes(before: DiffSide, after: DiffSide) -> Iterator[BeforeAfter[Limit | None]]:
    first, second = (
        {(limit.category, limit.filter, limit.bound): limit for limit in side.selection.limits}
        for side in (before, after)
    )
    for place in first | second:
        one, other = first.get(place), second.get(place)
        if one is None or other is None or (one.metric, one.value) != (other.metric, other.value):
            yield BeforeAfter[Limit | None](before=one, after=other)


def _input_changes(before: DiffSide, after: DiffSide) -> Iterator[InputChange]:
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


def _row_changes(before: InputTable, after: InputTable) -> str:
    def by_id(table: InputTable) -> Mapping[str, dict[str, str]]:
        return {
            row.get("id") or row.get("file") or f"{row.get('a')} and {row.get('b')}": row
            for row in table.rows
        }

    first, second = by_id(before), by_id(after)
    groups = {
        "added": sorted(second.keys() - first.keys()),
        "removed": sorted(first.keys() - second.keys()),
        "changed": [
            f"{name}: {', '.join(difference.place for difference in differences(first[name], second[name]))}"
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


def _slot_changes(before: DiffSide, after: DiffSide) -> Iterator[SlotChange]:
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
            provenance=BeforeAfter[str | None](before=old and old.provenance, after=new and new.provenance),
            metrics={
                name: MetricChange(before=values[0].get(name), after=values[1].get(name))
                for name in {**values[0], **values[1]}
            },
            reason=altered or _reason(slot, old, new, before, after),
        )


def _alteration(old: SlotHolder, new: SlotHolder, before: DiffSide, after: DiffSide) -> str | None:
    """Say how a final that keeps its slot differs from what was signed, if it does."""
    labels = [side.manifest.categories[final.category].label for side, final in ((before, old), (after, new))]
    if not _same_pixels(before, old, after, new):
        return "The same candidate, with other pixels or another scale."
    return f"Its label goes from '{labels[0]}' to '{labels[1]}'." if labels[0] != labels[1] else None


def _reason(
    slot: int, old: SlotHolder | None, new: SlotHolder | None, before: DiffSide, after: DiffSide
) -> str:
    """Say why a slot holds another candidate."""
    if swaps := [
        swap for swap in after.manifest.swaps if swap.slot == slot and swap not in before.manifest.swaps
    ]:
        return " ".join(f"Swap: {swap.reason}" for swap in swaps)
    if any(swap.slot == slot and swap not in after.manifest.swaps for swap in before.manifest.swaps):
        return "A swap was taken back."
    if old is None:
        return "The slot is new."
    otherwise = (
        f"{new.id} now ranks higher, or is newly admitted."
        if new
        else "The slot is gone, or could not be filled."
    )
    return _why_outgoing(old, after) or otherwise


def _why_outgoing(old: SlotHolder, after: DiffSide) -> str | None:
    if old.id in after.fates:
        return f"{old.id} {after.fates[old.id]}"
    limits = [limit for limit in after.selection.limits_of(old.category) if limit.metric in old.values]
    if failed := failed_limits(PoolEntry(old.id, old.category, old.values), limits):
        return f"With its earlier values, {old.id} fails {' and '.join(map(str, failed))}."
    return None


def _file_changes(before: DiffSide, after: DiffSide) -> FileChanges:
    exact = before.outputs is not None and after.outputs is not None
    first, second = (
        side.outputs or {}
        if exact
        else {
            image_name(slot, side.selection.last_slot, side.manifest.package.names): inputs
            for slot, inputs in side.pixel_inputs.items()
        }
        for side in (before, after)
    )
    names = sorted(first.keys() | second.keys())
    return FileChanges(
        exact=exact,
        identical=[name for name in names if first.get(name) == second.get(name)],
        changed=[name for name in names if first.get(name) != second.get(name)],
    )


def _same_pixels(before: DiffSide, old: SlotHolder, after: DiffSide, new: SlotHolder) -> bool:
    if old.pixel_sha256 and new.pixel_sha256:
        return old.pixel_sha256 == new.pixel_sha256 and before.manifest.canvas == after.manifest.canvas
    return before.pixel_inputs[old.slot] == after.pixel_inputs[new.slot]


def _gate_changes(before: DiffSide, after: DiffSide) -> list[GateChange]:
    exact = before.requests is not None and after.requests is not None
    earlier = gates_of(before.manifest)
    changes: list[GateChange] = []
    for gate in gates_of(after.manifest).values():
        was = _questions(before, earlier[gate.name], exact) if gate.name in earlier else {}
        now = _questions(after, gate, exact)
        asked_before, asked_now = set(was.values()), set(now.values())
        kept = dict.fromkeys(slot for slot, question in now.items() if question in asked_before)
        # The authority's statement lists all the others, so it is signed again whenever one of them is.
        if gate.name == AUTHORITY and any(change.sign_again or change.by_sample for change in changes):
            kept = {}
        lapsed = {slot for slot, question in was.items() if question not in asked_now or not kept}
        signed = {was.get(item.slot) for item in _items(before, gate) if item.approvals}
        signed |= {now.get(item.slot) for item in _items(after, gate) if item.approvals}
        holding = [slot for slot in kept if now[slot] in signed]
        per_image = gate.signed_for == "image"
        anew = {slot for slot in now if slot and slot not in kept}
        by_sample = anew - _surely_asked(after, gate) if gate.sample else set()
        again = sorted(anew - by_sample) if per_image else not kept
        changes.append(
            GateChange(
                gate=gate.name,
                signed_for=gate.signed_for,
                survives=[slot for slot in kept if slot] if per_image else bool(kept),
                still_holds=[slot for slot in holding if slot] if per_image else bool(holding),
                sign_again=again,
                by_sample=sorted(by_sample),
                who=(_signers(before, gate, lapsed) or [gate.who]) if again or by_sample else [],
            )
        )
    return changes


def _surely_asked(side: DiffSide, gate: Gate) -> set[int | None]:
    """Return the slots that a gate with a sample is known to ask about."""
    return {item.slot for item in _items(side, gate)} | {swap.slot for swap in side.manifest.swaps}


def _questions(side: DiffSide, gate: Gate, exact: bool) -> dict[int | None, Hashable]:
    """Return what a gate asks, by slot or under None for the package.

    Two values are equal where a signature would carry over. They are exact only if both sides are built.
    """
    if exact:
        return {
            request.slot: request.claim.digest
            for request in side.requests or ()
            if request.gate.name == gate.name
        }
    manifest = side.manifest
    # What a final is found to inherit depends on every reference, and on how they are searched.
    searched = _text([side.inputs.tables.get(manifest.references or ""), manifest.screens.get("layout")])
    masks = tuple(sorted(manifest.package.masks or ()))
    images: dict[int | None, Hashable] = {
        final.slot: (
            manifest.name,
            gate.question,
            side.pixel_inputs[final.slot],
            manifest.categories[final.category].label,
            masks,
            (final.provenance, searched) if gate.name == LAYOUT else None,
        )
        for final in side.finals.values()
    }
    if gate.signed_for == "image":
        return images
    shipped = sorted(images.values(), key=repr), searched, manifest.sources, manifest.package, manifest.allow
    if manifest.package.card:  # It tells of the pool, the rule, the references and the gates.
        return {None: _text([shipped, manifest, side.inputs.tables])}
    if gate.name != AUTHORITY:
        # The disclosure gives each sample's size and limit.
        return {None: _text([shipped, {name: own for name, own in manifest.gates.items() if own.sample}])}
    basis = {
        final.id: (sorted(final.donors), manifest.relaxations.get(final.relaxation or ""))
        for final in side.finals.values()
    }
    return {None: _text([shipped, basis, manifest.swaps, manifest.gates])}


def _items(side: DiffSide, gate: Gate) -> list[ItemState]:
    states = side.gates.gates if side.gates else []
    return [item for state in states if state.gate.name == gate.name for item in state.items]


def _signers(side: DiffSide, gate: Gate, slots: set[int | None]) -> list[str]:
    items = (item for item in _items(side, gate) if item.slot in slots)
    return sorted({signature.signer.name for item in items for signature in item.approvals})
