import hashlib
import json
import os
import subprocess

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import sgh_build
from sgh_build.pipeline.checks import unlisted_references
from tests.projects import (
    SIDE,
    edit_manifest,
    finals,
    load,
    read_table,
    run,
    save,
    small_project,
    snapshot,
    texture,
    write_table,
)

SWAP = {"slot": 2, "out": "calm-1", "in": "calm-2", "reason": "Too regular."}


def folder(manifest):
    return manifest.parent / "build" / "study"


def provenance(manifest, slot):
    return json.loads((folder(manifest) / f"provenance/slot-{slot:02}.json").read_text())


def stages(manifest):
    """Build, and give the number of tasks that each stage had to run."""
    ran = {}
    sgh_build.build(manifest, sgh_build.Options(progress=lambda title, _, total: ran.update({title: total})))
    return {title: total for title, total in ran.items() if title != "Loading models"}


def edit_rows(path, change):
    rows = read_table(path)
    change(rows)
    write_table(path, rows)


def test_finals_are_the_chosen_pixels_with_their_scale(built_once):
    rows = read_table(folder(built_once) / "metadata.csv")
    assert [row["id"] for row in rows] == ["calm-0", "calm-1", "inflamed-0", "inflamed-1"]
    for row in rows:
        with Image.open(folder(built_once) / row["file"]) as image:
            assert (image.mode, image.info["dpi"]) == ("RGB", pytest.approx((50_800, 50_800)))
            assert image.info.keys() == {"dpi", "xmp", "XML:com.adobe.xmp"}
            assert np.array_equal(image, load(built_once.parent / f"made/{row['id']}.png"))


def test_sha256sum_accepts_the_sums_and_they_list_all_that_git_stages(built_once):
    checked = subprocess.run(
        ["sha256sum", "-c", "SHA256SUMS"], cwd=folder(built_once), capture_output=True, check=True
    )
    assert len(checked.stdout.splitlines()) == len(snapshot(folder(built_once), skip=("real",))) - 1


def test_provenance_says_where_a_final_came_from(built_once):
    record = provenance(built_once, 2)
    source = (built_once.parent / "made/calm-1.png").read_bytes()
    assert (record["arm"], record["provenance"], record["seeds"]) == ("quilt", "mosaic", {"seed": "71"})
    assert record["source"]["file_sha256"] == hashlib.sha256(source).hexdigest()
    assert record["values"]["pale_fraction"]["origin"] == "measured"
    assert record["values"]["pale_fraction"]["value"] == pytest.approx(0.17, abs=0.02)
    assert {name: screen["references"] for name, screen in record["screens"].items()} == {
        "windows": 8,
        "regions": 8,
        "layout": 8,
        "plausibility": 8,
        "likeness": 4,
    }


def test_the_pool_table_says_what_became_of_each(built_once):
    outcomes = {row["id"]: row["outcome"] for row in read_table(folder(built_once) / "selection/pool.csv")}
    assert [outcomes[f"calm-{n}"] for n in range(5)] == [
        "final",
        "final",
        "not needed",
        "not needed",
        "fails: pale",
    ]


def test_the_same_bytes_in_another_folder_with_other_workers_and_row_order(built_once, tmp_path):
    manifest = small_project(tmp_path / "élsewhere with spaces")
    for table in ("references.csv", "candidates.csv"):
        edit_rows(manifest.parent / table, list.reverse)
    assert run("build", manifest, "--jobs", 5).code == 0
    assert snapshot(folder(manifest)) == snapshot(folder(built_once))
    assert (
        manifest.with_suffix(".lock.json").read_bytes() == built_once.with_suffix(".lock.json").read_bytes()
    )


def test_an_unchanged_rebuild_does_nothing(built):
    before = snapshot(built.parent)
    assert stages(built) == {}
    assert not sgh_build.build(built).changed
    assert snapshot(built.parent) == before


def test_a_changed_candidate_is_noticed_with_its_size_and_time_restored(built):
    path = built.parent / "made/calm-3.bmp"
    edit_rows(built.parent / "candidates.csv", lambda rows: rows[3].update(file="made/calm-3.bmp"))
    save(path, texture(3, pale=0.27))
    sgh_build.build(built)
    status = path.stat()
    save(path, texture(55, pale=0.05))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert stages(built)["Measuring candidates"] == 1
    assert provenance(built, 1)["id"] == "calm-3"


