import pytest

from tests.projects import edit_manifest, read_table, run, small_project, write_table
from tests.protocol.protocols import evidence_protocol, frozen, gate, result, write_scores

GAIN = {"gain": {"check": "pooled", "above": 0}}


@pytest.fixture
def path(tmp_path):
    """By size, the order is d, c, b, a. All but d pass, and c and b carry `drift`."""
    rows = [
        ("old", "", 0, "", "0.900"),
        ("a", "old", 1, "scanner", "0.897"),
        ("b", "old", 2, "drift|scanner", "0.8971"),
        ("c", "b", 10, "drift | scanner", ""),
        ("d", "c", 11, "", "0.999"),
    ]
    columns = ("id", "parent", "size", "risks", "public")
    write_table(tmp_path / "versions.csv", [dict(zip(columns, row, strict=True)) for row in rows])
    protocol = evidence_protocol(
        tmp_path,
        GAIN,
        [1, 1],
        [1, 1],
        evidence={name: gate(GAIN, name) for name in "abcd"},
        candidates="versions.csv",
        advisory={"public": {"drop": 0.003}},
        risks={"drift": "It may drift.", "scanner": "One scanner.", "other": "Nobody has this."},
        rank=[{"by": "size", "order": "descending"}],
        finals=[{}, {"hedge_of": 1, "against": "drift"}],
    )
    write_scores(tmp_path, old=[1, 1], a=[2, 2], b=[2, 2], c=[2, 2], d=[0, 0])
    return protocol


def test_the_hedge_is_the_best_that_passes_and_is_free_of_the_risk(path):
    found = result(path)
    assert found["passed"]
    assert [(final["candidate"], final["hedge_of"]) for final in found["finals"]] == [("c", None), ("a", "c")]
    assert [(risk["name"], risk["shared"], risk["carried_by"]) for risk in found["risks"]] == [
        ("drift", False, ["c"]),
        ("scanner", True, ["c", "a"]),
    ]


@pytest.mark.parametrize(
    ("finals", "problem"),
    [
        ([{}, {"candidate": "b", "hedge_of": 1, "against": "drift"}], "b carries drift itself"),
        ([{}, {"hedge_of": 1, "against": "other"}], "c does not carry other"),
        (
            [{}, {"hedge_of": 1, "against": "scanner"}],
            "no candidate is left that passes and is free of scanner",
        ),
        ([{"candidate": "d"}], "d against old: failed"),
    ],
)
def test_a_slot_that_does_not_stand_fails_the_protocol(path, finals, problem):
    edit_manifest(path, lambda keys: keys.update(finals=finals))
    found = result(path)
    assert not found["passed"]
    assert problem in found["obstacles"][0]


def test_an_anomaly_starts_at_the_stated_drop_and_changes_no_verdict(path):
    found = result(path)
    assert found["anomalies"] == [{"candidate": "a", "parent": "old", "column": "public", "drop": 0.003}]
    assert found["finals"][1]["candidate"] == "a"


@pytest.mark.parametrize(
    "change",
    [
        lambda keys: keys["rank"].append({"by": "public", "order": "descending"}),
        lambda keys: keys["evidence"]["a"]["clauses"]["gain"].update(metric="public"),
    ],
)
def test_an_advisory_column_decides_nothing(path, change):
    edit_manifest(path, change)
    refused = run("protocol", path)
    assert refused.code == 2
    assert "'public' is advisory" in refused.err


@pytest.mark.parametrize(
    "selection",
    [
        {"rank": [{"by": "public", "order": "descending"}]},
        {"filters": {"top": {"metric": "public", "min": 0}}},
    ],
)
def test_nor_does_it_in_a_manifest_that_names_the_protocol(path, tmp_path, selection):
    manifest = small_project(tmp_path, selection=selection)
    write_table(
        tmp_path / "candidates.csv", [row | {"public": 1} for row in read_table(tmp_path / "candidates.csv")]
    )
    assert run("select", manifest).code == 0
    edit_manifest(manifest, lambda keys: keys.update(protocol=path.name))
    for command in ("select", "build"):
        refused = run(command, manifest)
        assert refused.code == 2
        assert "'public' is advisory" in refused.err


def test_a_mistyped_risk_cannot_make_a_hedge(path, tmp_path):
    table = tmp_path / "versions.csv"
    table.write_text(table.read_text().replace("drift|", "drfit|"))
    assert (
        "versions.csv:4: under the protocol's `risks`, there is no risk 'drfit'" in run("protocol", path).err
    )


def test_a_mistyped_advisory_column_is_not_left_free_to_rank_by(path):
    edit_manifest(
        path,
        lambda keys: keys.update(advisory={"pubilc": {}}, rank=[{"by": "public", "order": "descending"}]),
    )
    refused = run("protocol", path)
    assert refused.code == 2
    assert "Did you mean 'public'?" in refused.err


def test_a_risk_that_is_dropped_after_the_result_leaves_a_mark(path, tmp_path):
    result(frozen(path))
    rows = read_table(tmp_path / "versions.csv")
    write_table(tmp_path / "versions.csv", [row | {"risks": ""} if row["id"] == "b" else row for row in rows])
    found = result(path)
    assert found["finals"][1]["candidate"] == "b"
    assert found["log"][-1]["afterwards"] == "after a change to candidate b"
    assert "Changed after it was first judged: candidate b." in found["summary"]
