"""What `build`, `build --dry-run` and `train-adapter` make of an arm that lacks something."""

import json

import pytest

from tests.generators.tiny_models import UM_PER_PX, cartoon_fields, write_tiny_models
from tests.projects import run, save, write_table, write_yaml


def study(folder, generator, category="gastritis", **keys):
    manifest = {
        "schema": "sgh-build/1",
        "name": "arms",
        "canvas": {"width": 128, "height": 64, "um_per_px": UM_PER_PX},
        "categories": {category: {"count": 1, "label": "A label"}},
        "arms": {"arm": {"provenance": "bag", "generator": generator}},
    }
    return write_yaml(folder / "study.yaml", manifest | keys)


def diffused(folder, uses, **parameters):
    """`uses` gives the category and the split of each reference."""
    rows = []
    for field, (category, split) in zip(cartoon_fields(len(uses)), uses, strict=True):
        save(folder / f"{field.name}.png", field.pixels())
        rows.append({"id": field.name, "file": f"{field.name}.png", "category": category, "split": split})
    write_table(folder / "references.csv", rows)
    models = json.loads(json.dumps(write_tiny_models(folder / "models"), default=str))
    generator = {"kind": "diffusion", "parameters": models | parameters}
    return study(folder, generator, references="references.csv")


def with_adapter(folder, uses=(("gastritis", "train"),), **adapter):
    return diffused(folder, uses, tokens="procedural-layout", adapter={"model": "./adapter"} | adapter)


def missing(manifest):
    return "\n".join(run("build", manifest, "--dry-run", "--json", "--allow-commands").json["missing"])


def test_a_category_with_no_training_field_is_foreseen_and_refused(tmp_path):
    manifest = diffused(tmp_path, [("gastritis", "heldout")], tokens="bag")
    result = run("build", manifest)
    assert (result.code, "needs a training field" in result.err) == (2, True)
    assert "'gastritis' has no training field" in missing(manifest)


def test_a_category_with_no_preset_is_foreseen(tmp_path):
    assert "no preset for the category 'tissue'" in missing(study(tmp_path, {"kind": "cartoon"}, "tissue"))
    assert not missing(study(tmp_path, {"kind": "cartoon", "parameters": {"preset": "mixed"}}, "tissue"))


def test_a_programs_missing_input_is_foreseen(tmp_path):
    parameters = {"run": ["paint", "{output}"], "inputs": ["weights.bin"]}
    manifest = study(tmp_path, {"kind": "command", "parameters": parameters})
    assert "weights.bin', which is missing" in missing(manifest)
    (tmp_path / "weights.bin").touch()
    assert not missing(manifest)


def test_the_folder_of_an_interrupted_training_is_no_adapter(tmp_path):
    (tmp_path / "adapter").mkdir()
    (tmp_path / "adapter/checkpoint.pt").touch()
    assert "`train-adapter` writes it" in missing(with_adapter(tmp_path))


def test_an_adapter_learns_only_from_its_categories_training_fields(tmp_path):
    uses = [("gastritis", "train"), ("gastritis", "heldout"), ("", "train")]
    manifest = with_adapter(tmp_path, uses, subfolder="first")
    assert run("train-adapter", manifest, "--steps", 1, "--batch", 1, "--json").json["fields"] == 1
    assert not missing(manifest)


@pytest.mark.parametrize("rate", ["nan", "0"])
def test_a_learning_rate_that_cannot_work_is_bad_input(tmp_path, rate):
    assert run("train-adapter", with_adapter(tmp_path), "--learning-rate", rate).code == 2
