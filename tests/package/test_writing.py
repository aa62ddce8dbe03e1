"""`package`, and what comes out of it."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import bagit
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from sgh_build import build
from sgh_build.gates.definition import BUILT_IN_GATES
from sgh_build.package.archive import write_zip
from sgh_build.package.writing import write_package
from tests.projects import edit_manifest, load, read_table, run, save, snapshot
from tests.signing import add_signer, sign_gates


def unpack(package, folder):
    with zipfile.ZipFile(package) as archive:
        archive.extractall(folder)
    return folder


def with_package_block(manifest, **block):
    edit_manifest(manifest, lambda data: data.update(package=block))
    build(manifest)


def refusal(manifest, code):
    """Run `package`, see that it wrote nothing, and return what it said."""
    before = snapshot(manifest.parents[1])
    result = run("package", manifest, "-o", manifest.parents[1] / "out.zip")
    assert result.code == code, result.text
    assert snapshot(manifest.parents[1]) == before
    return result.err


def test_open_gates_are_each_named(built):
    printed = refusal(built, 3)
    open_lines = [line for line in printed.splitlines() if " are open" in line]
    assert [sum(gate in line for gate in BUILT_IN_GATES) for line in open_lines] == [4, 2]


def test_a_rejection_after_the_release_blocks_the_package(signed, key):
    sign_gates(signed, key, ["disease-truth"], slots=[3], decision="reject", note="Too calm.")
    printed = refusal(signed, 3)
    assert f"disease-truth is rejected for slot 3: {key.name} wrote: Too calm." in printed
    assert "package-authority is stale" in printed


def test_other_file_names_need_the_package_signed_again(signed):
    with_package_block(signed, names="{n}.png")
    assert "submission-rights and package-authority are stale: the files changed" in refusal(signed, 3)


def test_a_changed_byte_is_caught_though_size_and_time_are_kept(signed):
    image = signed.parent / "build/study/images/slot-01.png"
    before, data = image.stat(), bytearray(image.read_bytes())
    data[-20] ^= 1
    image.write_bytes(data)
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "slot-01.png" in refusal(signed, 1)


@pytest.mark.parametrize(
    ("block", "leak"),
    [
        ({"names": "Quilt_{n}.png"}, "'quilt', an arm's name"),
        ({"columns": {"file": "file", "like s01x": "label"}}, "'S01x', a slide's id"),
        ({"names": "heron/{n}.png", "private_words": ["Heron"]}, "'Heron', a private word"),
        ({"names": "throwaway-{n}.png"}, "'throwaway', a signer"),
        ({"names": "by-jdoe-{n}.png"}, "'jdoe', the user's name"),
    ],
)
def test_an_identifier_stops_even_a_signed_package(signed, key, monkeypatch, block, leak):
    monkeypatch.setenv("LOGNAME", "jdoe")
    with_package_block(signed, **block)
    sign_gates(signed, key, BUILT_IN_GATES[4:])
    assert leak in refusal(signed, 1)


def test_someones_file_is_never_replaced(signed, tmp_path):
    (tmp_path / "out.zip").write_text("a thesis")
    assert "is no package" in refusal(signed, 2)
    for output in (signed.parent / "build/study/out.zip", tmp_path / "out.tar"):
        assert run("package", signed, "-o", output).code == 2


@pytest.mark.parametrize("added", ["contents.json", "README.txt"])
def test_a_zip_that_is_not_exactly_a_package_of_this_project_is_never_replaced(signed, tmp_path, added):
    if added != "contents.json":
        assert run("package", signed, "-o", tmp_path / "out.zip").code == 0
    with zipfile.ZipFile(tmp_path / "out.zip", "a") as archive:
        archive.writestr(added, "mine")
    assert "out.zip: this zip was not written from this project's folder" in refusal(signed, 2)


def test_an_earlier_package_that_differs_is_set_aside(signed, key, tmp_path):
    output = tmp_path / "out.zip"
    assert [write_package(signed, output).set_aside for _ in range(2)] == [None, None]
    sent = output.read_bytes()
    with_package_block(signed, names="{n}.png")
    sign_gates(signed, key, BUILT_IN_GATES[4:])
    copy = Path(write_package(signed, output).set_aside)
    assert copy.read_bytes() == sent != output.read_bytes()
    assert copy.is_relative_to(signed.parent / "private")


def test_the_package_is_the_same_from_another_folder_time_and_umask(signed, package, tmp_path):
    for path in signed.parent.rglob("*.png"):
        os.utime(path, (1e9, 1e9))
    (signed.parent / "build/study/images/.DS_Store").write_bytes(b"x")
    output = shutil.copy(package, tmp_path / "again.zip")
    umask = os.umask(0o077)
    try:
        result = run("package", signed, "-o", output, "--jobs", 1, "--json")
    finally:
        os.umask(umask)
    assert output.read_bytes() == package.read_bytes()
    assert result.json["sha256"] == hashlib.sha256(package.read_bytes()).hexdigest()
    with zipfile.ZipFile(output) as archive:
        stated = {
            (entry.date_time, entry.compress_type, entry.create_system, entry.extra)
            for entry in archive.infolist()
        }
    assert stated == {((1980, 1, 1, 0, 0, 0), zipfile.ZIP_STORED, 3, b"")}


def test_the_private_map_leads_from_each_name_to_its_final(package, tmp_path):
    project, folder = package.parent / "project", unpack(package, tmp_path)
    (name_map,) = (project / "private").glob("*.json")
    names = json.loads(name_map.read_bytes())["names"]
    rows = read_table(folder / "metadata.csv")
    assert [row["file"] for row in rows] == list(names) == [f"images/image_00{n}.png" for n in (1, 2, 3, 4)]
    for row in rows:
        behind = names[row["file"]]["id"]
        assert np.array_equal(load(folder / row["file"]), load(project / f"made/{behind}.png"))
        assert row["label"] == f"{behind.split('-')[0].title()} tissue"
    assert (project / "private/.gitignore").read_text() == "*\n"
    assert subprocess.run(["sha256sum", "-c", "--quiet", "SHA256SUMS"], cwd=folder).returncode == 0


def test_nothing_of_the_project_is_in_the_zips_bytes(package, key):
    for word in (
        "sketch",
        "quilt",
        "calm-0",
        "S00x",
        "trial",
        "slot",
        "made/",
        key.name,
        str(package.parent),
    ):
        assert word.encode() not in package.read_bytes()


def test_a_blind_bag_is_valid_and_holds_no_name_planted_in_a_candidate(built, key, tmp_path):
    planted = PngImagePlugin.PngInfo()
    planted.add_text("Author", "Jo Doe")
    planted.add_text("Comment", "Jo Doe", zip=True)
    planted.add_itxt("Title", "Jo Doe")
    save(built.parent / "made/calm-0.png", load(built.parent / "made/calm-0.png"), pnginfo=planted)
    with_package_block(
        built,
        names="case_{n:02}.png",
        columns={"ImageID": "id", "MPP": "um_per_px"},
        bag={"date": "2027-03-01", "licence": "CC-BY-4.0"},
    )
    add_signer(built, key)
    sign_gates(built, key)
    assert run("package", built, "-o", tmp_path / "bag.zip").code == 0
    assert run("verify", tmp_path / "bag.zip").code == 0
    folder = unpack(tmp_path / "bag.zip", tmp_path / "bag")
    assert run("verify", folder, "--receipt", tmp_path / "bag.receipt.json").code == 0
    for path in (images := sorted(folder.glob("data/*.png"))):
        with Image.open(path) as image:
            assert image.info.keys() - {"xmp"} == {"dpi", "XML:com.adobe.xmp"}
    assert [path.name for path in images] == [f"case_0{n}.png" for n in (1, 2, 3, 4)]
    assert b"Inflamed" not in (tmp_path / "bag.zip").read_bytes()
    bagit.Bag(str(folder)).validate()
    graph = {
        entity["@id"]: entity
        for entity in json.loads((folder / "data/ro-crate-metadata.json").read_bytes())["@graph"]
    }
    assert graph["./"]["datePublished"] == "2027-03-01"
    parts = {part["@id"] for part in graph["./"]["hasPart"]}
    assert parts == set(snapshot(folder / "data")) - {"ro-crate-metadata.json"}


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_the_zip_is_the_same_on_every_platform_and_python(monkeypatch, platform):
    handle = io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        write_zip(handle, ["b/c.txt", "a"], str.encode)
    digest = hashlib.sha256(handle.getvalue()).hexdigest()
    assert digest == "ceb6badb37373bac4a3365f95b88371e6a86fcc16c590efdd92d8ae907bc49b2"
