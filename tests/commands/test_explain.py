import pytest
import yaml

from tests.projects import SGH, copy_of, finals, run, tables_project, write_yaml


def explain(*arguments):
    result = run("explain", SGH / "selected.yaml", *arguments, "--json")
    assert result.code == 0, result.text
    return result.json


def with_reasons(offer):
    return offer["paste"].replace("Say why here.", "It is sharper.")


def test_each_filter_with_its_value_bound_and_origin():
    found = explain("f3-donor.normal_s14_across")
    [failing] = [check for check in found["filters"] if not check["passes"]]
    assert (failing["value"], failing["limit"]["value"], failing["origin"]) == (
        0.985,
        0.976,
        "max of 4 held-out fields",
    )
    assert (found["blocked_by"], found["origins"]["ring_fraction"]) == ("topology", "declared")
    assert (found["smallest_relaxation"]["bound"], found["smallest_relaxation"]["by"]) == ("max", 0.009)
    assert found["rank"]["of"] == 57


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        ("f3-donor.normal_s13_across", "holds slot 10, under the relaxation 'normal-envelope'"),
        ("a5-match.gastritis_s11_across", "same cartoon_seed as f3-donor.gastritis_s11_across"),
        ("v2-si3.normal_s14_across", "Loose cells"),
        ("a5-match.mixed_s15_oblique", "was full before the walk reached it"),
    ],
)
def test_the_verdict(candidate, words):
    assert words in run("explain", SGH / "selected.yaml", candidate).out


def test_an_unknown_id_gets_the_nearest():
    result = run("explain", SGH / "selected.yaml", "f3-donor.normal_s14_acros")
    assert result.code == 2
    assert "Did you mean 'f3-donor.normal_s14_across'?" in result.err


@pytest.mark.parametrize("slot", [1, 7, 10])
def test_every_alternative_works_as_pasted(tmp_path, slot):
    copy_of(SGH / "selected.yaml", tmp_path)
    offers = explain("--slot", slot)["alternatives"]
    assert offers
    for offer in offers:
        (tmp_path / "next.yaml").write_text("extends: selected.yaml\n" + with_reasons(offer))
        assert finals(tmp_path / "next.yaml")[slot - 1] == offer["id"]


def test_a_pasted_swap_survives_odd_ids_and_a_bound_that_excludes_its_value(tmp_path):
    pool = [{"id": "a", "v": "1"}, {"id": "null: #b, [c]", "v": "2.5"}]
    manifest = tables_project(tmp_path, pool, selection={"filters": {"f": {"metric": "v", "below": 2}}})
    [offer] = run("explain", manifest, "--slot", 1, "--json").json["alternatives"]
    assert finals(
        write_yaml(tmp_path / "next.yaml", {"extends": "study.yaml"} | yaml.safe_load(with_reasons(offer)))
    ) == [pool[1]["id"]]


def test_slot_10_hangs_on_the_largest_of_four_real_fields():
    found = run("select", SGH / "swapped.yaml", "--sensitivity", "--json").json["sensitivity"]
    [ceiling] = [bound for bound in found["bounds"] if bound["limit"]["value"] == 0.976]
    assert (
        ceiling["limit"]["heldout_fields"],
        ceiling["tighter"]["distance"],
        ceiling["tighter"]["effect"]["slots"],
    ) == (4, 0, [10])
    [field] = [field for field in found["single_fields"] if field["effect"]["slots"] == [10]]
    assert [bound["metric"] for bound in field["bounds"]] == ["ring_fraction"]


def test_a_current_build_answers_as_the_stages_do_without_running_them(built, monkeypatch):
    questions = [("explain", "calm-0"), ("explain", "calm-4"), ("select",)]
    with monkeypatch.context() as patched:
        patched.setattr("sgh_build.commands.build.unchanged.unchanged_lock", lambda *_: None)
        worked_out = [run(command, built, *rest, "--json").json for command, *rest in questions]
    assert run("build", built).code == 0  # The copy of the project has not been built in its new folder.
    monkeypatch.setattr("sgh_build.pipeline.stages.selection.decide", None)
    assert [run(command, built, *rest, "--json").json for command, *rest in questions] == worked_out
