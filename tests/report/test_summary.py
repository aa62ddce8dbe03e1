"""What the terminal and the report give where there are too many finals to list."""

import statistics

import numpy as np
import pytest

from sgh_build.base.project import Project
from sgh_build.base.text import slots
from sgh_build.gates.evidence import image_evidence, package_evidence
from sgh_build.pipeline.stages.inputs import SAMPLED
from sgh_build.screens import WINDOWS
from sgh_build.study.records.lock import read_lock
from tests.projects import NO_REFERENCES, edit_manifest, read_table, run, save, tables_project, texture
from tests.report.reading import DOCUMENTS, build, caveats, folder, page, report_data

COMMON, RARE = 61, 2
SWAPPED = 37


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The manifest and the build's output. One slot is swapped, and a blank and a copy are kept out."""
    root = tmp_path_factory.mktemp("large")
    images = [texture(number, 64, 64) for number in range(COMMON + 1 + RARE)]
    images += [np.full((64, 64, 3), 240, np.uint8), texture(500, 64, 64)]
    pool = []
    for number, pixels in enumerate(images):
        save(root / f"made/{number}.png", pixels)
        category = "common" if number <= COMMON else "rare"
        pool.append(
            {"id": f"c{number:02}", "file": f"made/{number}.png", "category": category, "v": number**2}
        )
    for number in range(10):
        save(root / f"real/{number}.png", texture(500 + number, 64, 64))
    manifest = tables_project(
        root,
        pool,
        references=[{"file": f"real/{number}.png", "category": "common"} for number in range(10)],
        categories={"common": COMMON, "rare": RARE},
        selection={
            "filters": {"safe": {"metric": "failed_checks", "max": 0}},
            "rank": [{"by": "v", "order": "ascending"}],
        },
        swaps=[{"slot": SWAPPED, "out": f"c{SWAPPED - 1}", "in": f"c{COMMON}", "reason": "Sharper."}],
    )
    result = run("build", manifest)
    assert result.code == 0, result.text
    return manifest, result.out


def test_the_terminal_sums_the_finals_up(large):
    manifest, printed = large
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert "inherited-layout not measurable 63 slots 1 to 63" in lines
    assert "10 references could not be searched" in printed
    assert "r6, r7 and 2 more." in printed
    assert "c17" not in printed + run("select", manifest).out


def test_every_picture_is_on_a_page_and_shows_the_swap_and_each_category(large):
    manifest, _ = large
    root = folder(manifest)
    shown = {
        ((root / name).parent / picture).resolve()
        for name in DOCUMENTS
        for picture in page(manifest, name).pictures
    }
    made = {path.resolve() for name in ("doc", "real") for path in (root / name).rglob("*.png")}
    assert made == {path for path in shown if path.suffix == ".png"}
    assert len(list(root.glob("doc/*.png"))) <= 24
    report = page(manifest)
    assert f"Slot {SWAPPED}: common (swapped in)" in report.text
    assert "Slot 63: rare" in report.text


def test_the_figures_are_of_every_final_and_the_table_has_them_all(large):
    manifest, _ = large
    values = [number**2 for number in range(COMMON + 1) if number != SWAPPED - 1]
    lower, median, upper = map(int, statistics.quantiles(values, method="inclusive"))
    row = ["v (declared)", "common", "61", f"{median}", f"{lower} to {upper}", f"0 to {COMMON**2}"]
    assert row in page(manifest).rows
    rows = read_table(folder(manifest) / "screens/finals.csv")
    assert [(int(row["slot"]), row["id"]) for row in rows] == [
        (pick["slot"], pick["id"]) for pick in report_data(manifest)["finals"]
    ]
    assert {row["inherited-layout"] for row in rows} == {"not measurable"}
    assert "slots 1 to 63" in caveats(manifest)["not-measurable"]


def test_what_was_kept_out_stands_beside_what_chance_would_give(large):
    manifest, printed = large
    counts = {count.pop("check"): count for count in report_data(manifest)["check_counts"]}
    assert counts["unlike-tissue"] == {"kept_out": 1, "searched": 66, "expected": 0.33}
    assert (counts["copy"]["kept_out"], counts["copy"]["expected"]) == (1, None)
    assert "'unlike-tissue' kept out 1 of 66 candidates, and chance would give less than 1" in printed
    rows = read_table(folder(manifest) / "screens/kept-out.csv")
    assert [(row["id"], row["check"]) for row in rows] == [("c65", "copy"), ("c64", "unlike-tissue")]


def test_a_screen_that_did_not_run_and_a_sample_of_references_are_told(built, monkeypatch):
    monkeypatch.setitem(vars(WINDOWS), "most_pairs", 10)
    monkeypatch.setitem(SAMPLED, "heldout", 1)
    card = dict.fromkeys(("title", "method", "intended_use", "not_for"), "Words.") | {"licence": "CC0-1.0"}

    def change(data):
        data["selection"]["filters"] = {}
        data.setdefault("package", {})["card"] = card

    edit_manifest(built, change)
    found = caveats(build(built))
    assert "up to 10 pairs" in found["not-run"]
    assert "name ncc_max" in found["not-run"]
    assert ["windows", "It did not run."] in [row[:2] for row in page(built, "screens/RESULTS").rows]
    assert "windows: It did not run" in page(built, "card/card").text
    lock = read_lock(Project(built))
    for evidence in (package_evidence(lock), image_evidence(lock.finals[0])):
        assert "The windows screen did not run" in " ".join(evidence)
    assert "1 of 2 held-out fields of calm" in found["sampled"]
    assert {len(band["real"]) for band in report_data(built)["bands"]} == {1}
    assert [variety["heldout"] for variety in report_data(built)["variety"]] == [1, 1]
    evaluated = run("evaluate", built, "--no-report", "--json")
    assert [row["split"] for row in evaluated.json["real"]].count("heldout") == 2
    assert "sample of 1 was measured" in evaluated.out


def test_a_removal_is_told_with_its_reason_and_its_empty_slot(tmp_path):
    for number in range(2):
        save(tmp_path / f"{number}.png", texture(number, 64, 64))
    manifest = tables_project(
        tmp_path,
        [{"id": f"c{number}", "file": f"{number}.png"} for number in range(2)],
        categories={"x": "all"},
        removals=[{"candidate": "c0", "reason": "Folded."}],
        allow=NO_REFERENCES,
    )
    rows = page(build(manifest)).rows
    assert ["c0", "1", "Folded."] in rows
    assert ["x", "c0", "taken for slot 1 and later removed"] in rows
    assert "1 removal" in caveats(manifest)["by-hand"]


def test_the_slots_that_are_left_out_are_counted_one_by_one():
    assert slots([1, 3, *range(10, 20), 30, *range(40, 140)], most=2) == "slots 1, 3 and 111 more"
