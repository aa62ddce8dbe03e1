"""Whatever looks like an image or a slide is found, and is then read or refused by name."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from sgh_build.base.files.find_images import find_images, images_below
from sgh_build.base.files.images import read_image
from tests.base.support import refusal

RGB = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def saved(kind, **options):
    Image.fromarray(RGB).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return [folder / name for name in sorted(files)]


def test_images_are_found_once_in_order(tmp_path):
    images = fill(tmp_path, dict.fromkeys(["a/2.TIF", "a/z/1.png", "b.jpg"], b""))
    fill(tmp_path, dict.fromkeys(["a/._2.TIF", "__MACOSX/c.png", "notes.txt"], b""))
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert find_images([tmp_path, tmp_path / "b.jpg"]) == images


def test_an_empty_or_absent_folder(tmp_path):
    (tmp_path / "empty").mkdir()
    message = refusal(find_images, [tmp_path / "absent", tmp_path / "empty"])
    assert "absent: no such file" in message
    assert "empty: this folder holds no image" in message
    assert images_below(tmp_path / "absent") == images_below(tmp_path / "empty") == []


def test_images_are_found_by_their_ending(tmp_path):
    endings = "jfif JPE jp2 svs ndpi mrxs czi vsi isyntax dcm npy heic avif gif dng nii.gz png.crdownload"
    images = fill(tmp_path, {f"a.{ending}": b"?" for ending in endings.split()} | {".b.png.icloud": b"?"})
    assert images_below(tmp_path) == images
    for image in images:
        assert str(image) in refusal(read_image, image)


def test_images_are_found_by_their_first_bytes(tmp_path):
    np.save(array := io.BytesIO(), RGB)
    files = {f"{kind}.1": saved(kind) for kind in ("PNG", "JPEG", "JPEG2000", "TIFF", "WEBP", "BMP", "GIF")}
    files |= {"IM0001": bytes(128) + b"DICM\2\0", "array": array.getvalue(), "phone": b"\0\0\0\x18ftypheic"}
    images = fill(tmp_path, files)
    fill(tmp_path, {"t.csv": b"BMI,age\n21,50\n", "README": b"GIF89a is old", "e": b"", "x": b"PK\3\4\0\0"})
    assert images_below(tmp_path) == images


def test_hidden_images_count_but_not_what_programs_keep(tmp_path):
    images = fill(tmp_path, dict.fromkeys([".a.png", ".old/b.png", "c.png"], b""))
    kept = [".git/lfs/objects/1", ".sgh-cache/files/2", ".ipynb_checkpoints/c.png", ".Trash-1000/d.png"]
    kept += ["$RECYCLE.BIN/S-1-5/$R1.png", "#recycle/e.png"]
    fill(tmp_path, dict.fromkeys([*kept, ".sgh-partial-00", "@eaDir/c.png/THUMB.jpg"], saved("PNG")))
    assert images_below(tmp_path) == images
    assert images_below(tmp_path, hidden=False) == [tmp_path / "c.png"]


def test_a_folder_of_chunks_and_a_broken_link_are_named(tmp_path):
    fill(tmp_path, {"a.ome.zarr/0/0.0": saved("JPEG")})
    (tmp_path / "b.png").symlink_to("gone")
    chunks, link = images_below(tmp_path)
    assert "a.ome.zarr: a Zarr or N5 image is not read" in refusal(read_image, chunks)
    assert "b.png: no such file" in refusal(read_image, link)


@pytest.mark.parametrize("options", [{}, {"no_jp2": True}])
def test_jpeg_2000_is_read(tmp_path, options):
    [file] = fill(tmp_path, {"a.jp2": saved("JPEG2000", **options)})
    assert np.array_equal(read_image(file).rgb, RGB)


def pages(path, *images, **options):
    with tifffile.TiffWriter(path) as writer:
        for image in images:
            writer.write(image, **options)
    return path


def huge(path):
    tiles = (b"tile" for _ in range(100))
    tifffile.imwrite(
        path, tiles, shape=(10240, 10240, 3), dtype="uint8", tile=(1024, 1024), compression="zlib"
    )
    return path


def over_a_gibibyte(path):
    with pages(path, RGB).open("ab") as file:
        file.truncate(2**30 + 1)
    return path


SLIDES = {
    "a.mrxs": lambda path: path.write_bytes(saved("JPEG")),  # as MIRAX stores its thumbnail
    "a.vsi": lambda path: pages(path, RGB),
    "a.ndpi": lambda path: pages(path, RGB),
    "label-first.tif": lambda path: pages(path, RGB[:16, :16], RGB[:8, :8], RGB, tile=(16, 16)),
    "huge.tif": huge,
    "huge.svs": huge,
    "heavy.svs": over_a_gibibyte,
}


@pytest.mark.parametrize("name", SLIDES)
def test_a_slide_is_never_read_as_its_thumbnail(tmp_path, name):
    SLIDES[name](tmp_path / name)
    message = refusal(read_image, tmp_path / name)
    assert f"{name}: this is a whole slide" in message
    assert "references extract" in message


def test_no_other_file_is_read_as_its_preview(tmp_path):
    assert "raw file" in refusal(read_image, pages(tmp_path / "a.NEF", RGB))
    assert "only a preview" in refusal(read_image, pages(tmp_path / "a.tif", RGB[:8, :8], RGB))


def test_a_small_aperio_region_is_read_at_full_size(tmp_path):
    region = pages(tmp_path / "a.svs", RGB, RGB[::4, ::4], tile=(16, 16))
    tifffile.imwrite(region, np.tile(RGB, (2, 2, 1)), description="macro", append="force")
    assert np.array_equal(read_image(region).rgb, RGB)
