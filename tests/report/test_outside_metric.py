"""A metric from another package has its title and direction wherever a built-in one does."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.commands.evaluate.sweeps import write_records
from tests.projects import edit_manifest, load, save, small_project, texture
from tests.report.reading import Page, caveats, folder, page
from tests.review.browsing import page_data

PLUGIN = """
from sgh_build.parts.declaration import InstrumentPart, Metric

def metric(name, title, better):
    return Metric(
        name=name, family="colour", unit="level", definition="The red of the first pixel.",
        decimals=0, tolerance=0, title=title, better=better,
    )

CORNER = InstrumentPart(
    name="corner", version=1, summary="The first pixel.", implementation="corner:Corner",
    metrics=(
        metric("shine", "Shine of the corner", "higher"),
        metric("glare", "Glare in the corner", "lower"),
    ),
)

class Corner:
    def __init__(self, parameters, um_per_px):
        pass

    def measure(self, rgb, label_map=None):
        return dict.fromkeys(["shine", "glare"], float(rgb[0, 0, 0]))
"""
COMMANDS = """
from sgh_build.cli import main

for command in ("build", "review -o page", "evaluate --records records.jsonl"):
    assert not main([*command.split(), "study.yaml", "--jobs=1"], standalone_mode=False)
"""
GREEN, ORANGE = "#0b7a55", "#c8551b"


def with_corner(pixels, red):
    pixels = np.array(pixels)
    pixels[0, 0, 0] = red
    return pixels


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Every candidate is above every real field in both metrics, and arm `bright` is above `base`."""
    root, plugin = tmp_path_factory.mktemp("study"), tmp_path_factory.mktemp("plugin")
    (plugin / "corner.py").write_text(PLUGIN)
    (plugin / "corner-1.dist-info").mkdir()
    (plugin / "corner-1.dist-info/METADATA").write_text("Name: corner\nVersion: 1\n")
    (plugin / "corner-1.dist-info/entry_points.txt").write_text("[sgh_build.parts]\ncorner = corner:CORNER\n")

    manifest = small_project(root)
    rank = [{"by": "shine", "order": "descending"}, {"by": "glare", "order": "ascending"}]
    edit_manifest(manifest, lambda data: data["selection"].update(rank=rank))
    for path in root.rglob("*.png"):
        save(path, with_corner(load(path), 10 if path.parent.name == "real" else 200))
    records = []
    for arm, red in [("base", 100), ("bright", 200)]:
        for seed in range(5):
            save(root / f"{arm}{seed}.png", with_corner(texture(red + seed), red))
            records.append({"file": f"{arm}{seed}.png", "category": "calm", "arm": arm, "seed": seed})
    write_records(root / "records.jsonl", records)

    path = os.pathsep.join([str(plugin), *sys.path])
    subprocess.run(
        [sys.executable, "-c", COMMANDS], cwd=root, env=os.environ | {"PYTHONPATH": path}, check=True
    )
    return manifest


def panels(path):
    """The panels of a plot, by their title and the note under it."""
    groups = ElementTree.parse(path).findall("{*}g")
    return {
        tuple("".join(text.itertext()) for text in group.findall("{*}text")[:2]): group for group in groups
    }


def test_the_report_gives_its_title_and_warns_only_of_its_worse_side(manifest):
    assert ["shine", "Shine of the corner", "higher", "The red of the first pixel."] in page(manifest).rows
    assert ("Glare in the corner", "glare, lower is better") in panels(
        folder(manifest) / "selection/bands.svg"
    )
    assert "glare is higher" in caveats(manifest)["unlike-real"]
    assert "shine" not in caveats(manifest)["unlike-real"]


def test_the_review_page_gives_its_title_and_flags_only_its_worse_side(manifest):
    values = page_data(manifest.parent / "page")["finals"][0]["values"]
    flagged = {value["title"]: value["is_outside"] for value in values}
    assert (flagged["Shine of the corner"], flagged["Glare in the corner"]) == (False, True)


def test_evaluate_gives_its_title_and_colours_a_difference_by_its_direction(manifest):
    report = manifest.parent / "evaluation/study"
    plot = panels(report / "images/baseline.svg")
    colours = {titles: panel.find("{*}g/{*}svg/{*}circle").get("fill") for titles, panel in plot.items()}
    assert colours["Shine of the corner", "shine, higher is better"] == GREEN
    assert colours["Glare in the corner", "glare, lower is better"] == ORANGE
    rows = Page((report / "index.html").read_text(encoding="utf-8")).rows
    assert ["glare", "Glare in the corner", "lower", "The red of the first pixel."] in rows
