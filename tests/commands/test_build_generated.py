"""Arms that make their own candidates."""

import json
import shutil
import sys

import pytest

import sgh_build
from sgh_build.base.options import Options
from sgh_build.study.manifest.reading import read_manifest
from sgh_build.study.manifest.setups import read_setups
from tests.generators.tiny_models import UM_PER_PX, cartoon_fields, write_tiny_models
from tests.projects import (
    NO_REFERENCES,
    SGH,
    edit_manifest,
    read_table,
    run,
    save,
    snapshot,
    write_table,
    write_yaml,
)

PAINTER = """
import os, sys
import numpy as np
from PIL import Image
output, seed = sys.argv[1:]
if os.path.exists("stop-at-" + seed):
    sys.exit("out of paint")
print(seed, file=open("calls.log", "a"))
Image.fromarray(np.random.default_rng(int(seed)).integers(0, 256, (64, 128, 3), np.uint8)).save(output)
"""


def study(folder, generator, provenance="bag", **keys):
    manifest = {
        "schema": "sgh-build/1",
        "name": "generated",
        "canvas": {"width": 128, "height": 64, "um_per_px": UM_PER_PX},
        "categories": {"gastritis": {"count": 1, "label": "Gastritis"}},
        "arms": {"arm": {"provenance": provenance, "generator": generator}},
    }
    return write_yaml(folder / "study.yaml", manifest | keys)


def generated(manifest, *flags):
    result = run("verify", manifest, "--json", *flags)
    return result.code, {how: n for how, n in result.json["checked"]["generated candidates"].items() if n}


@pytest.fixture
def painted(tmp_path):
    (tmp_path / "painter.py").write_text(PAINTER)
    parameters = {"run": [sys.executable, "painter.py", "{output}", "{seed}"]}
    return study(
        tmp_path,
        {"kind": "command", "parameters": parameters, "grid": {"seed": [1, 2, 3]}},
        allow=NO_REFERENCES | {"unlike-tissue": {"reason": "The program paints noise."}},
    )


def calls(manifest):
    log = manifest.with_name("calls.log")
    return sorted(log.read_text().split()) if log.exists() else []


def test_a_manifest_is_data_until_commands_are_allowed(painted):
    for command in (("build",), ("select",), ("explain", "--slot", 1), ("diff", painted)):
        result = run(command[0], painted, *command[1:])
        assert (result.code, calls(painted)) == (4, [])
        assert "--allow-commands" in result.err
    assert run("build", painted, "--allow-commands").code == 0
    assert generated(painted, "--full") == (0, {"hashed": 3})
    assert calls(painted) == ["1", "2", "3"]
    assert generated(painted, "--full", "--allow-commands") == (0, {"regenerated": 3})


def test_generation_resumes_and_outlives_the_cache(painted):
    painted.with_name("stop-at-2").touch()
    assert "out of paint" in run("build", painted, "--allow-commands").err
    painted.with_name("stop-at-2").unlink()
    assert run("build", painted, "--allow-commands").code == 0
    before = snapshot(painted.parent)
    shutil.rmtree(painted.with_name(".sgh-cache"))
    assert run("build", painted).code == 0
    assert snapshot(painted.parent) == before
    assert calls(painted) == ["1", "2", "3"]


def test_a_command_keeps_the_recipe_that_release_0_1_0_gave_it(tmp_path):
    save(tmp_path / "given.png", cartoon_fields(1, 128, 64)[0].pixels())
    parameters = {"run": ["cp", "{report}", "{output}"], "values": {"report": "given.png"}}
    manifest = study(tmp_path, {"kind": "command", "parameters": parameters})
    made = sgh_build.build(manifest, Options(allow_commands=True)).lock.steps[
        "candidate arm.gastritis: command"
    ]
    assert made.recipe == "0ddba6c01eb120446f0899cc64511174dabfb1d5d13cd0a224b1bfc836735b05"
    assert made.details == {"arguments": ["cp", "given.png", "{output}"]}


@pytest.fixture
def diffused(tmp_path):
    rows = []
    for number, field in enumerate(cartoon_fields(4)):
        save(tmp_path / f"{field.name}.png", field.pixels())
        rows.append(
            {
                "id": field.name,
                "file": f"{field.name}.png",
                "category": "gastritis",
                "split": "train" if number % 2 else "heldout",
            }
        )
    write_table(tmp_path / "references.csv", rows)
    models = json.loads(
        json.dumps(write_tiny_models(tmp_path / "models"), default=str).replace(f"{tmp_path}/", "")
    )
    generator = {
        "kind": "diffusion",
        "parameters": models | {"tokens": "single-donor"},
        "grid": {"seed": [1, 2, 3, 4]},
    }
    return study(tmp_path, generator, references="references.csv")


