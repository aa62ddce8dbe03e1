"""Single changes, each caught and named at the depth that the docs promise. Signatures are in tests/gates."""

import os
import shutil

import pytest
from PIL import PngImagePlugin

from sgh_build.base.files.png import encode_png
from tests.commands.verify.tampering import sha256
from tests.projects import edit_manifest, load, run, save, texture

FINAL = "build/study/images/slot-01.png"
GENERATED = "build/study/images/slot-05.png"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def in_manifest(change):
    return lambda f: edit_manifest(f.manifest, change)


def in_step(label, change):
    return lambda f: f.edit_lock(lambda lock: change(lock["steps"][label]))


def same_size_and_time(f):
    path = f.build / "metadata.csv"
    status = path.stat()
    f.replace("build/study/metadata.csv", "Calm tissue", "Palm tissue")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def to_crlf(f):
    path = f.build / "SELECTION.md"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def resave(name, **options):
    return lambda f: save(f.root / name, load(f.root / name), **options)


def covered(change):
    """A change to the first final's file, with its new digest put wherever the old one stood."""

    def forge(f):
        old = sha256((f.root / FINAL).read_bytes())
        change(f)
        f.replace_everywhere(old, sha256((f.root / FINAL).read_bytes()))

    return forge


def with_name_inside(f):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Patient", "S00x")
    resave(FINAL, pnginfo=notes, dpi=(50_800, 50_800))(f)


def loser(f):
    chosen = f.read_lock()["finals"][4]["id"]
    return next(name for name in ("drawn.gastritis_s1", "drawn.gastritis_s2") if name != chosen)


def hide_a_copy(f):
    save(f.root / "real/calm-0.png", load(f.root / "made/calm-0.png"))
    assert run("build", f.manifest).code == 1
    f.edit_lock(lambda lock: lock.update(faults=[]))


def hide_a_match(f):
    hide_a_copy(f)
    for name in ("windows", "regions"):
        in_step(f"final calm-0: {name}", lambda step: step.update(matches=[]))(f)
        f.edit_final(1, lambda final, name=name: final["screens"][name].update(matches=[]))


def behind_a_staged_copy(f):
    shutil.copytree(f.build, f.root / "build/.study.staging/next")
    shutil.copy(f.lock, f.root / "build/.study.staging/lock.json")
    f.repaint(FINAL)


def invent_a_source(f):
    def change(screen):
        screen["measured"]["values"]["layout_inheritance"] = 0.001
        screen["measured"]["details"]["references"] = {"invented.png": 0.001}

    in_step("final calm-0: layout", change)(f)
    f.edit_final(1, lambda final: change(final["screens"]["layout"]))


def drop_the_swap(manifest):
    del manifest["swaps"]


def to_training(rows):
    rows[3]["split"] = "train"


# Each: the change, the path that the fault names, and words of its problem.
CARELESS = {
    "an honest copy hidden in staging": (behind_a_staged_copy, ".study.staging", "interrupted build"),
    "one pixel": (lambda f: f.repaint(FINAL), FINAL, "The pixels differ"),
    "a final re-encoded": (resave(FINAL), FINAL, "re-encoded: the pixels are the same"),
    "two finals exchanged": (
        lambda f: f.exchange("images/slot-01.png", "images/slot-03.png"),
        "slot-03.png",
        "pixels differ",
    ),
    "a final deleted": (lambda f: (f.root / FINAL).unlink(), FINAL, "missing"),
    "a final cut short": (lambda f: os.truncate(f.root / FINAL, 900), FINAL, "can no longer be read"),
    "an extra file": (lambda f: append(f.build / "images/more.png", "x"), "images/more.png", "extra"),
    "a label, with size and time restored": (same_size_and_time, "metadata.csv", "changed"),
    "line ends converted": (to_crlf, "SELECTION.md", "Only its line ends differ"),
    "the sums deleted": (lambda f: (f.build / "SHA256SUMS").unlink(), "SHA256SUMS", "no such file"),
    "a sum that leads outside": (
        lambda f: append(f.build / "SHA256SUMS", f"{'0' * 64}  ../../x\n"),
        "SHA256SUMS",
        "leads outside",
    ),
    "a link that leads outside": (
        lambda f: (f.build / "link").symlink_to(f.manifest),
        "build/study",
        "leads outside",
    ),
    "the lock deleted": (lambda f: f.lock.unlink(), "study.lock.json", "no build"),
    "a key added to the lock": (
        lambda f: f.edit_lock(lambda data: data.update(approved=True)),
        "study.lock.json",
        "schema",
    ),
    "a bound": (
        in_manifest(lambda data: data["selection"]["filters"]["scored"].update(min=4)),
        "study.yaml",
        "scored.min is 3",
    ),
    "a label in the manifest": (
        in_manifest(lambda data: data["categories"]["calm"].update(label="Ill")),
        "study.yaml",
        "calm.label",
    ),
    "a declared value": (
        lambda f: f.edit_rows("candidates.csv", lambda rows: rows[2].update(score=6)),
        "candidates.csv",
        "cells differ",
    ),
    "a table deleted": (
        lambda f: (f.root / "references.csv").unlink(),
        "study.yaml",
        "references.csv: no such file",
    ),
    "a reference replaced": (
        lambda f: save(f.root / "real/calm-0.png", texture(5)),
        "real/calm-0.png",
        "pixels differ",
    ),
    "a reference re-encoded": (resave("real/calm-1.png", compress_level=1), "real/calm-1.png", "re-encoded"),
    "a losing candidate deleted": (
        lambda f: (f.root / "made/calm-3.png").unlink(),
        "made/calm-3.png",
        "missing",
    ),
}

