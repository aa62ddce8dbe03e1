"""The checks on a study's finals, for a terminal."""

from collections.abc import Sequence

from sgh_build.cli.common import heading, print_table, say
from sgh_build.records.check_report import CheckReport
from sgh_build.records.checks import IMAGE_CHECKS, KeptOut, in_words
from sgh_build.values import counted

_FINALS_SHOWN = 40
_KEPT_OUT_SHOWN = 10


def print_checks(report: CheckReport, *, title: str = "Checks", with_failures: bool = True) -> None:
    """`with_failures` is off for a command that ends by listing them itself."""
    heading(title)
    if report.finals:
        print_table(
            ["slot", "category", "candidate", *IMAGE_CHECKS],
            [
                [
                    final.slot,
                    final.category,
                    final.id,
                    *(in_words(name, final.checks) for name in IMAGE_CHECKS),
                ]
                for final in report.gravest(_FINALS_SHOWN)
            ],
            optional=[1],
        )
    for remark in report.remarks(_FINALS_SHOWN):
        say(remark)
    for line in (*report.failures, *report.remedies) if with_failures else ():
        say(line, "bold red" if line in report.failures else "")
    _print_kept_out(report.kept_out)
    if report.limits:
        heading("Limits")
        for limit in report.limits:
            say(f"- {limit.title}. {limit.text}")


def _print_kept_out(candidates: Sequence[KeptOut]) -> None:
    if not candidates:
        return
    heading(f"Kept out: {counted(len(candidates), 'candidate')} that would fail a check")
    for candidate in candidates[:_KEPT_OUT_SHOWN]:
        say(f"- {candidate.id}. {candidate.why}")
    if rest := candidates[_KEPT_OUT_SHOWN:]:
        say(f"… and {len(rest):,} more, which --json lists.")
