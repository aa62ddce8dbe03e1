"""Patients in a built study: what its finals draw on, and what a withdrawal of consent touches."""

import json
import shutil

import numpy as np
import pytest
import yaml

import sgh_build
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.study.loading import load_study
from tests.parts.test_outside import installed
from tests.projects import (
    copy_of,
    edit_manifest,
    finals,
    load,
    read_table,
    run,
    save,
    tables_project,
    texture,
    write_table,
    write_yaml,
)
from tests.signing import sign_everything

PATIENTS = {"S00x": "Ann-4417", "S10x": "Ann-4417", "S02x": "Hal-9023", "S03x": "Hal-9023"}
DONORS = {"calm-0": "real/calm-0.png", "calm-2": "real/calm-2.png", "inflamed-1": "real/inflamed-0.png"}


def edit_table(path, change):
    write_table(path, [changed for row in read_table(path) if (changed := change(row))])


def name_patients(manifest):
    edit_table(
        manifest.parent / "references.csv",
        lambda row: row | {"patient": PATIENTS.get(row["slide"], f"Own-{row['slide']}")},
    )


@pytest.fixture(scope="module")
def packaged(built_once, tmp_path_factory):
    """Two of its finals have a donor of Ann's, and it has been packaged."""
    folder = tmp_path_factory.mktemp("patients")
    manifest = copy_of(built_once, folder / "project")
    name_patients(manifest)
    edit_table(manifest.parent / "candidates.csv", lambda row: row | {"donors": DONORS.get(row["id"], "")})
    cap = {"at_most": 2, "per": "patient", "scope": "package"}
    edit_manifest(manifest, lambda data: data["selection"]["constraints"].update(spread=cap))
    sgh_build.build(manifest)
    sign_everything(manifest, folder / "keys")
    sgh_build.write_package(manifest, folder / "release.zip")
    return manifest


def test_the_provenance_and_the_report_hold_the_patients(packaged):
    build = packaged.parent / "build/study"
    provenance = [json.loads(path.read_text()) for path in sorted(build.glob("provenance/*.json"))]
    assert [final["patients"] for final in provenance] == [["Ann-4417"], [], [], ["Ann-4417"]]
    report = json.loads((build / "SELECTION.json").read_text())
    assert report["references"]["heldout"]["calm"] == {
        "fields": 2,
        "slides": 2,
        "patients": 1,
        "sampled": None,
    }
    assert (report["references"]["patients"], report["with_heldout_donor"]) == (6, 1)
    caveats = {caveat["topic"]: caveat["text"] for caveat in report["caveats"]}
    assert "slots 2 and 3" in caveats["uncapped"]
    assert "no-patients" not in caveats


def test_without_the_column_the_report_says_that_slides_count(built_once):
    assert "Each slide counts as a patient" in (built_once.parent / "build/study/SELECTION.md").read_text()


def test_no_statement_and_no_package_names_a_patient(packaged):
    public = [*packaged.parent.glob("gates/signed/*/*/statement.json"), packaged.parents[1] / "release.zip"]
    assert len(public) > 6
    assert not any(b"Ann-4417" in path.read_bytes() for path in public)


def test_a_withdrawal_lists_what_it_touches_and_its_swaps_clear_the_finals(packaged, tmp_path):
    manifest = copy_of(packaged, tmp_path)
    report = sgh_build.explain_patient(manifest, "ann-4417")
    assert {final.slot: final.through for final in report.finals} == {
        1: {"donor": ["real/calm-0.png"]},
        4: {"donor": ["real/inflamed-0.png"]},
    }
    assert ("calibration", "layout") in {(model.kind, model.name) for model in report.models}
    [package] = report.packages
    assert package.package == "release.zip"
    assert {final.id for final in package.images.values()} == {"calm-0", "inflamed-1"}
    printed = run("explain", manifest, "--patient", "Ann-4417").out
    edit_manifest(manifest, lambda data: data.update(yaml.safe_load(printed[printed.index("swaps:\n") :])))
    assert finals(manifest) == ["calm-2", "calm-1", "inflamed-0", "inflamed-2"]


def test_a_held_out_patient_touches_the_bounds(packaged):
    report = sgh_build.explain_patient(packaged, "Hal-9023")
    assert (report.finals, report.packages) == ([], [])
    assert [(model.name, model.category) for model in report.models if model.kind == "bound"] == [
        ("pale", "calm")
    ]


def test_a_past_package_is_found_after_the_patients_rows_and_the_build_are_gone(packaged, tmp_path):
    shutil.copytree(packaged.parent / "private", tmp_path / "private")
    (tmp_path / "private/study.0123456789ab.json").write_text("{")
    (tmp_path / "private/._study.0123456789ab.json").write_bytes(b"\0")
    report = sgh_build.explain_patient(tables_project(tmp_path, [{"id": "c"}]), "Ann-4417")
    assert sorted(final.slot for final in report.packages[0].images.values()) == [1, 4]
    assert "0123456789ab" in report.unknown[0]
    assert not any("._study" in line for line in report.unknown)


