"""A diff as a document, for the terminal or for a pull request."""

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import itemgetter

from sgh_build.base.document import Alarm, Block, Cell, Document, Heading, Paragraph, table
from sgh_build.base.text import counted, show, slots
from sgh_build.commands.diff.result import Diff, GateChange, SlotChange
from sgh_build.report.pages import limits_section
from sgh_build.study.records.checks import IMAGE_CHECKS, CheckName, Checks, outcome_in_words
from sgh_build.study.rule.bounds import Limit

_FINALS_SHOWN = 40
_SLOTS_IN_FULL = 10
_ENTRIES_SHOWN = 10
_FILES_NAMED = 12


def diff_document(diff: Diff) -> Document:
    changes = [Paragraph("No difference in meaning.")] if diff.same else _changes(diff)
    return Document("diff", f"{diff.names.before} → {diff.names.after}", [*changes, *_checks(diff)])


def _changes(diff: Diff) -> Iterator[Block]:
    untouched = f" ({slots(diff.untouched)})" if diff.untouched else ""
    yield Paragraph(
        f"{counted(len(diff.slots), 'slot')} changed, {len(diff.untouched):,} untouched{untouched}."
    )
    for side, faults in diff.faults:
        yield from (Paragraph(f"{side.title()}: {fault}") for fault in faults)
    yield from _causes(diff)
    if len(diff.slots) > _SLOTS_IN_FULL:
        yield from _many_slots(diff.slots)
    else:
        for change in diff.slots:
            yield from _slot(change)
    yield from _relaxations(diff)
    if any(counts.before != counts.after for counts in diff.provenance_mix.values()):
        rows = [(name, counts.before, counts.after) for name, counts in diff.provenance_mix.items()]
        yield from _titled_table("Provenance mix", ["class", "before", "after"], rows)
    yield from _files(diff)
    yield from _signatures(diff.signatures)


def _titled_table(
    title: str,
    headers: Sequence[str],
    rows: Sequence[Sequence[Cell]],
    group: Callable[[Sequence[Cell]], Hashable] = lambda row: None,
) -> list[Block]:
    return [Heading(title), *table(headers, rows, group=group)] if rows else []


def _causes(diff: Diff) -> Iterator[Block]:
    keys = [(change.key, _value(change.before), _value(change.after)) for change in diff.manifest]
    yield from _titled_table("Manifest", ["key", "before", "after"], keys)
    bounds = [
        (f"{limit.category}: {limit.filter}", _bound(change.before), _bound(change.after))
        for change in diff.bounds
        if (limit := change.after or change.before)
    ]
    yield from _titled_table("Bounds", ["filter", "before", "after"], bounds)
    inputs = [(change.path, change.change) for change in diff.inputs]
    yield from _titled_table("Inputs", ["file", "change"], inputs, itemgetter(1))


def _value(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_value(inner)}" for key, inner in value.items())
    if isinstance(value, list) and len(value) > _ENTRIES_SHOWN:
        return counted(len(value), "entry", "entries")
    return show(value) if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _bound(limit: Limit | None) -> str | None:
    return f"{limit} ({limit.origin})" if limit else None


def _slot(change: SlotChange) -> Iterator[Block]:
    picks = (change.outgoing, change.incoming)
    rows: list[list[Cell]] = [
        ["candidate", *(pick.id if pick else None for pick in picks), ""],
        ["provenance", change.provenance.before, change.provenance.after, ""],
    ]
    for name, metric in change.metrics.items():
        step = "" if metric.step is None else f"{metric.step:+f}"
        rows.append([name, show(metric.before), show(metric.after), step])
    if any(pick and pick.relaxation for pick in picks):
        rows.append(["under", *(pick.relaxation if pick else None for pick in picks), ""])
    yield from _titled_table(f"Slot {change.slot}", ["", "outgoing", "incoming", "change"], rows)
    yield Paragraph(change.reason)


