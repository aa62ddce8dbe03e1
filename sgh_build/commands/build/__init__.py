"""`build`."""

from dataclasses import dataclass
from pathlib import Path

from sgh_build.base.files.writing import discard_leftovers
from sgh_build.base.options import Options
from sgh_build.commands.build.contents import BuildContents, contents_of
from sgh_build.commands.build.publishing import check_output_folders, publish, settle
from sgh_build.commands.cache import building_alone, note_use
from sgh_build.gates import GateReport, write_pending
from sgh_build.gates.definition import gates_of
from sgh_build.gates.pending_file import keep_edited_page
from sgh_build.gates.rejected_images import keep_before_building
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.driver import Driver
from sgh_build.protocol.history.manifests import history_of
from sgh_build.study.loading import Study, load_study
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Lock


@dataclass(frozen=True)
class BuildResult:
    study: Study
    lock: Lock
    """Its `faults` lists the checks that the finals fail. With any, the build cannot be packaged."""
    gates: GateReport
    changed: bool
    """False if the lock and the build folder were already as they should be."""
    set_aside: list[Path]
    """Copies of the files that had been changed by hand, and that this build replaced."""

    @property
    def checks(self) -> CheckReport:
        return CheckReport.of_lock(self.lock)


def build(manifest: Path | str, options: Options | None = None) -> BuildResult:
    """Make or reuse everything that a manifest asks for, and write its lock and build folder.

    A rule that cannot be filled, a refused swap or a change to what is frozen raises `CheckFailed`, and
    leaves the last build in place.
    """
    options = options or Options()
    study = load_study(Path(manifest))
    project = study.project
    gates_of(study.manifest)  # A slip in the `gates` block should not wait for the end of the work.
    check_output_folders(study)
    with caching_driver(project.cache, options, project) as driver, building_alone(project, options.progress):
        settle(project)
        keep_before_building(project)
        contents = _contents(study, driver)
        check_output_folders(study)  # Again, since hours may have passed.
        published = publish(project, contents, driver)
        note_use(project, driver, changed=published.changed)
        for file in (project.settled_lock, project.pending_gates):
            discard_leftovers(file)
        set_aside = published.set_aside + keep_edited_page(project)
        gates = write_pending(project, study.manifest, contents.lock)
        return BuildResult(study, contents.lock, gates, published.changed, set_aside)


def _contents(study: Study, driver: Driver) -> BuildContents:
    """A run that finds new copies is repeated from the cache, since every later one will know of them."""
    history, known = history_of(study), KnownCopies.of(study)
    while True:
        known_before = len(known.references)
        contents = contents_of(BuildContext(study, driver, known), history)
        if len(known.references) == known_before:
            return contents
        driver.results.clear()
