"""Opening images that no table describes: files, folders and arrays."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.base.files.find_images import find_images
from sgh_build.base.files.images import file_problem
from sgh_build.base.files.png import check_pixel_count, on_white
from sgh_build.base.files.reading import AnyPath, nfc
from sgh_build.base.options import Options
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.steps import About
from sgh_build.pipeline.steps.measure import Inspect
from sgh_build.pipeline.whole_slides import inspect_images
from sgh_build.slides.whole import is_whole_slide
from sgh_build.study.manifest import LARGEST_UM_PER_PX, SMALLEST_UM_PER_PX
from sgh_build.study.records.step_results import ImageInfo, SlideInfo, UnreadableImage

Images: TypeAlias = AnyPath | NDArray[Any] | Iterable[AnyPath | NDArray[Any]]
"""A file, a folder or an array, or several of them. An array of N×H×W×3 is N images."""


@dataclass(frozen=True)
class StandaloneImage:
    """An image that could be read."""

    name: str
    """Its path as the user would write it, or its number among the arrays."""
    file: ImageFile
    info: ImageInfo | SlideInfo
    subfolder: str = ""
    """The sub-folder of a named folder that it lies in, at any depth."""


@contextmanager
def scratch_driver(options: Options | None) -> Iterator[Driver]:
    """Give a driver whose cache is deleted afterwards."""
    with (
        TemporaryDirectory(prefix="sgh-") as scratch,
        caching_driver(Path(scratch), options or Options()) as driver,
    ):
        yield driver


def locate_images(
    driver: Driver, images: Images, *, hidden: bool = True, array_name: str = "array", slides: bool = False
) -> dict[str, ImageFile | str]:
    """Return, by name and in the order given, each image's file, or the reason why it cannot be read.

    Folders are searched as by `find_images`. Arrays are stored in the driver's cache, and named `array_name`
    with their number.
    """
    sources = list(_each_source(images))
    if not sources:
        raise BadInput("No images were given. Name a file or a folder, or pass an array.")
    paths = [source for source in sources if isinstance(source, Path)]
    if len(paths) == len(sources):
        return _locate_files(driver, paths, hidden, slides)
    located: dict[str, ImageFile | str] = {}
    for number, source in enumerate(sources, 1):
        if isinstance(source, Path):
            located |= _locate_files(driver, [source], hidden, slides)
        else:
            name = f"{array_name} {number}"
            located[name] = driver.image(driver.store.add_image(_checked_pixels(source, name), None))
    return located


def open_images(
    driver: Driver, images: Images, *, hidden: bool = True, array_name: str = "array", slides: bool = False
) -> tuple[list[StandaloneImage], dict[str, str]]:
    """Return the images that can be decoded, and by name why each of the others cannot.

    With `slides`, a whole slide counts as one image, also if it is stored as several files.
    """
    sources = list(_each_source(images))
    folders = {source for source in sources if isinstance(source, Path)}
    files = locate_images(driver, sources, hidden=hidden, array_name=array_name, slides=slides)
    steps = [
        Inspect(about=About("reference" if slides else "candidate", name, Path(name).as_posix()), image=file)
        for name, file in files.items()
        if isinstance(file, ImageFile)
    ]
    seen = inspect_images(driver, "Reading images", steps, partial(_digested, driver))
    opened, problems = [], {name: why for name, why in files.items() if isinstance(why, str)}
    parts_of_slides: set[str] = set()
    for (name, _), (file, found, other_files) in seen.items():
        if isinstance(found, UnreadableImage):
            problems[name] = found.problem
        else:
            opened.append(StandaloneImage(name, file, found, _subfolder(name, folders)))
            parts_of_slides.update(str(Path(other)) for other in other_files)
    return (
        [image for image in opened if image.name not in parts_of_slides],
        {name: why for name, why in problems.items() if name not in parts_of_slides},
    )


def _subfolder(name: str, folders: Collection[Path]) -> str:
    return next(
        (nfc(above.name) for above in Path(name).parents if above.name and above.parent in folders), ""
    )


def check_scale(um_per_px: object, *, required: bool = False) -> None:
    """Refuse a scale that no microscope gives."""
    if um_per_px is None and not required:
        return
    if not isinstance(um_per_px, Real):
        raise BadInput(f"The scale must be a number of micrometres a pixel, and is {um_per_px!r}.")
    if not SMALLEST_UM_PER_PX <= float(um_per_px) <= LARGEST_UM_PER_PX:
        raise BadInput(
            f"{um_per_px:g} is no scale in micrometres a pixel, which lie between {SMALLEST_UM_PER_PX} and "
            f"{LARGEST_UM_PER_PX}. A 40× scan has about 0.25, and a 20× scan about 0.5."
        )


def _each_source(images: Images) -> Iterator[Path | NDArray[Any]]:
    if isinstance(images, np.ndarray) and images.dtype.kind not in "OU":
        yield from images if images.ndim == 4 else [images]
    elif isinstance(images, str) and not images.strip():
        raise BadInput("An image's path is empty. Name a file or a folder.")
    elif isinstance(images, str | PathLike):
        yield Path(images)
    elif isinstance(images, Iterable) and not hasattr(images, "__dlpack__"):  # A tensor is no list of images.
        for image in images:
            yield from _each_source(image)
    else:
        raise BadInput(
            f"An image must be a path or a NumPy array, and this is a {type(images).__name__}. "
            "Convert it to an array of H×W×3 uint8, as with numpy.asarray."
        )


def _checked_pixels(array: NDArray[Any], name: str) -> NDArray[np.uint8]:
    """Return an array as H×W or H×W×3. Other types are refused, since their range could only be guessed."""
    if array.dtype != np.uint8:
        raise BadInput(f"{name}: its values are {array.dtype}. Scale them to 0 to 255, and convert to uint8.")
    if not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise BadInput(
            f"{name}: its shape is {array.shape}. Give H×W×3, with the colours last, in RGB order."
        )
    check_pixel_count(array.shape[1], array.shape[0], f"{name}: has", way_out="Cut it into fields.")
    return on_white(array) if array.shape[2:] == (4,) else array


def _locate_files(
    driver: Driver, paths: Iterable[Path], hidden: bool, slides: bool
) -> dict[str, ImageFile | str]:
    found = find_images(paths, hidden=hidden)
    problems = {
        path: problem
        for path in found
        if (problem := file_problem(path)) and not (slides and is_whole_slide(path))
    }
    files = _digested(driver, [str(path) for path in found if path not in problems])
    return {
        str(path): files.get(str(path)) or problems.get(path, "it cannot be read. Check its permissions.")
        for path in found
    }


def _digested(driver: Driver, names: Sequence[str]) -> dict[str, ImageFile | None]:
    """Return files by their paths, with None for one that cannot be read."""
    paths = [Path(name).absolute() for name in names]
    return {
        name: ImageFile(path, digest) if digest else None
        for name, path, digest in zip(names, paths, driver.digests(paths), strict=True)
    }
