import json
import shutil
import zipfile
from pathlib import Path

import jsonschema
import pytest

import sgh_build
from sgh_build.study.records.build_folder import BUILD_RECORDS

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/study.yaml"))
SCHEMAS = Path(__file__).resolve().parents[2] / "schemas"


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_it_opens_with_its_signatures_valid(folder):
    quick = sgh_build.verify_project(folder / "study.yaml", depth="quick")
    assert (quick.passed, quick.gates.all_signed) == (True, True)
    assert sgh_build.verify_package(folder / "package.zip").passed
    # A part of a later version makes the audit incomplete, but never wrong.
    assert sgh_build.verify_package(folder / "package.zip", folder / "study.yaml", depth="full").faults == []


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_every_json_file_fits_its_published_schema(folder):
    schemas = {
        "study.lock.json": "lock",
        "study.history.json": "history",
        "statement.json": "statement",
        **dict(zip(BUILD_RECORDS, ("selection", "fits", "provenance", "overlay"), strict=True)),
    }

    def check(data, name):
        jsonschema.validate(data, json.loads((SCHEMAS / f"{name}.schema.json").read_text()))

    seen = set()
    for path in folder.rglob("*.json"):
        [name] = [name for pattern, name in schemas.items() if path.match(pattern)]
        check(data := json.loads(path.read_text()), name)
        if name == "overlay":
            check(data["details"], "organisms")
        seen.add(name)
    assert seen == set(schemas.values())
    with zipfile.ZipFile(folder / "package.zip") as package:
        check(json.loads(package.read("contents.json")), "package")


def test_a_deeper_audit_of_the_first_release_is_incomplete():
    audit = sgh_build.verify_project(RELEASES[0] / "study.yaml")
    assert (audit.exit_code, audit.faults, audit.gates.all_signed) == (4, [], True)


def test_a_rebuild_keeps_the_freeze_and_the_signatures_whose_findings_hold(tmp_path):
    manifest = shutil.copytree(RELEASES[0], tmp_path / "project") / "study.yaml"
    built = sgh_build.build(manifest)
    states = {gate.gate.name: gate.state for gate in built.gates.gates}
    assert [name for name, state in states.items() if state != "signed"] == [
        "submission-rights",
        "package-authority",
    ]
    assert sgh_build.verify_project(manifest).passed


def test_an_edited_text_of_an_old_package_fails_its_sums(tmp_path):
    with (
        zipfile.ZipFile(RELEASES[0] / "package.zip") as old,
        zipfile.ZipFile(tmp_path / "new.zip", "w") as new,
    ):
        for entry in old.infolist():
            new.writestr(
                entry,
                old.read(entry).replace(b"not diagnoses", b"diagnoses")
                if entry.filename == "DISCLOSURE.txt"
                else old.read(entry),
            )
    assert [fault.path for fault in sgh_build.verify_package(tmp_path / "new.zip").faults] == ["SHA256SUMS"]
