import json

import jsonschema
import pytest
import yaml

from tests.projects import read_table, run, save, texture, write_table


@pytest.fixture
def folders(tmp_path):
    for offset, category in enumerate(("no", "très: pâle")):
        for number in range(6):
            save(
                tmp_path / f"real/{category}/P{offset}{number // 2}_{number}.png",
                texture(100 + 10 * offset + number),
            )
        for number in range(3):
            save(tmp_path / f"made/{category}/{number}.png", texture(10 * offset + number))
    return tmp_path


def init(folders, *flags):
    return run(
        "init",
        folders / "study",
        "--references",
        folders / "real",
        "--candidates",
        folders / "made",
        "--um-per-px",
        0.5,
        *flags,
    )


def test_init_gives_a_project_that_builds_and_keeps_a_copy_out(folders):
    save(folders / "made/no/copy.png", texture(100)[::-1])
    save(folders / "made/no/small.png", texture(7, 100, 100))
    (folders / "made/no/broken.png").write_bytes(b"")
    result = init(folders)
    assert result.code == 0, result.text
    assert "broken.png" in result.out
    assert "a patient may be in both splits" in result.out
    manifest = folders / "study/study.yaml"
    jsonschema.validate(
        yaml.safe_load(manifest.read_text()),
        json.loads(manifest.with_name("manifest.schema.json").read_text()),
    )
    assert run("build", manifest).code == 0
    outcomes = {
        row["id"]: row["outcome"] for row in read_table(folders / "study/build/study/selection/pool.csv")
    }
    assert outcomes["no/copy.png"] == "fails: safe"
    assert list(outcomes.values()).count("final") == 4


@pytest.mark.parametrize("told", ["pattern", "table"])
def test_init_splits_by_slide(folders, told):
    files = sorted((folders / "real").rglob("*.png"))
    write_table(folders / "slides.csv", [{"File": path.name, "Slide": path.name[:3]} for path in files])
    flags = ("--slide-pattern", r"(P\d+)_") if told == "pattern" else ("--slides", folders / "slides.csv")
    assert init(folders, *flags).code == 0
    rows = read_table(folders / "study/references.csv")
    assert len({(row["slide"], row["split"]) for row in rows}) == len({row["slide"] for row in rows}) == 6
    assert {row["category"] for row in rows if row["split"] == "heldout"} == {"no", "très: pâle"}


def test_init_replaces_nothing(folders):
    write_table(folders / "study/references.csv", [{"mine": "yes"}])
    assert init(folders).code == 2
    assert read_table(folders / "study/references.csv") == [{"mine": "yes"}]
