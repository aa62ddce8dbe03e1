import os

import pytest

from sgh_build.base.files.writing import atomic_file, output_folder, write_atomic
from sgh_build.base.project import Project
from tests.base.support import refusal


def test_folders_are_made_and_permissions_are_the_usual_ones(tmp_path):
    write_atomic(tmp_path / "a/b/file", b"new")
    (tmp_path / "plain").touch()
    assert [path.read_bytes() for path in (tmp_path / "a/b").iterdir()] == [b"new"]
    assert (tmp_path / "a/b/file").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")

    def interrupted():
        with atomic_file(path) as handle:
            handle.write(b"half")
            handle.flush()
            assert path.read_bytes() == b"old"
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_only_a_file_is_ever_replaced(tmp_path, make):
    make(tmp_path / "taken")
    assert "taken: cannot be written" in refusal(write_atomic, tmp_path / "taken", b"new")
    assert [entry.name for entry in tmp_path.iterdir()] == ["taken"]


def test_an_output_folder_that_holds_only_clutter_counts_as_empty(tmp_path):
    write_atomic(tmp_path / "out/desktop.ini", b"")
    with output_folder(Project(tmp_path / "study.yaml"), tmp_path / "out", "review") as folder:
        folder.add("page.html", b"new")
    assert (tmp_path / "out/page.html").read_bytes() == b"new"
