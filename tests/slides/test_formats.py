"""Slides that OpenSlide would misread or cannot open, and the causes that refusals name."""

import shutil
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

pytest.importorskip("openslide")

from sgh_build.base.files.images import read_image
from sgh_build.slides.extraction import extract_references
from sgh_build.slides.masks import AnnotationMask
from sgh_build.slides.reading import SlideBox, open_slide
from sgh_build.slides.settings import ExtractionSettings
from tests.base import tiffs
from tests.base.support import refusal

RGB = tiffs.stained()
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
MIRAX_INDEX = "[HIERARCHICAL]\r\nINDEXFILE = Index.dat\r\n[DATAFILE]\r\nFILE_0 = Data0000.dat\r\n"


def extract(output, *slides):
    return extract_references(slides, output, ExtractionSettings(width=48, height=32, count=2), jobs=1)


@pytest.mark.parametrize("kind", tiffs.LOSSLESS | tiffs.LOSSY)
def test_a_field_has_the_true_colours(tmp_path, kind):
    (tmp_path / "a.tif").write_bytes((tiffs.LOSSLESS | tiffs.LOSSY)[kind](RGB))
    with open_slide(tmp_path / "a.tif") as slide:
        field = slide.field(SlideBox(21, 13, 79, 50), 79, 50)
    assert np.abs(field.astype(int) - RGB[13:63, 21:]).mean() <= (2 if kind in tiffs.LOSSY else 0)


@pytest.mark.parametrize("name", ["a.ome.tif", "a.OME.TIFF", "a.ome.btf"])
def test_an_ome_tiff_is_found_and_cut_at_its_own_scale(tmp_path, name):
    (folder := tmp_path / "slides").mkdir()
    stale = {"resolution": (4_000, 4_000), "resolutionunit": "CENTIMETER"}
    scale = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    (folder / name).write_bytes(tiffs.tiled(RGB, ome=True, metadata=scale, **stale))
    [row, _] = extract(tmp_path / "out", folder).rows
    assert (row["slide_um_per_px"], row["scale_source"]) == (0.25, "slide")
    field = read_image(tmp_path / "out" / row["file"]).rgb
    np.testing.assert_array_equal(field, RGB[row["slide_y"] :, row["slide_x"] :][:32, :48])


@pytest.mark.parametrize("in_subifds", [True, False])
@pytest.mark.parametrize("label_first", [True, False])
def test_the_level_that_suits_is_read(tmp_path, in_subifds, label_first):
    level = 255 - RGB[::2, ::2]  # unlike the largest, to tell which was read
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        if label_first:
            writer.write(RGB[:20, :20])
        writer.write(RGB, tile=(32, 32), compression="zstd", subifds=int(in_subifds))
        writer.write(level, tile=(32, 32), subfiletype=1)
        writer.write(RGB[::4, ::4], tile=(32, 32))  # another scene
    with open_slide(tmp_path / "a.tif") as slide:
        np.testing.assert_array_equal(slide.field(SlideBox(20, 8, 80, 64), 40, 32), level[4:, 10:])
        assert abs(slide.overview(4).mean() - level.mean()) < 1


def test_the_range_of_samples_is_the_whole_slides(tmp_path):
    pixels = tiffs.wide(RGB, 16)
    pixels[:32, :32] = 200
    (tmp_path / "a.tif").write_bytes(tiffs.tiled(pixels))
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.field(SlideBox(0, 0, 32, 32), 32, 32).max() == 0


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
def test_an_absent_tile_is_empty_glass(tmp_path, compression):
    tiles = iter([RGB[:32, :32], None])
    (tmp_path / "a.tif").write_bytes(
        tiffs.tiled(tiles, shape=(32, 64, 3), dtype="uint8", compression=compression)
    )
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.field(SlideBox(32, 0, 32, 32), 32, 32).min() == 255


