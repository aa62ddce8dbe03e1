"""`verify PACKAGE.zip`, on packages that were changed in one way each."""

import hashlib
import json
import shutil
import struct
import tracemalloc
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput
from sgh_build.base.files.images import decode_image
from sgh_build.base.files.png import encode_png
from sgh_build.commands.verify import verify_project
from sgh_build.package.archive import is_as_written, write_zip
from sgh_build.package.check import verify_package
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.files import shipment_of
from sgh_build.study.shipping.marks import TRAINED, xmp_block
from tests.projects import run

FIRST, SECOND = "images/image_001.png", "images/image_002.png"


def files_of(package):
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(files, path):
    with path.open("wb") as handle:
        write_zip(handle, files, files.__getitem__)
    return path


def made_consistent(files, change=lambda contents: None):
    """What a careful forger would do: recompute every sum and text."""
    contents = json.loads(files["contents.json"])
    for image, name in zip(
        contents["images"], sorted(name for name in files if name.endswith(".png")), strict=True
    ):
        image["sha256"] = hashlib.sha256(files[name]).hexdigest()
    change(contents)
    return files | dict(shipment_of(PackageContents.model_validate(contents)).texts)


def with_chunk(png, kind, body):
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    return png[:-12] + chunk + png[-12:]


def redrawn(png, change=lambda rgb: rgb, um_per_px=0.5):
    return encode_png(change(decode_image(png, "").rgb), um_per_px, xmp_block(TRAINED))


def in_two_chunks(png):
    return with_chunk(png, b"IDAT", b"")


def faults(*arguments):
    check = verify_package(*arguments)
    assert check.passed == (not check.faults)
    return [str(fault) for fault in check.faults]


def test_alone_it_passes_and_says_what_it_does_not_show(package):
    check = verify_package(package)
    assert (check.passed, check.exit_code, check.gates) == (True, 0, None)
    assert "does not show who approved" in check.summary


def test_with_its_project_it_shows_each_signers_fingerprint(package, signed, key):
    result = run("verify", package, "--project", signed, "--json")
    assert (result.code, result.json["passed"]) == (0, True)
    assert result.json["gates"]["signers"] == [{"name": key.name, "fingerprint": key.fingerprint}]


def test_its_project_vouches_for_it_without_the_references_as_far_as_it_can(package, signed):
    shutil.rmtree(signed.parent / "real")
    result = run("verify", package, "--project", signed, "--without-references", "--quick", "--json")
    assert (result.code, result.json["faults"], result.json["authenticated"]) == (4, [], False)


def test_every_path_may_be_a_string(package, signed):
    keys = str(signed.parent / "gates" / "allowed_signers")
    check = verify_package(str(package), str(signed), keys, depth="quick")
    assert (check.passed, check.gates.keys_from) == (True, "auditor")


def test_a_build_that_nobody_signed_does_not_vouch_for_it(package, built):
    assert "gates: package-authority is open: nobody has signed." in faults(package, built)


def test_a_build_without_finals_vouches_for_no_package(package, built, monkeypatch):
    audit = verify_project(built, depth="quick")
    empty = audit.model_copy(update={"lock": audit.lock.model_copy(update={"finals": []})})
    monkeypatch.setattr("sgh_build.commands.verify.verify_project", lambda *arguments, **options: empty)
    assert faults(package, built) == ["gates: this build has no package that anyone signed for."]


def test_every_changed_missing_and_extra_file_is_named_in_one_run(package, tmp_path):
    files = files_of(package)
    files |= {
        FIRST: files[SECOND],
        "notes.txt": b"by Jo",
        "metadata.csv": files["metadata.csv"].replace(b"Calm", b"Ill"),
    }
    del files["DISCLOSURE.txt"]
    assert [fault.split(": ")[:2] for fault in faults(packed(files, tmp_path / "p.zip"))] == [
        ["DISCLOSURE.txt", "missing"],
        [FIRST, "changed"],
        ["metadata.csv", "changed"],
        ["notes.txt", "extra"],
    ]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (
            lambda png: with_chunk(png, b"tEXt", b"Author\0Jo"),
            "metadata other than the scale and the mark: tEXt",
        ),
        (lambda png: with_chunk(png, b"zTXt", b"Author\0\0" + zlib.compress(b"Jo")), "zTXt"),
        (lambda png: with_chunk(png, b"tIME", bytes(7)), "tIME"),
        (lambda png: png + b"Jo", "bytes follow the end"),
        (lambda png: redrawn(png, lambda rgb: rgb[1:]), "not 8-bit RGB of 256×256"),
        (lambda png: redrawn(png, um_per_px=0.25), "does not state the scale"),
    ],
)
def test_a_bad_image_is_caught_with_every_sum_recomputed(package, tmp_path, change, problem):
    files = files_of(package)
    (fault,) = faults(packed(made_consistent(files | {FIRST: change(files[FIRST])}), tmp_path / "p.zip"))
    assert fault.startswith(FIRST)
    assert problem in fault


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda contents: contents["overlays"].append("Drawn in /home/jo/work"), "holds a path"),
        (lambda contents: contents.update(columns={"file": "file"}), "is blind, yet"),
    ],
)
def test_a_leak_is_caught_with_every_sum_recomputed(package, tmp_path, change, problem):
    (fault,) = faults(packed(made_consistent(files_of(package), change), tmp_path / "p.zip"))
    assert problem in fault


