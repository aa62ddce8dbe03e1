import re
import runpy
import shutil

import pytest

from tests.projects import edit_manifest, run, snapshot
from tests.protocol.protocols import example, listed_key, result, sign_exception


def verdicts(found):
    return {candidate["id"]: candidate["verdict"] for candidate in found["candidates"]}


def test_biohub_waits_for_a_person_and_then_passes(tmp_path):
    path = example("biohub", tmp_path) / "protocol.yaml"
    before = result(path)
    gates = {gate["name"]: {clause["name"]: clause for clause in gate["clauses"]} for gate in before["gates"]}
    assert [clause["verdict"] for clause in gates["v93-embryo-out"].values()] == ["passed"] * 6
    gains = [(gates[name]["gain"]["value"], gates[name]["gain"]["bar"]) for name in list(gates)[1:]]
    assert gains == [(0.0103, "≥ 0.004"), (0.00003, "≥ 0"), (0.0007, "≥ 0.002")]
    assert gates["v93-other-regime"]["each-embryo"]["value"] < 0
    assert verdicts(before) == {"v90": None, "v91": None, "v92": "passed", "v93": "failed", "v94": "failed"}
    assert not before["passed"]
    assert "v93-other-regime each-embryo --key KEY" in run("protocol", path).out

    sign_exception(path, listed_key(path, tmp_path), "v93-other-regime", "each-embryo")
    after = result(path)
    assert after["passed"]
    assert verdicts(after) == verdicts(before) | {"v93": "failed, excepted"}
    assert (
        max(after["candidates"], key=lambda candidate: candidate["advisory"]["public_score"])["id"] == "v94"
    )
    assert "v93, with v92 as the hedge of v93, sharing 2 of 3 risks" in run("protocol", path).out


def test_surgen_never_reaches_its_coverage(tmp_path):
    path = example("surgen", tmp_path) / "coverage.yaml"
    (path.parent / "generated" / "outcomes.csv").unlink()
    shown = run("protocol", path)
    assert re.findall(r"Coverage: (\d+) of 168", shown.out) == ["76", "113", "127"]
    assert "closes as untested, and its outcomes stay sealed" in shown.out
    edit_manifest(path, lambda keys: keys["sealed"]["coverage"].update(patients=127))
    assert "none is left" in run("amend", path, "--reason", "So close.").err
    assert "It allows no more amendments" in run("protocol", path).err


def test_surgens_second_protocol_finds_no_transport(tmp_path):
    [primary] = result(example("surgen", tmp_path) / "transport.yaml")["study"]["analyses"]
    assert (primary["patients"], primary["result"]["c"], primary["reading"]) == (84, 0.46, "ends")
    assert primary["control"]["lower"] > 0.5


@pytest.mark.parametrize("name", ["biohub", "surgen"])
def test_an_example_is_what_its_script_makes_and_running_it_writes_nothing(tmp_path, name):
    folder = example(name, tmp_path)
    shipped = snapshot(folder)
    for path in folder.glob("*.yaml"):
        assert "Generated tables" in run("protocol", path).out
    assert snapshot(folder) == shipped
    shutil.rmtree(folder / "generated")
    runpy.run_path(str(folder / "generate.py"), run_name="__main__")
    assert snapshot(folder) == shipped