def test_a_swap_leaves_the_other_finals_byte_for_byte(built):
    before = snapshot(folder(built))
    edit_manifest(built, lambda data: data.update(swaps=[SWAP]))
    assert stages(built)["Writing finals"] == 1
    after = snapshot(folder(built))
    changed = {
        name for name in before if name.startswith(("images", "provenance")) and before[name] != after[name]
    }
    assert changed == {"images/slot-02.png", "provenance/slot-02.json"}
    assert provenance(built, 2)["swap"]["reason"] == "Too regular."


def test_unusable_candidates_are_excluded_by_name_and_the_build_goes_on(built):
    made = built.parent / "made"
    (made / "calm-0.png").write_bytes((made / "calm-0.png").read_bytes()[:5000])
    (made / "calm-4.png").unlink()
    save(made / "inflamed-0.png", texture(9, width=SIDE + 1))
    edit_rows(built.parent / "candidates.csv", lambda rows: rows[6].update(um_per_px="0.25"))
    result = run("build", built, "--json")
    assert result.code == 0
    assert [pick["id"] for pick in result.json["finals"]] == ["calm-1", "calm-2", "inflamed-2", "inflamed-3"]
    assert list(result.json["excluded"]) == ["calm-0", "calm-4", "inflamed-0", "inflamed-1"]
    assert "257×256" in result.json["excluded"]["inflamed-0"]
    assert str(built.parent) not in built.with_suffix(".lock.json").read_text()
    assert run("verify", built).code == 0


def test_unreadable_references_stop_the_build_and_leave_the_last_one(built):
    before = snapshot(folder(built))
    (built.parent / "real/calm-0.png").write_text("not an image")
    (built.parent / "real/inflamed-1.png").unlink()
    result = run("build", built)
    assert result.code == 2
    assert "real/calm-0.png" in result.err
    assert "real/inflamed-1.png" in result.err
    assert snapshot(folder(built)) == before


def test_a_copied_final_fails_the_build_whatever_was_declared(built):
    copy = texture(77, pale=0.01)
    copy[40:200, 60:220] = load(built.parent / "real/inflamed-0.png")[20:180, 30:190][::-1]
    save(built.parent / "made/calm-0.png", copy)
    edit_rows(built.parent / "candidates.csv", lambda rows: [row.update(copied_regions=0) for row in rows])
    edit_manifest(
        built, lambda data: data["selection"]["filters"].update(clean={"metric": "copied_regions", "max": 0})
    )
    result = run("build", built)
    assert result.code == 1
    assert "(calm-0) fails the check 'copy': it holds pixels copied from real/inflamed-0.png" in result.err
    assert provenance(built, 1)["values"]["copied_regions"] == {
        "value": 0,
        "origin": "declared",
        "instrument": None,
        "missing": None,
    }
    assert run("verify", built, "--quick").code == 1
    assert run("package", built, "-o", built.parent / "out.zip").code == 1


def test_with_declared_values_only_the_finals_need_files(built):
    edit_rows(
        built.parent / "candidates.csv", lambda rows: [row.update(score=n) for n, row in enumerate(rows)]
    )
    edit_manifest(
        built, lambda data: data.update(selection={"rank": [{"by": "score", "order": "ascending"}]})
    )
    (built.parent / "made/calm-4.png").unlink()
    (built.parent / "made/calm-0.png").write_bytes(b"")
    result = run("build", built, "--json").json
    assert list(result["excluded"]) == ["calm-0"]
    assert (
        [pick["id"] for pick in result["finals"]]
        == finals(built)
        == ["calm-1", "calm-2", "inflamed-0", "inflamed-1"]
    )
    assert run("verify", built, "--json").json["checked"]["values"]["declared"] == 10


def test_an_overlay_made_elsewhere_ships_and_the_original_is_measured(built):
    marked = load(built.parent / "made/calm-0.png")
    marked[:128] = 250
    save(built.parent / "marked.png", marked)
    edit_rows(built.parent / "candidates.csv", lambda rows: rows[0].update(overlaid="marked.png"))
    assert run("build", built).code == 0
    assert np.array_equal(load(folder(built) / "images/slot-01.png"), marked)
    assert np.array_equal(
        load(folder(built) / "overlay/slot-01.original.png"), load(built.parent / "made/calm-0.png")
    )
    assert provenance(built, 1)["values"]["pale_fraction"]["value"] < 0.15
    assert run("verify", built).code == 0


