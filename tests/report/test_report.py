"""What the reports say of a build, against what the project was made to hold."""

import json
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import ndimage

from sgh_build.pipeline.images import ImageFile
from sgh_build.study.rule.result import Selection
from tests.projects import (
    NO_REFERENCES,
    copy_of,
    edit_manifest,
    load,
    read_table,
    run,
    save,
    snapshot,
    tables_project,
    texture,
    write_table,
)
from tests.report.reading import DOCUMENTS, Page, build, caveats, folder, page, report_data

HOSTILE = "<script>alert(1)</script> | *bold* [x](https://example.org) & \x0b"
SWAP = {"slot": 2, "out": "calm-1", "in": "calm-4", "under": "paler", "reason": HOSTILE}


def edit_rows(path, change):
    rows = read_table(path)
    write_table(path, change(rows) or rows)


@pytest.fixture(scope="module")
def eventful(built_once, tmp_path_factory):
    """A swap under a relaxation, a reject, an exclusion, a held-out donor, and a turned copy in slot 1."""
    manifest = copy_of(built_once, tmp_path_factory.mktemp("eventful"))
    root = manifest.parent
    pixels = load(root / "made/calm-0.png")
    pixels[20:220, 30:230] = np.rot90(load(root / "real/calm-2.png")[:200, :200])
    save(root / "made/calm-0.png", pixels)
    (root / "made/inflamed-4.png").write_bytes(b"")
    edit_rows(root / "candidates.csv", lambda rows: rows[0].update(donors="real/calm-2.png"))
    edit_rows(root / "references.csv", lambda rows: rows.append({"id": "archived", "split": "train"}))
    relaxation = {
        "category": "calm",
        "filter": "pale",
        "bound": "max",
        "until_filled": True,
        "reason": "Few.",
    }
    edit_manifest(
        manifest,
        lambda data: data.update(
            relaxations={"paler": relaxation},
            swaps=[SWAP],
            rejects=[{"candidate": "inflamed-0", "reason": "Folded."}],
            sources={"atlas": {"licence": "CC-BY-NC-4.0", "references": True}},
        ),
    )
    return build(manifest, code=1)


def declared_project(root, pool, **keys):
    """Only the first row has a file."""
    save(root / "first.png", texture(1, 64, 64))
    pool[0]["file"] = "first.png"
    return tables_project(
        root, pool, selection={"rank": [{"by": "v", "order": "ascending"}]}, allow=NO_REFERENCES, **keys
    )


def test_the_report_keeps_all_that_select_gives(built_once):
    selected, found = run("select", built_once, "--json").json, report_data(built_once)
    assert {key: found.get(key) for key in Selection.model_fields} == {
        key: selected.get(key) for key in Selection.model_fields
    }


def test_the_pool_is_counted_by_arm_and_class(built_once):
    report = page(built_once)
    assert "a pool of 10 candidates" in " ".join(report.words[:20])
    assert ["quilt", "mosaic", "2", "2", "4", "4", "2"] in report.rows
    assert ["procedural-layout", "3", "3", "6", "4", "2"] in report.rows


def test_the_funnel_figure_has_the_counts_of_the_table(built_once):
    figure = ElementTree.parse(folder(built_once) / "selection/funnel.svg")
    labels = ["".join(text.itertext()) for text in figure.findall(".//{*}text")]
    assert labels[:7] == ["calm", "pool", "5", "pale", "4", "finals", "2"]
    assert [row[-2:] for row in page(built_once).rows if row[1] == "pale"] == [
        ["max of 2 held-out fields", "4"]
    ] * 2


def test_a_band_is_the_range_of_the_heldout_fields(built_once):
    pale = [(load(built_once.parent / f"real/calm-{n}.png") >= 200).all(axis=2).mean() for n in (2, 3)]
    band = report_data(built_once)["bands"][0]
    assert (band["category"], band["metric"]) == ("calm", "pale_fraction")
    assert band["real"] == pytest.approx(pale, abs=1e-4)
    assert "only 2 for each category" in caveats(built_once)["few-heldout"]


def test_a_plain_build_raises_no_false_limit(built_once):
    assert caveats(built_once).keys() <= {
        "few-heldout",
        "unlike-real",
        "not-measurable",
        "assumed-scale",
        "no-patients",
    }
    assert "No automatic check failed" in page(built_once).text


@pytest.mark.parametrize("name", DOCUMENTS)
def test_markdown_and_html_say_the_same_and_every_link_leads_somewhere(eventful, name):
    path = folder(eventful) / f"{name}.md"
    markdown, html = Page.of_markdown(path.read_text(encoding="utf-8")), page(eventful, name)
    assert markdown.words == html.words
    assert markdown.pictures == html.pictures != []
    assert "script" not in markdown.tags | html.tags
    for target in {*markdown.links, *html.links, *html.pictures}:
        assert (path.parent / unquote(target)).is_file()


