import hashlib
import io
import zlib
from contextlib import suppress

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from sgh_build.base.errors import BadInput
from sgh_build.base.files.images import decode_image, read_image, read_label_map
from sgh_build.base.files.png import Raster, canonical_pixels, encode_png, pixel_digest, png_chunks, rescale
from tests.base.support import damaged, refusal
from tests.base.tiffs import tiff

RGB = (np.arange(12 * 20 * 3).reshape(12, 20, 3) ** 2 % 251).astype(np.uint8)


def saved(pixels, kind="PNG", **options):
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def planar_tiff(pixels):
    return tiff(pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


def decode(data):
    return decode_image(data, "x.png")


LOSSLESS = {
    "PNG": saved(RGB),
    "opaque RGBA": saved(Image.fromarray(RGB).convert("RGBA")),
    "BMP": saved(RGB, "BMP"),
    "WebP": saved(RGB, "WEBP", lossless=True),
    "TIFF": tiff(RGB),
    "LZW TIFF": tiff(RGB, compression="lzw"),
    "tiled BigTIFF": tiff(RGB, tile=(16, 16), compression="zlib", bigtiff=True),
    "planar TIFF": planar_tiff(RGB),
}


@pytest.mark.parametrize("kind", LOSSLESS)
def test_the_format_changes_no_pixel(kind):
    image = decode(LOSSLESS[kind])
    np.testing.assert_array_equal(image.rgb, RGB, strict=True)
    assert image.rgb.flags.c_contiguous
    assert (image.um_per_px, image.conversions) == (None, ())


def test_the_format_comes_from_the_content(tmp_path):
    (tmp_path / "a.jpg").write_bytes(saved(RGB))
    np.testing.assert_array_equal(read_image(tmp_path / "a.jpg").rgb, RGB)


@pytest.mark.parametrize("write", [imagecodecs.png_encode, tiff, lambda a: tiff(a, byteorder=">")])
def test_16_bits_are_scaled_by_a_recorded_rule(write):
    image = decode(bytes(write(RGB.astype(np.uint16) * 256 + 77)))
    np.testing.assert_array_equal(image.rgb, RGB, strict=True)
    assert image.conversions == ("16-bit samples reduced to their high byte",)
    assert "12 bits or fewer" in refusal(decode, bytes(write(RGB.astype(np.uint16) * 16)))


@pytest.mark.parametrize("write", [imagecodecs.png_encode, tiff])
@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 1), (np.uint16, 257)])
def test_grey(write, dtype, gain):
    image = decode(bytes(write(RGB[..., 0].astype(dtype) * gain)))
    np.testing.assert_array_equal(image.rgb, RGB[..., [0, 0, 0]], strict=True)


def test_one_bit_is_black_and_white():
    np.testing.assert_array_equal(decode(saved(RGB[..., 0] > 99)).rgb[..., 1], (RGB[..., 0] > 99) * 255)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP"])
def test_a_palette_image_equals_its_rgb_twin(kind):
    palette = Image.fromarray(RGB).quantize(13)
    image = decode(saved(palette, kind))
    assert pixel_digest(image.rgb) == pixel_digest(decode(saved(palette.convert("RGB"))).rgb)
    assert image.conversions == ("palette expanded to RGB",)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_alpha_goes_on_white(kind):
    rgba = np.dstack([RGB, np.linspace(0, 255, 240).astype(np.uint8).reshape(12, 20)])
    image = decode(saved(rgba, kind))
    alpha = rgba[..., 3:] / 255
    np.testing.assert_array_equal(image.rgb, np.round(RGB * alpha + 255 * (1 - alpha)))
    assert image.conversions == ("alpha composited on white",)


def test_a_transparent_palette_entry_is_white():
    palette = Image.fromarray(RGB).quantize(4)
    assert (decode(saved(palette, transparency=2)).rgb[np.array(palette) == 2] == 255).all()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(kind, orientation):
    stored = Image.open(io.BytesIO(saved(RGB, kind))).convert("RGB")
    exif = stored.getexif() if kind != "TIFF" else Image.Exif()
    exif[274] = stored.getexif()[274] = orientation
    image = decode(saved(RGB, kind, exif=exif))
    np.testing.assert_array_equal(image.rgb, ImageOps.exif_transpose(stored))
    assert image.conversions == ((f"EXIF orientation {orientation} applied",) if orientation > 1 else ())


