"""Masks beside the images: they ship unchanged, are signed, and count as layout."""

import io
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from sgh_build import build
from sgh_build.base.errors import BadInput
from sgh_build.base.project import Project
from sgh_build.package.writing import write_package
from sgh_build.review.writing import write_review
from sgh_build.study.records.lock import read_lock
from sgh_build.study.shipping import contents_of
from sgh_build.study.shipping.files import shipment_of
from tests.gates import originals
from tests.projects import copy_of, edit_manifest, load, read_table, run, save, write_table
from tests.signing import sign_everything

FIRST = "masks/calm-0.png"


def specks(path):
    """A texture's dark specks, numbered from 300 as in an instance mask."""
    numbers, _ = ndimage.label(load(path)[..., 0] < 160)
    return np.where(numbers, numbers + 299, 0).astype(np.uint16)


def blobs(seed):
    return (ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(256, 256)), 9) > 0).astype("u1")


def edit_table(path, name, **cells):
    write_table(path, [row | cells if name in row["file"] else row for row in read_table(path)])


@pytest.fixture(scope="module")
def with_masks(tmp_path_factory):
    """A signed project whose candidates have a mask of their specks, and one reference a mask of blobs."""
    folder = tmp_path_factory.mktemp("masks")
    manifest = originals.copy(originals.built(tmp_path_factory.getbasetemp()), folder)
    project = manifest.parent
    rows = [row | {"nuclei": f"masks/{row['id']}.png"} for row in read_table(project / "candidates.csv")]
    write_table(project / "candidates.csv", rows)
    for row in rows:
        save(project / row["nuclei"], specks(project / row["file"]))
    save(project / "real-mask.png", blobs(1))
    edit_table(project / "references.csv", "calm-1", mask="real-mask.png")

    def ship_masks(data):
        data["arms"]["quilt"]["provenance"] = "bag"
        data["package"] = {"masks": {"nuclei": "nuclei/{n}.tif"}}

    edit_manifest(manifest, ship_masks)
    assert build(manifest).lock.faults == []
    sign_everything(manifest, folder / "keys")
    return manifest


@pytest.fixture
def manifest(with_masks, tmp_path):
    return copy_of(with_masks, tmp_path / "project")


def first_layout_check(manifest):
    return build(manifest).lock.finals[0].checks["inherited-layout"]


