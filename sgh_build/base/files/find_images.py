"""Finding the images and slides among the files and folders that a user names."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import folder_entries

COMMON_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".webp", ".bmp")
ARCHIVE_SUFFIXES = (".7z", ".rar", ".tar", ".tar.bz2", ".tar.gz", ".tar.xz", ".tar.zst", ".tgz", ".zip")
SLIDE_SUFFIXES = frozenset({
    ".avs", ".bif", ".czi", ".i2syntax", ".ims", ".isyntax", ".kfb", ".mds", ".mdsx", ".mrxs", ".ndpi",
    ".ndpis", ".qptiff", ".scn", ".sdpc", ".svs", ".svslide", ".tmap", ".vms", ".vmu", ".vsi",
})  # fmt: skip
WITH_COMPANIONS = (".mrxs", ".ndpis", ".vms", ".vmu")
"""Slides that are read here, and keep their pixels in other files."""
TIFF_SUFFIXES = frozenset({".btf", ".ptif", ".tf2", ".tf8", ".tif", ".tiff"})
RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"})
"""Cameras' raw files. Most are TIFF files that open as their preview."""
FOLDER_SUFFIXES = frozenset({".n5", ".zarr"})
"""One image that is stored as a folder of chunks."""
_IMAGE_SUFFIXES = SLIDE_SUFFIXES | TIFF_SUFFIXES | RAW_SUFFIXES | FOLDER_SUFFIXES | {
    # Read here.
    ".apng", ".bmp", ".j2c", ".j2k", ".jfi", ".jfif", ".jif", ".jp2", ".jpc", ".jpe", ".jpeg", ".jpf",
    ".jpg", ".jpx", ".pjp", ".pjpeg", ".png", ".webp",
    # From browsers, phones and editors.
    ".avif", ".dib", ".exr", ".gif", ".heic", ".heif", ".hif", ".jls", ".jph", ".jxl", ".jxr", ".mpo", ".pam",
    ".pbm", ".pcx", ".pgm", ".pnm", ".ppm", ".psb", ".psd", ".qoi", ".svg", ".tga", ".wdp", ".xcf",
    # From microscopes and medical archives.
    ".dcm", ".dicom", ".dv", ".ets", ".fits", ".ics", ".lif", ".lsm", ".mha", ".mhd", ".nd2", ".nii", ".nrrd",
    ".oib", ".oif", ".oir", ".ome", ".raw", ".stk", ".zvi",
    # Arrays.
    ".h5", ".hdf5", ".npy", ".npz",
}  # fmt: skip
# An image that is compressed again, still downloading, or moved off the disk by iCloud.
_WRAPPERS = frozenset({".bz2", ".crdownload", ".gz", ".icloud", ".part", ".xz", ".zip", ".zst"})

_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "JPEG 2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WebP": rb"RIFF....WEBP",
    "BMP": rb"BM.{14}\0\0",
    "AVIF": rb"....ftypavi",
    "DICOM": rb".{128}DICM",
    "GIF": rb"GIF8[79]a",
    "HEIC": rb"....ftyp(hei|mif1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "Netpbm": rb"P[1-7]\s+[\d#W]",
    "NumPy's format": rb"\x93NUMPY",
    "Photoshop's format": rb"8BPS",
    "QOI": rb"qoif",
}
_HEAD_BYTES = 256

# What programs keep for themselves, in lower case: copies, thumbnails and deleted files.
_TOOLS_OWN = frozenset({
    "#recycle", "#snapshot", "$recycle.bin", ".cache", ".dvc", ".git", ".hg", ".ipynb_checkpoints", ".svn",
    ".venv", "@eadir", "lost+found", "system volume information",
})  # fmt: skip
_TOOLS_PREFIXES = (".sgh-", ".snapshot", ".thumbnails", ".trash")


def suffix_of(name: str) -> str:
    """Return the ending that says what a file holds, in lower case: `.nii` for `scan.NII.gz`."""
    path = PurePath(name.lower())
    return path.with_suffix("").suffix if path.suffix in _WRAPPERS else path.suffix


def looks_like_image(path: Path) -> bool:
    """Whether a file is an image or a slide by its ending or its first bytes, or cannot be opened to tell."""
    if suffix_of(path.name) in _IMAGE_SUFFIXES:
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return True
    return b"\0" in head and format_of(head) is not None  # Text has no null byte.


def format_of(data: bytes) -> str | None:
    """Return the name of the image format that some bytes start like, whether or not it is read here."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def find_images(
    paths: Iterable[Path], *, hidden: bool = True, suffixes: Collection[str] | None = None
) -> list[Path]:
    """Return each named file, and what `images_below` finds in each named folder, each once.

    With `suffixes`, a folder gives only the files with those endings. Raises `BadInput` for a path that does
    not exist, and for a folder that gives nothing.
    """
    found: list[Path] = []
    problems = []
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on a name that is too long)
            problems.append(f"{path}: no such file or folder. Check the path and its spelling.")
        elif not _is_folder(path):
            found.append(path)
        elif images := [
            image
            for image in images_below(path, hidden=hidden)
            if suffixes is None or image.suffix.lower() in suffixes
        ]:
            found += images
        else:
            wanted = f"file that ends in {', '.join(sorted(suffixes))}" if suffixes else "image"
            problems.append(f"{path}: this folder holds no {wanted}.")
    if problems:
        raise BadInput(*problems)
    return list(dict.fromkeys(found))


def images_below(folder: Path, *, hidden: bool = True, also: tuple[str, ...] = ()) -> list[Path]:
    """Return whatever below a folder looks like an image or a slide, readable or not, by sorted name.

    It is empty if there is none, or no such folder. Clutter and what programs keep for themselves (`.git`,
    `.sgh-cache`, a trash folder) are passed over. Other hidden files and folders count unless `hidden` is
    false: a hidden reference is still a patient's tissue, while a hidden candidate was put away on purpose.
    Files with the endings in `also` count too.
    """
    return [folder / name for name in image_names_below(folder, hidden=hidden, also=also)]


def image_names_below(folder: Path, *, hidden: bool = True, also: tuple[str, ...] = ()) -> list[str]:
    """Return what `images_below` does as POSIX names from `folder`, in a fraction of the time."""
    return list(_below(folder, "", hidden, also, set())) if folder.is_dir() else []


def _below(folder: Path, prefix: str, hidden: bool, also: tuple[str, ...], above: set[Path]) -> Iterator[str]:
    if (real := folder.resolve()) in above:
        return  # a link back to a folder that is being listed
    for entry in folder_entries(folder):
        name = entry.name.lower()
        if name in _TOOLS_OWN or name.startswith(_TOOLS_PREFIXES if hidden else "."):
            continue
        if name[1:].endswith(COMMON_SUFFIXES) and _is_file(entry):
            yield prefix + entry.name
        elif _is_folder(path := folder / entry.name):
            yield from _below(path, f"{prefix}{entry.name}/", hidden, also, above | {real})
        elif name.endswith(also) or looks_like_image(path):
            yield prefix + entry.name


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a loop of links
        return False


def _is_folder(path: Path) -> bool:
    return path.is_dir() and suffix_of(path.name) not in FOLDER_SUFFIXES
