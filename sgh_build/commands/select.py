"""The rule's result for a study, without loading an imaging library where the tables settle it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.table_formats import unguarded
from sgh_build.base.files.tables import read_table
from sgh_build.base.options import Options
from sgh_build.study.loading import Study, declared_pool, load_study
from sgh_build.study.manifest.value_origins import PIXEL_DIGEST
from sgh_build.study.records.build_folder import POOL_TABLE
from sgh_build.study.records.check_report import CheckReport, uncapped
from sgh_build.study.records.checks import Caveat
from sgh_build.study.records.lock import Lock
from sgh_build.study.rule.pool import Pool, PoolEntry, Value
from sgh_build.study.rule.result import Selection
from sgh_build.study.rule.selection import apply_rule

if TYPE_CHECKING:
    from sgh_build.pipeline.stages.selection import SelectionOutcome


@dataclass(frozen=True)
class SelectResult:
    """The rule's result, with the study and the pool that it was applied to."""

    study: Study
    pool: Pool
    selection: Selection
    decision: "SelectionOutcome | None" = None
    """None where the tables or the lock settled it, and no image was opened."""
    lock: Lock | None = None
    """The current lock, if the result was read from it."""

    def would_fail(self, name: str, beside: Iterable[str] = ()) -> bool:
        """As `SelectionOutcome.would_fail`, but False where the screens cannot run here."""
        with suppress(BadInput, CannotRun):
            return self.decision is not None and self.decision.would_fail(name, beside)
        return False


@contextmanager
def choose(
    study: Study, options: Options, *, lock_suffices: Callable[[SelectResult], bool] | None = None
) -> Iterator[SelectResult]:
    """Apply a study's rule. Within the block, the result's pool can still measure further pairs.

    If the build is current, its recorded result is given instead, provided that `lock_suffices` accepts it.
    That result can measure and screen nothing more.
    """
    if lock_suffices and (recorded := _recorded(study, options)) and lock_suffices(recorded):
        yield recorded
        return
    if not (study.origins.measured or study.origins.measured_pairs or study.setups.grids):
        pool = declared_pool(study)
        selection = apply_rule(study.manifest.rule, pool)
        # A final's file that is at hand is opened as a build would open it, since it may be unusable.
        files = [study.candidates[pick.id].file for pick in selection.finals]
        if not any(file and study.path(file).exists() for file in files):
            yield SelectResult(study, pool, selection)
            return

    from sgh_build.pipeline.caching_driver import caching_driver
    from sgh_build.pipeline.checks.known_copies import KnownCopies
    from sgh_build.pipeline.context import BuildContext
    from sgh_build.pipeline.stages.selection import decide

    with caching_driver(study.project.cache, options, study.project) as driver:
        decision = decide(BuildContext(study, driver, KnownCopies.of(study)), shipping=False)
        yield SelectResult(study, decision.pool, decision.selection, decision)


def current_lock(study: Study, options: Options) -> Lock | None:
    """Return `unchanged_lock`, without loading the build's libraries for a study that was never built."""
    if not study.project.lock.exists():
        return None
    from sgh_build.commands.build.unchanged import unchanged_lock

    return unchanged_lock(study, options)


def _recorded(study: Study, options: Options) -> SelectResult | None:
    """Return the result of the study's build, if a new build would change nothing."""
    # With nothing to measure the rule is quick, and unlike a build it does not need every final's file.
    lock = current_lock(study, options) if study.origins.measured else None
    return SelectResult(study, _recorded_pool(study, lock), lock.selection, lock=lock) if lock else None


def _recorded_pool(study: Study, lock: Lock) -> Pool:
    """Return the pool with the measured values of the build's table, which has a row for each candidate."""
    table = read_table(study.project.build / POOL_TABLE, required=["id"])
    columns: dict[str, Sequence[Value]] = {
        name: table.numbers(name) for name in study.origins.measured if name in table.columns
    }
    columns["provenance"] = [unguarded(row["provenance"]) for row in table.rows]
    if PIXEL_DIGEST in study.origins.measured:
        columns[PIXEL_DIGEST] = [row["pixel_sha256"] for row in table.rows]
    rows, pool = {name: row for row, name in enumerate(study.candidates)}, declared_pool(study)
    candidates = [
        PoolEntry(
            entry.id,
            entry.category,
            {**entry.values, **{name: cells[rows[entry.id]] for name, cells in columns.items()}},
        )
        for entry in pool.candidates
        if entry.id not in lock.selection.excluded
    ]
    return replace(pool, candidates=candidates, heldout=[], excluded=lock.selection.excluded)


def select(manifest: AnyPath, options: Options | None = None) -> Selection:
    """Apply a manifest's rule, measuring what it needs. Only the cache and the list of copies are written.

    Parameters
    ----------
    manifest : str or os.PathLike
        The study's manifest.
    options : Options, optional
        The workers, the progress callback, and whether the manifest's programs may run.

    Returns
    -------
    Selection
        The finals and how they were chosen. Its `faults` says if the rule is not filled.

    Raises
    ------
    BadInput
        If the manifest, a table or a reference cannot be used.
    CannotRun
        If a model, an extra or an outside part is missing, or a program may not run.
    """
    with choose(load_study(Path(manifest)), options or Options(), lock_suffices=lambda _: True) as choice:
        return choice.selection


def preview_checks(choice: SelectResult) -> CheckReport:
    """Check a rule's finals as `build` does. The work goes into the cache, where a build finds it.

    If the finals cannot be checked, the result says why, and nothing is raised.
    """
    decision = choice.decision
    if choice.lock:
        return CheckReport.of_lock(choice.lock)
    if decision is None:
        return CheckReport(limits=_cap_limits(choice), not_checked="the files of the finals are not at hand.")
    from sgh_build.pipeline.stages.run import kept_out, outcome_of
    from sgh_build.protocol.history.manifests import history_of
    from sgh_build.report.data import report_data_of
    from sgh_build.report.pictures import PictureSet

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
        limits = report_data_of(outcome, PictureSet(outcome.context)).caveats
    except (BadInput, CannotRun) as error:
        return CheckReport(
            kept_out=kept_out(decision), limits=_cap_limits(choice), not_checked=error.problems[0]
        )
    return CheckReport.of(
        choice.study.manifest, outcome.provenance, outcome.faults, kept_out(decision), limits
    )


def _cap_limits(choice: SelectResult) -> list[Caveat]:
    """Return what the report would say of a cap on each patient, for finals that get no report."""
    if not choice.study.manifest.selection.caps_patients:
        return []
    return list(
        uncapped({pick.slot: bool(choice.pool.patients(pick.id)) for pick in choice.selection.finals})
    )
