"""Broken sweeps, generous records, and studies that lack something."""

import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from sgh_build.commands.evaluate.records import read_records
from sgh_build.study.loading import load_without_candidates
from tests.commands.evaluate.sweeps import write_records
from tests.projects import SGH, edit_manifest, read_table, run, save, small_project, texture, write_yaml


def record(name, **keys):
    return {"output": f"made/{name}.png", "category": "calm", "arm": "a"} | keys


@pytest.fixture
def bare(tmp_path):
    """A manifest with no references, arms or candidates, and two images beside it."""
    for number in range(2):
        save(tmp_path / f"made/{number}.png", texture(number, 96, 96))
    manifest = {
        "schema": "sgh-build/1",
        "name": "bare",
        "canvas": {"width": 96, "height": 96, "um_per_px": 0.5},
        "categories": {"calm": {"count": 1, "label": "Calm tissue"}},
    }
    return write_yaml(tmp_path / "study.yaml", manifest)


def evaluated(manifest, records, *more):
    path = write_records(manifest.parent / "records.jsonl", records)
    result = run("evaluate", manifest, "--records", path, "--json", *more)
    assert result.code == 0, result.text
    return result.json


def page(manifest):
    return (manifest.parent / "evaluation/study/index.html").read_text(encoding="utf-8")


def test_each_broken_record_is_listed_and_the_report_is_written(bare, tmp_path):
    (tmp_path / "made/empty.png").touch()
    (tmp_path / "made/cut.png").write_bytes((tmp_path / "made/0.png").read_bytes()[:900])
    save(tmp_path / "made/small.png", texture(3, 64, 64))
    broken = {
        "records.jsonl:2": ('{"output": "made/', "not JSON"),
        "records.jsonl:3": ("[1, 2]", "no JSON object"),
        "records.jsonl:4": (record(1, category=None), "no `category`"),
        "records.jsonl:5": (record(1, category="clam"), "no category 'clam'"),
        "records.jsonl:6": ({"category": "calm"}, "names no image"),
        "records.jsonl:7": (record(1, um_per_px="fine"), "Give a number"),
        "records.jsonl:8": ("[" * 100_000, "not JSON"),
        "made/empty.png": (record("empty"), "empty"),
        "made/cut.png": (record("cut"), "cut short"),
        "made/gone.png": (record("gone"), "no such file"),
        "made/small.png": (record("small"), "64×64"),
        "made/1.png": (record(1, um_per_px=2), "2 µm/px"),
    }
    found = evaluated(bare, [record(0), *(line for line, _ in broken.values())])
    problems = {record["name"]: record["problem"] for record in found["left_out"]}
    assert problems.keys() == broken.keys()
    for name, (_, words) in broken.items():
        assert words in problems[name]
        assert name in page(bare)
    assert [row["id"] for row in found["images"]] == ["made/0.png"]


def test_every_section_says_what_it_lacks(bare):
    found = evaluated(bare, [record(0)])
    assert found["preferred"] is None
    assert set(found["lacks"]) == {
        "features",
        "differences",
        "layout",
        "similarity",
        "screens",
        "realism",
        "front",
    }
    assert page(bare).count("What this section lacks") == 7


def test_a_sweep_that_has_not_begun_still_gets_a_report(bare):
    assert evaluated(bare, [])["arms"] == []
    assert "There is no usable image" in page(bare)


def test_an_arm_of_blank_images_is_set_aside(bare, tmp_path):
    save(tmp_path / "made/blank.png", np.full((96, 96, 3), 240, np.uint8))
    found = evaluated(bare, [record("blank")])
    assert found["arms"][0]["set_aside"] == ["1 of 1 show no measurable tissue"]


def test_a_broken_label_map_costs_only_the_layout(bare, tmp_path):
    (tmp_path / "map.png").write_bytes(b"no image")
    found = evaluated(bare, [record(0, label_map="map.png")])
    assert len(found["images"]) == 1
    assert "No layout_iou for 1 image" in found["lacks"]["layout"][0]


def test_build_and_select_still_need_candidates(bare):
    for command in ("select", "build", "evaluate"):
        result = run(command, bare)
        assert (result.code, "there are no arms" in result.err) == (2, True)