def test_masks_ship_beside_their_images_with_every_class_number(manifest, tmp_path):
    write_package(manifest, tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        for number in range(1, 5):
            image = io.BytesIO(archive.read(f"images/image_00{number}.png"))
            assert np.array_equal(load(io.BytesIO(archive.read(f"nuclei/{number}.tif"))), specks(image))
    result = run("verify", tmp_path / "out.zip", "--receipt", tmp_path / "out.receipt.json")
    assert result.code == 0, result.text


def test_an_audit_without_the_references_needs_none_of_their_masks(manifest):
    shutil.rmtree(manifest.parent / "real")
    (manifest.parent / "real-mask.png").unlink()
    result = run("verify", manifest, "--without-references", "--json")
    assert (result.code, result.json["faults"]) == (4, [])


def test_a_changed_mask_fails_the_audit_and_makes_only_its_images_signatures_stale(manifest):
    mask = load(manifest.parent / FIRST)
    mask[0, 0] += 1
    save(manifest.parent / FIRST, mask)
    audit = run("verify", manifest, "--quick")
    assert (audit.code, FIRST in audit.text) == (1, True)
    for state in build(manifest).gates.gates:
        if state.gate.signed_for == "image":
            assert [item.state for item in state.items] == ["stale", "signed", "signed", "signed"]


def test_the_signer_is_shown_the_mask(manifest, tmp_path):
    save(manifest.parent / FIRST, mask := blobs(2))
    build(manifest)
    write_review(manifest, tmp_path / "review", gates="clinical-review")
    coloured = [np.ptp(load(path), axis=2) > 0 for path in (tmp_path / "review").rglob("*.png")]
    assert any(each.shape == mask.shape and (each == mask).mean() > 0.95 for each in coloured)


@pytest.mark.parametrize(
    ("mask", "outcome", "evidence"),
    [
        (lambda _: np.rot90(255 - 255 * blobs(1))[::-1], "failed", "outlines of the mask of real/calm-1.png"),
        (
            lambda folder: np.roll(specks(folder / "real/inflamed-2.png").T, (37, 90), (0, 1)),
            "failed",
            "follows the tissue of real/inflamed-2.png",
        ),
        (lambda _: blobs(2), "not measurable", "too loosely"),
    ],
    ids=["a reference's own, turned and renumbered", "drawn from a reference", "unlike its image"],
)
def test_a_mask_from_a_real_field_is_inherited_layout(manifest, mask, outcome, evidence):
    assert "mask" not in read_lock(Project(manifest)).finals[0].checks["inherited-layout"].evidence
    save(manifest.parent / FIRST, np.ascontiguousarray(mask(manifest.parent)))
    result = first_layout_check(manifest)
    assert result.outcome == outcome
    assert evidence in result.evidence


def test_the_rule_can_keep_a_real_mask_out(manifest):
    save(manifest.parent / FIRST, blobs(1))
    safe = {"metric": "failed_checks", "max": 0}
    edit_manifest(manifest, lambda data: data["selection"]["filters"].update(safe=safe))
    lock = build(manifest).lock
    assert (lock.faults, [candidate.id for candidate in lock.kept_out]) == ([], ["calm-0"])


def test_a_declared_donors_mask_ships_only_if_allowed_and_is_then_disclosed(manifest):
    edit_table(manifest.parent / "candidates.csv", "calm-0", donors="real/calm-0.png", arm="guided")
    edit_manifest(manifest, lambda data: data["arms"].update(guided={"provenance": "pix2pix"}))
    result = first_layout_check(manifest)
    assert (result.outcome, "real/calm-0.png" in result.evidence) == ("failed", True)
    allow = {"inherited-layout": {"arms": ["guided"], "reason": "The donors are public."}}
    edit_manifest(manifest, lambda data: data.update(allow=allow))
    disclosure = shipment_of(contents_of(build(manifest).lock)).texts["DISCLOSURE.txt"].decode()
    assert "A real field's arrangement was found in 1 of 4 images" in disclosure
    assert ".png: its masks\n" in disclosure


def test_no_mask_is_left_out_in_silence(manifest):
    edit_table(manifest.parent / "candidates.csv", "calm-0", nuclei="", label_map="real-mask.png")
    missing, left_out = build(manifest).notices
    assert "nuclei is missing for 1 of 4 finals" in missing
    assert "will not ship: label_map (1 of 4 finals)" in left_out
    edit_manifest(manifest, lambda data: data.pop("package"))
    assert "nuclei (3 of 4 finals)" in " ".join(run("build", manifest).text.split())


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda path: path.unlink(), "is not there"),
        (lambda path: Image.new("L", (128, 256)).save(path), "is 128×256"),
        (lambda path: Image.new("RGB", (256, 256), "red").save(path), "one class number"),
        (lambda path: save(path, load(path.parent / "../real/calm-0.png")[..., 1]), "is a grey picture"),
    ],
)
def test_a_mask_that_cannot_ship_stops_the_build(manifest, spoil, problem):
    spoil(manifest.parent / FIRST)
    with pytest.raises(BadInput, match=problem):
        build(manifest)


def test_beyond_the_limit_a_whole_references_mask_is_still_traced_and_no_other_passes(manifest, monkeypatch):
    monkeypatch.setattr("sgh_build.screens.masks._CELLS_COMPARED", 1)
    monkeypatch.setattr("sgh_build.screens.masks._SHORTLIST", 1)
    save(manifest.parent / FIRST, np.ascontiguousarray(specks(manifest.parent / "real/inflamed-2.png").T))
    traced, other, *_ = (final.checks["inherited-layout"] for final in build(manifest).lock.finals)
    assert (traced.outcome, other.outcome) == ("failed", "not measurable")
    assert "follows the tissue of real/inflamed-2.png" in traced.evidence
    assert "too many masks and references" in other.evidence


def test_candidates_that_will_not_ship_do_not_count_toward_the_limit(manifest, monkeypatch):
    folder = manifest.parent
    rows, references = (read_table(folder / name) for name in ("candidates.csv", "references.csv"))
    # Enough for up to seven masks, at 64×64 cells for each reference.
    monkeypatch.setattr("sgh_build.screens.masks._CELLS_COMPARED", 8 * len(references) * 64**2)
    monkeypatch.setattr("sgh_build.screens.masks._SHORTLIST", 0)
    assert len(rows) >= 8
    save(folder / FIRST, np.roll(specks(folder / "real/inflamed-2.png"), (37, 90), (0, 1)))
    assert "follows the tissue of real/inflamed-2.png" in first_layout_check(manifest).evidence


def test_no_mask_passes_against_references_too_small_to_show_a_part_of_it(manifest):
    for row in read_table(manifest.parent / "references.csv")[1:]:
        save(path := manifest.parent / row["file"], load(path)[:40, :40])
    assert "references are too small to show a part of its mask" in first_layout_check(manifest).evidence
