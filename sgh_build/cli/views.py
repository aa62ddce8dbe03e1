"""A selection and its checks as tables for a terminal."""

from collections.abc import Mapping, Sequence

from sgh_build.base.text import counted, show, slots
from sgh_build.cli.common import fits_terminal, heading, print_table, say
from sgh_build.commands.select import SelectResult
from sgh_build.study.loading import Study
from sgh_build.study.records.check_report import CheckReport, FinalChecks
from sgh_build.study.records.checks import IMAGE_CHECKS, KeptOut, in_words
from sgh_build.study.rule.result import Selection
from sgh_build.study.rule.sensitivity import Effect, Margin, Sensitivity

_ROWS_SHOWN = 40
_METRICS_SHOWN = 5


def print_selection(choice: SelectResult) -> None:
    study, selection = choice.study, choice.selection
    wanted = sum(category.count for category in study.manifest.categories.values())
    pool = counted(len(choice.pool.candidates), "candidate")
    say(f"{study.manifest.name}: {len(selection.finals)} of {wanted} finals, from {pool}", "bold")
    if study.origins.unmeasured:
        say(f"Declared in tables, not measured: {', '.join(study.origins.unmeasured)}")
    print_funnel(study, selection)
    _print_finals(choice)
    files = (study.candidates[pick.id].file for pick in selection.finals)
    if absent := [file for file in files if file and not study.path(file).exists()]:
        say(f"A build would exclude the finals whose files are not there: {', '.join(absent)}", "bold")
    _print_skips(selection)
    print_excluded(selection.excluded)
    if not selection.faults:
        _print_swaps(study)
        print_rests_on(study, selection)


def print_funnel(study: Study, selection: Selection) -> None:
    heading("Funnel: candidates left after each filter")
    stages = ["pool", *study.manifest.selection.filters]
    rows: list[list[object]] = [["", *stages, "needed"]]
    for name, funnel in selection.funnel.items():
        rows.append([name, *(funnel.get(it, "–") for it in stages), study.manifest.categories[name].count])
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
    print_table(
        ["slot", "candidate", "category", *metrics, "under"],
        [
            [
                it.slot,
                it.id,
                it.category,
                *(show(entries[it.id].number(name)) for name in metrics),
                it.relaxation,
            ]
            for it in choice.selection.finals
        ],
        optional=[*range(2 + len(metrics), 3, -1), 2, 3 + len(metrics)],
    )


def _print_skips(selection: Selection) -> None:
    if skips := [rung for rung in selection.walk if rung.by]:
        heading("Skipped, in walking order")
        print_table(
            ["candidate", "by", "why", "under"],
            [[it.id, it.by, it.why, it.relaxation] for it in skips[:_ROWS_SHOWN]],
            optional=[2],
        )
        _print_rest(len(skips))


def print_excluded(excluded: Mapping[str, str]) -> None:
    if excluded:
        heading(f"Excluded: {counted(len(excluded), 'candidate')} that cannot be used")
        print_table(["candidate", "why"], list(excluded.items())[:_ROWS_SHOWN])
        _print_rest(len(excluded))


def _print_rest(total: int) -> None:
    if total > _ROWS_SHOWN:
        say(f"… and {total - _ROWS_SHOWN:,} more, which --json lists.")


def _print_swaps(study: Study) -> None:
    if study.manifest.swaps:
        heading("Swaps")
        for swap in study.manifest.swaps:
            say(f"Slot {swap.slot}: {swap.out} → {swap.incoming}. {swap.reason}")


def print_rests_on(study: Study, selection: Selection) -> None:
    heading("Rests on")
    if not selection.concessions:
        say("No relaxation: every final passes every filter.")
    for it in selection.concessions:
        say(
            f"{it.relaxation}: slot {it.slot} has {it.limit.metric} {show(it.value)}, which is "
            f"{show(it.distance)} outside {it.limit} ({it.limit.origin}). "
            f"{study.manifest.relaxations[it.relaxation].reason}"
        )


def print_sensitivity(found: Sensitivity) -> None:
    heading("Sensitivity: how far each bound can move before a final changes")
    print_table(
        ["category", "bound", "from", "tighter by", "looser by"],
        [
            [it.limit.category, it.limit, it.limit.origin, _margin(it.tighter), _margin(it.looser)]
            for it in found.bounds
        ],
    )
    heading("Finals that depend on a single held-out field")
    if not found.single_fields:
        say("None: every final stays without any one of them.")
        return
    print_table(
        ["without", "the bounds become", "which changes"],
        [
            [
                it.reference,
                ", ".join(map(str, it.bounds)) or "unknown: it is the only one",
                _effect(it.effect),
            ]
            for it in found.single_fields
        ],
    )


def _margin(margin: Margin | None) -> str:
    return f"{show(margin.distance)} ({_effect(margin.effect)})" if margin else "any distance"


def _effect(effect: Effect) -> str:
    slots = (
        f"slot{'s' if len(effect.slots) > 1 else ''} {', '.join(map(str, effect.slots))}"
        if effect.slots
        else ""
    )
    return "; ".join(filter(None, [slots, effect.trouble]))


_FINALS_SHOWN = 40
_KEPT_OUT_SHOWN = 10


def print_checks(report: CheckReport, *, title: str = "Checks", with_failures: bool = True) -> None:
    """`with_failures` is off for a command that ends by listing them itself."""
    heading(title)
    _print_checked_finals(report.gravest(_FINALS_SHOWN))
    for remark in report.remarks(_FINALS_SHOWN):
        say(remark)
    for line in (*report.failures, *report.remedies) if with_failures else ():
        say(line, "bold red" if line in report.failures else "")
    _print_kept_out(report.kept_out)
    if report.limits:
        heading("Limits")
        for limit in report.limits:
            say(f"- {limit.title}. {limit.text}")


def _print_checked_finals(finals: Sequence[FinalChecks]) -> None:
    if not finals:
        return
    words = [[in_words(name, final.checks) for name in IMAGE_CHECKS] for final in finals]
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
    for candidate in candidates[:_KEPT_OUT_SHOWN]:
        say(f"- {candidate.id}. {candidate.why}")
    if rest := candidates[_KEPT_OUT_SHOWN:]:
        say(f"… and {len(rest):,} more, which --json lists.")