def test_profiles_and_gamma_are_never_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    gamma = PngImagePlugin.PngInfo()
    gamma.add(b"gAMA", (100_000).to_bytes(4))
    image = decode(saved(RGB, icc_profile=profile, pnginfo=gamma))
    np.testing.assert_array_equal(image.rgb, RGB)
    assert image.conversions == ("embedded colour profile not applied",)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (saved(RGB, dpi=(101_600, 101_600)), 0.25),
        (saved(RGB, "JPEG", dpi=(50_800, 50_800)), 0.5),
        (tiff(RGB, resolution=(40_000, 40_000), resolutionunit="CENTIMETER"), 0.25),
        (tiff(RGB, resolution=(40_000, 40_000), resolutionunit="INCH"), 0.635),
        (tiff(RGB, imagej=True, resolution=(4, 4), metadata={"unit": "um"}), 0.25),
        (tiff(RGB, description="Aperio Image Library|AppMag = 40|MPP = 0.2465", metadata=None), 0.2465),
        (tiff(RGB, resolution=(40_000, 40_000), resolutionunit="NONE"), None),
        (tiff(RGB, resolution=(200_000, 200_000), resolutionunit="CENTIMETER"), None),
        (tiff(RGB, resolution=(40_000, 20_000), resolutionunit="CENTIMETER"), None),
        (tiff(RGB, resolution=(0, 0), resolutionunit="INCH"), None),
        (saved(RGB, dpi=(72, 72)), None),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_only_a_plausible_scale_is_believed(data, expected):
    assert decode(data).um_per_px == expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (saved(RGB).replace(b"\r\n", b"\n"), "line ends converted"),
        (b"<html>", "not a PNG"),
        (saved(Image.fromarray(RGB).convert("CMYK"), "JPEG"), "CMYK"),
        (saved(RGB, "GIF"), "GIF is not read"),
        (b"RIFF\0\0\0\0AVI LIST", "not a PNG"),
        (imagecodecs.jpeg8_encode(RGB.astype(np.uint16), bitspersample=12), "12-bit"),
        (tiff(RGB.transpose(2, 0, 1), photometric="minisblack"), "channels as pages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_has_no_single_reading_is_refused(data, expected):
    message = refusal(decode, data)
    assert expected in message
    assert "damaged" not in message


def test_large_metadata_is_no_damage(tmp_path):
    info, labels = PngImagePlugin.PngInfo(), RGB[..., 0] % 5
    info.add_text("workflow", "x" * 2**21, zip=True)
    info.add_itxt("XML:com.adobe.xmp", "x" * 2**21, zip=True)
    image = decode(saved(RGB, pnginfo=info, icc_profile=bytes(2**21), dpi=(50_800, 50_800)))
    np.testing.assert_array_equal(image.rgb, RGB)
    assert (image.um_per_px, image.conversions) == (0.5, ("embedded colour profile not applied",))
    (tmp_path / "labels.png").write_bytes(saved(labels, pnginfo=info))
    np.testing.assert_array_equal(read_label_map(tmp_path / "labels.png"), labels)


def test_a_png_is_turned_by_its_xmp():
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", '<rdf:Description tiff:Orientation="3"/>')
    np.testing.assert_array_equal(decode(saved(RGB, pnginfo=info)).rgb, RGB[::-1, ::-1])


def test_jpeg_2000_is_scaled_by_its_stated_depth():
    twelve = RGB.astype(np.uint16) * 16
    np.testing.assert_array_equal(decode(imagecodecs.jpeg2k_encode(twelve, bitspersample=12)).rgb, RGB)
    assert "12 bits or fewer" in refusal(decode, imagecodecs.jpeg2k_encode(twelve))


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "PNG"])
def test_a_scale_in_exif_is_read(kind):
    exif = Image.Exif()
    exif.update({282: 40_000, 283: 40_000, 296: 3})
    assert decode(saved(RGB, kind, exif=exif, dpi=(72, 72))).um_per_px == 0.25


SAMPLES = {**LOSSLESS, "JPEG": saved(RGB, "JPEG")}
QUIET = pytest.mark.filterwarnings("ignore:::PIL")


@QUIET
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_file_cut_short_is_never_filled_in(kind):
    data = SAMPLES[kind]
    for length in range(0, len(data) - 20, 23):
        assert refusal(decode, data[:length]).startswith("x.png: ")


@QUIET
@settings(max_examples=300)
@given(st.sampled_from(sorted(SAMPLES)), st.data())
def test_a_damaged_file_is_decoded_or_refused(kind, data):
    with suppress(BadInput):
        rgb = decode(data.draw(damaged(SAMPLES[kind]))).rgb
        assert (rgb.dtype, rgb.shape[2:]) == (np.uint8, (3,))


def test_label_maps_keep_their_numbers(tmp_path):
    labels, path = RGB[..., 0] % 5, tmp_path / "labels.png"
    palette = Image.fromarray(labels)
    palette.putpalette(RGB.tobytes()[:15])
    for form in (labels, palette, np.dstack([labels] * 3), labels.astype(np.uint16)):
        path.write_bytes(saved(form))
        np.testing.assert_array_equal(read_label_map(path), labels, strict=True)
    path.write_bytes(saved(RGB))
    assert "one class number" in refusal(read_label_map, path)


@given(arrays(np.uint8, st.sampled_from([(1, 1), (5, 3), (1, 7, 3), (6, 4, 3)])), st.integers(100, 9999))
def test_another_decoder_reads_the_canonical_png(pixels, nanometres):
    data = encode_png(pixels[::-1], nanometres / 1000)
    np.testing.assert_array_equal(Image.open(io.BytesIO(data)), pixels[::-1])
    assert decode(data).um_per_px == nanometres / 1000


