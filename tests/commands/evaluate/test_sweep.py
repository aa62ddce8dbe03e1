"""`evaluate` on a sweep whose faults were planted, from its records to its report."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from sgh_build.base.options import Options
from sgh_build.commands.evaluate import evaluate
from sgh_build.commands.evaluate.result import Evaluation
from sgh_build.instruments import LUMEN_LAYOUT
from tests.commands.evaluate.sweeps import cartoon, write_images, write_records, write_references
from tests.projects import copy_of, load, read_table, run, snapshot

ARMS = ("faithful", "blurred", "copying", "stuck", "straying")
CATEGORY = "normal_antrum"
TRAIN = 6


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    manifest = write_references(folder, [CATEGORY], TRAIN, heldout=5)
    write_records(folder / "records.jsonl", write_images(folder, ARMS, [CATEGORY], range(5), TRAIN))
    return manifest


@pytest.fixture(scope="module")
def found(manifest):
    result = run(
        "evaluate",
        manifest,
        "--records",
        manifest.parent / "records.jsonl",
        "--baseline",
        "faithful",
        "--json",
    )
    assert result.code == 0, result.text
    return Evaluation.model_validate(result.json)


@pytest.fixture
def arms(found):
    return {arm.name: arm for arm in found.arms}


@pytest.fixture
def report(manifest, found):
    return manifest.parent / "evaluation" / "study"


def test_the_faulty_arms_rank_last(found, arms):
    assert {arm.name for arm in found.arms[:2]} == {"faithful", "straying"}
    assert found.arms[2].name == "blurred"
    assert arms["copying"].set_aside == ["5 of 5 fail a screen"]
    assert arms["stuck"].set_aside == ["5 of 5 are near-copies"]


def test_layout_tells_the_drawing_from_the_donor(found, arms):
    assert {name: arm.layout.follows for name, arm in arms.items()} == {
        "faithful": "drawing",
        "blurred": "drawing",
        "copying": "donor",
        "stuck": "neither",
        "straying": "neither",
    }
    assert arms["copying"].layout.donor.own > 0.9
    assert found.layout_control.gain.low > 0.5
    assert "layout" not in found.not_measured


def test_the_turned_overlap_is_the_instruments_on_a_turned_map(found):
    [row] = [image for image in found.images if (image.arm, image.fields["seed"]) == ("faithful", "0")]
    rgb, labels = cartoon(CATEGORY, 0)
    expected = LUMEN_LAYOUT.create(LUMEN_LAYOUT.parameters(), 1).measure(rgb, np.rot90(labels, 2))
    assert row.values["layout_iou_turned"] == pytest.approx(expected["layout_iou"], abs=0.001)


def test_only_the_planted_copies_are_found(arms):
    assert {name for name, arm in arms.items() if arm.screens["regions"].copied} == {"copying"}
    assert {name for name, arm in arms.items() if arm.similarity.near_copies} == {"stuck"}


def test_the_second_pass_lost_detail(found):
    [second] = [comparison for comparison in found.comparisons if comparison.kind == "parent"]
    assert (second.arm, second.against, second.paired) == ("blurred", "faithful", 5)
    assert second.differences["detail"].high < 0 < second.differences["envelope_d"].low


def test_the_values_are_those_of_measure(manifest, report):
    file = f"out/blurred/{CATEGORY}-2.png"
    [measured] = run("measure", manifest.parent / file, "--um-per-px", 1, "--json").json
    [row] = [line for line in read_table(report / "features.csv") if line["id"] == file]
    for metric in ("detail", "nuclei_per_mm2", "eosin_mean"):
        assert float(row[metric]) == measured[metric]
    assert (row["arm"], row["seed"], row["cut"]) == ("blurred", "2", "across")


def test_the_report_links_only_to_what_is_there(report):
    page = (report / "index.html").read_text(encoding="utf-8")
    links = set(re.findall(r'(?:src|href)="([^"#]+)"', page))
    assert len(links) > 8
    assert all((report / link).is_file() for link in links)
    assert "No copy_margin" in page
    for plot in report.glob("images/*.svg"):
        ElementTree.parse(plot)


def test_a_column_of_the_contact_sheet_is_one_cartoon(manifest, report):
    page = (report / "index.html").read_text(encoding="utf-8")
    for arm in ARMS:
        first = re.search(rf'<p><strong>{arm}</strong></p>\s*<div class="gallery".*?src="(.*?)"', page, re.S)
        assert np.array_equal(load(report / first[1]), load(manifest.parent / f"out/{arm}/{CATEGORY}-0.png"))


def test_each_arm_is_set_against_real_tissue(found, arms, report):
    distances = {name: arm.realism.kernel_distance for name, arm in arms.items()}
    assert distances["blurred"] > 2 * max(distances["faithful"], found.real_realism.kernel_distance)
    assert arms["stuck"].realism.recall == 0 < arms["faithful"].realism.recall
    assert "more images than features" in arms["faithful"].realism.missing["frechet_distance"]
    assert "ranked on these very features" in (report / "index.md").read_text(encoding="utf-8")


def test_a_rerun_does_no_work_and_new_records_cost_only_themselves(manifest, report, tmp_path):
    copy, tasks = copy_of(manifest, tmp_path), {}
    options = Options(jobs=1, progress=lambda title, done, total: tasks.update({title: total}))
    evaluate(copy, options, records=tmp_path / "records.jsonl", baseline="faithful")
    assert set(tasks) <= {"Loading models"}
    assert snapshot(tmp_path / "evaluation" / "study") == snapshot(report)

    more = write_records(
        tmp_path / "more.jsonl", write_images(tmp_path, ["faithful"], [CATEGORY], [9], TRAIN)
    )
    found = evaluate(copy, options, records=[tmp_path / "records.jsonl", more], report=False)
    assert len(found.images) == 26
    assert tasks["Measuring candidates"] == tasks["Comparing layouts"] == tasks["Screening: regions"] == 1
    assert not [title for title in tasks if "reference" in title or "real" in title]
    assert json.loads((report / "evaluation.json").read_bytes())["baseline"] == "faithful"