def test_a_diffusion_arm_records_what_really_happened(diffused):
    lock = sgh_build.build(diffused).lock
    pool = read_table(diffused.parent / "build/study/selection/pool.csv")
    assert {row["donors"] for row in pool} == {"field-1", "field-3"}
    assert {row["provenance"] for row in pool} == {"single-donor"}
    assert set(lock.finals[0].recipe.generator.models) >= {"transformer", "vae", "encoder"}
    assert str(diffused.parent) not in diffused.with_suffix(".lock.json").read_text()
    assert generated(diffused) == (0, {"hashed": 4})
    assert generated(diffused, "--full") == (0, {"regenerated": 4})
    shutil.rmtree(diffused.parent / "models/vae")
    (diffused.parent / "models/vae").mkdir()
    assert generated(diffused) == (0, {"hashed": 4})
    assert generated(diffused, "--full") == (4, {"hashed": 4})


def test_an_adapter_is_trained_resumed_and_used(diffused):
    layout = {"tokens": "procedural-layout", "adapter": {"model": "./adapter"}}
    edit_manifest(diffused, lambda data: data["arms"]["arm"]["generator"]["parameters"].update(layout))
    assert "./adapter is not on this machine" in run("build", diffused, "--dry-run").out
    assert "holds 2 steps on 2 fields" in run("train-adapter", diffused, "--steps", 2, "--batch", 2).out
    assert "from step 2" in run("train-adapter", diffused, "--steps", 3, "--batch", 2).out
    assert run("build", diffused, "--dry-run", "--json").json["missing"] == []
    assert sgh_build.build(diffused).lock.finals[0].provenance == "procedural-layout"
    rows = read_table(diffused.with_name("references.csv"))
    write_table(
        diffused.with_name("references.csv"), [rows[1] | {"split": "heldout", "id": "renamed"}, *rows[2:]]
    )
    assert "trained on field-1, which the table no longer lists" in run("build", diffused).err


def test_a_final_that_gets_no_organisms_fails_the_build(tmp_path):
    overlays = {"organisms": {"categories": ["gastritis"], "parameters": {"min_lumen_um2": 1e6}}}
    result = run(
        "build",
        study(
            tmp_path,
            {"kind": "cartoon"},
            overlays=overlays,
            canvas={"width": 128, "height": 64, "um_per_px": 0.5},
        ),
    )
    assert result.code == 1
    assert "should carry organisms" in result.err


def test_the_programme_makes_the_published_pool_and_says_what_it_lacks():
    plan = run("build", SGH.with_name("sgh-programme.yaml"), "--dry-run", "--json").json
    arms = {task["what"].split()[0]: task["images"] for task in plan["work"] if task["stage"] == "generate"}
    published = [row["arm"] for row in read_table(SGH / "pool.csv")]
    assert arms == {arm: published.count(arm) for arm in published}
    assert any("references.csv" in problem for problem in plan["missing"])


def test_no_two_arms_of_the_programme_make_the_same_images():
    grids = read_setups(read_manifest(SGH.with_name("sgh-programme.yaml"))).grids
    recipes = [point.setup.parameters.model_dump_json() for grid in grids.values() for point in grid]
    assert len(set(recipes)) == len(recipes)
    first = {arm: grid[0].setup.parameters for arm, grid in grids.items()}
    assert (first["v1-si3"].repaints, first["v1-si6"].repaints) == ((0.4, 0.85), (0.4, 0.7))
    assert first["a5-bag-diverse"].bag_per == "window"


def test_an_arm_named_as_a_device_of_windows_makes_no_such_file(tmp_path):
    arms = {"aux": {"provenance": "procedural", "generator": {"kind": "cartoon"}}}
    run("build", study(tmp_path, None, arms=arms, canvas={"width": 128, "height": 64, "um_per_px": 0.5}))
    made = {path.parent.name: path.name for path in tmp_path.rglob("*aux*")}
    assert made == dict.fromkeys(["candidates", "label-maps"], "_aux.gastritis.png")
