import json
import zipfile
from pathlib import Path

import jsonschema
import pytest

import sgh_build
from sgh_build.records.folder import BUILD_RECORDS

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/study.yaml"))
SCHEMAS = Path(__file__).resolve().parents[2] / "schemas"
NEWEST = Path(__file__).with_name(sgh_build.__version__)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_it_opens_with_its_signatures_valid(folder):
    quick = sgh_build.verify_project(folder / "study.yaml", depth="quick")
    assert (quick.passed, quick.gates.all_signed) == (True, True)
    assert sgh_build.verify_package(folder / "package.zip").passed
    # A part of a later version makes the audit incomplete, but never wrong.
    assert sgh_build.verify_package(folder / "package.zip", folder / "study.yaml", depth="full").faults == []


def test_every_json_file_fits_its_published_schema():
    schemas = {
        "study.lock.json": "lock",
        "study.history.json": "history",
        "statement.json": "statement",
        **dict(zip(BUILD_RECORDS, ("selection", "fits", "provenance", "overlay"), strict=True)),
    }

    def check(data, name):
        jsonschema.validate(data, json.loads((SCHEMAS / f"{name}.schema.json").read_text()))

    seen = set()
    for path in NEWEST.rglob("*.json"):
        [name] = [name for pattern, name in schemas.items() if path.match(pattern)]
        check(data := json.loads(path.read_text()), name)
        if name == "overlay":
            check(data["details"], "organisms")
        seen.add(name)
    assert seen == set(schemas.values())
    with zipfile.ZipFile(NEWEST / "package.zip") as package:
        check(json.loads(package.read("contents.json")), "package")
