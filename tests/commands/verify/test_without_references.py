"""`verify --without-references`, by someone who has the project but no patient's image."""

import shutil

import pytest

from sgh_build import build, verify_project
from tests.projects import copy_of, edit_manifest, read_table, run, save, texture


def withhold_references(manifest):
    for row in read_table(manifest.parent / "references.csv"):
        shutil.rmtree((manifest.parent / row["file"]).parent, ignore_errors=True)
    shutil.rmtree(manifest.parent / "build" / "study" / "real", ignore_errors=True)
    return manifest


def test_all_the_rest_is_audited_and_one_line_says_what_was_not(rich, tmp_path):
    manifest = withhold_references(copy_of(rich, tmp_path))
    plain = run("verify", manifest, "--quick")
    assert (plain.code, "add --without-references" in plain.out) == (1, True)
    result = run("verify", manifest, "--without-references", "--json")
    assert (result.code, result.json["faults"]) == (4, [])
    [line] = result.json["unchecked"]
    assert "every search for their tissue" in line
    checked = result.json["checked"]
    assert [how for how, count in checked["reference files"].items() if count] == ["declared"]
    assert checked["values"]["recomputed"]
    assert checked["reports and tables"]["recomputed"]
    assert not checked["finals"]["hashed"]


@pytest.mark.parametrize("name", ["made/calm-0.png", "build/study/images/slot-01.png"])
def test_another_changed_file_is_still_a_fault(built, name):
    save(withhold_references(built).parent / name, texture(99))
    audit = verify_project(built, depth="quick", without_references=True)
    assert (audit.exit_code, [fault.path for fault in audit.faults]) == (1, [name])


def test_folders_of_references_and_images_without_a_row_are_taken_from_the_lock(built):
    save(built.parent / "real" / "stray.png", texture(77))
    allow = {"unscreened-references": {"reason": "One field has no row."}}
    edit_manifest(built, lambda data: data.update(reference_folders=["real"], allow=allow))
    build(built)
    audit = verify_project(withhold_references(built), without_references=True)
    assert (audit.exit_code, audit.faults) == (4, [])
    assert "Without the 9 references" in audit.unchecked[0]


def test_a_doctored_value_of_a_final_is_still_caught(forger):
    forger.build_with_doctored_cache("candidate calm-0: tone", "pale_fraction", 0.01)
    audit = verify_project(withhold_references(forger.manifest), without_references=True)
    assert [fault.path for fault in audit.faults] == ["made/calm-0.png"]
