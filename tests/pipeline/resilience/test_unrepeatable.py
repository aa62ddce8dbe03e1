"""The images of a generator that never repeats itself outlast the cache's trimming."""

import sys

import pytest

from tests.projects import edit_manifest, load, run, write_yaml

PAINTER = """
import os, sys
from PIL import Image
if sys.argv[2] == "0":
    sys.exit("out of paint")
Image.frombytes("RGB", (64, 64), os.urandom(64 * 64 * 3)).save(sys.argv[1])
open(f"painted-{sys.argv[2]}.png", "wb").write(open(sys.argv[1], "rb").read())
"""


@pytest.mark.parametrize("flag", ["--trim", "--clear"])
def test_images_that_left_the_build_or_never_reached_one_come_back(tmp_path, monkeypatch, flag):
    (tmp_path / "painter.py").write_text(PAINTER)
    generator = {
        "kind": "command",
        "parameters": {"run": [sys.executable, "painter.py", "{output}", "{seed}"]},
    }
    manifest = write_yaml(
        tmp_path / "study.yaml",
        {
            "schema": "sgh-build/1",
            "name": "painted",
            "canvas": {"width": 64, "height": 64, "um_per_px": 0.5},
            "categories": {"x": {"count": 1, "label": "Tissue"}},
            "arms": {"arm": {"provenance": "bag", "generator": generator}},
        },
    )

    def build(seeds, *flags):
        edit_manifest(manifest, lambda data: data["arms"]["arm"]["generator"].update(grid={"seed": seeds}))
        return run("build", manifest, *flags)

    build([1], "--allow-commands")
    build([2], "--allow-commands")
    assert "out of paint" in build([0, 3], "--allow-commands").err
    trimmed = run("cache", manifest, flag)
    assert "kept until you delete the folder" in " ".join(trimmed.out.split())

    monkeypatch.setattr("sgh_build.pipeline.driver.versions", lambda libraries: {"numpy": "upgraded"})
    build([1, 2, 3])  # which may not run the painter
    assert {load(path).tobytes() for path in tmp_path.glob("build/study/**/candidates/*.png")} == {
        load(tmp_path / f"painted-{seed}.png").tobytes() for seed in (1, 2, 3)
    }
