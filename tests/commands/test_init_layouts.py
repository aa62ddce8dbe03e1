"""`init` on folders as people lay them out."""

import itertools
import re

import numpy as np
import pytest
import yaml

import sgh_build
from sgh_build.base.errors import BadInput
from sgh_build.study.loading import load_study
from tests.projects import run, save, write_table

KINDS = ("normal", "tumour")
PLAIN = [f"{kind}/{number}" for kind in KINDS for number in (1, 2)]


@pytest.fixture
def init(tmp_path):
    """Give `init` an image for each name. Returns what it said, and the study that it wrote."""
    seeds = itertools.count()

    def init(references, candidates=PLAIN, *flags, code=0):
        for root, names in (("real", references), ("made", candidates)):
            for name in names:
                pixels = np.random.default_rng(next(seeds)).integers(0, 256, (64, 64, 3), dtype=np.uint8)
                save(tmp_path / root / f"{name}.png", pixels)
        folders = ("--references", tmp_path / "real", "--candidates", tmp_path / "made")
        result = run("init", tmp_path / "study", *folders, "--um-per-px", 0.5, "-j", 1, *flags)
        assert result.code == code, result.text
        return result.text, None if code else load_study(tmp_path / "study/study.yaml")

    return init


def facts(rows, *names):
    return {row.id.removesuffix(".png"): tuple(getattr(row, name) for name in names) for row in rows.values()}


@pytest.mark.parametrize("layout", ["{split}/{kind}/1", "{kind}/{split}/1", "data/{split}/{kind}/1"])
@pytest.mark.parametrize(
    "splits",
    [
        ("train", "val", "test"),
        ("Training Set", "Validation", "TESTING"),
        ("train_images", "held-out", "testA"),
    ],
)
def test_split_folders_give_the_split_at_any_level(init, layout, splits):
    expected = {
        layout.format(split=split, kind=kind): (kind, "train" if split == splits[0] else "heldout", "")
        for split in splits
        for kind in KINDS
    }
    said, study = init(expected)
    assert facts(study.references, "category", "split", "slide") == expected
    assert "2 for training, and 4 held out" in said


@pytest.mark.parametrize("layout", ["{split}/{kind}/v2/1", "{kind}/{split}/v2/1", "v2/{split}/{kind}/1"])
def test_candidates_are_pooled_over_split_folders(init, layout):
    expected = {
        layout.format(split=split, kind=kind): (kind, "v2") for split in ("train", "test") for kind in KINDS
    }
    said, study = init(PLAIN, expected)
    assert facts(study.candidates, "category", "arm") == expected
    assert "test and train were pooled" in said


def test_a_category_or_an_arm_may_be_called_test(init):
    candidates = {
        "control/test1/1": ("control", "test1"),
        "control/test2/1": ("control", "test2"),
        "test/1": ("test", "generated"),
    }
    _, study = init(["control/1", "test/1"], candidates)
    assert facts(study.candidates, "category", "arm") == candidates
    assert facts(study.references, "category", "split")["test/1"] == ("test", "train")


def test_split_folders_alone_are_of_the_only_category(init):
    _, study = init(["train/1", "test/1"], ["1", "2"])
    assert facts(study.references, "category", "split") == {
        "train/1": ("made", "train"),
        "test/1": ("made", "heldout"),
    }


def test_nothing_is_held_out_of_a_training_folder(init):
    said, study = init([f"train/{name}" for name in PLAIN])
    assert {row.split for row in study.references.values()} == {"train"}
    assert "no held-out references of 'normal' and 'tumour'" in said


def test_a_slide_in_both_folders_is_not_held_out(init):
    said, study = init(["train/normal/S1/1", "test/tumour/s1/2", "test/normal/S2/1"])
    assert [row.id for row in study.references.values() if row.split == "heldout"] == ["test/normal/S2/1.png"]
    assert "went to training" in said
    assert "test/tumour/s1/2.png" in said


def test_folders_match_whatever_their_case_spaces_and_hyphens(init):
    said, study = init(
        ["Low Grade/1", "HER2/1", "HER2-/1"], ["train/low-grade/1", "test/low_grade/1", "test/HER2-/1"]
    )
    assert set(study.manifest.categories) == {"low-grade", "HER2-"}
    assert facts(study.references, "category") == {
        "Low Grade/1": ("low-grade",),
        "HER2/1": ("",),
        "HER2-/1": ("HER2-",),
    }
    assert "'Low Grade' as 'low-grade'" in said
    assert "'low-grade' and 'low_grade' were taken for one category" in said


