"""`build`: running a study's stages, and writing its lock and build folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sgh_build.base.display import Displayable
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.writing import discard_leftovers
from sgh_build.base.options import Options
from sgh_build.commands.build.contents import BuildContents, choose_finals, contents_of
from sgh_build.commands.build.package_shape import mask_notices
from sgh_build.commands.build.publishing import check_output_folders, finish_or_discard_staged, publish
from sgh_build.commands.build.unchanged import BuildStamp
from sgh_build.commands.cache import building_alone, drop_replaced_indexes, record_use
from sgh_build.gates import GateReport, write_pending
from sgh_build.gates.definition import gates_of
from sgh_build.gates.pending_file import keep_edited_page
from sgh_build.gates.rejected_images import keep_rejected_images
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.context import BuildContext
from sgh_build.protocol.history.manifests import history_of
from sgh_build.study.loading import Study, load_study
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.history import History
from sgh_build.study.records.lock import Lock


@dataclass(frozen=True, repr=False)
class BuildResult(Displayable):
    """What `build` made.

    Attributes
    ----------
    study : Study
        The manifest and its tables.
    lock : Lock
        The build's record. Its `faults` lists the checks that the finals fail, which bar packaging.
    gates : GateReport
        The state of the gates for this build.
    changed : bool
        False if the lock and the build folder were already as they should be.
    set_aside : list of Path
        Copies of the files that this build replaced, and that may have been changed by hand.
    checks : CheckReport
        The outcome of each check on each final.
    notices : list of str
        The masks that finals have and that will not ship, and those that some finals lack.
    """

    study: Study
    lock: Lock
    gates: GateReport
    changed: bool
    set_aside: list[Path]

    @property
    def checks(self) -> CheckReport:
        return CheckReport.of_lock(self.lock)

    @property
    def notices(self) -> list[str]:
        return mask_notices(self.study, self.lock)

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return a row for each final, with the outcome of each check."""
        return self.checks.as_rows()


def build(manifest: AnyPath, options: Options | None = None) -> BuildResult:
    """Make or reuse everything that a manifest asks for, and write its lock and build folder.

    Parameters
    ----------
    manifest : str or os.PathLike
        The study's manifest.
    options : Options, optional
        The workers, the progress callback, and whether the manifest's programs may run.

    Returns
    -------
    BuildResult
        The lock, the checks and the state of the gates.

    Raises
    ------
    BadInput
        If the manifest, a table or a reference cannot be used.
    CheckFailed
        If the rule cannot be filled, a swap is refused or something frozen has changed. The last build stays.
    CannotRun
        If a model, an extra or an outside part is missing, or a program may not run.
    """
    options = options or Options()
    study = load_study(Path(manifest))
    project = study.project
    gates_of(study.manifest)  # A mistake in the `gates` block should not wait for the end of the work.
    with caching_driver(project.cache, options, project) as driver, building_alone(project, options.progress):
        history, context = history_of(study), BuildContext(study, driver, KnownCopies.of(study))
        stamp, changed, set_aside = BuildStamp(context, driver, history), False, []
        if (lock := stamp.unchanged_lock()) is None:
            check_output_folders(study)
            finish_or_discard_staged(project)
            keep_rejected_images(project)
            contents = _contents(context, history)
            check_output_folders(study)  # Again, since hours may have passed.
            published = publish(project, contents, driver)
            record_use(project, driver, changed=published.changed)
            drop_replaced_indexes(project, driver)
            stamp.save(published.lock_sha256)
            lock, changed, set_aside = contents.lock, published.changed, published.set_aside
        for file in (project.settled_lock, project.pending_gates):
            discard_leftovers(file)
        set_aside += keep_edited_page(project)
        return BuildResult(study, lock, write_pending(project, study.manifest, lock), changed, set_aside)


def _contents(context: BuildContext, history: History | None) -> BuildContents:
    """Run the stages. A run that finds new copies starts again, since every later one will know of them.

    The driver keeps its results, so no image is measured or searched twice.
    """
    study, driver, copies = context.study, context.driver, context.known_copies
    while True:
        known_before = len(copies.references)
        decision = choose_finals(context)
        if len(copies.references) == known_before:
            contents = contents_of(decision, history)
            if len(copies.references) == known_before:
                return contents
            del contents
        del decision  # Freed before the next run, since a data set's are large.
        driver.results.clear()
        context = BuildContext(study, driver, copies, context.unlisted)