def test_faults_come_first(eventful):
    for name in ("SELECTION", "screens/RESULTS"):
        opening = " ".join(page(eventful, name).words[:70])
        assert "cannot be packaged" in opening
        assert (
            "Slot 1 (calm-0) fails the check 'copy': it holds pixels copied from real/calm-2.png" in opening
        )
        assert "holds crops of the real reference fields" in page(eventful, name).text


def test_a_finding_is_shown_beside_the_real_place_turned_to_match(eventful):
    [regions] = [screen for screen in report_data(eventful)["screens"] if screen["part"]["name"] == "regions"]
    assert regions["failed"] == [1]
    picture = load(folder(eventful) / regions["finals"][0]["findings"][0]["picture"])
    side = (picture.shape[1] - 12) // 2
    assert (picture[:, :side] == picture[:, -side:]).mean() > 0.8
    assert regions["covers"] in page(eventful, "screens/RESULTS").text


def test_a_swap_is_shown_with_its_cost(eventful):
    pale = {row["id"]: row["pale_fraction"] for row in read_table(folder(eventful) / "selection/pool.csv")}
    report = page(eventful)
    swap = report.rows[report.rows.index(["", "out", "in", "cost"]) :]
    row = next(row for row in swap if row[0] == "pale_fraction")
    before, after = float(pale["calm-1"]), float(pale["calm-4"])
    assert [float(cell) for cell in row[1:]] == pytest.approx([before, after, after - before])
    assert ["place in rank", "2", "5", "+3"] in report.rows
    assert ["filters failed", "none", "pale", "admitted under paler"] in report.rows
    assert ["calm", "calm-1", "taken for slot 2 and later swapped out"] in report.rows
    assert " ".join(HOSTILE.split()) in report.text


def test_limits_follow_from_the_data(eventful):
    found, report = caveats(eventful), page(eventful)
    assert "1 candidate, with slot 1 among them" in found["heldout-donors"]
    assert "slot 2" in found["relaxed"]
    assert "1 swap and 1 reject" in found["by-hand"]
    assert "1 of 9 references" in found["without-file"]
    assert "atlas (non-commercial)" in found["licences"]
    assert "without-source" in found
    assert all(text in report.text for text in found.values())
    assert ["inflamed-0", "Folded.", "yes"] in report.rows
    assert "1 more candidate never entered the pool" in report.text


def test_the_best_of_a_class_is_no_reject_and_stands_beside_a_heldout_field(eventful):
    root, [_, inflamed] = eventful.parent, report_data(eventful)["comparisons"]
    assert [best["candidate"]["id"] for best in inflamed["best"]] == ["inflamed-1", "inflamed-2"]
    for picture, source in (
        (inflamed["best"][1]["crop"], "made/inflamed-2.png"),
        (inflamed["reference_crop"], "real/inflamed-2.png"),
    ):
        assert np.array_equal(load(folder(eventful) / picture), load(root / source))


def test_a_swap_leaves_the_pictures_of_other_finals(built):
    before = snapshot(folder(built))
    swap = {"slot": 2, "out": "calm-1", "in": "calm-3", "reason": "Better."}
    edit_manifest(built, lambda data: data.update(swaps=[swap]))
    after = snapshot(folder(build(built)))
    changed = {name for name in before if name.startswith("doc/slot") and before[name] != after[name]}
    assert changed == {"doc/slot-02.png"}


def test_row_order_changes_no_byte_and_a_rebuild_decodes_nothing(built, monkeypatch):
    before = snapshot(folder(built))
    for name in ("candidates.csv", "references.csv"):
        edit_rows(built.parent / name, lambda rows: rows[::-1])
    monkeypatch.setattr(ImageFile, "decode", lambda image: pytest.fail(f"decoded {image.path}"))
    assert snapshot(folder(build(built))) == before


def test_an_audit_finds_a_picture_of_something_else(built):
    lock_path = built.with_suffix(".lock.json")
    lock = json.loads(lock_path.read_bytes())
    own, other = "doc/slot-01.png", "doc/slot-02.png"
    sums = folder(built) / "SHA256SUMS"
    old, new = lock["outputs"][own], lock["outputs"][other]
    sums.write_text(sums.read_text().replace(f"{old}  {own}", f"{new}  {own}"))
    (folder(built) / own).write_bytes((folder(built) / other).read_bytes())
    lock["outputs"][own] = new
    lock["steps"][f"picture {own}: report"] = lock["steps"][f"picture {other}: report"]
    lock_path.write_text(json.dumps(lock))
    faults = run("verify", built, "--json").json["faults"]
    assert any(fault["path"].endswith(own) and "other pixels" in fault["problem"] for fault in faults)