RESEALED = {
    "a traced reference, with a tiny share": (invent_a_source, FINAL, "invented.png"),
    "one pixel": (lambda f: f.repaint(FINAL), FINAL, "pixels are not those on record"),
    "one pixel, with both digests": (
        lambda f: f.repaint(FINAL, cover=True),
        "made/calm-0.png",
        "pixel_sha256",
    ),
    "one pixel of an overlaid final": (lambda f: f.repaint(GENERATED, cover=True), GENERATED, "other pixels"),
    "two finals exchanged": (
        lambda f: f.exchange("images/slot-01.png", "images/slot-03.png"),
        "slot-03.png",
        "pixels",
    ),
    "a name inside a final": (covered(with_name_inside), FINAL, "tEXt"),
    "another scale in a final": (
        covered(lambda f: (f.root / FINAL).write_bytes(encode_png(load(f.root / FINAL), 0.25))),
        FINAL,
        "scale",
    ),
    "a label in the metadata": (
        lambda f: f.replace("build/study/metadata.csv", "Calm", "Ill"),
        "metadata.csv",
        "Ill tissue",
    ),
    "a label in the provenance": (
        lambda f: f.edit_final(1, lambda data: data.update(label="Ill")),
        "slot-01.json",
        'label is "Ill"',
    ),
    "a class in the provenance": (
        lambda f: f.edit_final(2, lambda data: data.update(provenance="bag")),
        "slot-02.json",
        "provenance",
    ),
    "a measured value": (
        lambda f: f.edit_final(1, lambda data: data["values"]["detail"].update(value=1)),
        "slot-01.json",
        "values.detail",
    ),
    "a declared value called measured": (
        lambda f: f.edit_final(1, lambda data: data["values"]["score"].update(origin="measured")),
        "slot-01.json",
        "origin",
    ),
    "a stale cache": (
        lambda f: f.build_with_doctored_cache("candidate calm-0: tone", "pale_fraction", 0.01),
        "made/calm-0.png",
        "pale_fraction is 0.01 on record",
    ),
    "a held-out value": (
        lambda f: f.build_with_doctored_cache("reference real/calm-3.png: tone", "pale_fraction", 0.4),
        "real/calm-3.png",
        "pale_fraction is 0.4",
    ),
    "a pairwise value": (
        lambda f: f.build_with_doctored_cache(
            "pair candidate calm-0 and candidate calm-4: similarity", "ssim", 0.5
        ),
        "calm-0.png",
        "ssim is 0.5",
    ),
    "a bound in the manifest": (
        in_manifest(lambda data: data["selection"]["filters"]["scored"].update(min=4)),
        "SELECTION.json",
        "value is 3",
    ),
    "a bound in the lock": (
        lambda f: f.edit_lock(lambda data: data["selection"]["limits"][0].update(value=0.9)),
        "study.lock.json",
        "limits[1].value",
    ),
    "a relaxation narrowed": (
        in_manifest(lambda data: data["relaxations"]["paler"].update(by=0.01)),
        "study.yaml",
        "does not admit",
    ),
    "a dropped relaxation": (
        lambda f: f.edit_final(2, lambda data: data.update(relaxation=None)),
        "slot-02.json",
        "relaxation is null",
    ),
    "a swap that is not in the manifest": (
        in_manifest(drop_the_swap),
        "study.lock.json",
        'finals[2].id is "calm-4"',
    ),
    "a reference replaced": (
        lambda f: save(f.root / "real/calm-0.png", texture(5)),
        "real/calm-0.png",
        "pixel_sha256",
    ),
    "a reference left out": (
        lambda f: f.edit_rows("references.csv", lambda rows: rows.pop(0)),
        "study.lock.json",
        "reference real/calm-0.png",
    ),
    "a held-out field moved to training": (
        lambda f: f.edit_rows("references.csv", to_training),
        "study.yaml",
        "refused",
    ),
    "a count in SELECTION.md": (
        lambda f: f.replace("build/study/SELECTION.md", " 12 ", " 13 "),
        "SELECTION.md",
        "13",
    ),
    "a count in SELECTION.json": (
        lambda f: f.edit_json(f.build / "SELECTION.json", lambda data: data["funnel"]["calm"].update(pool=9)),
        "SELECTION.json",
        "funnel.calm.pool is 9",
    ),
    "an extra file": (lambda f: append(f.build / "APPROVED.txt", "yes"), "APPROVED.txt", "extra"),
    "the provenance deleted": (lambda f: shutil.rmtree(f.build / "provenance"), "slot-04.json", "missing"),
    "a failed screen unlisted": (hide_a_copy, "study.lock.json", "Slot 1 (calm-0) fails the check 'copy'"),
    "a copy's matches erased": (hide_a_match, FINAL, "a copy of real/calm-0.png that is not on record"),
    "a step's record removed": (
        lambda f: f.edit_lock(lambda data: data["steps"].pop("final calm-0: regions")),
        "study.lock.json",
        "no record",
    ),
    "a screen's parameter": (
        in_step("part windows: version", lambda data: data["parameters"].update(threshold=1)),
        "study.lock.json",
        "threshold",
    ),
    "a generator's parameter": (
        in_manifest(lambda data: data["arms"]["drawn"]["generator"]["parameters"].update(cut="along")),
        "study.lock.json",
        "other parameters",
    ),
}

