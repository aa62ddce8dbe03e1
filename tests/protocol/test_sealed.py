import json
import shutil
from decimal import Decimal

import pytest

from sgh_build.protocol import ReadingRule, sealed_outcomes
from sgh_build.protocol.result import Concordance
from sgh_build.protocol.unsealing import interpret
from tests.projects import edit_manifest, read_table, run, snapshot, write_table
from tests.protocol.protocols import analysis, frozen, gate, result, sealed_protocol, sha256, write_scores

CORRUPT = b"\xff\xfe\x00 no table at all"


def kinds(found):
    return [entry["kind"] for entry in found["log"]]


def amended(path, change):
    edit_manifest(path, change)
    assert run("amend", path, "--reason", "A later thought.").code == 0
    return result(path)


def test_it_opens_when_the_coverage_is_just_met(tmp_path):
    found = result(frozen(sealed_protocol(tmp_path, needed=40)))
    [primary] = found["study"]["analyses"]
    assert (found["passed"], primary["reading"], primary["patients"]) == (True, "transports", 40)
    assert kinds(found) == ["freeze", "open", "result"]


def test_no_output_depends_on_the_outcomes_when_the_coverage_fails(tmp_path):
    """One protocol, with the pinned table, another, a corrupt one and none, gives the same bytes."""
    outputs = []
    for content in (None, b"patient,time,event\np00,1,1\n", CORRUPT, b""):
        folder = tmp_path / "study"
        shutil.rmtree(folder, ignore_errors=True)
        path, table = sealed_protocol(folder, needed=41), folder / "outcomes.csv"
        if content is not None:
            table.write_bytes(content) if content else table.unlink()
        commands = [["freeze"], ["protocol"], ["protocol", "--json"], ["freeze", "--log"]]
        runs = [run(*command, path) for command in commands]
        outputs.append((runs, snapshot(folder, skip=["outcomes.csv"])))
    assert all(output == outputs[0] for output in outputs)
    found = runs[2].json
    assert (runs[2].code, found["study"]["state"], found["study"]["analyses"]) == (1, "untested", [])
    assert "open" not in kinds(found)


@pytest.mark.parametrize(
    ("needed", "freeze", "options"), [(41, True, []), (40, False, []), (40, True, ["--dry-run"])]
)
def test_a_corrupt_pinned_table_is_never_parsed_while_sealed(tmp_path, needed, freeze, options):
    path = sealed_protocol(tmp_path, needed=needed, outcomes=CORRUPT)
    done = run("protocol", frozen(path) if freeze else path, *options)
    assert (done.code, done.err) == (1, "")
    assert "Outcomes: not read" in done.out


def test_the_opening_is_on_record_before_the_table_is_parsed(tmp_path, monkeypatch):
    path = frozen(sealed_protocol(tmp_path))

    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(sealed_outcomes, "read_table", stop)
    assert run("protocol", path).code == 130
    assert json.loads(path.with_suffix(".history.json").read_bytes())["entries"][-1]["action"] == "open"
    monkeypatch.undo()
    assert kinds(result(path)) == ["freeze", "open", "result"]


def test_another_table_than_the_pinned_one_is_not_opened(tmp_path):
    path = frozen(sealed_protocol(tmp_path))
    (tmp_path / "outcomes.csv").write_text("patient,time,event\np00,1,1\n")
    refused = run("protocol", path)
    assert refused.code == 2
    assert "not the pinned file" in refused.err
    assert kinds(result(path, "--dry-run")) == ["freeze"]


def test_a_missing_score_is_found_before_the_opening(tmp_path):
    path = sealed_protocol(tmp_path)
    rows = read_table(tmp_path / "patients.csv")
    write_table(tmp_path / "patients.csv", [rows[0] | {"stage": ""}, *rows[1:]])
    assert "patients.csv:2: p00 has no stage" in run("protocol", frozen(path)).err
    assert '"open"' not in path.with_suffix(".history.json").read_text()


@pytest.mark.parametrize("name", ["outcomes.csv", "copy.csv"])
def test_the_sealed_table_cannot_be_read_as_another(tmp_path, name):
    path = sealed_protocol(tmp_path, patients=name)
    shutil.copy(tmp_path / "outcomes.csv", tmp_path / "copy.csv")
    assert "this is the sealed table" in run("protocol", path).err


def test_a_top_up_is_an_amendment(tmp_path):
    path = frozen(sealed_protocol(tmp_path, needed=41))
    rows = read_table(tmp_path / "fields.csv")
    write_table(tmp_path / "fields.csv", [*rows, {"field": "late", "patient": "p40", "quality": 0.5}])
    assert "tables.fields.csv.rows: 82 → 83" in run("protocol", path).err
    run("amend", path, "--reason", "One more field.")
    found = result(path)
    assert found["passed"]
    assert not found["study"]["analyses"][0]["exploratory"]


def test_a_score_of_fields_is_the_mean_of_those_accepted(tmp_path):
    path = sealed_protocol(tmp_path, analyses={"primary": analysis("atypia")})
    assert result(frozen(path))["study"]["analyses"][0]["result"]["c"] == 1


