import json
import shutil

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput
from sgh_build.base.project import Project
from sgh_build.commands.build import publishing
from sgh_build.study.records import lock as locks
from sgh_build.study.records.lock import (
    LockFile,
    LockHead,
    parse_lock,
    read_lock,
    read_lock_head,
    record_bytes,
)
from sgh_build.study.records.lock_tables import RecordTable, tables_of
from sgh_build.study.schemas import schema_of
from tests.projects import edit_manifest, run, snapshot

LEAVES = st.sampled_from([None, True, 1, 1.0, 0.0, -0.0, "", "a", "$", "$1", "$2"])
KEYS = st.sampled_from(["a", "b", "$1", "object"])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=2), max_size=8))
def test_any_records_come_back_from_their_tables_as_they_were_written(records):
    labelled = {str(number): record for number, record in enumerate(records)}
    tables = [
        RecordTable.model_validate_json(table.model_dump_json()) for table in tables_of(labelled.items())
    ]
    found = dict(sorted(pair for table in tables for pair in table.records()))
    assert json.dumps(found) == json.dumps(labelled)


def test_a_table_states_once_what_its_records_share():
    [table] = tables_of([("x", {"size": 256, "box": [1, 2]}), ("y", {"size": 256, "box": [1, 3]})])
    assert dict(table) == {"pattern": {"size": 256, "box": [1, "$1"]}, "rows": {"x": [2], "y": [3]}}


@pytest.fixture(scope="module")
def tabled(built_once, tmp_path_factory):
    """The small project, with its lock written as that of a large one."""
    folder = tmp_path_factory.mktemp("tabled") / "project"
    manifest = shutil.copytree(built_once.parent, folder) / built_once.name
    Project(manifest).lock.unlink()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(locks, "MAX_PLAIN_STEPS", 0)
        assert run("build", manifest).code == 0
    return Project(manifest)


def test_a_large_lock_fits_the_schema_and_reads_as_the_plain_one(tabled, built_once):
    data, plain = tabled.lock.read_bytes(), Project(built_once).lock.read_bytes()
    jsonschema.validate(json.loads(data), schema_of(LockFile))
    assert record_bytes(read_lock(tabled)) == plain
    assert read_lock_head(LockHead, tabled.lock) == read_lock_head(LockHead, Project(built_once).lock)
    assert len(data) < len(plain) / 2
    assert run("verify", tabled.manifest, "--quick").code == 0


def test_each_step_has_a_line_and_no_final_repeats_a_result(tabled):
    lines = tabled.lock.read_text().splitlines()
    starts = {line.partition('":[')[0][1:] for line in lines}
    assert starts >= read_lock(tabled).steps.keys()
    for table in json.loads(tabled.lock.read_bytes())["final_tables"]:
        assert table["pattern"]["values"]["pale_fraction"] == "candidate: tone"
        assert all(isinstance(name, str) for name in table["pattern"]["screens"].values())


def table_with(lock, label):
    return next(table for table in lock["step_tables"] if label in table["rows"])


TONE, PIXELS = "candidate calm-0: tone", "candidate calm-0: pixels"


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda lock: table_with(lock, TONE)["rows"][TONE].pop(), "schema at step_tables"),
        (lambda lock: table_with(lock, TONE)["rows"].pop(TONE), f"there is no step '{TONE}'"),
        (lambda lock: table_with(lock, PIXELS)["pattern"].update(width="$9"), "no cell $9"),
        (lambda lock: table_with(lock, PIXELS)["pattern"].update(width="wide"), "pixels.inspected.width"),
        (lambda lock: lock["step_tables"].append(table_with(lock, TONE)), "there twice"),
        (lambda lock: lock["final_tables"][0]["pattern"]["values"].update(x="candidate: tone"), "not give x"),
        (
            lambda lock: lock["final_tables"][0]["pattern"]["values"].update(x="candidate: pixels"),
            "no values",
        ),
        (lambda lock: lock.pop("final_tables"), "at finals"),
        (lambda lock: lock.update(finals=[]), "has no `finals`"),
        (
            lambda lock: lock["step_tables"].append(
                {"pattern": {"a": "a" * 2**20}, "rows": {str(n): [] for n in range(2**11)}}
            ),
            "over the limit",
        ),
    ],
)
def test_damaged_tables_are_refused_with_the_cause(tabled, damage, said):
    lock = json.loads(tabled.lock.read_bytes())
    damage(lock)
    with pytest.raises(BadInput) as refusal:
        parse_lock(json.dumps(lock).encode(), "study.lock.json")
    assert said in str(refusal.value)


def test_a_lock_that_could_not_be_read_is_not_written(built, monkeypatch):
    before = Project(built).lock.read_bytes(), snapshot(built.parent / "build")
    monkeypatch.setattr(publishing, "MAX_RECORD_BYTES", 1000)
    edit_manifest(built, lambda data: data.update(name="another"))
    assert "The last build stays" in " ".join(run("build", built).text.split())
    assert (Project(built).lock.read_bytes(), snapshot(built.parent / "build")) == before
