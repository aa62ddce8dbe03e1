import os
import shutil
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

import sgh_build
from sgh_build.study import catalog
from tests.commands.verify.tampering import Forger
from tests.projects import edit_manifest, load, run, save, small_project, snapshot
from tests.signing import sign_everything


def checked(manifest, *flags):
    result = run("verify", manifest, "--json", *flags)
    assert result.code == 0, result.text
    return {kind: {how: n for how, n in tally.items() if n} for kind, tally in result.json["checked"].items()}


def test_the_summary_says_how_each_kind_was_checked(rich):
    quick, default, full = checked(rich, "--quick"), checked(rich), checked(rich, "--full")
    assert quick["finals"] == {"hashed": 5}
    assert default["finals"] == full["finals"] == {"regenerated": 1, "recomputed": 4}
    assert default["generated candidates"] == {"regenerated": 1, "hashed": 1}
    assert default["candidate files"] == {"recomputed": 4, "hashed": 6}
    assert default["values"]["declared"] == full["values"]["declared"] == 10
    assert not any("hashed" in tally for tally in full.values())


def test_the_verdict_tells_a_sound_build_from_an_approved_one(built, tmp_path):
    assert "0 of 6 gates signed" in sgh_build.verify_project(built, depth="quick").verdict
    key = sign_everything(built, tmp_path / "keys")
    own, theirs = (
        run("verify", built, "--quick"),
        run("verify", built, "--quick", "--signers", built.parent / "gates/allowed_signers"),
    )
    assert "author's" in own.out.splitlines()[-1]
    assert "auditor's" in theirs.out.splitlines()[-1]
    assert key.fingerprint in own.out


def test_it_reads_no_cache_and_writes_nothing(forger):
    shutil.rmtree(forger.root / ".sgh-cache")
    (forger.root / ".sgh-cache").write_text("not even a folder")
    before, times = (
        snapshot(forger.root, skip=()),
        {path: path.stat().st_mtime_ns for path in (forger.root, *forger.root.rglob("*"))},
    )
    assert run("verify", forger.manifest, "--full", "--jobs", 3).code == 0
    assert snapshot(forger.root, skip=()) == before
    assert {path: path.stat().st_mtime_ns for path in times} == times


def test_one_run_names_every_fault(forger):
    forger.repaint("build/study/images/slot-01.png")
    (forger.build / "metadata.csv").unlink()
    (forger.build / "extra.txt").write_text("x")
    forger.repaint("real/inflamed-2.png")
    paths = {fault["path"] for fault in run("verify", forger.manifest, "--json").json["faults"]}
    assert paths >= {
        "build/study/images/slot-01.png",
        "build/study/metadata.csv",
        "build/study/extra.txt",
        "real/inflamed-2.png",
    }


def test_a_project_that_crossed_systems_still_verifies(tmp_path):
    manifest = small_project(tmp_path)
    forger = Forger(manifest)
    (tmp_path / "real").rename(tmp_path / "réel")
    forger.edit_rows(
        "references.csv",
        lambda rows: [row.update(file=row["file"].replace("real/", "réel\\")) for row in rows],
    )
    assert run("build", manifest).code == 0
    (tmp_path / "réel").rename(tmp_path / unicodedata.normalize("NFD", "réel"))
    for path in (manifest, forger.lock, tmp_path / "candidates.csv", forger.build / "SHA256SUMS"):
        path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    for clutter in (".DS_Store", "images/._slot-01.png", "images/Thumbs.db"):
        (forger.build / clutter).write_text("clutter")
    manifest.write_bytes(b"# A remark.\r\n" + manifest.read_bytes())
    assert run("verify", manifest).code == 0


def test_a_difference_inside_the_tolerance_is_a_fault_only_if_it_changes_the_selection(forger):
    label = "candidate inflamed-1: tone"
    true = forger.read_lock()["steps"][label]["values"]["pale_fraction"]
    near = round(true - catalog.find_metric("pale_fraction")[1].tolerance, 6)
    assert near < true
    forger.build_with_doctored_cache(label, "pale_fraction", near)
    assert "Within the tolerance" in run("verify", forger.manifest, "--json").json["notes"][0]
    assert run("verify", forger.manifest).code == 0

    tight = {"metric": "pale_fraction", "max": near, "categories": ["inflamed"]}
    edit_manifest(forger.manifest, lambda data: data["selection"]["filters"].update(tight=tight))
    assert run("build", forger.manifest).code == 0
    [fault] = run("verify", forger.manifest, "--json").json["faults"]
    assert "enough to change the selection: slot 4 (inflamed-1)" in fault["problem"]


def test_a_failure_names_the_library_versions_that_differ(forger):
    forger.edit_lock(lambda lock: lock["versions"].update(numpy="1.0.0"))
    assert run("verify", forger.manifest, "--quick").code == 0
    save(forger.root / "made/calm-0.png", load(forger.root / "made/calm-0.png")[::-1])
    assert "made with numpy 1.0.0" in run("verify", forger.manifest, "--quick").out


def test_it_verifies_without_avx_512(rich):
    wide = [name for name in __cpu_dispatch__ if name.startswith("AVX512") or name == "X86_V4"]
    if not wide:
        pytest.skip("this NumPy has no AVX-512 code")
    switches = {
        "NPY_DISABLE_CPU_FEATURES": " ".join(wide),
        "OPENCV_CPU_DISABLE": "AVX512-SKX",
        "FAISS_OPT_LEVEL": "generic",
    }
    command = [sys.executable, "-m", "sgh_build", "verify", rich, "--full", "--jobs", "1"]
    done = subprocess.run(command, env=os.environ | switches, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_a_build_there_is_nothing_to_verify(tmp_path):
    result = run("verify", small_project(tmp_path))
    assert result.code == 2
    assert "no build yet" in result.err


@pytest.mark.parametrize(("scikit_learn", "code"), [(None, 1), ("0.1", 4)])
def test_a_fit_that_flatters_only_the_candidates_never_passes(tmp_path, scikit_learn, code):
    forger = Forger(small_project(tmp_path, selection={"rank": [{"by": "envelope_d", "order": "ascending"}]}))
    forger.edit_rows("references.csv", lambda rows: [row.update(split="train") for row in rows])
    assert run("build", forger.manifest).code == run("verify", forger.manifest).code == 0

    def flatter(result):
        result["fit"]["covariance"] = (100 * np.array(result["fit"]["covariance"])).tolist()

    forger.build_on_a_lying_cache("category calm: envelope", flatter)
    if scikit_learn:
        forger.edit_lock(lambda lock: lock["versions"].update({"scikit-learn": scikit_learn}))
    result = run("verify", forger.manifest)
    assert (result.code, "by a new fit on the same references, envelope_d is" in result.out) == (code, True)


def test_hundreds_of_faults_are_printed_in_short_and_hide_no_other_kind(built):
    for number in range(300):
        (built.parent / f"build/study/extra-{number}.txt").touch()
    (built.parent / "real/calm-0.png").unlink()
    printed = run("verify", built, "--quick").out
    assert printed.count("extra-") < 50
    assert "real/calm-0.png: missing" in printed
    assert "FAILED with 301 faults" in printed
    assert len(run("verify", built, "--quick", "--json").json["faults"]) == 301