def _many_slots(changes: Sequence[SlotChange]) -> Iterator[Block]:
    """Tell of the finals that leave, come in or are altered. One of them can move thousands of others."""
    outgoing = {change.outgoing.id: change for change in changes if change.outgoing}
    incoming = {change.incoming.id: change for change in changes if change.incoming}
    both = outgoing.keys() & incoming.keys()
    altered = {name for name in both if outgoing[name] is incoming[name]}
    yield Heading("Finals")
    yield Paragraph(
        f"Out: {len(outgoing) - len(both):,}. In: {len(incoming) - len(both):,}. Altered: {len(altered):,}. "
        f"Moved to another slot: {len(both) - len(altered):,}."
    )
    rows: list[list[Cell]] = [
        ["altered" if name in altered else "out", change.slot, name, change.reason]
        for name, change in outgoing.items()
        if name in altered or name not in both
    ]
    rows += [["in", change.slot, name, ""] for name, change in incoming.items() if name not in both]
    yield from table(["", "slot", "candidate", "why"], rows, most=2 * _SLOTS_IN_FULL, group=itemgetter(0))


def _relaxations(diff: Diff) -> list[Block]:
    if diff.rests_on.before == diff.rests_on.after:
        return []
    rows: list[list[Cell]] = []
    for side, concessions in diff.rests_on:
        rows += [
            [side, used.relaxation, used.slot, f"{show(used.distance)} outside {used.limit}"]
            for used in concessions
        ] or [[side, "none", "", ""]]
    return _titled_table(
        "Relaxations rested on", ["", "relaxation", "slot", "distance"], rows, itemgetter(0, 1)
    )


def _files(diff: Diff) -> Iterator[Block]:
    yield Heading("Files")
    yield Paragraph(f"Byte-identical: {_by_folder(diff.files.identical)}.")
    yield Paragraph(f"Changed: {_by_folder(diff.files.changed)}.")
    if not diff.files.exact:
        yield Paragraph("Foreseen from the inputs. Build both for the exact list.")


def _by_folder(names: Sequence[str]) -> str:
    """List files folder by folder. A folder with too many to read gets a count."""
    folders: dict[str, list[str]] = {}
    for name in names:
        folder, _, file = name.rpartition("/")
        folders.setdefault(f"{folder}/ " if folder else "", []).append(file)
    listings = [
        folder + (", ".join(files) if len(files) <= _FILES_NAMED else counted(len(files), "file"))
        for folder, files in folders.items()
    ]
    return "; ".join(listings) or "none"


def _signatures(changes: Sequence[GateChange]) -> Iterator[Block]:
    any_holds = any(change.still_holds for change in changes)
    headers = ["still hold", "sign again"] if any_holds else ["asked as before", "asked anew"]
    rows = [
        (
            change.gate,
            _signed_for(change.still_holds if any_holds else change.survives),
            _asked_anew(change),
            ", ".join(change.who),
        )
        for change in changes
    ]
    yield from _titled_table("Signatures", ["gate", *headers, "who"], rows)
    if not any_holds:
        yield Paragraph("No signature is known to carry over.")


def _asked_anew(change: GateChange) -> str | None:
    sampled = f"a sample of {slots(change.by_sample)}" if change.by_sample else None
    return ", and ".join(filter(None, [_signed_for(change.sign_again), sampled])) or None


def _signed_for(subject: list[int] | bool) -> str | None:
    if not subject:
        return None
    return "the package" if subject is True else slots(subject)


def _checks(diff: Diff) -> Iterator[Block]:
    """Show the checks of the second side, with the earlier outcome wherever it has changed."""
    report = diff.checks.after
    by_slot = {final.slot: final.checks for final in diff.checks.before.finals}
    by_id = {final.id: final.checks for final in diff.checks.before.finals}
    earlier = {
        final.slot: by_id.get(final.id) or by_slot.get(final.slot, final.checks) for final in report.finals
    }
    rows: list[list[Cell]] = [
        [
            final.slot,
            final.id,
            *(_outcome(name, final.checks, earlier[final.slot]) for name in IMAGE_CHECKS),
        ]
        for final in report.most_serious(_FINALS_SHOWN)
    ]
    yield Heading(f"Checks on the finals of {diff.names.after}")
    yield from table(["slot", "candidate", *IMAGE_CHECKS], rows, most=None, optional=["candidate"])
    yield from map(Paragraph, report.remarks(_FINALS_SHOWN))
    yield from (Paragraph(Alarm(failure)) for failure in report.failures)
    yield from limits_section(report.limits)


def _outcome(check: CheckName, after: Checks, before: Checks) -> str:
    now, was = outcome_in_words(check, after), outcome_in_words(check, before)
    return now if now == was else f"{now} (was: {was})"
