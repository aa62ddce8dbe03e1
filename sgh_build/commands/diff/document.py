"""A diff as titled tables and sentences, for a terminal or for Markdown."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sgh_build.base import markdown
from sgh_build.base.text import counted, show
from sgh_build.commands.diff.result import Diff, GateChange, SlotChange
from sgh_build.study.records.checks import IMAGE_CHECKS, in_words

_ROWS_SHOWN = 40


@dataclass(frozen=True)
class DiffSection:
    title: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    lines: Sequence[str] = ()


def as_markdown(diff: Diff) -> str:
    blocks = []
    for number, section in enumerate(sections(diff)):
        blocks.append(f"{'###' if number else '##'} {markdown.escape(section.title)}")
        rows = [[markdown.escape(str(cell)) for cell in row] for row in section.rows]
        blocks += [markdown.table(section.headers, rows)] if section.rows else []
        blocks += map(markdown.escape, section.lines)
    return "\n\n".join(blocks) + "\n"


def sections(diff: Diff) -> Iterator[DiffSection]:
    title = f"{diff.names.before} → {diff.names.after}"
    if diff.same:
        yield DiffSection(title, lines=["No difference in meaning."])
        yield from _checks(diff)
        return
    untouched = f" ({_listed(diff.untouched)})" if diff.untouched else ""
    faults = [f"{side.title()}: {fault}" for side, found in diff.faults for fault in found]
    yield DiffSection(
        title,
        lines=[
            f"{counted(len(diff.slots), 'slot')} changed, {len(diff.untouched)} untouched{untouched}.",
            *faults,
        ],
    )
    yield from _causes(diff)
    yield from map(_slot, diff.slots)
    yield from _consequences(diff)
    yield from _checks(diff)


def _causes(diff: Diff) -> Iterator[DiffSection]:
    bounds = [
        [f"{limit.category}: {limit.filter}", *(f"{it} ({it.origin})" if it else "–" for _, it in change)]
        for change in diff.bounds
        if (limit := change.after or change.before)
    ]
    for title, headers, rows in (
        (
            "Manifest",
            ["key", "before", "after"],
            [[it.key, _value(it.before), _value(it.after)] for it in diff.manifest],
        ),
        ("Bounds", ["filter", "before", "after"], bounds),
        ("Inputs", ["file", "change"], [[it.path, it.change] for it in diff.inputs]),
    ):
        if rows:
            rest = (
                [f"… and {len(rows) - _ROWS_SHOWN:,} more, which --json lists."] if rows[_ROWS_SHOWN:] else []
            )
            yield DiffSection(title, headers, rows[:_ROWS_SHOWN], rest)


def _slot(change: SlotChange) -> DiffSection:
    picks = (change.outgoing, change.incoming)
    rows: list[Sequence[object]] = [
        ["candidate", *(pick.id if pick else "–" for pick in picks), ""],
        ["provenance", show(change.provenance.before), show(change.provenance.after), ""],
        *(
            [name, show(it.before), show(it.after), "" if it.step is None else f"{it.step:+f}"]
            for name, it in change.metrics.items()
        ),
    ]
    if any(pick and pick.relaxation for pick in picks):
        rows.append(["under", *(show(pick.relaxation if pick else None) for pick in picks), ""])
    return DiffSection(f"Slot {change.slot}", ["", "outgoing", "incoming", "change"], rows, [change.reason])


def _consequences(diff: Diff) -> Iterator[DiffSection]:
    if diff.rests_on.before != diff.rests_on.after:
        rows = [
            row
            for side, concessions in diff.rests_on
            for row in [
                [side, it.relaxation, it.slot, f"{show(it.distance)} outside {it.limit}"]
                for it in concessions
            ]
            or [[side, "none", "", ""]]
        ]
        yield DiffSection("Relaxations rested on", ["", "relaxation", "slot", "distance"], rows)
    if any(it.before != it.after for it in diff.provenance_mix.values()):
        rows = [[name, it.before, it.after] for name, it in diff.provenance_mix.items()]
        yield DiffSection("Provenance mix", ["class", "before", "after"], rows)
    files = diff.files
    lines = [
        f"{what}: {_files(names)}."
        for what, names in (("Byte-identical", files.identical), ("Changed", files.changed))
    ]
    foreseen = [] if files.exact else ["Foreseen from the inputs. Build both for the exact list."]
    yield DiffSection("Files", lines=[*lines, *foreseen])
    yield _signatures(diff.signatures)


def _checks(diff: Diff) -> Iterator[DiffSection]:
    """Those of the second side, with what an outcome was before wherever it has changed."""
    report = diff.checks.after
    earlier = {final.slot: final.checks for final in diff.checks.before.finals}
    rows: list[Sequence[object]] = []
    for final in report.gravest(_ROWS_SHOWN):
        words = [
            (in_words(name, final.checks), in_words(name, earlier.get(final.slot, final.checks)))
            for name in IMAGE_CHECKS
        ]
        rows.append(
            [final.slot, final.id, *(now if now == was else f"{now} (was: {was})" for now, was in words)]
        )
    yield DiffSection(
        f"Checks on the finals of {diff.names.after}",
        ["slot", "candidate", *IMAGE_CHECKS],
        rows,
        [*report.remarks(_ROWS_SHOWN), *report.failures],
    )
    if report.limits:
        yield DiffSection("Limits", lines=[f"{limit.title}. {limit.text}" for limit in report.limits])


def _signatures(changes: Sequence[GateChange]) -> DiffSection:
    def which(slots: list[int] | bool) -> str:
        return "–" if not slots else "the package" if slots is True else _listed(slots)

    def table(kept: Callable[[GateChange], list[int] | bool]) -> list[list[str]]:
        return [
            [change.gate, which(kept(change)), which(change.sign_again), ", ".join(change.who)]
            for change in changes
        ]

    if any(change.still_holds for change in changes):
        return DiffSection(
            "Signatures",
            ["gate", "still hold", "sign again", "who"],
            table(lambda change: change.still_holds),
        )
    headers = ["gate", "asked as before", "asked anew", "who"]
    return DiffSection(
        "Signatures", headers, table(lambda change: change.survives), ["No signature is known to carry over."]
    )


def _listed(slots: Sequence[int]) -> str:
    return f"slot{'s' if len(slots) > 1 else ''} {', '.join(map(str, slots))}"


def _files(names: Sequence[str]) -> str:
    """Folder by folder, counting those with too many to read."""
    folders: dict[str, list[str]] = {}
    for name in names:
        folder, _, file = name.rpartition("/")
        folders.setdefault(f"{folder}/ " if folder else "", []).append(file)
    told = [
        folder + (", ".join(files) if len(files) <= 12 else counted(len(files), "file"))
        for folder, files in folders.items()
    ]
    return "; ".join(told) or "none"


def _value(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_value(inner)}" for key, inner in value.items())
    return (
        "–" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