def test_metadata_and_alpha_do_not_reach_a_final(built):
    pixels, notes = load(built.parent / "made/calm-0.png"), PngImagePlugin.PngInfo()
    notes.add_text("Author", "Somebody Private")
    save(
        built.parent / "made/calm-0.png",
        np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)]),
        pnginfo=notes,
    )
    before = (folder(built) / "images/slot-01.png").read_bytes()
    assert run("build", built).code == 0
    assert (folder(built) / "images/slot-01.png").read_bytes() == before


def test_a_reference_at_another_scale_is_brought_to_the_canvas(built):
    large = Image.fromarray(load(built.parent / "made/calm-0.png")).resize(
        (4 * SIDE, 4 * SIDE), Image.BICUBIC
    )
    large.save(built.parent / "real/calm-0.png")
    edit_rows(built.parent / "references.csv", lambda rows: rows[0].update(um_per_px="0.125"))
    assert "copied from real/calm-0.png" in run("build", built).err


def test_a_cell_that_looks_like_a_formula_stays_text(built):
    edit_rows(built.parent / "candidates.csv", lambda rows: rows[0].update(remark="=1+1"))
    assert run("build", built).code == 0
    assert read_table(folder(built) / "selection/pool.csv")[0]["remark"] == "'=1+1"


def test_a_build_folder_that_holds_someones_file_is_refused(built):
    (folder(built) / "my notes.txt").write_text("mine")
    (folder(built) / ".DS_Store").write_text("clutter")
    edit_manifest(built, lambda data: data.update(swaps=[SWAP]))
    result = run("build", built)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "my notes.txt" in result.err
    assert (folder(built) / "my notes.txt").read_text() == "mine"


def test_an_input_inside_the_build_folder_is_refused(built):
    edit_rows(
        built.parent / "candidates.csv", lambda rows: rows[4].update(file="build/study/images/slot-01.png")
    )
    result = run("build", built)
    assert result.code == 2
    assert "this input lies in a folder that sgh-build replaces" in result.err


def test_a_corrupt_cache_costs_only_time(built):
    before = snapshot(built.parent)
    for number, path in enumerate(sorted((built.parent / ".sgh-cache").rglob("*"))):
        if path.is_file():
            data = path.read_bytes()
            path.write_bytes(
                [b"", data[: len(data) // 2], data.replace(b"0.", b"1."), data[:-1] + b"!"][number % 4]
            )
    (folder(built) / "images/slot-03.png").unlink()
    assert run("build", built).code == 0
    assert snapshot(built.parent) == before


def test_a_reference_too_flat_to_screen_still_fails_as_a_final(built):
    for name in ("made/calm-0.png", "real/calm-0.png"):
        save(built.parent / name, np.full((SIDE, SIDE, 3), (200, 120, 170), np.uint8))
    edit_manifest(built, lambda data: data.update(selection={}))
    result = run("build", built)
    assert (result.code, "is the reference real/calm-0.png, pixel for pixel" in result.err) == (1, True)
    assert provenance(built, 1)["screens"]["regions"]["measured"]["values"] == {"copied_regions": None}
    assert provenance(built, 1)["image"]["file"] == "real/images/slot-01.png"


def test_declared_digests_cannot_hide_two_identical_finals(built):
    edit_rows(built.parent / "candidates.csv", lambda rows: [row.update(sha256=row["id"]) for row in rows])
    (built.parent / "made/inflamed-0.png").write_bytes((built.parent / "made/calm-0.png").read_bytes())
    assert "Slot 3 (inflamed-0) has the pixels of slot 1, against 'identical'" in run("build", built).err


@pytest.mark.parametrize("command", ["build", "verify"])
def test_the_references_folders_are_walked_once(built, monkeypatch, command):
    walks, walk = [], unlisted_references._files_among_references
    monkeypatch.setattr(
        unlisted_references, "_files_among_references", lambda study: walks.append(study) or walk(study)
    )
    assert run(command, built).code == 0
    assert len(walks) == 1