def test_re_encoding_keeps_the_pixel_digest_and_drops_all_metadata():
    info, exif = PngImagePlugin.PngInfo(), Image.Exif()
    info.add_text("Author", "planted")
    info.add_text("Comment", "planted", zip=True)
    info.add_itxt("Title", "planted")
    info.add(b"tIME", bytes(7))
    exif[315] = "planted"
    original = saved(RGB, pnginfo=info, exif=exif)
    assert {"tEXt", "zTXt", "iTXt", "tIME", "eXIf"} < dict(png_chunks(original)).keys()
    canonical = encode_png(decode(original).rgb, 0.25)
    assert [kind for kind, _ in png_chunks(canonical)] == ["IHDR", "pHYs", "IDAT", "IEND"]
    assert pixel_digest(decode(canonical).rgb) == pixel_digest(decode(original).rgb)
    assert "pHYs" not in dict(png_chunks(encode_png(RGB, None)))


def test_chunks_account_for_every_byte():
    data = saved(RGB)
    assert "7 bytes follow the end" in refusal(png_chunks, data + b"planted")
    assert "cut short" in refusal(png_chunks, data[:-1])
    assert "damaged" in refusal(png_chunks, data[:50] + bytes([data[50] ^ 1]) + data[51:])


def test_the_pixel_digest_covers_the_shape_and_not_the_memory_layout():
    assert pixel_digest(np.asfortranarray(RGB)) == hashlib.sha256(b"12x20x3\n" + RGB.tobytes()).hexdigest()
    assert pixel_digest(RGB.reshape(20, 12, 3)) != pixel_digest(RGB)


def test_rescale_keeps_the_tissue_and_does_not_alias():
    assert rescale(RGB, 0.25, 0.25) is RGB
    assert rescale(RGB, 0.5, 0.25).shape == (24, 40, 3)
    stripes = np.tile(np.array([0, 200], np.uint8)[:, None], (30, 30, 3))
    assert np.abs(rescale(stripes, 0.25, 0.75)[:, 3:-3].astype(int) - 100).max() <= 1
    assert "over the limit" in refusal(rescale, RGB, 250, 0.25)


def test_rescale_gives_the_pixels_that_locks_have_recorded():
    assert pixel_digest(rescale(RGB, 0.194, 0.25))[:16] == "191e949ed38d2b99"
    assert pixel_digest(rescale(RGB, 0.499, 0.25))[:16] == "63b47845f9ec04d8"


@pytest.mark.parametrize("key", ["exif", "Raw profile type exif"])
def test_a_text_that_is_no_exif_is_not_damage(key):
    info = PngImagePlugin.PngInfo()
    info.add_text(key, "\n\n\n{'Make': 'a microscope'}")
    np.testing.assert_array_equal(decode(saved(RGB, pnginfo=info)).rgb, RGB)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 5), st.sampled_from([(), (3,)]))
def test_the_quick_decoder_agrees_with_pillow(height, width, channels):
    pixels = np.random.default_rng(height).integers(0, 256, (height, width, *channels), np.uint8)
    data = encode_png(pixels, 0.5)
    assert np.array_equal(canonical_pixels(png_chunks(data), Raster.of(pixels)), Image.open(io.BytesIO(data)))


def test_the_quick_decoder_takes_nothing_that_another_could_read_differently():
    header, (_, stream), end = png_chunks(encode_png(RGB, None))
    rows, narrow = zlib.decompress(stream), zlib.compressobj(wbits=9)
    streams = [
        *map(zlib.compress, (rows[:-1], rows + b"x", rows[:61] + b"\0" + rows[62:])),
        narrow.compress(rows) + narrow.flush(),
        stream[:-1] + bytes([stream[-1] ^ 1]),
        stream[:-9],
    ]
    others = [
        *([header, ("IDAT", other), end] for other in streams),
        [header, ("IDAT", stream), ("IDAT", b""), end],
        [("IDAT", stream), header, end],
        [("IHDR", header[1][:-1] + b"\1"), ("IDAT", stream), end],
        [header, end],
    ]
    assert [canonical_pixels(chunks, Raster.of(RGB)) for chunks in others] == [None] * len(others)


def with_chunk(data, kind, body):
    """The PNG with one more chunk after its header."""
    chunk = len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)
    return data[:33] + chunk + data[33:]


def test_our_own_png_is_read_as_any_other_whatever_was_added_to_it():
    rgb = np.random.default_rng(0).integers(256, size=(37, 21, 3), dtype=np.uint8)
    data = encode_png(rgb, 0.5)
    for same in (data, data + b"trailing"):
        assert np.array_equal(decode(same).rgb, rgb)
        assert decode(same).rgb.flags.c_contiguous
    keyed = decode(with_chunk(data, b"tRNS", rgb[0, 0].astype(">u2").tobytes()))
    assert keyed.rgb[0, 0].tolist() == [255, 255, 255]
    assert np.array_equal(keyed.rgb[1:], rgb[1:])
