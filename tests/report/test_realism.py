"""The finals against real tissue and against their labels, from a build to its audit and its signer."""

import json

import numpy as np
import pytest

import sgh_build
from sgh_build.base.project import Project
from sgh_build.commands.build.unchanged import unchanged_lock
from sgh_build.gates.requests import requests_of
from sgh_build.study.loading import load_study
from sgh_build.study.records.lock import read_lock
from tests.parts.tiny import tiny_encoder
from tests.projects import (
    copy_of,
    edit_manifest,
    finals,
    read_table,
    run,
    save,
    texture,
    write_table,
    write_yaml,
)

SIDE = 128


def tissue(category, seed):
    rgb = texture(seed, SIDE, SIDE, pale=0.1 if category == "dense" else 0.4)
    return rgb if category == "dense" else (rgb * np.array([1, 0.85, 0.95])).astype(np.uint8)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """The first candidate of `dense` is a picture of `open`."""
    folder, references, candidates = tmp_path_factory.mktemp("realism"), [], []
    for offset, category in ((0, "dense"), (100, "open")):
        for number in range(8):
            file, split = f"real/{category}-{number}.png", "train" if number < 5 else "heldout"
            save(folder / file, tissue(category, 1000 + offset + number))
            references.append(
                {"file": file, "category": category, "split": split, "patient": f"P{offset + number}"}
            )
        for number in range(5):
            name = f"{category}-{number}"
            save(folder / f"made/{name}.png", tissue(category if number else "open", offset + number))
            candidates.append({"id": name, "file": f"made/{name}.png", "arm": "a", "category": category})
    write_table(folder / "references.csv", references)
    write_table(folder / "candidates.csv", candidates)
    path = write_yaml(
        folder / "study.yaml",
        {
            "schema": "sgh-build/1",
            "name": "realism",
            "canvas": {"width": SIDE, "height": SIDE, "um_per_px": 0.5},
            "categories": {name: {"count": 4, "label": name} for name in ("dense", "open")},
            "references": "references.csv",
            "candidates": ["candidates.csv"],
            "arms": {"a": {"provenance": "procedural-layout"}},
            "allow": {"unlike-tissue": {"reason": "These are test patterns."}},
            "selection": {"filters": {"any": {"metric": "nuclei_per_mm2", "min": 0}}},
        },
    )
    result = run("build", path)
    assert result.code == 0, result.text
    return path


def report_of(manifest):
    folder = manifest.parent / "build" / "study"
    return json.loads((folder / "SELECTION.json").read_bytes()), (folder / "SELECTION.md").read_text("utf-8")


def test_the_finals_stand_beside_held_out_tissue(manifest):
    data, page = report_of(manifest)
    own, heldout = data["realism"]["finals"], data["realism"]["heldout"]
    assert (own["images"], heldout["images"], data["realism"]["chosen_on"]) == (8, 6, ["nuclei_per_mm2"])
    assert own["precision"] == 7 / 8  # All but the one of the wrong category.
    assert heldout["intervals"]["kernel_distance"][0] < 0 < heldout["intervals"]["kernel_distance"][1]
    assert all(low <= own[name] <= high for name, (low, high) in own["intervals"].items())
    assert list(own["missing"]) == ["frechet_distance"]
    assert "The rule chose on these very features" in page


def test_images_whose_rows_name_one_patient_count_as_related(manifest, tmp_path):
    manifest = copy_of(manifest, tmp_path)
    table = manifest.with_name("candidates.csv")
    write_table(table, [row | {"patient": f"P{number % 2}"} for number, row in enumerate(read_table(table))])
    assert run("build", manifest).code == 0
    assert "from 5 different patients" in report_of(manifest)[0]["realism"]["finals"]["missing"]["precision"]


def test_a_withdrawal_touches_the_label_fit_of_every_category(manifest):
    models = sgh_build.explain_patient(manifest, "P0").models
    assert [model.category for model in models if model.name == "label"] == [None]


def test_a_small_study_is_not_measurable(built_once):
    assert "**Not measurable:** it takes training references" in report_of(built_once)[1]


def test_the_report_and_the_signer_of_the_label_are_told_of_a_wrong_one(manifest):
    data, page = report_of(manifest)
    assert [result["flagged"] for result in data["labels"]] == [{"1": "open"}, {}]
    assert "slot 1, more like open" in page
    evidence = {
        (request.gate.name, request.slot): " ".join(request.evidence)
        for request in requests_of(read_lock(Project(manifest)))
    }
    assert "recognises 3 of 3 in this category, and flags 3 of 3" in evidence["disease-truth", 1]
    assert "more like real open than dense" in evidence["disease-truth", 1]
    assert "Check its label" not in evidence["disease-truth", 2]


def test_a_rule_keeps_a_wrong_label_out(manifest, tmp_path):
    copy = copy_of(manifest, tmp_path)
    edit_manifest(
        copy, lambda data: data["selection"]["filters"].update(label={"metric": "label_margin", "min": 0})
    )
    assert finals(copy)[:4] == ["dense-1", "dense-2", "dense-3", "dense-4"]


def test_an_audit_works_the_figures_out_again(manifest, tmp_path):
    copy = copy_of(manifest, tmp_path)
    path = tmp_path / "study.lock.json"
    lock = json.loads(path.read_bytes())
    lock["steps"]["set 'finals': realism"]["values"]["kernel_distance"] = -9
    path.write_text(json.dumps(lock))
    result = run("verify", copy, "--json")
    assert "kernel_distance is -9 on record" in result.out
    assert "of held-out references" not in result.out


def test_a_named_encoder_gives_the_features(manifest, tmp_path):
    copy = copy_of(manifest, tmp_path)
    tiny_encoder(tmp_path / "encoder")
    edit_manifest(copy, lambda data: data.update(screens={"embedding": {"model": "encoder", "line": 1}}))
    run("build", copy)
    found, before = report_of(copy)[0]["realism"], report_of(manifest)[0]["realism"]
    assert (found["encoder"], found["chosen_on"], found["finals"]["images"]) == ("encoder", [], 8)
    assert found["finals"]["kernel_distance"] != before["finals"]["kernel_distance"]


def test_such_a_build_is_known_to_be_unchanged(manifest):
    assert "set of held-out references: realism" in sgh_build.build(manifest).lock.steps
    assert unchanged_lock(load_study(manifest), sgh_build.Options())