def test_folders_that_match_no_category_are_named(init):
    said, _ = init(["normal/1", "tumor/1", "loose"])
    assert "2 references in no sub-folder and 'tumor'" in said
    assert "Did you mean 'tumour'?" in said
    assert "no references of 'tumour'" in said


def test_a_slides_folder_may_hold_its_categories(init):
    _, study = init([f"{slide}/{kind}/1" for slide in ("S1", "S2") for kind in KINDS])
    assert facts(study.references, "category", "slide")["S2/tumour/1"] == ("tumour", "S2")


def test_labels_keep_their_capitals(init, tmp_path):
    labels = {
        "HGD": "HGD",
        "gastritis_MALT": "Gastritis MALT",
        "pT1": "pT1",
        "p53_mutant": "p53 mutant",
        "NA": "NA",
    }
    _, study = init([f"{name}/1" for name in labels], [f"{name}/1" for name in labels])
    written = yaml.safe_load((tmp_path / "study/study.yaml").read_text(encoding="utf-8"))["categories"]
    assert {name: category["label"] for name, category in written.items()} == labels
    assert {row.category for row in study.references.values()} == set(labels)


def test_count_all_gives_a_manifest_for_a_data_set_whose_comments_can_be_switched_on(init):
    _, study = init(PLAIN, PLAIN, "--count", "ALL")
    assert study.manifest.rule.counts == {"normal": "all", "tumour": "all"}
    manifest = study.project.manifest
    hints = r"# (?=like-real:|removals:|  - \{candidate|gates:|  \S+ \{sample)"
    manifest.write_text(re.sub(hints, "", manifest.read_text()).replace("ID", "normal/1.png"))
    switched = load_study(manifest).manifest
    assert switched.selection.filters["like-real"].uses_heldout
    assert [removal.candidate for removal in switched.removals] == ["normal/1.png"]
    assert [gate.sample for gate in switched.gates.values()] == [299] * 4


def test_a_count_above_the_pool_is_named(init):
    said, _ = init(PLAIN, [*PLAIN, "normal/3"], "--count", 3)
    assert "3 finals of 'tumour', which has only 2 usable candidates" in said
    assert "finals of 'normal'" not in said


@pytest.mark.parametrize("told", ["table", "pattern", "barcode"])
def test_a_patients_slides_stay_in_one_split(init, tmp_path, told):
    prefix = "TCGA-AB-000" if told == "barcode" else "P"
    known = {
        f"{kind}/{prefix}{patient}-{kind}-DX{slide}/1": (f"{prefix}{patient}",)
        for patient in range(5)
        for kind in KINDS
        for slide in (1, 2)
    }
    write_table(
        tmp_path / "t.csv", [{"file": f"{name}.png", "Patient ID": who} for name, (who,) in known.items()]
    )
    flags = {
        "table": ("--slides", tmp_path / "t.csv"),
        "pattern": ("--patient-pattern", r"P\d"),
        "barcode": (),
    }
    said, study = init(known, PLAIN, *flags[told])
    assert facts(study.references, "patient") == known
    splits = sorted(split for _, split in set(facts(study.references, "patient", "split").values()))
    assert splits == ["heldout", *["train"] * 4]
    assert "may be in both splits" not in said


def test_a_folder_of_several_patients_is_no_slide(init):
    _, study = init([f"normal/tiles/TCGA-AB-000{patient}-01Z" for patient in (1, 2)])
    assert set(facts(study.references, "slide", "patient").values()) == {
        ("", "TCGA-AB-0001"),
        ("", "TCGA-AB-0002"),
    }


def test_a_slide_of_two_patients_is_refused(init, tmp_path):
    write_table(tmp_path / "t.csv", [{"file": f"{n}.png", "slide": "A1", "patient": f"P{n}"} for n in (1, 2)])
    said, _ = init(PLAIN, PLAIN, "--slides", tmp_path / "t.csv", code=2)
    assert "given to the patients P1 and P2" in said
    assert not (tmp_path / "study/study.yaml").exists()


def test_a_count_below_one_is_refused(tmp_path):
    with pytest.raises(BadInput, match="at least one final"):
        sgh_build.init_project(tmp_path / "study", tmp_path / "real", tmp_path / "made", 0.5, count=0)
