"""A `command` arm that makes many images in one run, with the manual's own script."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

import sgh_build
from sgh_build.base.options import Options
from tests.projects import edit_manifest, load, read_table, run, save, texture, write_table, write_yaml

MANUAL = Path(__file__).resolve().parents[2] / "docs/how-to/make-images.md"
SCRIPT = re.search(r"`paint_many.py`:\n\n```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[
    1
]
MODEL = """
import json, os, sys, time
import numpy as np

class Model:
    def paint(self, category, seed, width, height):
        fault = json.load(open("faults.json")).get(str(seed))
        if fault == "crash":
            sys.exit("out of paint")
        if fault == "hang":
            open("hanging", "w").write(str(os.getpid()))
            time.sleep(600)
        print(seed, end=" ", file=open("calls.log", "a"))
        rgb = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
        donor = "feild" if fault == "stranger" else ("field", "real/field.png")[seed % 2]
        return rgb, np.full((height, width), seed, np.uint8), [donor]

def load_model(weights):
    print("load", end=" ", file=open("calls.log", "a"))
    return Model()
"""


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "paint_many.py").write_text(SCRIPT)
    (tmp_path / "my_model.py").write_text(MODEL)
    (tmp_path / "faults.json").write_text("{}")
    save(tmp_path / "real/field.png", texture(1, 128, 64))
    row = {"id": "field", "file": "real/field.png", "category": "colon", "split": "train"}
    write_table(tmp_path / "references.csv", [row])
    parameters = {"run": [sys.executable, "paint_many.py", "{requests}"]}
    generator = {"kind": "command", "parameters": parameters, "grid": {"seed": [1, 2, 3]}}
    study = {
        "schema": "sgh-build/1",
        "name": "batch",
        "canvas": {"width": 128, "height": 64, "um_per_px": 2},
        "categories": {"colon": {"count": 1, "label": "Colon"}},
        "references": "references.csv",
        "arms": {"arm": {"provenance": "single-donor", "generator": generator}},
        "allow": {"unlike-tissue": {"reason": "The program paints noise."}},
    }
    return write_yaml(tmp_path / "study.yaml", study)


def calls(manifest):
    """What the model has done since this was last asked."""
    log = manifest.with_name("calls.log")
    text = log.read_text()
    log.write_text("")
    return text.strip()


def set_parameters(manifest, **parameters):
    edit_manifest(manifest, lambda data: data["arms"]["arm"]["generator"]["parameters"].update(parameters))


def select(manifest, faults=None):
    manifest.with_name("faults.json").write_text(json.dumps(faults or {}))
    return run("select", manifest, "--allow-commands")


def test_the_manuals_script_loads_once_and_verify_asks_it_for_one_image(manifest):
    assert len(SCRIPT.splitlines()) <= 20
    assert run("build", manifest).code == 4
    lock = sgh_build.build(manifest, Options(allow_commands=True)).lock
    assert calls(manifest) == "load 1 2 3"
    build = manifest.parent / "build/study"
    assert [row["donors"] for row in read_table(build / "selection/pool.csv")] == ["field"] * 3
    for seed in (1, 2, 3):
        digest = lock.steps[f"candidate arm.colon_s{seed}: command"].label_map.file_sha256
        [name] = (name for name, own in lock.outputs.items() if own == digest)
        assert (load(build / name) == seed).all()

    assert run("verify", manifest, "--allow-commands").code == 0
    assert calls(manifest) == "load 1"
    manifest.with_name("my_model.py").write_text(MODEL.replace("default_rng(seed)", "default_rng(9)"))
    assert "made again, it has other pixels" in run("verify", manifest, "--allow-commands").text


@pytest.mark.parametrize(
    ("faults", "problem", "resumed"),
    [
        ({"2": "crash"}, "exited with status 1.*out of paint", "load 2 3"),
        ({"3": "stranger"}, "no reference 'feild'. Did you mean 'field'", "load 3"),
    ],
)
def test_a_failure_is_told_once_and_keeps_the_finished_images(manifest, faults, problem, resumed):
    failed = select(manifest, faults)
    assert (failed.code, failed.err.count("Arm 'arm'")) == (2, 1)
    assert re.search(problem, " ".join(failed.err.split()))
    calls(manifest)
    assert (select(manifest).code, calls(manifest)) == (0, resumed)


def test_an_interruption_ends_the_program_and_keeps_even_images_not_yet_read(manifest):
    hanging = manifest.with_name("hanging")

    def interrupt(title, done, total):
        if title == "Generating" and done == 1 and not interrupted:
            while not (hanging.exists() and hanging.read_text()):
                pass
            interrupted.append(int(hanging.read_text()))
            raise KeyboardInterrupt

    interrupted = []
    manifest.with_name("faults.json").write_text('{"3": "hang"}')
    with pytest.raises(KeyboardInterrupt):
        sgh_build.build(manifest, Options(allow_commands=True, progress=interrupt))
    with pytest.raises(ProcessLookupError):
        os.kill(interrupted[0], 0)
    assert calls(manifest) == "load 1 2"
    assert (select(manifest).code, calls(manifest)) == (0, "load 3")


def test_images_may_be_finished_in_any_order_and_each_needs_its_report(manifest):
    script = SCRIPT.replace("read_text()):", "read_text())[:0:-1]:")
    manifest.with_name("paint_many.py").write_text(script)
    assert "1 of 3 images unfinished, the first of 'colon' with seed 1" in " ".join(
        select(manifest).err.split()
    )
    assert calls(manifest) == "load 3 2"


def test_a_placeholder_that_varies_divides_the_runs(manifest):
    set_parameters(manifest, run=[sys.executable, "paint_many.py", "{requests}", "{seed}"])
    assert (select(manifest).code, calls(manifest)) == (0, "load 1 load 2 load 3")


def test_a_donor_that_has_left_the_table_is_refused(manifest):
    assert select(manifest).code == 0
    table = manifest.with_name("references.csv")
    write_table(table, [read_table(table)[0] | {"id": "renamed"}])
    assert "made an image from field, which" in select(manifest).err


def test_a_program_that_runs_for_each_image_cannot_name_a_stranger_either(manifest):
    code = (
        "import sys, PIL.Image; PIL.Image.new('RGB', (128, 64)).save(sys.argv[1]); "
        "open(sys.argv[2], 'w').write('{\"donors\": [\"nobody\"]}')"
    )
    set_parameters(manifest, run=[sys.executable, "-c", code, "{output}", "{report}"])
    assert "no reference 'nobody'" in " ".join(select(manifest).err.split())
