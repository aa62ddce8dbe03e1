"""Replacing a folder loses nothing and shows git no real pixel, wherever it is stopped."""

import itertools
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import sgh_build
from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.writing import output_folder
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.commands.build.publishing import check_output_folders, publish
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.study.records.lock import read_lock
from tests.base.support import staged
from tests.projects import edit_manifest, run, snapshot


@pytest.fixture
def states(tmp_path_factory, monkeypatch):
    """Gives copies of a folder as a kill would have left it, before each change that `work` makes."""

    def record(folder, work):
        copies, root = [], tmp_path_factory.mktemp("states")

        def after_a_copy(change):
            def changed(*arguments, **options):
                copy = root / str(len(copies))
                copies.append(shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".sgh-cache")))
                return change(*arguments, **options)

            return changed

        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, name, after_a_copy(getattr(os, name)))
            work()
        return copies

    return record


def write_review(folder, page):
    with output_folder(Project(folder / "study.yaml"), folder / "review", "review") as output:
        if page is None:
            raise KeyboardInterrupt
        output.add("page", page)


def test_a_killed_review_leaves_a_whole_folder_to_the_next_command(tmp_path, states):
    write_review(tmp_path, b"old")
    left = states(tmp_path, lambda: write_review(tmp_path, b"new"))
    assert any(not (state / "review").exists() for state in left)
    for state in left:
        assert {(state / name).read_bytes() for name in staged(state)} <= {b"*\n"}
        with pytest.raises(KeyboardInterrupt):
            write_review(state, None)
        assert (state / "review/page").read_bytes() in (b"old", b"new")


def fail_renames(monkeypatch, numbers, error):
    rename, count = Path.rename, itertools.count(1)

    def failing(source, target):
        if next(count) in numbers:
            raise error
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)


def test_an_interrupt_between_the_two_renames_leaves_the_new_folder(tmp_path, monkeypatch):
    write_review(tmp_path, b"old")
    fail_renames(monkeypatch, {2}, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        write_review(tmp_path, b"new")
    assert [path.name for path in tmp_path.iterdir()] == ["review"]
    assert (tmp_path / "review/page").read_bytes() == b"new"


def test_a_rename_that_is_denied_deletes_neither_folder(tmp_path, monkeypatch):
    write_review(tmp_path, b"old")
    fail_renames(monkeypatch, {2, 3}, PermissionError(13, "Permission denied"))
    with pytest.raises(BadInput, match="review: cannot be replaced"):
        write_review(tmp_path, b"new")
    assert {b"old", b"new"} <= set(snapshot(tmp_path).values())


@pytest.fixture
def publish_real(built_once, tmp_path):
    """Publishes a build of three files, of which one is real, in an empty project."""
    project, lock = Project(tmp_path / "study.yaml"), read_lock(Project(built_once))

    def publish_real(pixels):
        files = {"real/a.png": pixels, "real/.gitignore": b"*\n", "SELECTION.json": b"{}"}
        outputs = {name: digest_bytes(data) for name, data in files.items()}
        contents = SimpleNamespace(files=files, lock=lock.model_copy(update={"outputs": outputs}))
        check_output_folders(SimpleNamespace(project=project, tables=[], image_files=set, path_texts=list))
        with caching_driver(project.cache, Options(jobs=1)) as driver:
            return publish(project, contents, driver)

    return publish_real


def test_git_sees_nothing_real_wherever_a_build_is_killed(tmp_path, publish_real, states):
    publish_real(b"old real pixels")
    assert "real/" not in (tmp_path / "build/study/SHA256SUMS").read_text()
    left = states(tmp_path, lambda: publish_real(b"new real pixels"))
    assert any(list(state.glob("build/.*/previous/real/a.png")) for state in left)
    for state in left:
        assert not [name for name in staged(state) if (state / name).read_bytes().endswith(b"real pixels")]


def test_real_pictures_are_made_again_in_a_clone_and_stale_ones_do_not_stop_a_build(tmp_path, publish_real):
    publish_real(b"tissue")
    shutil.rmtree(real := tmp_path / "build/study/real")
    assert publish_real(b"tissue").set_aside == []
    (real / "a.png").rename(real / "of another commit.png")
    assert [path.read_bytes() for path in publish_real(b"tissue").set_aside] == [b"tissue"]
    assert set(snapshot(real)) == {".gitignore", "a.png"}


def test_files_that_were_edited_by_hand_are_set_aside_out_of_git(built):
    folder = built.parent / "build/study"
    whole = snapshot(folder)
    copies = []
    for edit in (b"my first notes", b"my later notes"):
        for name in ("SELECTION.md", "SHA256SUMS", "images/slot-01.png"):
            (folder / name).write_bytes(edit)
        copies += sgh_build.build(built).set_aside
        assert snapshot(folder) == whole
    assert [path.read_bytes() for path in copies] == [b"my first notes"] * 3 + [b"my later notes"] * 3
    assert copies[0].match("private/set-aside/build/study/SELECTION.*.md")
    assert not [name for name in staged(built.parent) if "set-aside" in name]
    assert run("verify", built, "--quick").code == 0


@pytest.mark.parametrize("has_lock", [True, False])
def test_an_ordinary_rebuild_sets_nothing_aside(built, has_lock):
    if not has_lock:
        Project(built).lock.unlink()
    swap = {"slot": 2, "out": "calm-1", "in": "calm-2", "reason": "Too regular."}
    edit_manifest(built, lambda data: data.update(swaps=[swap]))
    # Only the lock can vouch for `real/`, which the sums leave out.
    assert [copy for copy in sgh_build.build(built).set_aside if has_lock or "real" not in copy.parts] == []


def test_notes_on_the_page_of_pending_gates_are_set_aside(built):
    page = Project(built).pending_gates
    written = page.read_bytes()
    for notes in (written + b"Ask on Monday.\n", written.replace(b"open", b"asked", 1), b"My own list."):
        page.write_bytes(notes)
        assert [copy.read_bytes() for copy in sgh_build.build(built).set_aside] == [notes]
        assert page.read_bytes() == written
