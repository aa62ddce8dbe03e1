import json

import pytest

import sgh_build
from tests.projects import SGH, copy_of, run

EXPECTED = json.loads((SGH / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_the_rule_gives_the_published_selection(name):
    result = run("select", SGH / name, "--json")
    assert result.code == 0
    assert {key: result.json[key] for key in EXPECTED[name]} == EXPECTED[name]


def test_the_api_gives_what_the_command_prints():
    selection = sgh_build.select(SGH / "swapped.yaml")
    assert [pick.model_dump() for pick in selection.finals] == EXPECTED["swapped.yaml"]["finals"]


def test_the_tables_show_the_funnel_the_skips_and_what_the_result_rests_on():
    lines = [" ".join(line.split()) for line in run("select", SGH / "selected.yaml").out.splitlines()]
    assert "gastritis 70 68 62 31 27 27 3" in lines
    assert "normal 57 14 – 4 2 2 3" in lines
    assert sum("same-drawing" in line and "normal-envelope" in line for line in lines) == 6
    assert any("2.78 outside envelope_d ≤ 4.34 (max of 4 held-out fields)" in line for line in lines)
    assert any(line.startswith("Declared in tables, not measured: envelope_d") for line in lines)


def test_a_build_needs_the_files_of_the_finals(tmp_path):
    result = run("build", copy_of(SGH / "swapped.yaml", tmp_path))
    assert result.code == 2
    assert "f3-donor.gastritis_s11_across" in result.err
    assert not (tmp_path / "build").exists()
