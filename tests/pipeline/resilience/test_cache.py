import hashlib
import shutil

import pytest

import sgh_build
from sgh_build.base.project import Project
from sgh_build.commands.cache import building_alone
from tests.base.support import staged
from tests.projects import edit_manifest, run, snapshot


def sizes(manifest, *flags):
    report = run("cache", manifest, "--json", *flags).json
    return report["in_use"], report["unused"], report["freed"]


def test_trimming_keeps_what_the_last_build_drew_on(built):
    assert sizes(built)[1] == 0
    edit_manifest(
        built, lambda data: data.update(swaps=[{"slot": 2, "out": "calm-1", "in": "calm-2", "reason": "So."}])
    )
    assert run("build", built).code == run("build", built).code == 0
    in_use, unused, _ = sizes(built)
    assert unused > 0
    assert sizes(built, "--trim") == (in_use, 0, unused)

    edit_manifest(built, lambda data: data["swaps"][0].update({"in": "calm-3"}))
    stages = set()
    sgh_build.build(built, sgh_build.Options(progress=lambda title, *_: stages.add(title)))
    assert not stages & {
        "Reading references",
        "Measuring candidates",
        "Describing references",
        "Indexing references",
    }


def test_clearing_touches_nothing_else(built):
    before = snapshot(built.parent)
    assert sizes(built, "--clear")[:2] == (0, 0)
    assert snapshot(built.parent) == before
    assert not sgh_build.build(built).changed


def test_a_cache_is_not_trimmed_under_a_running_build(built):
    with building_alone(Project(built), None):
        assert "a build is using this cache" in run("cache", built, "--clear").err


@pytest.mark.parametrize("link", [".sgh-cache", ".sgh-cache/files", ".sgh-cache/results"])
def test_nobodys_files_are_deleted_through_a_link(built, tmp_path, link):
    elsewhere = (built.parent / link).rename(tmp_path / "elsewhere")
    (built.parent / link).symlink_to(elsewhere)
    cache, sums = built.with_name(".sgh-cache"), hashlib.sha256(b"mine").hexdigest()
    theirs = [cache / folder / name for folder in ("files", "results") for name in ("thesis.txt", sums)]
    for path in theirs:
        path.write_bytes(b"mine")
    (cache / "files/folder").mkdir()
    assert sizes(built, "--trim")[2] == 0
    assert sizes(built, "--clear")[2] > 0
    assert {path for path in cache.glob("*/*") if path.is_file()} == set(theirs)


def test_a_folder_behind_the_link_is_not_hidden_from_git_or_backups(built, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / ".gitignore").write_text("*.log\n")
    (elsewhere / "thesis.txt").touch()
    shutil.rmtree(cache := built.with_name(".sgh-cache"))
    cache.symlink_to(elsewhere)
    assert run("build", built).code == 0
    assert (elsewhere / ".gitignore").read_text().startswith("*.log\n")
    assert not (elsewhere / "CACHEDIR.TAG").exists()
    assert "thesis.txt" in (names := staged(elsewhere))
    assert not [name for name in names if "/" in name]
