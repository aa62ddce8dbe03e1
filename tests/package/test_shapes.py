"""Names, columns, formats, marks and sizes of a package, as its recipient finds them."""

import csv
import io
import json
import shutil
import subprocess
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pydantic import ValidationError

from sgh_build import build, measure
from sgh_build.base.files.images import decode_mask
from sgh_build.base.files.png import pixel_digest
from sgh_build.package.archive import write_zip
from sgh_build.package.check import verify_package
from sgh_build.package.writing import write_package
from sgh_build.review.blind import write_blind_test
from sgh_build.study.manifest import Canvas, PackageBlock
from sgh_build.study.shipping import PackageContents, contents_of
from sgh_build.study.shipping.anonymity import IdentifierKind, leaks
from sgh_build.study.shipping.encoding import Encoding
from sgh_build.study.shipping.files import finals_by_name, shipment_of, zip_size
from sgh_build.study.shipping.marks import xmp_block
from tests.gates.locks import final, lock_of
from tests.projects import copy_of, edit_manifest, load, run, tables_project
from tests.signing import sign_everything

EXAMPLES = Path(__file__).resolve().parents[2] / "manifests"
IPTC = "http://cv.iptc.org/newscodes/digitalsourcetype/"
TRAINED = "trainedAlgorithmicMedia"


def packaged(example, folder):
    manifest = copy_of(EXAMPLES / example / "study.yaml", folder / "project")
    result = run("build", manifest, "--json")
    assert (result.code, result.json["leaks"], result.json["notices"]) == (0, [], []), result.text
    sign_everything(manifest, folder / "keys")
    write_package(manifest, folder / "entry.zip")
    return manifest, folder / "entry.zip"


@pytest.fixture(scope="module")
def challenge(tmp_path_factory):
    return packaged("challenge", tmp_path_factory.mktemp("challenge"))


@pytest.fixture(scope="module")
def data_set(tmp_path_factory):
    return packaged("data-set", tmp_path_factory.mktemp("data-set"))


def files_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows_of(data):
    return list(csv.DictReader(io.StringIO(data.decode())))


def with_package(manifest, **package):
    edit_manifest(manifest, lambda data: data.update(package=package))
    return manifest


def marks(built):
    """Each final's term, as Pillow finds it in the build's file."""
    found = []
    for each in built.lock.finals:
        with Image.open(built.study.project.build / each.image.file) as image:
            found.append(image.info.get("xmp", b"").decode().partition(IPTC)[2].partition("<")[0])
    return found


def test_the_challenge_entry_meets_its_rules(challenge):
    manifest, path = challenge
    files = files_in(path)
    names = ["gastritis_01.tif", "gastritis_02.tif", "metaplasia_01.tif", "metaplasia_02.tif"]
    assert list(files) == [*names, "submission.csv"]
    assert rows_of(files["submission.csv"])[2] == {
        "ImageID": "metaplasia_01",
        "Diagnosis": "Intestinal metaplasia",
        "MPP": "1.0",
        "Team": "Heron",
    }
    finals = json.loads(manifest.with_suffix(".lock.json").read_text())["finals"]
    for name, each in zip(names, finals, strict=True):
        candidate = load(manifest.parent / "build/study" / each["source"]["file"])
        assert np.array_equal(tifffile.imread(io.BytesIO(files[name])), candidate)
    beside = sorted(file.name for file in path.with_suffix(".texts").iterdir())
    assert {"ATTRIBUTION.txt", "DISCLOSURE.txt", "SHA256SUMS", "contents.json"} <= set(beside)
    assert verify_package(path, manifest, depth="quick").faults == []
    assert run("verify", path, "--receipt", path.with_suffix(".receipt.json")).code == 0


@pytest.mark.parametrize("name", ["DISCLOSURE.txt", "contents.json", "SHA256SUMS", "extra.txt"])
@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("changed")])
def test_the_texts_beside_a_zip_are_checked_with_it(challenge, tmp_path, name, change):
    path = Path(shutil.copy(challenge[1], tmp_path))
    texts = shutil.copytree(challenge[1].with_suffix(".texts"), path.with_suffix(".texts"))
    (texts / name).touch()
    change(texts / name)
    is_as_written = name == "extra.txt" and change is Path.unlink
    assert any(name in fault.path for fault in verify_package(path).faults) != is_as_written


