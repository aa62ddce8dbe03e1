"""What a build says that it gives away about the patients."""

import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import sgh_build
from sgh_build.report.exposure import could_show_excess, excess, linked_share
from sgh_build.screens.likeness import index
from tests.pipeline.checks.newcomer import built, edit_references, init
from tests.projects import copy_of, edit_manifest, load, read_table, run, save, snapshot
from tests.review.browsing import page_data
from tests.signing import sign_everything

HELDOUT, STRANGERS = slice(0, 15, 3), slice(15, 18)


@pytest.fixture(scope="module")
def fields(real):
    """By name, 512×384 px of each of PixCell's real fields and of its redrawing."""
    folder = real / "pixcell_pairs"
    rows = [row for row in read_table(folder / "index.csv") if row["kind"] == "real"][::-1]
    return {
        row["slide"]: [load(folder / row[key])[256:640, 256:768] for key in ("file", "paired_file")]
        for row in rows
    }


def study(folder, fields, candidates, count):
    """Ten training patients and five held-out ones."""
    names = list(fields)[: STRANGERS.start]
    for name in names:
        save(folder / "real" / "tissue" / name / "field.png", fields[name][0])
    for number, pixels in enumerate(candidates):
        save(folder / "made" / "tissue" / f"{number}.png", pixels)
    manifest = init(folder, "--count", count)
    splits = {name: "heldout" if name in names[HELDOUT] else "train" for name in names}
    edit_references(manifest, lambda rows: [row | {"split": splits[row["slide"]]} for row in rows])
    return manifest


@pytest.fixture(scope="module")
def redrawn(fields, tmp_path_factory):
    """A built study of one of PixCell's tiles for each training patient."""
    names = list(fields)[: STRANGERS.start]
    tiles = [fields[name][1][:256, :256] for name in names if name not in names[HELDOUT]]
    manifest = study(tmp_path_factory.mktemp("redrawn"), fields, tiles, 7)
    result = run("build", manifest)
    assert result.code == 0, result.text
    return manifest, result.text


def lock_of(manifest):
    return json.loads(manifest.with_name("study.lock.json").read_text())


def test_a_study_of_pixcells_tiles_reports_its_linkage(redrawn, fields):
    manifest, text = redrawn
    lock, build = lock_of(manifest), snapshot(manifest.with_name("build") / "study")
    exposure, names = lock["exposure"], list(fields)
    linkage = exposure["linkage"]
    assert linkage["outcome"] == "above chance"
    assert linkage["finals"]["linked"] >= 5
    assert (linkage["control"]["patients"], linkage["control"]["images"]) == (5, 10)
    training = [name for name in names[: STRANGERS.start] if name not in names[HELDOUT]]
    for final in lock["finals"]:
        donor = training[int(final["id"].rpartition("/")[2].partition(".")[0])]
        assert all(donor in link["reference"] for link in final["screens"]["likeness"]["matches"])
        assert final["screens"]["likeness"]["references"] == len(training)
    report = json.loads(build["SELECTION.json"])
    assert report["exposure"] == exposure
    assert not any(screen["findings"] for screen in report["screens"])
    assert (exposure["finals"]["copies"], lock["faults"], lock["known_copies"]) == (0, [], {})
    assert exposure["finals"]["searched_for_redrawings"] == 0
    assert "Nothing rules out redrawings in 7 of 7 finals." in " ".join(text.split())
    assert b"| held-out patients copied or redrawn | 0, copied only |" in build["SELECTION.md"]
    assert not any(name in json.dumps(exposure) for name in names)
    for words in (" ".join(text.split()), build["SELECTION.md"].decode()):
        assert f"Linked to a training patient: {linkage['finals']['linked']} of 7 finals" in words
        assert "anonymous" not in words.lower()


def test_a_study_of_unseen_patients_real_tiles_reports_chance(fields, tmp_path):
    tiles = [real[:256, x : x + 256] for real, _ in list(fields.values())[STRANGERS] for x in (0, 256)]
    linkage = built(study(tmp_path, fields, tiles, 4))["exposure"]["linkage"]
    assert linkage["outcome"] == "within chance"
    assert linkage["finals"]["linked"] == 0
    assert linkage["excess"]["low"] < 0 < linkage["excess"]["high"]


def test_the_report_says_when_the_search_covers_only_a_sample(redrawn, tmp_path, monkeypatch):
    manifest, _ = redrawn
    sampled = copy_of(manifest.parent, tmp_path) / "study.yaml"
    monkeypatch.setattr(index, "_MOST_TILES", 40)
    run("cache", sampled, "--clear")
    built(sampled)
    for study, is_told in ((manifest, False), (sampled, True)):
        report = study.with_name("build").joinpath("study/SELECTION.md").read_text()
        assert ("The search covers a sample of the" in report) == is_told


def test_a_rule_can_keep_links_out_and_a_copy_in_the_pool_is_counted(redrawn, fields, tmp_path):
    manifest = copy_of(redrawn[0].parent, tmp_path) / "study.yaml"
    first, second = list(fields.values())[1][0], list(fields.values())[-2][0]
    save(tmp_path / "made/tissue/0.png", first[:256, 100:356])
    save(tmp_path / "made/tissue/1.png", second[:256, :256])

    def keep_links_out(data):
        data["categories"]["tissue"]["count"] = 1
        data["selection"]["filters"]["unlinked"] = {"metric": "patient_likeness", "max": 0}

    edit_manifest(manifest, keep_links_out)
    # The five held-out slides turn out to be one patient's, which is too few for a control.
    edit_references(
        manifest, lambda rows: [row | {"patient": "one" * (row["split"] == "heldout")} for row in rows]
    )
    exposure = built(manifest)["exposure"]
    linkage, pool = exposure["linkage"], exposure["pool"]
    assert (linkage["finals"]["linked"], linkage["is_chosen_on"]) == (0, True)
    assert (linkage["outcome"], linkage["control"]) == ("not measurable", None)
    assert (pool["copies"], pool["screened"], pool["image_rate"], pool["patient_rate"]) == (1, 10, 0.1, 0.1)
    assert exposure["finals"]["image_rate"] == exposure["finals"]["patient_rate"] == 0


