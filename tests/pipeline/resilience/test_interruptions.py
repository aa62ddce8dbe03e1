"""Commands that are killed, interrupted or starved of space. In all, they are killed at 100 seeded points."""

import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import sgh_build
from sgh_build.base.project import Project
from tests.pipeline.resilience.victim import run_victim
from tests.projects import copy_of, edit_manifest, run, snapshot
from tests.signing import add_signer, make_key, sign_everything, sign_gates

SWAP = {"slot": 2, "out": "calm-1", "in": "calm-2", "reason": "Too regular."}
OURS = (".sgh-cache", "build", "study.lock.json", "PENDING_HUMAN_GATES.md")


def points(changes, count):
    return random.Random(0).sample(range(1, changes + 1), count)


def visible(folder, skip=(".sgh-cache",)):
    return {name: data for name, data in snapshot(folder, skip).items() if ".sgh-partial-" not in name}


def the_build(manifest):
    project = Project(manifest)
    return project.lock.read_bytes(), snapshot(project.build)


def results(manifest):
    return {path.name: path.stat().st_ino for path in manifest.parent.glob(".sgh-cache/results/bundle-*")}


@pytest.fixture
def trial(tmp_path):
    """Gives a fresh copy of a project each time."""

    def fresh(manifest):
        shutil.rmtree(tmp_path / "trial", ignore_errors=True)
        return copy_of(manifest, tmp_path / "trial")

    return fresh


@pytest.fixture
def swapping(built, tmp_path):
    """A signed build whose manifest has since gained a swap."""
    sign_everything(built, tmp_path / "keys")
    edit_manifest(built, lambda data: data.update(swaps=[SWAP]))
    return built


def check_build_survives(swapping, trial, stops):
    whole = trial(swapping)
    code, changes, _ = run_victim(["build", whole], whole.parent)
    assert code == 0
    old, new, finished = the_build(swapping), the_build(whole), snapshot(whole.parent)
    outcomes = []
    # The last three save the files' digests, which a run does only if they are a few seconds old.
    for settings in stops(changes - 3):
        manifest = trial(swapping)
        code, _, shown = run_victim(["build", manifest], manifest.parent, **settings)
        assert "Traceback" not in shown
        assert the_build(manifest) in (old, new)
        assert visible(manifest.parent, OURS) == visible(swapping.parent, OURS)
        outcomes.append((code, the_build(manifest) == new, shown))
        done = results(manifest)
        assert run("build", manifest).code == 0
        assert snapshot(manifest.parent) == finished
        assert results(manifest).items() >= done.items(), "finished work was redone"
    return outcomes


def test_build_killed(swapping, trial):
    outcomes = check_build_survives(
        swapping, trial, lambda changes: [{"stop_at": point} for point in points(changes, 82)]
    )
    assert {(code, is_new) for code, is_new, _ in outcomes} == {
        (-signal.SIGKILL, False),
        (-signal.SIGKILL, True),
    }


def test_build_interrupted(swapping, trial):
    stops = lambda changes: [{"stop_at": point, "how": signal.SIGINT} for point in points(changes, 4)]  # noqa: E731
    for code, _, shown in check_build_survives(swapping, trial, stops):
        assert code == 130
        assert "Finished work is kept" in shown


def test_build_out_of_space(swapping, trial):
    for code, is_new, shown in check_build_survives(
        swapping, trial, lambda _: [{"largest_file": size} for size in (100, 50_000)]
    ):
        assert (code, is_new) == (2, False)
        assert "free space" in shown


def test_two_builds_at_once(swapping, trial):
    whole = trial(swapping)
    assert run("build", whole).code == 0
    with ThreadPoolExecutor(2) as pool:
        codes = [
            outcome[0]
            for outcome in pool.map(lambda _: run_victim(["build", swapping], swapping.parent), range(2))
        ]
    assert codes == [0, 0]
    assert snapshot(swapping.parent) == snapshot(whole.parent)


def test_package_killed_or_out_of_space(built, trial, tmp_path):
    sign_everything(built, tmp_path / "keys")
    whole = trial(built)
    code, changes, _ = run_victim(["package", whole, "-o", whole.with_name("out.zip")], whole.parent)
    assert code == 0
    finished = visible(whole.parent)
    for settings in [*({"stop_at": point} for point in points(changes, 6)), {"largest_file": 400_000}]:
        manifest = trial(built)
        package = manifest.with_name("out.zip")
        assert run_victim(["package", manifest, "-o", package], manifest.parent, **settings)[0] in (
            -signal.SIGKILL,
            2,
        )
        assert visible(built.parent).items() <= visible(manifest.parent).items() <= finished.items()
        sgh_build.write_package(manifest, package)
        assert visible(manifest.parent) == finished
        assert not list(manifest.parent.glob(".sgh-partial-*"))


def test_sign_killed(built, trial, tmp_path):
    key = make_key(tmp_path / "keys")
    add_signer(built, key)
    sign_gates(built, key, ["disease-truth"])
    typed = "approve\n\n" * 4 + "clinical-review\n"

    def sign(manifest, **settings):
        return run_victim(
            ["sign", manifest, "clinical-review", "--key", key.private],
            manifest.parent,
            typed=typed,
            **settings,
        )

    code, changes, shown = sign(trial(built))
    assert code == 0, shown
    for point in points(changes, 10):
        manifest = trial(built)
        assert sign(manifest, stop_at=point)[0] == -signal.SIGKILL
        assert visible(built.parent / "gates").items() <= visible(manifest.parent / "gates").items()
        audit = sgh_build.verify_project(manifest, depth="quick")
        assert audit.passed
        waiting = [item.slot for item in audit.gates.gates[0].items if item.state != "signed"]
        sign_gates(manifest, key, ["clinical-review"], slots=waiting)
        assert "2 of 6 gates signed" in sgh_build.verify_project(manifest, depth="quick").verdict


def test_amend_killed(built, trial):
    assert run("freeze", built).code == 0
    edit_manifest(built, lambda data: data["selection"]["constraints"].pop("alike"))
    whole = trial(built)
    code, changes, _ = run_victim(["amend", whole, "--reason", "Needless."], whole.parent)
    assert code == 0
    finished = visible(whole.parent)
    for point in points(changes, 2):
        manifest = trial(built)
        assert (
            run_victim(["amend", manifest, "--reason", "Needless."], manifest.parent, stop_at=point)[0]
            == -signal.SIGKILL
        )
        assert visible(manifest.parent) in (visible(built.parent), finished)
        run("amend", manifest, "--reason", "Needless.")
        assert visible(manifest.parent) == finished