def test_records_are_read_generously(tmp_path):
    study = load_without_candidates(small_project(tmp_path))
    save(tmp_path / "job/own.png", texture(5, 32, 32))
    lines = [
        '\ufeff{"path": "own.png", "class": "Calm Tissue", "variant": "a", "strength": 0.50}\r',
        "",
        {"id": 7, "image": "made\\calm-0.png", "category": "CALM", "donor": "calm-1", "arm": "old"},
        {"id": 7, "image": "made\\calm-0.png", "category": "CALM", "donors": ["/gpu/real/calm-0.png", "who"]},
    ]
    found = read_records([write_records(tmp_path / "job/records.jsonl", lines)], study)
    own, seventh = found.candidates["job/own.png"], found.candidates["7"]
    assert (own.category, own.arm, own.fields) == ("calm", "a", {"strength": "0.50"})
    assert (seventh.file, seventh.arm, seventh.donors) == (
        "made/calm-0.png",
        "(no arm)",
        ("real/calm-0.png",),
    )
    assert [record.name for record in found.left_out] == ["job/records.jsonl:3"]
    assert "'who'" in found.notes[0]


def test_a_manifests_own_arms_are_evaluated_whatever_its_rule(tmp_path):
    manifest = small_project(tmp_path, selection={"filters": {"none": {"metric": "detail", "max": 0}}})
    generators = {
        "drawn": {"kind": "cartoon", "parameters": {"preset": "gastritis"}, "grid": {"seed": [1]}},
        "run": {"kind": "command", "parameters": {"run": ["true", "{output}"]}},
    }
    arms = {
        name: {"provenance": "bag", "generator": generator | {"categories": ["calm"]}}
        for name, generator in generators.items()
    }
    edit_manifest(manifest, lambda data: data["arms"].update(arms))
    result = run("evaluate", manifest, "--json")
    assert (result.code, "--allow-commands" in result.err) == (4, True)
    assert {arm["name"]: arm["images"] for arm in result.json["arms"]} == {
        "sketch": 6,
        "quilt": 4,
        "drawn": 1,
    }
    assert "2 training references, of 4" in page(manifest)
    assert not (tmp_path / "build").exists()


def test_a_missing_extra_costs_only_its_screen(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sgh_build.screens.embedding", None)
    manifest = small_project(tmp_path, screens={"embedding": {}})
    result = run("evaluate", manifest, "--records", write_records(tmp_path / "r.jsonl", [record("calm-0")]))
    assert result.code == 4
    assert "The embedding screen could not run" in page(manifest)


def test_tables_alone_are_evaluated_as_declared(tmp_path):
    result = run("evaluate", SGH / "selected.yaml", "-o", tmp_path / "out", "--json")
    pool = read_table(SGH / "pool.csv")
    assert (result.json["declared"], len(result.json["axes"])) == (True, 3)
    for arm in result.json["arms"]:
        margins = [
            float(row["copy_margin"]) for row in pool if row["arm"] == arm["name"] and row["copy_margin"]
        ]
        assert arm["medians"]["copy_margin"] == pytest.approx(np.median(margins))


def test_a_records_text_stays_text(bare, tmp_path):
    name = "=<b>é|\u0001\ud800"
    evaluated(bare, [record(0, arm=name, detail="high"), record(1)])
    assert "<b>" not in page(bare)
    ElementTree.parse(tmp_path / "evaluation/study/images/baseline.svg")
    row = read_table(tmp_path / "evaluation/study/features.csv")[0]
    assert (row["arm"], row["record.detail"]) == ("'=<b>é|", "high")


def test_it_replaces_only_its_own_files(bare, tmp_path):
    evaluated(bare, [record(0)])
    notes = tmp_path / "evaluation/study/notes.txt"
    notes.write_text("mine")
    result = run("evaluate", bare, "--records", tmp_path / "records.jsonl")
    assert (result.code, "notes.txt" in result.err, notes.read_text()) == (2, True, "mine")


def test_a_missing_records_file_is_bad_input(bare, tmp_path):
    result = run("evaluate", bare, "--records", tmp_path / "gone.jsonl")
    assert (result.code, "no such file" in result.err) == (2, True)
