"""A sweep's records, which `evaluate` and `build` read alike."""

import json

import pytest

import sgh_build
from sgh_build.commands.evaluate.records import read_records
from sgh_build.study.loading import load_study
from tests.commands.evaluate.sweeps import write_records
from tests.projects import edit_manifest, finals, read_table, run, tables_project

REAL = [{"id": name, "file": f"real/{name}.png", "split": "train"} for name in ("r0", "r1")]


def project(folder, lines):
    manifest = tables_project(folder, [{"id": "c"}], references=REAL, candidates=["job/records.jsonl"])
    (folder / "job").mkdir()
    write_records(folder / "job/records.jsonl", lines)
    return manifest


def both_readings(manifest):
    """The candidates as a build has them, once they are seen to be those of an evaluation."""
    study = load_study(manifest)
    evaluated = read_records([manifest.parent / "job/records.jsonl"], study)

    def facts(row):
        fields = {name: cell for name, cell in row.fields.items() if cell}
        return row.id, row.file, row.arm, row.category, row.donors, fields

    assert list(map(facts, study.candidates.values())) == list(map(facts, evaluated.candidates.values()))
    return list(map(facts, study.candidates.values()))


def record(**extra):
    return {"output": "1.png", "extra": {"arm": "a", "category": "X"} | extra}


def test_keys_count_inside_extra_and_the_records_own_come_first(tmp_path):
    lines = [
        record(parent="0.png", file="input.png", seed=3) | {"seed": 4, "method": "repaint"},
        {"Output Path": "2.png", "Category": "x", "ARM": "a", "parent": float("nan")},
    ]
    fields = {"extra.seed": "3", "method": "repaint", "parent": "0.png", "seed": "4"}
    assert both_readings(project(tmp_path, lines)) == [
        ("job/1.png", "job/1.png", "a", "x", (), fields),
        ("job/2.png", "job/2.png", "a", "x", (), {}),
    ]


@pytest.mark.parametrize(
    "picks",
    [
        ["/gpu/real/r1.png", "r1.png"],
        [{"window": 0, "reference": "r1.png"}],
        [["r1.png", 0, 256]],
        {"r1.png": 21},
        {"0": "r1.png", "1": ["r1"]},
    ],
)
def test_every_key_of_donors_counts(tmp_path, picks):
    manifest = project(tmp_path, [record(token_reference="real\\r0.png", token_library_picks=picks)])
    assert both_readings(manifest)[0][4] == ("r0", "r1")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_later_record_of_an_image_counts_however_the_file_was_saved(tmp_path, encoding):
    manifest = project(tmp_path, [])
    lines = [json.dumps(record(note=note), ensure_ascii=False) for note in ("old", "né\u2028w")]
    (tmp_path / "job/records.jsonl").write_bytes("\r\n\r\n".join(lines).encode(encoding))
    assert [facts[5] for facts in both_readings(manifest)] == [{"note": "né\u2028w"}]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"output": "2.p', "not JSON"),
        ({"output": "2.png", "arm": "a"}, "no `category`"),
        (record(category="y") | {"id": 2}, "no category 'y'"),
        (record(arm="b") | {"id": 2}, "no arm 'b'"),
        (record(token_library_picks=[{"tile": "r7.png"}]) | {"id": 2}, "no reference 'r7.png'"),
    ],
)
def test_a_bad_line_stops_a_build_by_its_number(tmp_path, line, words):
    result = run("build", project(tmp_path, [record(), "", line]))
    assert result.code == 2
    assert "records.jsonl:3: " in result.err
    assert words in result.err


def test_a_byte_that_is_no_text_spoils_only_its_line(tmp_path):
    manifest = project(tmp_path, [record()])
    study, path = load_study(manifest), tmp_path / "job/records.jsonl"
    path.write_bytes(b'{"output": "\xe9.png", "category": "x"}\n' + path.read_bytes())
    found = read_records([path], study)
    assert ([out.name for out in found.left_out], list(found.candidates)) == (
        ["job/records.jsonl:1"],
        ["job/1.png"],
    )


def test_records_build_what_their_table_did_and_pass_the_audit(built):
    before = finals(built)
    rows = read_table(built.parent / "candidates.csv")
    (built.parent / "job").mkdir()
    lines = [{"id": row.pop("id"), "output": row.pop("file"), "extra": row} for row in rows]
    write_records(built.parent / "job/records.jsonl", lines)
    edit_manifest(built, lambda data: data.update(candidates=["job/records.jsonl"]))
    assert [final.id for final in sgh_build.build(built).lock.finals] == before
    assert sgh_build.verify_project(built, depth="quick").passed


@pytest.mark.parametrize(
    ("text", "cause"), [(json.dumps([record()], indent=2), "one JSON list"), ("\n", "holds no record")]
)
def test_a_file_that_is_a_list_or_empty_is_refused_as_such(tmp_path, text, cause):
    manifest = project(tmp_path, [record()])
    (tmp_path / "job/records.jsonl").write_text(text)
    result = run("select", manifest)
    assert result.code == 2
    assert cause in result.err


def test_one_id_for_two_files_loses_neither(tmp_path):
    result = run("select", project(tmp_path, [record() | {"id": 0, "output": f"{n}.png"} for n in (1, 2)]))
    assert result.code == 2
    assert "the id '0' is used twice" in result.err


def test_na_links_no_records(tmp_path):
    lines = [record(id="NA", seed="NA", cartoon="NA", parent="None") | {"output": f"{n}.png"} for n in (1, 2)]
    found = both_readings(project(tmp_path, lines))
    assert [(facts[0], facts[5]) for facts in found] == [("job/1.png", {}), ("job/2.png", {})]


def test_a_sign_tells_categories_apart(tmp_path):
    spellings = ["her-2 +", "HER2-", "HER2"]
    manifest = project(tmp_path, [record()])
    edit_manifest(manifest, lambda data: data["categories"]["x"].update(label="HER2+"))
    lines = [record(category=name) | {"output": f"{n}.png"} for n, name in enumerate(spellings)]
    write_records(path := tmp_path / "job/other.jsonl", lines)
    found = read_records([path], load_study(manifest))
    assert (list(found.candidates), len(found.left_out)) == (["job/0.png"], 2)