def test_a_swap_for_a_withdrawal_brings_in_no_other_tile_of_that_patient(redrawn, fields, tmp_path):
    manifest = copy_of(redrawn[0].parent, tmp_path) / "study.yaml"
    patient, (_, redrawing) = list(fields.items())[1]
    save(tmp_path / "made/tissue/1.png", redrawing[:256, 256:])

    def first_by_name(data):
        data["categories"]["tissue"]["count"] = 1
        data["selection"] = {}

    edit_manifest(manifest, first_by_name)
    report = sgh_build.explain_patient(manifest, patient)
    assert [list(final.through) for final in report.finals] == [["likeness"]]
    [swap] = report.replacements.swaps
    assert swap.out == "tissue/0.png"
    assert swap.incoming != "tissue/1.png"
    assert "likeness" in {model.name for model in report.models}
    heldout = sgh_build.explain_patient(manifest, next(iter(fields)))
    assert "likeness" not in {model.name for model in heldout.models}

    # One final could never be above chance, so its link must not be called chance.
    linkage = built(manifest)["exposure"]["linkage"]
    assert (linkage["finals"]["linked"], linkage["outcome"]) == (1, "not measurable")
    assert "even if every final were linked" in linkage["why_not"]


def test_a_few_patients_on_each_side_could_show_an_excess_and_fewer_could_not():
    assert could_show_excess(5, 5)
    assert not could_show_excess(3, 3)
    assert not could_show_excess(1, 100)


def test_links_reach_the_signer_and_no_statement_or_package(redrawn, fields, tmp_path):
    manifest = copy_of(redrawn[0].parent, tmp_path / "project") / "study.yaml"
    source = {"licence": "CC0-1.0", "references": True, "arms": ["generated"]}
    edit_manifest(manifest, lambda data: data.update(sources={"own": source}))
    built(manifest)
    assert run("review", manifest, "-o", tmp_path / "review").code == 0
    page = json.dumps(page_data(tmp_path / "review"))
    assert "Looks like this patient" in page
    assert "recolouring hides most links" in page
    before = snapshot(manifest.parent)
    sign_everything(manifest, tmp_path / "keys")
    signed = [data for name, data in snapshot(manifest.parent).items() if name not in before]
    assert signed
    assert run("package", manifest, "-o", tmp_path / "out" / "out.zip").code == 0
    signed.append((tmp_path / "out" / "out.receipt.json").read_bytes())
    with zipfile.ZipFile(tmp_path / "out" / "out.zip") as package:
        shipped = [package.read(name) for name in package.namelist()]
    assert not any(word.encode() in data for data in signed + shipped for word in ("likeness", *fields))


def test_an_audit_works_the_figure_out_again(redrawn, tmp_path):
    manifest = copy_of(redrawn[0].parent, tmp_path) / "study.yaml"
    lock = lock_of(manifest)
    lock["exposure"]["linkage"]["outcome"] = "within chance"
    label = next(label for label in lock["steps"] if ": likeness at " in label)
    lock["steps"][label]["measured"]["values"]["patient_likeness"] -= 0.01
    manifest.with_name("study.lock.json").write_text(json.dumps(lock))
    result = run("verify", manifest, "--json")
    assert result.code == 1
    assert "exposure.linkage.outcome" in result.text
    assert f"{label}: patient_likeness" in result.text


def test_with_too_few_patients_it_is_not_measurable(built_once):
    linkage = lock_of(built_once)["exposure"]["linkage"]
    assert (linkage["outcome"], linkage["finals"]) == ("not measurable", None)
    assert "5 patients" in linkage["why_not"]


@pytest.mark.parametrize(("linked", "patients"), [(0, 5), (0, 40), (3, 40), (20, 40), (40, 40)])
def test_with_one_image_a_patient_the_interval_is_near_clopper_and_pearsons(linked, patients):
    share = linked_share({str(number): [number < linked] for number in range(patients)}).share
    exact = binomtest(linked, patients).proportion_ci()
    assert (float(share.low), float(share.high)) == pytest.approx(exact, abs=1 / patients)
    assert share.high > share.low


def test_more_images_of_the_same_patients_do_not_narrow_the_interval():
    few, many = ({str(number): [number < 2] * each for number in range(6)} for each in (1, 500))
    assert linked_share(few).share == linked_share(many).share


LINKS = st.dictionaries(
    st.sampled_from("abcdefgh"), st.lists(st.booleans(), min_size=1, max_size=9), min_size=1
)


@settings(max_examples=25)
@given(LINKS, LINKS)
def test_an_interval_holds_its_value_and_equal_sets_are_within_chance(finals, control):
    for interval in (linked_share(finals).share, excess(finals, control)):
        assert -1 <= interval.low <= interval.value <= interval.high <= 1
    assert float(linked_share(finals).share.value) == pytest.approx(
        np.concatenate([*finals.values()]).mean(), abs=1e-6
    )
    assert excess(finals, finals).low < 0
