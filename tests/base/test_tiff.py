"""TIFF as scanners, QuPath, Bio-Formats, ImageJ, OpenCV and NumPy write it."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from sgh_build.base.files.images import decode_image, read_label_map
from tests.base import tiffs
from tests.base.support import refusal
from tests.base.tiffs import by_pillow, planes, retagged, tiff, tiled

RGB = tiffs.stained()
GREY = RGB[..., 1]


def decode(data):
    return decode_image(data, "x.tif")


@pytest.mark.parametrize("kind", tiffs.LOSSLESS)
def test_a_lossless_form_gives_the_same_pixels(kind):
    np.testing.assert_array_equal(decode(tiffs.LOSSLESS[kind](RGB)).rgb, RGB, strict=True)


@pytest.mark.parametrize("kind", tiffs.LOSSY)
def test_a_lossy_form_gives_the_true_colours(kind):
    assert np.abs(decode(tiffs.LOSSY[kind](RGB)).rgb.astype(int) - RGB).mean() < 2


PREMULTIPLIED = np.dstack([RGB // 2, np.maximum(GREY, 128)])
READ_RIGHTLY_BY_PILLOW = {
    **{kind: tiffs.LOSSY[kind](RGB) for kind in ("JPEG", "JPEG with shared tables", "old JPEG", "YCbCr")},
    "turned YCbCr": by_pillow(RGB, "YCbCr", compression="tiff_lzw", tiffinfo={274: 7}),
    "premultiplied": tiff(PREMULTIPLIED, extrasamples=["assocalpha"]),
    "white as zero": tiff(GREY, photometric="miniswhite"),
    "4 bits": tiff(GREY >> 4, bitspersample=4),
    "booleans": tiff(GREY > 99),
    "fax": by_pillow(RGB, "1", compression="group4"),
    "palette with alpha": by_pillow(RGB, "PA"),
}


@pytest.mark.parametrize("kind", READ_RIGHTLY_BY_PILLOW)
def test_pixels_that_locks_have_recorded_stay(kind):
    data = READ_RIGHTLY_BY_PILLOW[kind]
    rgba = np.array(Image.open(io.BytesIO(data)).convert("RGBA"))
    alpha = rgba[..., 3:] / 255
    np.testing.assert_array_equal(decode(data).rgb, np.round(rgba[..., :3] * alpha + 255 * (1 - alpha)))


def test_16_bits_with_white_as_zero():
    data = tiff(65535 - tiffs.wide(GREY, 16), photometric="miniswhite")
    np.testing.assert_array_equal(decode(data).rgb[..., 0], GREY)


def test_a_palette_of_8_bit_colours():
    colours = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16)
    np.testing.assert_array_equal(decode(tiff(GREY, colormap=colours)).rgb, colours.T[GREY])


def test_an_absent_tile_is_empty_glass():
    data = tiled(iter([RGB[:32, :32], None]), shape=(32, 64, 3), dtype="uint8")
    np.testing.assert_array_equal(decode(data).rgb, np.hstack([RGB[:32, :32], np.full((32, 32, 3), 255)]))


@pytest.mark.parametrize("layout", [{"subifds": 1}, {}])
def test_a_pyramid_gives_its_largest_level(layout):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(RGB, tile=(32, 32), **layout)
        writer.write(RGB[::2, ::2], tile=(32, 32), subfiletype=1)
    np.testing.assert_array_equal(decode(buffer.getvalue()).rgb, RGB)


def ome(size, unit=None, **options):
    stated = {f"PhysicalSize{axis}": size for axis in "XY"}
    units = {f"PhysicalSize{axis}Unit": unit for axis in "XY" if unit}
    return tiff(RGB, ome=True, metadata=stated | units, **options)


def imagej(unit, per_unit):
    description = b"ImageJ=1.54f\nunit=" + unit + b"\n"
    return tiff(
        RGB, description=description, metadata=None, resolution=(per_unit, per_unit), resolutionunit=1
    )


TAGS = {"resolution": (5_000, 5_000), "resolutionunit": "CENTIMETER"}
SCALES = {
    "OME": (ome(0.25), 0.25),
    "OME in µm": (ome(0.25, "µm"), 0.25),
    "OME in nm": (ome(250, "nm"), 0.25),
    "OME in mm": (ome(0.00025, "mm"), 0.25),
    "OME in m": (ome(2.5e-7, "m"), 0.25),
    "OME in pixels": (ome(1, "pixel"), None),
    "OME against the tags": (ome(0.25, **TAGS), 0.25),
    "OME from a print default": (ome(352.78, **TAGS), 2),
    "OME from before a resizing": (ome(0.25, **TAGS).replace(b'SizeX="100"', b'SizeX="800"'), 2),
    "OME that is no XML": (ome(0.25, **TAGS).replace(b"<Image", b"<<mage"), 2),
    **{
        f"ImageJ in {unit}": (imagej(unit, 4), 0.25)
        for unit in (b"micron", b"um", rb"\u00B5m", b"\xb5m", "μm".encode(), b"Micrometers")
    },
    "ImageJ in nm": (imagej(b"nm", 0.004), 0.25),
    "ImageJ in mm": (imagej(b"mm", 4_000), 0.25),
    "ImageJ in cm": (imagej(b"cm", 40_000), 0.25),
    "ImageJ in pixels": (imagej(b"pixel", 1), None),
    "ImageJ with another unit down": (imagej(b"um\nyunit=mm", 4), None),
    "Aperio with an exponent": (tiff(RGB, description="Aperio v1|MPP = 2.5e-001", metadata=None), 0.25),
    "Aperio with a decimal comma": (tiff(RGB, description="Aperio v1|MPP = 0,2520", metadata=None), 0.252),
}


@pytest.mark.parametrize("kind", SCALES)
def test_the_stated_scale(kind):
    data, expected = SCALES[kind]
    assert decode(data).um_per_px == expected


UNUSUAL = {
    "CMYK": by_pillow(RGB, "CMYK"),
    "Lab": by_pillow(RGB, "LAB"),
    "14 bits or fewer": tiled(tiffs.wide(RGB, 14)),
    "12 bits or fewer": tiled(tiffs.wide(RGB, 12), ome=True, metadata={"SignificantBits": 14}),
    "alpha only to 255": tiff(np.dstack([tiffs.wide(RGB, 16), np.full_like(GREY, 255)])),
    "alpha only to 1,": tiff(np.dstack([RGB, np.ones(GREY.shape)]), photometric="rgb"),
    "floating-point samples run from -1": tiled(np.where(RGB > 99, 1.0, -1.0)),
    "floating-point samples run from 0 to 3": tiled((RGB > 99) * 3.0),
    "linear light": tiled(np.float32(((RGB.clip(20) / 255 + 0.055) / 1.055) ** 2.4)),
    "floating-point samples run from nan": tiled(RGB * np.nan),
    "signed 32-bit": tiled(RGB.astype(np.int32) * 16),
    "COMPLEX": tiff(GREY.astype(np.complex64)),
    "THUNDERSCAN": retagged(tiff(RGB), Compression=32809),
    "3 channels are not marked": tiff(RGB, photometric="minisblack", planarconfig="contig"),
    "channels (DAPI, FITC and Cy5)": tiffs.ome_channels(RGB, Name=["DAPI", "FITC", "Cy5"]),
    "channels (#00ffff, green and red)": tiffs.imagej_channels(
        RGB, LUTs=tiffs.lookup_tables((0, 1, 1), (0, 1, 0), (1, 0, 0))
    ),
    "holds 2 channels": tiffs.ome_channels(RGB[..., :2]),
    "a stack of 3 planes": tiff(planes(RGB), imagej=True, metadata={"axes": "ZYX"}),
    "several frames": tiff(np.stack([RGB, RGB]), ome=True, metadata={"axes": "ZYXS"}),
    "no page for each": tiff(planes(RGB), imagej=True, truncate=True, metadata={"axes": "CYX"}),
    "over the limit of 80,000,000": retagged(tiff(RGB), ImageWidth=60_000, ImageLength=60_000),
}


@pytest.mark.parametrize("cause", UNUSUAL)
def test_what_is_unusual_is_named_and_not_called_damage(cause):
    message = refusal(decode, UNUSUAL[cause])
    assert cause in message
    assert "damaged" not in message


@pytest.mark.parametrize("kind", ["JPEG", "JPEG with shared tables", "old JPEG", "YCbCr with LZW", "YCbCr"])
def test_a_file_cut_short_is_called_so(kind):
    data = tiffs.LOSSY[kind](RGB)
    for length in range(8, len(data) - 60, len(data) // 40):
        assert "damaged or cut short" in refusal(decode, data[:length])


def test_a_file_whose_writing_stopped_is_not_filled_in():
    assert "incomplete" in refusal(decode, retagged(tiled(RGB), TileByteCounts=[0] * 12))
    assert "incomplete" in refusal(decode, retagged(tiled(RGB), ImageLength=720))


@pytest.mark.parametrize("compression", ["lzw", "zlib", "zstd"])
def test_a_spoilt_tile_is_called_damage(compression):
    data = tiled(RGB, compression=compression)
    assert "damaged" in refusal(decode, data[:2_000] + b"\xff" * 900 + data[2_900:])


LABELS = GREY % 5
LABEL_MAPS = {
    **{dtype: tiff(LABELS.astype(dtype)) for dtype in ("uint16", "int64", "float32")},
    "big-endian": tiff(LABELS.astype(np.int32), byteorder=">", compression="zstd"),
    "4 bits": tiff(LABELS, bitspersample=4),
    "white as zero": tiff(LABELS, photometric="miniswhite"),
    "palette": tiff(LABELS, colormap=np.full((3, 256), 999, np.uint16)),
    "16-bit RGB PNG": imagecodecs.png_encode(np.dstack([LABELS] * 3).astype(np.uint16)),
    "opaque RGBA PNG": by_pillow(LABELS, "RGBA", "PNG"),
}


@pytest.mark.parametrize("kind", LABEL_MAPS)
def test_a_label_map_gives_its_stored_numbers(tmp_path, kind):
    (tmp_path / "labels").write_bytes(LABEL_MAPS[kind])
    np.testing.assert_array_equal(read_label_map(tmp_path / "labels"), LABELS, strict=True)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(LABELS / 2, "fractions"), (LABELS.astype(int) - 1, "from -1 to 3"), (RGB, "colours")],
)
def test_what_is_no_label_map_is_named(tmp_path, labels, cause):
    (tmp_path / "labels").write_bytes(tiff(labels))
    assert cause in refusal(read_label_map, tmp_path / "labels")