def test_the_direction_is_never_turned_round(tmp_path):
    path = sealed_protocol(tmp_path, analyses={"primary": analysis("atypia", "better")})
    [primary] = result(frozen(path))["study"]["analyses"]
    assert (primary["result"]["c"], primary["reading"]) == (0, "ends")


def test_a_failed_control_leaves_it_inconclusive(tmp_path):
    found = result(frozen(sealed_protocol(tmp_path, analyses={"primary": analysis("risk", control="noise")})))
    assert not found["passed"]
    assert "the positive control failed" in found["obstacles"][0]


@pytest.mark.parametrize("known", [0, 30])
def test_patients_without_an_outcome_are_counted(tmp_path, known):
    rows = "".join(f"p{number:02},{100 - number},{1 if number < known else ''}\n" for number in range(35))
    path = sealed_protocol(tmp_path, outcomes=f"patient,time,event\n{rows}".encode())
    [primary] = result(frozen(path))["study"]["analyses"]
    assert (primary["patients"], primary["without_outcome"]) == (known, 40 - known)


@pytest.mark.parametrize(
    ("c", "lower", "reading"),
    [
        ("0.55", "0.501", "transports"),
        ("0.55", "0.50", "inconclusive"),
        ("0.5499", "0.52", "inconclusive"),
        ("0.5001", "0.4", "inconclusive"),
        ("0.50", "0.4", "ends"),
    ],
)
def test_the_reading_rule_at_its_edges(c, lower, reading):
    control = Concordance(score="stage", c=Decimal("0.7"), lower=Decimal("0.6"), upper=1)
    assert interpret(Concordance(score="it", c=c, lower=lower, upper=1), control, ReadingRule())[0] == reading


def test_what_is_added_after_opening_is_exploratory_and_cannot_rescue_the_study(tmp_path):
    path = frozen(sealed_protocol(tmp_path, analyses={"primary": analysis("risk", "better")}))
    assert not result(path)["passed"]
    write_table(
        tmp_path / "patients.csv",
        [row | {"new": row["risk"]} for row in read_table(tmp_path / "patients.csv")],
    )
    write_table(tmp_path / "panel.csv", [{"unit": "u0"}])
    write_scores(tmp_path, new=[2], old=[1])

    def add(protocol):
        protocol["sealed"]["analyses"]["later"] = analysis("new")
        protocol["evidence"] = {"late": gate({"gain": {"check": "pooled", "min": 0}})}

    found = amended(path, add)
    assert [(one["reading"], one["exploratory"]) for one in found["study"]["analyses"]] == [
        ("ends", False),
        ("transports", True),
    ]
    assert (found["passed"], found["gates"][0]["exploratory"]) == (False, True)
    assert found["log"][3]["afterwards"] == "after the outcomes were opened"
    assert "later (exploratory): transports" in run("protocol", path).out


@pytest.mark.parametrize(
    "change",
    [
        lambda keys: keys["sealed"]["analyses"]["primary"].update(horizon=80),
        lambda keys: keys["sealed"]["accept"]["good"].update(min=0.3),
        lambda keys: keys["bootstrap"].update(seed=1),
        lambda keys: keys["sealed"].update(um_per_px=2),
        lambda keys: keys["sealed"].update(analyses={"renamed": analysis("risk")}),
    ],
)
def test_an_analysis_changed_after_opening_cannot_pass(tmp_path, change):
    path = frozen(sealed_protocol(tmp_path))
    assert result(path)["passed"]
    found = amended(path, change)
    assert (found["passed"], found["study"]["analyses"][0]["exploratory"]) == (False, True)


def test_other_outcomes_are_a_second_opening(tmp_path):
    path = frozen(sealed_protocol(tmp_path))
    result(path)
    write_table(tmp_path / "outcomes.csv", read_table(tmp_path / "outcomes.csv")[1:])
    found = amended(
        path, lambda keys: keys["sealed"]["outcomes"].update(sha256=sha256(tmp_path / "outcomes.csv"))
    )
    assert (kinds(found).count("open"), found["passed"]) == (2, False)


def test_a_copy_of_the_protocol_does_not_seal_the_table_again(tmp_path):
    path = frozen(sealed_protocol(tmp_path))
    early = frozen(shutil.copy(path, tmp_path / "early.yaml"))
    result(path)
    late = frozen(shutil.copy(path, tmp_path / "late.yaml"))
    assert result(early)["passed"]
    assert "all are exploratory" in result(late)["obstacles"][0]


def test_a_copy_with_a_lower_coverage_is_marked_and_so_is_the_original(tmp_path):
    path = frozen(sealed_protocol(tmp_path, needed=41))
    assert "stay sealed" in result(path)["obstacles"][0]
    copy = shutil.copy(path, tmp_path / "lower.yaml")
    edit_manifest(copy, lambda keys: keys["sealed"]["coverage"].update(patients=40))
    assert result(frozen(copy))["summary"] == "PASSED. Frozen after a result was seen."
    assert "they were opened before" in result(path)["obstacles"][0]


def test_a_score_is_not_its_own_control(tmp_path):
    refused = run("freeze", sealed_protocol(tmp_path, analyses={"primary": analysis("risk", control="risk")}))
    assert refused.code == 2
    assert "its own control" in refused.err
