"""The checks that a build would give, for the commands that write none."""

from contextlib import suppress

from sgh_build.errors import BadInput, CannotRun, CheckFailed
from sgh_build.pipeline.choosing import Choice
from sgh_build.records.check_report import CheckReport


def preview_checks(choice: Choice) -> CheckReport:
    """Check a rule's finals as `build` does. The work goes into the cache, where a build finds it.

    What keeps the finals from being checked is told in the result, and raises nothing.
    """
    decision = choice.decision
    if decision is None:
        return CheckReport(not_checked="the files of the finals are not at hand.")
    from sgh_build.history.manifests import history_of
    from sgh_build.pipeline.kept_out import kept_out
    from sgh_build.pipeline.outcome import outcome_of
    from sgh_build.report.accounting import account_of
    from sgh_build.report.album import Album

    if decision.selection.faults:
        return CheckReport(
            kept_out=kept_out(decision),
            not_checked=" ".join(["the rule is not filled.", *decision.measurements.why_missing()]),
        )
    history = None
    with suppress(CheckFailed):  # A frozen rule may be tried with a change, which only a build refuses.
        history = history_of(choice.study)
    try:
        outcome = outcome_of(decision, history)
        limits = account_of(outcome, Album(outcome.bench)).caveats
    except (BadInput, CannotRun) as error:
        return CheckReport(kept_out=kept_out(decision), not_checked=error.problems[0])
    return CheckReport.of(
        choice.study.manifest, outcome.provenance, outcome.faults, kept_out(decision), limits
    )
