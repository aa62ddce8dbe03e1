"""What the terminal shows of a selection, its checks, and the explanation of a candidate or a slot."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal

from sgh_build.base.document import Cell, bullets, left_out, table
from sgh_build.base.text import counted, first_and_rest, from_each_group, listed, show, slots
from sgh_build.cli.common import fits_terminal, heading, print_table, say
from sgh_build.cli.terminal import print_blocks
from sgh_build.commands.explain import CandidateReport, SlotReport
from sgh_build.commands.select import SelectResult
from sgh_build.report.pages import limits_section, outcomes_table, quartiles_table
from sgh_build.study.loading import Study
from sgh_build.study.records.check_report import CheckReport, FinalChecks
from sgh_build.study.records.checks import IMAGE_CHECKS, KeptOut, outcome_in_words, slots_by_outcome
from sgh_build.study.records.report_data import Quartiles
from sgh_build.study.rule import ALL, relaxations_yaml
from sgh_build.study.rule.bounds import SYMBOLS
from sgh_build.study.rule.pool import PoolEntry
from sgh_build.study.rule.result import Concession, Pick, Selection
from sgh_build.study.rule.sensitivity import Effect, Margin, Sensitivity

_ROWS_SHOWN = 20
"""More finals than this are summed up."""
_LINES_SHOWN = 10
_EXAMPLES_SHOWN = 4
_METRICS_SHOWN = 5
_CHANGES_SHOWN = 3


def print_selection(choice: SelectResult) -> None:
    study, selection = choice.study, choice.selection
    numbers = [count for count in study.manifest.rule.counts.values() if count != ALL]
    finals = counted(len(selection.finals), "final")
    if len(numbers) == len(study.manifest.categories):
        finals = f"{len(selection.finals):,} of {sum(numbers):,} finals"
    pool = counted(len(choice.pool.candidates), "candidate")
    say(f"{study.manifest.name}: {finals}, from {pool}", "bold")
    if study.origins.unmeasured:
        say(f"Declared in tables, not measured: {', '.join(study.origins.unmeasured)}")
    print_funnel(study, selection)
    _print_finals(choice)
    files = (study.candidates[pick.id].file for pick in selection.finals)
    if absent := [file for file in files if file and not study.path(file).exists()]:
        say(f"A build would exclude the finals whose files are not there: {listed(absent)}", "bold")
    _print_skips(selection)
    print_excluded(selection.excluded)
    if not selection.faults:
        _print_swaps(study)
        _print_removed(study, selection)
        print_rests_on(study, selection)


def print_funnel(study: Study, selection: Selection) -> None:
    """Print the funnel, with a row for each category if that fits, and otherwise a column."""
    heading("Funnel: candidates left after each filter")
    stages = ["pool", *study.manifest.selection.filters]
    rows: list[list[object]] = [["", *stages, "needed"]]
    for name, funnel in selection.funnel.items():
        rows.append(
            [name, *(funnel.get(stage, "–") for stage in stages), study.manifest.categories[name].count]
        )
    columns = [list(column) for column in zip(*rows, strict=True)]
    headers, *body = rows if fits_terminal(columns) else columns
    print_table(list(map(str, headers)), body)


def _print_finals(choice: SelectResult) -> None:
    heading("Finals")
    criteria, named = choice.study.manifest.selection, choice.study.origins.metrics
    metrics = list(dict.fromkeys([*(step.by for step in criteria.rank if step.by in named), *named]))[
        :_METRICS_SHOWN
    ]
    ids = {pick.id for pick in choice.selection.finals}
    entries = {entry.id: entry for entry in choice.pool.candidates if entry.id in ids}
    if len(ids) > _ROWS_SHOWN:
        _print_finals_summary(choice.selection.finals, entries, metrics)
        return
    print_table(
        ["slot", "candidate", "category", *metrics, "under"],
        [
            [
                pick.slot,
                pick.id,
                pick.category,
                *(show(entries[pick.id].number(name)) for name in metrics),
                pick.relaxation,
            ]
            for pick in choice.selection.finals
        ],
        optional=[*range(2 + len(metrics), 3, -1), 2, 3 + len(metrics)],
    )


def _print_finals_summary(
    finals: Sequence[Pick], entries: Mapping[str, PoolEntry], metrics: Sequence[str]
) -> None:
    by_category: dict[str, list[Pick]] = {}
    for pick in finals:
        by_category.setdefault(pick.category, []).append(pick)
    rows = [(name, len(own), slots([pick.slot for pick in own])) for name, own in by_category.items()]
    print_blocks(table(["category", "finals", "which"], rows, most=None))
    spreads = [
        ([metric, name], quartiles)
        for metric in metrics
        for name, own in by_category.items()
        if (quartiles := Quartiles.of(entries[pick.id].number(metric) for pick in own))
    ]
    if spreads:
        heading("Their values")
        print_blocks(quartiles_table(["metric", "category"], spreads))
    say("--json lists each final.")


def _print_skips(selection: Selection) -> None:
    if skips := [step for step in selection.walk if step.by]:
        heading("Skipped, in walking order")
        most = _ROWS_SHOWN
        if len(skips) > most:
            counts = Counter(step.by for step in skips)
            say(f"{listed(f'{count:,} by {by}' for by, count in counts.items())}, such as:")
            most = _EXAMPLES_SHOWN
        rows = [(step.id, step.by, step.why, step.relaxation or "") for step in skips]
        kinds: dict[Cell, Hashable] = {step.id: (step.category, step.by, step.relaxation) for step in skips}
        headers = ["candidate", "by", "why", "under"]
        print_blocks(table(headers, rows, most=most, group=lambda row: kinds[row[0]], optional=["why"]))


def print_excluded(excluded: Mapping[str, str]) -> None:
    if excluded:
        heading(f"Excluded: {counted(len(excluded), 'candidate')} that cannot be used")
        print_blocks(table(["candidate", "why"], list(excluded.items()), most=_ROWS_SHOWN))


def _print_swaps(study: Study) -> None:
    if study.manifest.swaps:
        heading("Swaps")
        swaps, rest = first_and_rest(study.manifest.swaps, _ROWS_SHOWN)
        for swap in swaps:
            say(f"Slot {swap.slot}: {swap.out} → {swap.incoming}. {swap.reason}")
        if rest:
            say(f"{rest}, in the manifest.")


def _print_removed(study: Study, selection: Selection) -> None:
    if selection.removed:
        heading(f"Removed: {counted(len(selection.removed), 'final')}")
        reasons = {removal.candidate: removal.reason for removal in study.manifest.removals}
        rows = [(pick.slot, pick.id, reasons[pick.id]) for pick in selection.removed]
        print_blocks(table(["slot", "candidate", "why"], rows, most=_LINES_SHOWN))


def print_rests_on(study: Study, selection: Selection) -> None:
    """Print each relaxation that a final needed."""
    heading("Rests on")
    if not selection.concessions:
        say("No relaxation: every final passes every filter.")
    by_relaxation: dict[str, list[Concession]] = {}
    for concession in selection.concessions:
        by_relaxation.setdefault(concession.relaxation, []).append(concession)
    for name, concessions in by_relaxation.items():
        reason = study.manifest.relaxations[name].reason
        for what in _concessions_in_words(concessions):
            say(f"{name}: {what} outside {concessions[0].limit} ({concessions[0].limit.origin}). {reason}")


def _concessions_in_words(concessions: Sequence[Concession]) -> list[str]:
    """Say how far each final lies outside one bound, or how far the furthest of many does."""
    if len(concessions) > _LINES_SHOWN:
        furthest = max(concession.distance for concession in concessions)
        return [f"{slots([concession.slot for concession in concessions])} are up to {show(furthest)}"]
    return [
        f"slot {each.slot} has {each.limit.metric} {show(each.value)}, which is {show(each.distance)}"
        for each in concessions
    ]


def print_sensitivity(sensitivity: Sensitivity) -> None:
    heading("Sensitivity: how far each bound can move before a final changes")
    print_table(
        ["category", "bound", "from", "tighter by", "looser by"],
        [
            [
                bound.limit.category,
                bound.limit,
                bound.limit.origin,
                _margin(bound.tighter),
                _margin(bound.looser),
            ]
            for bound in sensitivity.bounds
        ],
    )
    heading("Finals that depend on a single held-out field")
    if not sensitivity.single_fields:
        say("None: every final stays without any one of them.")
        return
    print_table(
        ["without", "the bounds become", "which changes"],
        [
            [
                field.reference,
                ", ".join(map(str, field.bounds)) or "unknown: it is the only one",
                _effect(field.effect),
            ]
            for field in sensitivity.single_fields[:_LINES_SHOWN]
        ],
    )
    print_blocks(left_out(len(sensitivity.single_fields), None, _LINES_SHOWN))


def _margin(margin: Margin | None) -> str:
    return f"{show(margin.distance)} ({_effect(margin.effect)})" if margin else "any distance"


def _effect(effect: Effect) -> str:
    added = counted(effect.added, "more final") if effect.added else ""
    return "; ".join(filter(None, [slots(effect.slots) if effect.slots else "", added, effect.trouble]))


def print_checks(report: CheckReport, *, title: str = "Checks", with_failures: bool = True) -> None:
    """Print each final's outcomes, the failures with their remedies, what was kept out, and the limits.

    Turn `with_failures` off for a command that ends by listing the failures itself.
    """
    heading(title)
    if len(report.finals) > _ROWS_SHOWN:
        outcomes = slots_by_outcome({final.slot: final.checks for final in report.finals})
        print_blocks(outcomes_table(len(report.finals), outcomes))
        say(f"--json lists each of the {len(report.finals):,} finals.")
    else:
        _print_checked_finals(report.finals)
        for remark in report.remarks(_ROWS_SHOWN):
            say(remark)
    if with_failures:
        for failure in report.failures[:_ROWS_SHOWN]:
            say(failure, "bold red")
        print_blocks(left_out(len(report.failures), None, _ROWS_SHOWN))
        for remedy in report.remedies:
            say(remedy)
    _print_kept_out(report.kept_out)
    print_blocks(limits_section(report.limits))


def _print_checked_finals(finals: Sequence[FinalChecks]) -> None:
    """Print one table if it fits, and otherwise group the slots that have the same outcomes."""
    if not finals:
        return
    words = [[outcome_in_words(name, final.checks) for name in IMAGE_CHECKS] for final in finals]
    columns = [["slot"], [final.id for final in finals], *zip(IMAGE_CHECKS, *words, strict=True)]
    if fits_terminal(columns):
        rows = [
            [final.slot, final.category, final.id, *own] for final, own in zip(finals, words, strict=True)
        ]
        print_table(["slot", "category", "candidate", *IMAGE_CHECKS], rows, optional=[1])
        return
    print_table(
        ["slot", "category", "candidate"],
        [[final.slot, final.category, final.id] for final in finals],
        optional=[1],
    )
    alike: dict[str, list[int]] = {}
    for final, own in zip(finals, words, strict=True):
        outcomes = "".join(f"\n  {name}: {outcome}" for name, outcome in zip(IMAGE_CHECKS, own, strict=True))
        alike.setdefault(outcomes, []).append(final.slot)
    for outcomes, numbers in alike.items():
        say(f"{slots(numbers).capitalize()}{outcomes}")


def _print_kept_out(candidates: Sequence[KeptOut]) -> None:
    if not candidates:
        return
    heading(f"Kept out: {counted(len(candidates), 'candidate')} that would fail a check")
    shown = candidates
    if len(candidates) > _LINES_SHOWN:
        counts = Counter(check for candidate in candidates for check in candidate.stated)
        say(f"{listed(f'{count:,} by {check!r}' for check, count in counts.items())}, such as:")
        shown = from_each_group(candidates, _EXAMPLES_SHOWN, lambda candidate: next(iter(candidate.stated)))
    print_blocks(bullets([f"{candidate.id}. {candidate.why}" for candidate in shown]))
    print_blocks(left_out(len(candidates), None, len(shown)))


def print_candidate(report: CandidateReport) -> None:

    say(report.id, "bold")
    say(report.verdict)
    if kept_out := report.kept_out:
        say(kept_out.why, "bold red")
        if kept_out.match:
            say(f"{kept_out.match.places} See both places in {kept_out.picture}")
    if report.filters:
        heading("Filters")
        print_table(
            ["filter", "metric", "value", "is", "bound", "from", "result"],
            [
                [
                    check.limit.filter,
                    check.limit.metric,
                    show(check.value),
                    report.origins[check.limit.metric],
                    f"{SYMBOLS[check.limit.bound]} {show(check.limit.value)}",
                    check.origin,
                    _filter_result(check.passes, check.distance),
                ]
                for check in report.filters
            ],
        )
    if rank := report.rank:
        heading("Rank")
        survivors = f", and {rank.among_survivors} among those that pass" if rank.among_survivors else ""
        keys = ", ".join(f"{name} {value}" for name, value in rank.keys.items()) or "its id"
        say(f"{rank.place} of {rank.of} in its category{survivors}. By {keys}.")
    if smallest := report.smallest_relaxation:
        heading("The smallest relaxation that admits it")
        say(relaxations_yaml({f"{smallest.category}-{smallest.filter}": smallest}))
        if report.admitted_by:
            say(f"The manifest already admits it under: {', '.join(report.admitted_by)}.")
    _print_final_checks(report.checks)


def print_slot(report: SlotReport) -> None:

    say(f"Slot {report.holder.slot} ({report.holder.category}) holds {report.holder.id}.", "bold")
    if report.alternatives:
        metrics = list(report.alternatives[0].changes)[:_CHANGES_SHOWN]
        heading("Alternatives")
        print_table(
            ["", "candidate", *metrics, "cost"],
            [
                [
                    number,
                    alternative.id,
                    *(
                        _with_step(change.after, change.step)
                        if (change := alternative.changes.get(name))
                        else ""
                        for name in metrics
                    ),
                    f"{show(alternative.distance)} outside {alternative.outside}"
                    if alternative.outside
                    else "passes every filter",
                ]
                for number, alternative in enumerate(report.alternatives, 1)
            ],
        )
        say("\nAdd one to the manifest's `swaps`, or to a manifest that extends it, and write its reason.")
    elif report.removal:
        say(
            "Its category has `count: all`. To take it out and move no other final, add this with a reason:\n"
        )
        say(report.removal)
    else:
        say("No other candidate can take it, even under one relaxation. Add candidates.")
    for number, alternative in enumerate(report.alternatives, 1):
        say(f"\n# {number}", "dim")
        say(alternative.paste)
    if report.undecided:
        say(
            f"\n{counted(len(report.undecided), 'candidate')} could not be judged, since a "
            "pairwise value is missing."
        )
    _print_final_checks(report.checks)


def _print_final_checks(report: CheckReport) -> None:

    print_checks(report.model_copy(update={"kept_out": []}), title="Checks on the finals")


def _with_step(value: Decimal | None, step: Decimal | None) -> str:

    return show(value) + ("" if step is None else f" ({step:+f})")


def _filter_result(passes: bool, distance: Decimal | None) -> str:
    if passes:
        return "passes"
    return "FAILS: missing" if distance is None else f"FAILS by {show(distance)}"