LOSERS = {
    "a loser's value": (
        lambda f: f.build_with_doctored_cache("candidate inflamed-0: tone", "pale_fraction", 0.9),
        "inflamed-0.png",
        "pale_fraction is 0.9",
    ),
    "a loser's pixels": (lambda f: f.repaint("made/inflamed-4.png"), "made/inflamed-4.png", "pixel_sha256"),
    "a generated loser": (
        lambda f: f.repaint(f"build/study/candidates/{loser(f)}.png", cover=True),
        "study.lock.json",
        "other pixels",
    ),
}


def assert_named(result, path, words):
    assert (result.code, result.json["passed"]) == (1, False)
    assert any(path in fault["path"] and words in fault["problem"] for fault in result.json["faults"]), (
        result.json["faults"]
    )


def test_resealing_alone_is_no_fault(forger):
    forger.reseal()
    assert run("verify", forger.manifest, "--full").code == 0


@pytest.mark.parametrize("name", CARELESS)
def test_the_quick_depth_catches(forger, name):
    change, path, words = CARELESS[name]
    change(forger)
    assert_named(run("verify", forger.manifest, "--quick", "--json"), path, words)


@pytest.mark.parametrize("name", RESEALED)
def test_with_every_sum_recomputed_the_default_depth_catches(forger, name):
    change, path, words = RESEALED[name]
    change(forger)
    forger.reseal()
    assert run("verify", forger.manifest, "--quick").code == 0
    assert_named(run("verify", forger.manifest, "--json"), path, words)


@pytest.mark.parametrize("name", LOSERS)
def test_only_the_full_depth_catches(forger, name):
    change, path, words = LOSERS[name]
    change(forger)
    forger.reseal()
    assert run("verify", forger.manifest).code == 0
    assert_named(run("verify", forger.manifest, "--full", "--json"), path, words)


def test_another_version_dodges_recomputation_but_never_passes(forger):
    forger.build_with_doctored_cache("candidate calm-0: tone", "pale_fraction", 0.01)
    in_step("part tone: version", lambda data: data.update(version=99))(forger)
    result = run("verify", forger.manifest, "--json")
    assert (result.code, result.json["passed"], result.json["faults"]) == (4, False, [])
    assert "the lock names version 99" in result.json["unchecked"][0]
    assert result.json["verdict"].startswith("INCOMPLETE")
