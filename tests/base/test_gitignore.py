"""What git itself makes of the `.gitignore` files that are written."""

import pytest

from sgh_build.base.files.writing import keep_out_of_git
from sgh_build.pipeline.cache_store import Store
from tests.base.support import staged
from tests.projects import run, save, texture


def test_a_new_folder_is_passed_over_whole(tmp_path):
    keep_out_of_git(tmp_path / "new", ["a.png"])
    (tmp_path / "new/b.png").touch()
    assert staged(tmp_path) == set()


def test_in_a_users_folder_exactly_the_named_files_are_passed_over(tmp_path):
    ours = ["a[1].png", "*.png", "#b.png", "!c.png", "d?.png", "e ", "f\\g.png", "h\ni.png", "é.png"]
    theirs = ["a1.png", "mine.png", "dx.png", "e", "sub/é.png"]
    (tmp_path / "sub").mkdir()
    keep_out_of_git(tmp_path, ours)
    for name in (*ours, *theirs, ".sgh-partial-0"):
        (tmp_path / name).touch()
    assert staged(tmp_path) == {".gitignore", *theirs}


@pytest.mark.parametrize("theirs", [b"*.log", b"*\n!*.png\n", b"/a.png\r\n!a.*\r\n"])
def test_a_users_gitignore_is_added_to_once(tmp_path, theirs):
    (tmp_path / ".gitignore").write_bytes(theirs)
    (tmp_path / "a.png").touch()
    keep_out_of_git(tmp_path, ["a.png"])
    once = (tmp_path / ".gitignore").read_bytes()
    keep_out_of_git(tmp_path, ["a.png"])
    assert (tmp_path / ".gitignore").read_bytes() == once
    assert once.splitlines()[: len(theirs.splitlines())] == theirs.splitlines()
    assert "a.png" not in staged(tmp_path)


def test_a_store_in_a_temporary_folder_keeps_itself_out(tmp_path):
    Store(tmp_path).add(b"pixels")
    assert staged(tmp_path) == {".gitignore"}


@pytest.fixture
def overlay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "a.png", texture(0, 96, 96))
    return lambda to: run("measure", "a.png", "--um-per-px", 0.5, "--metric", "detail", "--overlay", to)


def test_overlays_stay_out_of_git_and_hide_nothing(tmp_path, overlay):
    (tmp_path / "mine.overlay.png").touch()
    assert [overlay(to).code for to in (".", "seen", ".", "seen")] == [0] * 4
    assert len(list(tmp_path.rglob("a.overlay.png"))) == 2
    assert staged(tmp_path) == {".gitignore", "a.png", "mine.overlay.png"}


def test_an_overlay_never_replaces_a_users_picture(tmp_path, overlay):
    save(tmp_path / "a.overlay.png", texture(1, 96, 96), dpi=(50800, 50800))
    before = (tmp_path / "a.overlay.png").read_bytes()
    result = overlay(".")
    assert result.code == 2
    assert "a.overlay.png: an overlay would replace this file" in result.err
    assert (tmp_path / "a.overlay.png").read_bytes() == before
    assert not (tmp_path / ".gitignore").exists()
