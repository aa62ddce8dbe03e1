"""What differs on other people's machines: links, encodings and where one may write."""

import json
import ntpath
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import path_from
from sgh_build.gates.definition import BUILT_IN_GATES
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.checks.known_copies import KnownCopies, read_known_copies
from tests.projects import run, tables_project

CHECKOUT = Path(__file__).resolve().parents[1]


def python(*arguments, folder=None, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=folder, env=inherited | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, unpacked away from the checkout."""
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def test_the_source_needs_no_symlinks():
    assert not [
        path for name in ("sgh_build", "gates") for path in (CHECKOUT / name).rglob("*") if path.is_symlink()
    ]


def test_a_wheel_carries_the_gates(installed, tmp_path):
    manifest = tables_project(tmp_path, [{"id": "a"}])
    script = (
        "import pathlib, sys, sgh_build.gates.definition as gates, sgh_build.study.loading as loading\n"
        "manifest = loading.load_study(pathlib.Path(sys.argv[1])).manifest\n"
        "print(gates.__file__, *gates.gates_of(manifest), sep='\\n')"
    )
    source, *names = python("-c", script, manifest, folder=installed).splitlines()
    assert Path(source).is_relative_to(installed)
    assert names == list(BUILT_IN_GATES)


def test_compiled_loops_run_where_no_cache_can_be_written(installed, tmp_path):
    shutil.copytree(installed, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    sources = [
        path
        for path in tmp_path.rglob("*.py")
        if any(word in path.read_bytes() for word in (b"njit", b"@compiled"))
    ]
    # Unlike permissions, a file in the place of a folder stops root too.
    for blocked in {tmp_path / "home", *(path.with_name("__pycache__") for path in sources)}:
        blocked.touch()
    modules = [".".join(path.relative_to(tmp_path).with_suffix("").parts) for path in sources]
    script = (
        f"import numpy, {', '.join(modules)}\n"
        "lay_out = sgh_build.screens.windows.loops.lay_out\n"
        "print(lay_out.stats.cache_path, sgh_build.screens.windows.loops.compiled()(lambda n: n + 1)(1))"
    )
    home = str(tmp_path / "home")
    assert python("-c", script, folder=tmp_path, HOME=home, XDG_CACHE_HOME=home).split() == ["None", "2"]


@pytest.mark.parametrize(("encoding", "flags"), [("cp1252", []), ("ascii", ["--json"]), ("ascii", [])])
def test_redirected_output_loses_nothing_in_any_locale(tmp_path, encoding, flags):
    rule = {"filters": {"low": {"metric": "score", "max": 2}}}
    manifest = tables_project(tmp_path, [{"id": "胃 → é", "score": 1}], selection=rule)
    printed = python("-m", "sgh_build", "select", manifest, *flags, PYTHONIOENCODING=encoding)
    assert "胃 → é" in (json.loads(printed)["finals"][0]["id"] if flags else printed)
    assert printed.splitlines() == run("select", manifest, *flags).out.splitlines()


def test_known_copies_that_were_saved_as_utf_16_are_added_to(tmp_path):
    path = tmp_path / "KNOWN_COPIES.txt"
    path.write_bytes(f"{'a' * 64}  real/é.png".encode("utf-16"))
    KnownCopies(read_known_copies(path), path).add({"b" * 64: "real/胃.png"})
    assert read_known_copies(path) == {"a" * 64: "real/é.png", "b" * 64: "real/胃.png"}


def test_a_cached_file_that_windows_cannot_replace_is_kept_only_if_intact(tmp_path, monkeypatch):
    def in_use(*_):
        raise PermissionError(13, "Access is denied")

    store = Store(tmp_path)
    digest = store.add(b"pixels")
    monkeypatch.setattr(Path, "replace", in_use)
    assert store.add(b"pixels") == digest
    store.file(digest).write_bytes(b"damaged")
    with pytest.raises(BadInput, match="Access is denied"):
        store.add(b"pixels")


def test_a_path_on_another_drive_stays_absolute(tmp_path, monkeypatch):
    assert path_from(tmp_path / "study", tmp_path / "real") == "../real"
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/real", "C:/study"))
    assert path_from(tmp_path / "study", tmp_path / "real") == (tmp_path / "real").as_posix()