def test_a_consistent_forgery_takes_the_project_to_catch(package, signed, tmp_path):
    files = files_of(package)
    files |= {FIRST: redrawn(files[FIRST], lambda rgb: rgb ^ 1), SECOND: in_two_chunks(files[SECOND])}
    forged = packed(
        made_consistent(files, lambda contents: contents["images"][2].update(label="Other")),
        tmp_path / "p.zip",
    )
    assert faults(forged) == []
    found = "\n".join(faults(forged, signed))
    assert f"{FIRST}: not what the signed build gives: other pixels" in found
    assert f"{SECOND}: not what the signed build gives: the same pixels in another encoding" in found
    assert "metadata.csv: not what the signed build gives" in found


@pytest.mark.parametrize(
    ("name", "problem"),
    [("../up.txt", "leads outside"), ("C:/x", "leads outside"), (FIRST, "2 files of this name")],
)
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_dangerous_name_is_a_fault(package, tmp_path, name, problem):
    copy = shutil.copy(package, tmp_path)
    with zipfile.ZipFile(copy, "a") as archive:
        archive.writestr(name, b"x")
    (fault,) = faults(tmp_path / package.name)
    assert problem in fault


def test_the_zip_itself_may_hold_no_date_comment_or_stray_byte(package, tmp_path):
    path = tmp_path / "p.zip"
    path.write_bytes(b"by Jo" + package.read_bytes())
    assert "holds other bytes too" in faults(path)[0]
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = b"by Jo"
        for name, data in files_of(package).items():
            archive.writestr(name, data)
    [fault] = faults(path)
    assert "packed again: it carries dates, comments or file attributes" in fault


@pytest.mark.parametrize("is_zip64", [False, True])
def test_every_byte_of_a_zip_around_its_files_is_compared(tmp_path, monkeypatch, is_zip64):
    if is_zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 40)
    files = {"a.txt": b"first", "µ/b.txt": b"second", "ü": b"third"}
    path = packed(files, tmp_path / "p.zip")
    with zipfile.ZipFile(path) as archive:
        entries = {entry.filename: entry for entry in archive.infolist()}
    data, unnoticed = path.read_bytes(), b""
    for place, byte in enumerate(data):
        path.write_bytes(data[:place] + bytes([byte ^ 1]) + data[place + 1 :])
        unnoticed += bytes([byte]) * is_as_written(path, entries)
    assert unnoticed == b"".join(files.values())
    path.write_bytes(data + b"x")
    assert not is_as_written(path, entries)


def test_clutter_is_passed_over_and_mentioned_but_is_not_the_signed_zip(package, signed, tmp_path):
    path = packed(files_of(package) | {"images/.DS_Store": b"x"}, tmp_path / "p.zip")
    assert faults(path) == []
    assert ".DS_Store" in verify_package(path).not_shown[-1]
    assert faults(path, signed) == ["images/.DS_Store: it was added after packaging."]


@pytest.mark.parametrize("understated", [False, True])
def test_a_zip_bomb_is_never_unpacked(tmp_path, understated):
    with zipfile.ZipFile(tmp_path / "p.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("contents.json", bytes(64 << 20))
        if understated:
            archive.infolist()[0].file_size = 100
    tracemalloc.start()
    result = run("verify", tmp_path / "p.zip")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.code, "cannot be unpacked" in result.text) == ((1, True) if understated else (2, False))
    assert peak < 16 << 20


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A package so small that most of its bytes are the zip's own."""
    png = encode_png(np.zeros((2, 2, 3), np.uint8), 0.5)
    contents = PackageContents(
        canvas={"width": 2, "height": 2, "um_per_px": 0.5},
        names="{n}.png",
        columns={"file": "file"},
        images=[{"sha256": hashlib.sha256(png).hexdigest()}],
        overlays=[],
        layout_percents=[],
        credits=[],
        bag=None,
    )
    path = packed({"1.png": png, **shipment_of(contents).texts}, tmp_path_factory.mktemp("tiny") / "tiny.zip")
    assert faults(path) == []
    return path


@settings(max_examples=300)
@given(st.data())
def test_no_damaged_zip_passes_or_gives_a_traceback(tiny, data):
    damaged = bytearray(tiny.read_bytes())
    for place in data.draw(
        st.sets(
            st.integers(0, 200) | st.integers(len(damaged) - 400, len(damaged) - 1), min_size=1, max_size=4
        )
    ):
        damaged[place] ^= data.draw(st.integers(1, 255))
    path = tiny.with_name("damaged.zip")
    path.write_bytes(damaged[: data.draw(st.none() | st.integers(0, len(damaged)))])
    with suppress(BadInput):
        assert faults(path)


_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(),
    lambda values: st.lists(values) | st.dictionaries(st.text(), values),
    max_leaves=4,
)


@given(st.sampled_from(["schema", *PackageContents.model_fields]), _JSON)
def test_no_other_contents_pass_or_give_a_traceback(tiny, key, value):
    files = files_of(tiny)
    files["contents.json"] = json.dumps(json.loads(files["contents.json"]) | {key: value}).encode()
    assert faults(packed(files, tiny.with_name("other.zip")))
