"""Telling, without running a stage, that a new build would equal the last one.

A build leaves a stamp in the cache: the digest of its lock, and of all that it depended on and the lock does
not record exactly. The rest is compared with the lock. In any doubt the stages run.
"""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from sgh_build.base.errors import SghError
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.reading import read_bytes
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.commands.build.contents import library_versions
from sgh_build.commands.build.publishing import holds_outputs
from sgh_build.commands.cache import STAMP_SUFFIX
from sgh_build.parts.declaration import MODEL_LIBRARIES, Part
from sgh_build.pipeline.caching_driver import CachingDriver, caching_driver
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.library_versions import installed_version, versions
from sgh_build.protocol.history.manifests import history_of
from sgh_build.report import REPORT, WORDING
from sgh_build.slides.companions import missing_companions
from sgh_build.study import catalog
from sgh_build.study.loading import Study
from sgh_build.study.records.history import History
from sgh_build.study.records.lock import MAX_RECORD_BYTES, Lock, parse_lock


class BuildStamp:
    """The stamp of a study as it is now. Make it before the stages, since files can change while they run."""

    def __init__(self, context: BuildContext, driver: CachingDriver, history: History | None) -> None:
        study = context.study
        self._context, self._driver = context, driver
        self._state = [
            str(study.project.manifest.absolute()),
            study.setups.file.layers.data,  # As written, since a report shows 0.50 otherwise than 0.5.
            study.manifest.model_dump(mode="json"),
            asdict(study.origins),
            study.table_digests,
            # A sweep's records find their files on the disk.
            [
                (row.id, row.file, row.label_map, row.overlaid, row.donors)
                for row in study.candidates.values()
            ],
            history and history.model_dump(mode="json"),
            context.unlisted_files(),
            [(name, missing_companions(study.path(name))) for name in context.unlisted_images()],
            context.unscreened_references(),
            versions(MODEL_LIBRARIES),
            [REPORT.version, WORDING],
        ]

    def save(self, lock_sha256: str) -> None:
        """Note that this state, with the copies that are known by now, gave the lock with that digest."""
        write_atomic(_stamp_file(self._context.study.project), self._text(lock_sha256))

    def unchanged_lock(self) -> Lock | None:
        """Return the project's lock if a build would write it again, and its build folder is whole."""
        project = self._context.study.project
        with suppress(SghError, OSError):  # The stages will meet the error too, and say more of it.
            saved = _stamp_file(project).read_bytes()
            data = read_bytes(project.settled_lock, limit=MAX_RECORD_BYTES)
            if saved == self._text(digest_bytes(data)) and not project.staging.exists():
                lock = parse_lock(data, str(project.settled_lock))
                return lock if self._has_files_of(lock) and self._has_parts_of(lock) else None
        return None

    def _text(self, lock_sha256: str) -> bytes:
        copies = sorted(self._context.known_copies.references.items())
        return digest_bytes(json.dumps([self._state, copies, lock_sha256]).encode()).encode()

    def _has_files_of(self, lock: Lock) -> bool:
        study, driver, inputs = self._context.study, self._driver, lock.inputs.files
        found = driver.digests(study.path_texts(inputs))
        return found == list(inputs.values()) and holds_outputs(study.project, lock.outputs, driver)

    def _has_parts_of(self, lock: Lock) -> bool:
        """Whether each part has the version, parameters, models and libraries on record."""
        study, driver = self._context.study, self._driver
        context = BuildContext(study, driver)
        recorded = {}
        for label, record in lock.steps.items():
            if record.kind != "part":
                continue
            about, _, name = label.rpartition(": ")[0].partition(" ")
            if about == "arm":
                context.generator(name, study.setups.grids[name][0].setup)
            elif part := next((part for part in catalog.parts(Part) if part.name == record.name), None):
                context.configured(part)
            else:  # One that no manifest can name has neither settings nor models.
                continue
            recorded[label] = record
        found, driver.results = driver.results, {}
        return (
            found == recorded
            and library_versions(context) == lock.versions
            and all(
                installed_version(part.distribution) == part.version for part in lock.outside_parts.values()
            )
        )


def unchanged_lock(study: Study, options: Options) -> Lock | None:
    """Return a study's lock if `build` is known to change nothing, and otherwise None. No stage runs."""
    project = study.project
    if _stamp_file(project).exists():
        with suppress(SghError), caching_driver(project.cache, options, project) as driver:
            context = BuildContext(study, driver, KnownCopies.of(study))
            return BuildStamp(context, driver, history_of(study)).unchanged_lock()
    return None


def _stamp_file(project: Project) -> Path:
    return project.cache / (project.manifest.name + STAMP_SUFFIX)