def test_blurred_finals_fall_short_of_real_tissue(built):
    for path in (built.parent / "made").glob("calm-*.png"):
        save(path, ndimage.gaussian_filter(load(path), (1.5, 1.5, 0)))
    assert "detail is lower in calm (slots 1 and 2)" in caveats(build(built, code=1))["unlike-real"]


def test_what_was_decided_after_a_build_is_marked(built):
    assert "Freeze and amendments" not in page(built).text
    assert run("freeze", built).code == 0
    edit_manifest(built, lambda data: data["selection"]["constraints"]["alike"].update(below=0.8))
    assert run("amend", built, "--reason", "Stricter.").code == 0
    [row] = [row for row in page(build(built)).rows if row[0].startswith("Amended")]
    assert row[:2] == ["Amended after a build existed", "Stricter."]
    assert "0.9 → 0.8" in row[2]
    assert "amended after a build existed" in caveats(built)["hindsight"]


def test_a_large_declared_pool_gives_a_short_report_that_owns_up(tmp_path):
    pool = [{"id": f"c{n}", "v": n, "arm": f"arm-{n % 200}"} for n in range(3000)]
    manifest = build(declared_project(tmp_path, pool))
    report, found = page(manifest), caveats(manifest)
    assert "a pool of 3,000 candidates" in report.text
    assert len(report.rows) < 100
    assert "and 140 more" in report.text
    assert len(report_data(manifest)["by_arm"]) == 200
    assert ["slot", "category", "v (declared)"] in report.rows
    assert {"declared", "unscreened", "no-heldout"} <= found.keys()
    assert "crops of the real" not in report.text
    assert "Nothing found" not in page(manifest, "screens/RESULTS").text


def test_a_broken_file_that_the_rule_never_needed_only_lacks_its_picture(tmp_path):
    (tmp_path / "broken.png").write_bytes(b"no image")
    pool = [{"id": "one", "v": 1}, {"id": "two", "v": 2, "arm": "b", "file": "broken.png"}]
    arms = {"a": {"provenance": "bag"}, "b": {"provenance": "mosaic"}}
    manifest = build(declared_project(tmp_path, pool, arms=arms))
    assert report_data(manifest)["excluded"] == {}
    assert "mosaic: two, not a final. It has no usable file." in page(manifest).text
    assert run("verify", manifest).code == 0


def test_a_flat_final_is_not_screenable_and_a_wide_one_is_shrunk(tmp_path):
    flat = np.full((800, 1100, 3), 240, np.uint8)
    flat[16, 166] = 0
    save(tmp_path / "flat.png", flat)
    save(tmp_path / "real.png", texture(5))
    manifest = tables_project(
        tmp_path,
        [{"file": "flat.png"}],
        references=[{"file": "real.png"}],
        canvas={"width": 1100, "height": 800, "um_per_px": 0.5},
    )
    assert "in slot 1" in caveats(build(manifest, code=1))["not-measurable"]
    assert "Not measurable in slot 1" in page(manifest, "screens/RESULTS").text
    assert load(folder(manifest) / "doc/slot-01.png").shape == (745, 1024, 3)
    assert np.array_equal(load(folder(manifest) / "doc/slot-01.crop.png"), flat[16:784, 166:934])


def test_twins_an_envelope_and_an_overlay_made_elsewhere_are_told(tmp_path):
    references = []
    for number in range(8):
        save(tmp_path / f"r{number}.png", texture(100 + number, pale=0.05 + 0.04 * number))
        references.append({"file": f"r{number}.png", "split": "train" if number % 2 else "heldout"})
    for name, pixels in (("a", texture(1)), ("b", texture(1)[::-1]), ("drawn", texture(1) // 2)):
        save(tmp_path / f"{name}.png", pixels)
    manifest = tables_project(
        tmp_path,
        [{"file": "a.png", "overlaid": "drawn.png"}, {"file": "b.png"}],
        references=references,
        categories={"x": 2},
        canvas={"width": 256, "height": 256, "um_per_px": 0.5},
        selection={"rank": [{"by": "envelope_d", "order": "ascending"}]},
        allow={"twins": {"reason": "Both views are wanted."}},
    )
    assert {"alike", "drawn", "allowed"} <= caveats(build(manifest)).keys()
    record = json.loads((folder(manifest) / "provenance/slot-01.json").read_bytes())
    rows = page(manifest).rows
    _, _, percentile, features = rows[[row[-1] for row in rows].index("features that add most to it") + 1]
    assert float(percentile) == record["values"]["envelope_percentile"]["value"]
    assert [feature.split()[0] for feature in features.split("; ")] == [
        feature["feature"] for feature in record["details"]["envelope"]["top_features"]
    ]
    [drawn] = [final for final in report_data(manifest)["shipped"] if final["overlays"]]
    assert np.array_equal(load(folder(manifest) / drawn["overview"]), texture(1) // 2)