def test_someones_folder_is_not_taken_for_the_texts(challenge, tmp_path):
    (tmp_path / "entry.texts").mkdir()
    (tmp_path / "entry.texts/letter.txt").write_text("Dear organisers")
    result = run("package", challenge[0], "-o", tmp_path / "entry.zip")
    assert (result.code, "holds other files" in result.text) == (2, True)
    assert [path.name for path in tmp_path.rglob("*")] == ["entry.texts", "letter.txt"]


def test_the_limit_on_size_is_exact_and_told_by_build(challenge, tmp_path):
    manifest, size = copy_of(challenge[0], tmp_path), challenge[1].stat().st_size
    edit_manifest(manifest, lambda data: data["package"].update(max_megabytes=size / 1e6))
    assert build(manifest).lock.faults == []
    edit_manifest(manifest, lambda data: data["package"].update(max_megabytes=(size - 1) / 1e6))
    result = run("build", manifest)
    assert result.code == 1
    assert f"{size:,} bytes" in result.text


def test_the_size_of_a_zip_with_long_offsets(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    monkeypatch.setattr("sgh_build.study.shipping.files._ZIP64_PAST", 1000)
    sizes = {f"images/{number}.png": 300 + number for number in range(9)}
    write_zip(buffer := io.BytesIO(), sizes, lambda name: bytes(sizes[name]))
    assert zip_size(sizes) == len(buffer.getvalue())


def test_the_data_set_has_each_image_with_its_own_label_map_and_values(data_set):
    manifest, path = data_set
    files, folder = files_in(path), manifest.parent / "build/study"
    by_pixels = {load(file).tobytes(): file.name for file in (folder / "candidates").iterdir()}
    rows = rows_of(files["metadata.csv"])
    assert [row["file_name"] for row in rows] == [
        f"images/{category}/{category}_0000{number}.png"
        for category in ("gastritis", "metaplasia")
        for number in (1, 2, 3)
    ]
    for row in rows:
        image, mask = (load(io.BytesIO(files[row[key]])) for key in ("file_name", "mask_file_name"))
        candidate = by_pixels[image.tobytes()]
        assert np.array_equal(mask, load(folder / "label-maps" / candidate))
        assert candidate.endswith(f"_{row['plane']}.png")
        assert row["stain"] == "H&E"
        [measured] = measure(image, 1.0, metrics=["pale_fraction"])
        assert Decimal(row["pale_fraction"]) == measured.values["pale_fraction"]
    assert verify_package(path).faults == []


@pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is not installed")
def test_exiftool_reads_the_mark_and_the_scale_and_nothing_else(challenge, data_set, tmp_path):
    for (_, path), name in (
        (challenge, "gastritis_01.tif"),
        (data_set, "images/gastritis/gastritis_00001.png"),
    ):
        (tmp_path / Path(name).name).write_bytes(files_in(path)[name])
    command = ["exiftool", "-json", "-G1", "-n", *sorted(tmp_path.iterdir())]
    png, tiff = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for tags in (png, tiff):
        assert {name: value for name, value in tags.items() if name.startswith("XMP")} == {
            "XMP-iptcExt:DigitalSourceType": IPTC + "algorithmicMedia"
        }
        assert "ExifTool:Warning" not in tags
    assert png["PNG-pHYs:PixelsPerUnitX"] == 1_000_000
    assert (tiff["IFD0:XResolution"], tiff["IFD0:ResolutionUnit"]) == (10_000, 3)


def test_each_final_is_marked_by_how_it_was_made_and_signatures_outlast_the_mark(signed):
    manifest = signed
    assert marks(build(manifest)) == [TRAINED] * 4
    edit_manifest(manifest, lambda data: data["arms"]["sketch"].update(source_type="algorithmicMedia"))
    assert marks(build(manifest)) == ["algorithmicMedia", TRAINED] * 2
    blind = build(with_package(manifest, columns={"ImageID": "id"}))
    assert marks(blind) == [TRAINED] * 4
    assert b"algorithmicMedia" not in b"".join(shipment_of(contents_of(blind.lock)).texts.values())
    unmarked = build(with_package(manifest, mark=False, names="{n}.tiff"))
    assert marks(unmarked) == [""] * 4
    assert b"carry no mark" in shipment_of(contents_of(unmarked.lock)).texts["DISCLOSURE.txt"]
    states = {state.gate.signed_for: set() for state in unmarked.gates.gates}
    for state in unmarked.gates.gates:
        states[state.gate.signed_for].add(state.state)
    assert states == {"image": {"signed"}, "package": {"stale"}}


def test_the_blind_test_shows_no_mark(built, tmp_path):
    write_blind_test(built, tmp_path / "test")
    pictures = list((tmp_path / "test").rglob("*.png"))
    assert pictures
    assert not any(b"iptc" in path.read_bytes().lower() for path in pictures)


SHAPES = st.tuples(st.integers(1, 9), st.integers(1, 9))


@settings(max_examples=40, deadline=None)
@given(
    arrays(np.uint8, SHAPES.map(lambda shape: (*shape, 3))) | arrays(st.sampled_from(["u1", "u2"]), SHAPES),
    st.sampled_from([0.01, 0.2431, 0.123456789, 0.5, 100]),
    st.booleans(),
)
def test_other_readers_get_the_pixels_and_the_scale_back(pixels, um_per_px, is_tiff):
    canvas = Canvas(width=pixels.shape[1], height=pixels.shape[0], um_per_px=um_per_px)
    encoding = Encoding(canvas, is_tiff, TRAINED, is_mask=pixels.ndim == 2)
    data = encoding.encode(pixels)
    with Image.open(io.BytesIO(data)) as image:
        assert np.array_equal(np.array(image), pixels)
        assert 25_400 / float(image.info["dpi"][0]) == pytest.approx(um_per_px, rel=1e-5)
    decoded = decode_mask(data, "") if encoding.is_mask else pixels
    assert encoding.inspect(data) == (pixel_digest(decoded), [])


@pytest.mark.parametrize("is_tiff", [False, True])
def test_no_other_metadata_passes_for_the_mark(is_tiff, monkeypatch):
    canvas, pixels = Canvas(width=4, height=3, um_per_px=0.5), np.zeros((3, 4, 3), np.uint8)
    marked, bare = Encoding(canvas, is_tiff, TRAINED), Encoding(canvas, is_tiff)
    others = [bare.encode(pixels), Encoding(canvas, is_tiff, "algorithmicMedia").encode(pixels)]
    assert list(bare.problems(marked.encode(pixels)))
    if is_tiff:
        tifffile.imwrite(buffer := io.BytesIO(), pixels, photometric="rgb", description="S-104")
        others += [buffer.getvalue(), marked.encode(pixels) + b"S-104"]
    with monkeypatch.context() as patch:
        patch.setattr("sgh_build.study.shipping.encoding.xmp_block", lambda term: xmp_block(term) + b"S-104")
        others.append(marked.encode(pixels))
    assert all(list(marked.problems(data)) for data in others)


FINALS = [final(slot, category="sick" if slot < 4 else "well") for slot in range(1, 6)]


def names_by_slot(**package):
    names = {each.slot: name for name, each in finals_by_name(lock_of(*FINALS, package=package)).items()}
    return [names[slot].removesuffix(".png") for slot in sorted(names)]


def test_numbers_run_by_category_or_on_and_in_slot_order_only_if_asked():
    by_category, names = ["sick_1", "sick_2", "sick_3", "well_1", "well_2"], "{category}_{n}.png"
    assert names_by_slot(names=names, order="slot") == by_category
    assert sorted(names_by_slot(names=names)) == by_category
    assert names_by_slot(names=names, order="slot", numbering="running")[2:] == ["sick_3", "well_4", "well_5"]
    assert names_by_slot(names="{n}.png", order="slot") == list("12345") != names_by_slot(names="{n}.png")


@pytest.mark.parametrize(
    "telling",
    [
        {"names": "{category}/{n}.png"},
        {"order": "slot"},
        {"masks": {"label_map": "m{n}.png"}},
        {"columns": {"id": "id", "a": {"column": "grade"}}},
        {"columns": {"id": "id", "a": {"metric": "pale_fraction"}}},
        {"columns": {"id": "id", "a": "label"}, "blind": True},
    ],
)
def test_a_blind_package_refuses_what_could_tell_categories(telling):
    blind = {"columns": {"id": "id", "team": {"constant": 7}}}
    assert PackageBlock.model_validate(blind).is_blind
    with pytest.raises(ValidationError, match="categories away"):
        PackageBlock.model_validate(blind | telling)
    assert not PackageBlock.model_validate(blind | telling | {"blind": False}).is_blind


@pytest.mark.parametrize(
    ("categories", "package", "problem"),
    [
        ({"Normal": 1, "normal": 1}, {"names": "{category}_{n}.png"}, "one name on Windows"),
        ({"Normal": 1, "normal": 1}, {"names": "{category}/{n}.png", "numbering": "running"}, "one name on"),
        ({"a": 11, "a1": 1}, {"names": "{category}{n}.png"}, "two files would be called a11.png"),
        ({"../up": 1}, {"names": "{category}/{n}.png"}, "cannot be part of a file's name"),
        ({"aux": 1}, {"names": "{category}/{n}.png"}, "keeps for itself"),
        ({"x": 1}, {"names": "com{n}.png"}, "keeps for itself"),
        ({"x": 1}, {"names": "__MACOSX/{n}.png"}, "keeps for itself"),
        ({"x": 1}, {"names": "sha256sums/{n}.png"}, "one name on Windows"),
        ({"x": 1}, {"names": "{n}.png", "masks": {"label_map": "{n}.png"}}, "two files"),
        (
            {"x": 1, "y": 1},
            {"names": "{category}/{n}.png", "columns": {"a": "id", "b": "label"}},
            "same `id`",
        ),
        ({"x": 1}, {"masks": {"nucleus": "m{n}.png"}}, "Did you mean 'nuclei'"),
        ({"x": 1}, {"columns": {"a": "id", "b": "label", "c": {"column": "arm"}}}, "never ship"),
        ({"x": 1}, {"columns": {"a": "id", "b": "label", "c": {"metric": "ssim"}}}, "no metric of one image"),
        ({"x": 1}, {"columns": {"a": "id", "c": {"constant": "x", "metric": "detail"}}}, "exactly one of"),
        ({"x": 1}, {"columns": {"a": "id", "c": "lable"}}, "Did you mean 'label'"),
        ({"x": 1}, {"table": "../labels.csv"}, "such as labels.csv"),
        ({"x": 1}, {"texts": "beside", "bag": {"date": "2027-03-01", "licence": "MIT"}}, "a bag holds"),
    ],
)
def test_a_shape_that_cannot_be_is_refused_before_any_work(tmp_path, categories, package, problem):
    pool = [{"id": "one", "category": next(iter(categories)), "nuclei": ""}]
    result = run("build", tables_project(tmp_path, pool, categories=categories, package=package))
    assert result.code == 2
    assert problem in " ".join(result.text.split())


def test_a_strangers_contents_cannot_name_a_file_outside_the_folder():
    contents = contents_of(lock_of(*FINALS, package={"names": "{category}/{n}.png"})).model_dump(mode="json")
    contents["images"][0]["category"] = ".."
    with pytest.raises(ValidationError, match="cannot be part"):
        PackageContents.model_validate(contents)


def leaks_of(source, cell="", **package):
    columns = {"file": "file", "label": "label", "extra": source}
    fields = {source.get("column", "other"): cell}
    lock = lock_of(final(1, fields=fields), package={"columns": columns} | package)
    identifiers = [
        ("S-104", IdentifierKind.SLIDE),
        ("104", IdentifierKind.PATIENT),
        ("v2", IdentifierKind.ARM),
    ]
    return list(leaks(contents_of(lock), identifiers, (), lock.manifest))


@pytest.mark.parametrize(
    "text", ["from s_104", "104.0", "V2", "/home/ana/x", "ana@lab.example", "14.03.2026"]
)
def test_cells_and_constants_are_scanned(text):
    assert all("`package.columns.extra`" in leak for leak in leaks_of({"column": "remark"}, text) or [""])
    assert leaks_of({"constant": text})


def test_numbers_are_leaks_only_where_they_can_be_identifiers():
    assert leaks_of({"column": "score"}, "0.104") == leaks_of({"column": "seed"}, "20260314") == []
    assert leaks_of({"column": "score"}, "4711093")
    assert leaks_of({"column": "Patient ID"}, "7")


@pytest.mark.parametrize("package", [{"table": "s104.csv"}, {"masks": {"label_map": "v2/{n}.png"}}])
def test_the_names_of_the_table_and_the_masks_are_scanned(package):
    assert leaks_of({"constant": "H&E"}) == []
    assert leaks_of({"constant": "H&E"}, **package)
