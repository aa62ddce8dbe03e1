"""The checks on a study's finals, for a terminal."""

from collections.abc import Sequence

from sgh_build.cli.common import fits_terminal, heading, print_table, say
from sgh_build.records.check_report import CheckReport, FinalChecks
from sgh_build.records.checks import IMAGE_CHECKS, KeptOut, in_words
from sgh_build.values import counted, slots

_FINALS_SHOWN = 40
_KEPT_OUT_SHOWN = 10


def print_checks(report: CheckReport, *, title: str = "Checks", with_failures: bool = True) -> None:
    """`with_failures` is off for a command that ends by listing them itself."""
    heading(title)
    _print_finals(report.gravest(_FINALS_SHOWN))
    for remark in report.remarks(_FINALS_SHOWN):
        say(remark)
    for line in (*report.failures, *report.remedies) if with_failures else ():
        say(line, "bold red" if line in report.failures else "")
    _print_kept_out(report.kept_out)
    if report.limits:
        heading("Limits")
        for limit in report.limits:
            say(f"- {limit.title}. {limit.text}")


def _print_finals(finals: Sequence[FinalChecks]) -> None:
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