def test_an_older_map_is_read_through_the_build_and_the_rest_is_unknown(packaged, tmp_path):
    manifest = copy_of(packaged, tmp_path)
    [path] = tmp_path.glob("private/study.*.json")
    new = json.loads(path.read_text())
    keys = ("slot", "id", "category", "label", "pixel_sha256")
    names = {str(final["slot"]): {key: final[key] for key in keys} for final in new["names"].values()}
    names["4"]["pixel_sha256"] = "0" * 64
    path.write_text(json.dumps({"schema": "sgh-build/names/1", "package_sha256": "1" * 64, "names": names}))
    [package] = sgh_build.explain_patient(manifest, "Ann-4417").packages
    assert (list(package.images), package.unknown) == (["1"], ["4"])


@pytest.mark.parametrize(
    ("name", "words"), [("Ann-4471", "Did you mean 'Ann-4417'"), ("S00x", "only a part of 'Ann-4417'")]
)
def test_a_wrong_name_is_never_answered_with_nothing(packaged, name, words):
    result = run("explain", packaged, "--patient", name)
    assert (result.code, words in result.err) == (2, True)


@pytest.mark.parametrize("rounds_in_batches", [8, 0])
def test_the_cap_counts_what_a_screen_traces(packaged, tmp_path, monkeypatch, rounds_in_batches):
    monkeypatch.setattr("sgh_build.pipeline.stages.selection._ROUNDS_BEFORE_OPENING_ALL", rounds_in_batches)
    manifest = copy_of(packaged, tmp_path)
    # A second final of Ann's, which declares no donor.
    image = load(tmp_path / "made/calm-1.png")
    image[:128, :128] = load(tmp_path / "real/inflamed-0.png")[64:192, 64:192]
    save(tmp_path / "made/calm-1.png", image)
    edit_manifest(manifest, lambda data: data["selection"]["constraints"]["spread"].update(at_most=1))
    selection = sgh_build.select(manifest)
    assert [(skip.id, skip.by) for skip in selection.skipped] == [
        ("calm-1", "spread"),
        ("inflamed-1", "spread"),
    ]


TRAINED = """
def generate(self, category, width, height, references, prepared, plain=Tint.generate):
    made = plain(self, category, width, height, references, prepared)
    return Generated(made.rgb, donors=made.donors, trained_on=("real/inflamed-0.png",))
Tint.generate = generate
"""


def test_reported_donors_and_a_models_training_are_traced(packaged, tmp_path):
    base = copy_of(packaged, tmp_path / "project")
    changes = {
        "categories": {"inflamed": None},
        "arms": {
            "tinted": {"provenance": "single-donor", "generator": {"kind": "tint", "grid": {"seed": [0, 1]}}}
        },
        "selection": {"filters": {"pale": None}, "constraints": {"alike": None}},
    }
    manifest = write_yaml(base.with_name("tinted.yaml"), {"extends": base.name} | changes)
    with installed(tmp_path / "site", TRAINED):
        report = sgh_build.explain_patient(manifest, "Ann-4417")
    assert {final.id: final.through for final in report.finals} == {
        "tinted.calm_s0": {"donor": ["real/calm-0.png"], "training": ["real/inflamed-0.png"]},
        "tinted.calm_s1": {"training": ["real/inflamed-0.png"]},
    }
    assert [(model.kind, model.references) for model in report.models if model.name == "tinted"] == [
        ("trained model", ["real/inflamed-0.png"]),
        ("library", ["real/calm-0.png"]),
    ]
    assert [swap.incoming for swap in report.replacements.swaps] == ["calm-1", "calm-2"]


def test_naming_patients_changes_the_screens_key_and_not_the_generators(built):
    def keys():
        study = load_study(built)
        with caching_driver(study.project.cache, sgh_build.Options()) as driver:
            images = ImageSet(BuildContext(study, driver))
            return images.training_library("calm").key, images.screening_library().key

    generators, screens = keys()
    name_patients(built)
    assert (keys()[0] == generators, keys()[1] == screens) == (True, False)


def test_each_sub_folder_of_a_screens_references_is_a_patient(tmp_path):
    for number, name in enumerate(["P1/a.png", "P1/deeper/b.png", "P2/c.png"]):
        save(tmp_path / "real" / name, texture(number))
    report = sgh_build.screen(np.flipud(texture(9)), tmp_path / "real", only="plausibility")
    assert "the study has 2" in report.results["array 1"]["plausibility"].measured.missing["scale_ratio"]
