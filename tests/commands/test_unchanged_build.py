"""A build is known to be unchanged without its stages, and never after any change that bears on it."""

import os
import shutil
from contextlib import contextmanager

import pytest

from sgh_build.base.options import Options
from sgh_build.commands import build as building
from sgh_build.commands.build import unchanged
from sgh_build.commands.build.unchanged import unchanged_lock
from sgh_build.commands.cache import trim_cache
from sgh_build.pipeline import library_versions
from sgh_build.pipeline.cache_store import FILES, RESULTS
from sgh_build.pipeline.context import Identify
from sgh_build.protocol.freezing import freeze
from sgh_build.study.loading import load_study
from tests.projects import copy_of, edit_manifest, read_table, snapshot, write_table

REFERENCE = "real/calm-0.png"


@pytest.fixture(scope="module")
def stamped(built_once, tmp_path_factory):
    manifest = copy_of(built_once, tmp_path_factory.mktemp("stamped") / "project")
    edit_manifest(manifest, lambda data: data.update(reference_folders=[REFERENCE.partition("/")[0]]))
    building.build(manifest)
    return manifest


def current(manifest):
    return unchanged_lock(load_study(manifest), Options(jobs=1))


@contextmanager
def restored(folder):
    """The stamp holds for one folder, so each change is made there, and taken back."""
    before = snapshot(folder, skip=(FILES, RESULTS))
    yield
    after = snapshot(folder, skip=(FILES, RESULTS))
    for name in after.keys() - before.keys():
        (folder / name).unlink()
    for name, data in before.items():
        if after.get(name) != data:
            (folder / name).write_bytes(data)


def replace(name, old, new):
    def change(root, _):
        path = root / name
        status, data = path.stat(), path.read_bytes()
        assert old in data
        path.write_bytes(data.replace(old, new, 1))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    return change


def write(name, data=b"x"):
    return lambda root, _: (root / name).write_bytes(data)


def delete(name):
    return lambda root, _: (root / name).unlink()


def edit_first_row(name, **cells):
    def change(root, _):
        first, *others = read_table(root / name)
        write_table(root / name, [first | cells, *others])

    return change


def other_record(**keys):
    def change(_, patch):
        run = Identify.run
        patch.setattr(Identify, "run", lambda step, store: run(step, store).model_copy(update=keys))

    return change


def other_version(library):
    def change(_, patch):
        real = library_versions.installed_version
        patch.setattr(
            library_versions, "installed_version", lambda name: "0" if name == library else real(name)
        )

    return change


CHANGES = {
    "the manifest": replace("study.yaml", b"count: 2", b"count: 1"),
    "how a bound is written": replace("study.yaml", b"below: 0.9", b"below: 0.90"),
    "a candidate's row": edit_first_row("candidates.csv", notes="New."),
    "a reference's row": edit_first_row("references.csv", slide="Another"),
    "a freeze": lambda root, _: freeze(root / "study.yaml"),
    "a known copy": write("KNOWN_COPIES.txt", b"0" * 64 + b"  a reference\n"),
    "a candidate, in the same size and time": replace("made/calm-4.png", b"IEND", b"IENd"),
    "a reference, in the same size and time": replace(REFERENCE, b"IEND", b"IENd"),
    "a candidate deleted": delete("made/calm-4.png"),
    "a new reference": lambda root, _: shutil.copy(root / REFERENCE, (root / REFERENCE).with_stem("new")),
    "an archive among the references": write(REFERENCE + ".zip"),
    "an output": replace("build/study/SELECTION.md", b"a", b"b"),
    "an output deleted": delete("build/study/metadata.csv"),
    "a file added to the build": write("build/study/mine.txt"),
    "the sums": write("build/study/SHA256SUMS"),
    "the lock": replace("study.lock.json", b'"outcome": "passed"', b'"outcome": "failed"'),
    "the lock deleted": delete("study.lock.json"),
    "the stamp": write(".sgh-cache/study.yaml.built"),
    "a model": other_record(models={"encoder": "another"}),
    "a part's version": other_record(version=99),
    "a core library": other_version("numpy"),
    "a library of models": other_version("torch"),
    "the release": lambda _, patch: patch.setattr(library_versions, "__version__", "99"),
    "the report's wording": lambda _, patch: patch.setattr(unchanged, "WORDING", 99),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_goes_unseen(stamped, change):
    assert current(stamped)
    with restored(stamped.parent), pytest.MonkeyPatch.context() as patch:
        CHANGES[change](stamped.parent, patch)
        assert current(stamped) is None


def test_an_unchanged_build_runs_no_stage_and_still_writes_the_gates_page(stamped, monkeypatch):
    monkeypatch.delattr(building, "contents_of")
    (page := stamped.with_name("PENDING_HUMAN_GATES.md")).unlink()
    stamped.write_text(stamped.read_text() + "# A comment changes nothing.\n")
    result = building.build(stamped)
    assert (result.changed, len(result.lock.finals), page.exists()) == (False, 4, True)


def test_a_table_that_changes_during_a_build_is_built_next_time(stamped, monkeypatch):
    def edited_meanwhile(*arguments):
        CHANGES["a candidate's row"](stamped.parent, None)
        return contents_of(*arguments)

    contents_of = building.contents_of
    monkeypatch.setattr(building, "contents_of", edited_meanwhile)
    with restored(stamped.parent):
        CHANGES["the stamp"](stamped.parent, None)
        building.build(stamped)
        assert current(stamped) is None


def test_clearing_the_cache_makes_the_next_build_run(stamped):
    assert current(stamped)
    trim_cache(stamped, remove="unused")
    assert current(stamped)
    trim_cache(stamped, remove="all")
    assert current(stamped) is None