def test_a_copy_is_found_without_openslide(tmp_path):
    tifffile.imwrite(
        slide := tmp_path / "a.tif", RGB, imagej=True, resolution=(4, 4), metadata={"unit": "um"}
    )
    assert "the same scan" in refusal(
        extract, tmp_path / "out", slide, shutil.copy(slide, tmp_path / "b.tif")
    )


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.svs": POINTER}, "git lfs pull"),
        ({"a.ndpi": ""}, "is empty"),
        ({"a.mrxs": tiffs.jpeg(RGB)}, "a folder 'a' beside it"),
        ({"a.mrxs": tiffs.jpeg(RGB), "a/Index.dat": "x"}, "lacks Slidedat.ini"),
        ({"a.mrxs": tiffs.jpeg(RGB), "a/Slidedat.ini": MIRAX_INDEX}, "lacks Index.dat and Data0000.dat"),
        ({"a.mrxs": tiffs.jpeg(RGB), "a/Slidedat.ini": MIRAX_INDEX, "a/Index.dat": POINTER}, "git lfs pull"),
        ({"a.vms": "[Virtual Microscope Specimen]\nImageFile(1,0)=a 1.jpg\n"}, "lacks a 1.jpg"),
        ({"a.vsi": tiffs.tiff(RGB)}, "a folder '_a_' beside it"),
        ({"a.vsi": tiffs.tiff(RGB), "_a_/stack1.ets": "x"}, "Export it as OME-TIFF"),
        ({"a.tif": tiffs.tiled(tiffs.wide(RGB, 12), ome=True, metadata={"PhysicalSizeX": 0.25})}, "12 bits"),
        ({"a.tif": tiffs.tiled(tiffs.opaque(RGB), photometric="separated")}, "CMYK"),
        ({"a.tif": tiffs.ome_channels(RGB, Name=["DAPI", "FITC", "Cy5"])}, "DAPI"),
        ({"a.tif": tiffs.tiled(tiffs.planes(RGB), photometric="minisblack")}, "channels as pages"),
        ({"a.tif": tiffs.tiled(RGB)[:9_000]}, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(tmp_path, files, cause):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    message = refusal(extract, tmp_path / "out", tmp_path / next(iter(files)))
    assert cause in message
    assert ("damaged" in message) == (cause == "cut short")


def dicom(frame, photometric):
    """A slide of one JPEG frame of 32×32 pixels."""

    def element(tag, kind, value):
        value = struct.pack("<H" if kind == "US" else "<I", value) if kind in ("US", "UL") else value.encode()
        value += (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
        return struct.pack("<HH2sH", *divmod(tag, 2**16), kind.encode(), len(value)) + value

    def item(value, tag=0xE000):
        return struct.pack("<HHI", 0xFFFE, tag, len(value)) + value

    slide_class = "1.2.840.10008.5.1.4.1.1.77.1.6"
    meta = element(0x20002, "UI", slide_class) + element(0x20010, "UI", "1.2.840.10008.1.2.4.50")
    numbers = {0x280002: 3, 0x280006: 0, 0x280010: 32, 0x280011: 32, 0x280100: 8, 0x280101: 8, 0x280102: 7}
    elements = [
        *((tag, "US", value) for tag, value in numbers.items()),
        (0x80008, "CS", "ORIGINAL\\PRIMARY\\VOLUME\\NONE"),
        (0x80018, "UI", "1.2"),
        (0x20000E, "UI", "1.3"),
        (0x280004, "CS", photometric),
        (0x280008, "IS", "1"),
        (0x280103, "US", 0),
        (0x480006, "UL", 32),
        (0x480007, "UL", 32),
    ]
    start = bytes(128) + b"DICM" + struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(meta)) + meta
    frames = b"\xe0\x7f\x10\0OB\0\0\xff\xff\xff\xff" + item(bytes(4)) + item(frame + bytes(len(frame) % 2))
    return start + b"".join(element(*parts) for parts in sorted(elements)) + frames + item(b"", 0xE0DD)


def test_dicom_never_gives_false_colours(tmp_path):
    tile, slide = RGB[:32, :32], tmp_path / "a.dcm"
    for truthful in (
        dicom(tiffs.jpeg(tile, 1), "YBR_FULL_422"),
        dicom(tiffs.jpeg(tile, keep_rgb=True), "RGB"),
    ):
        slide.write_bytes(truthful)
        with open_slide(slide) as opened:
            assert np.abs(opened.field(SlideBox(0, 0, 32, 32), 32, 32).astype(int) - tile).mean() < 2
    slide.write_bytes(dicom(tiffs.jpeg(tile, 2), "RGB"))
    assert "YCbCr" in refusal(extract, tmp_path / "out", slide)


INSIDE = RGB[..., 0] > 160


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int64", "float64"])
def test_a_mask_of_zeros_and_ones(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "mask.tif", INSIDE.astype(dtype))
    mask = AnnotationMask(tmp_path / "mask.tif", None, (100, 72))
    np.testing.assert_array_equal(mask.regions(1, INSIDE.shape, "a")["a"], INSIDE)


def test_a_mask_is_never_read_inside_out(tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", INSIDE)
    assert (np.array(Image.open(tmp_path / "mask.tif")) != INSIDE).all()
    mask = AnnotationMask(tmp_path / "mask.tif", None, (100, 72))
    assert "white as zero" in refusal(mask.regions, 1, INSIDE.shape, "a")
