"""Opening images that no table describes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sgh_build.base.errors import BadInput
from sgh_build.base.files.find_images import find_images
from sgh_build.base.files.images import file_problem
from sgh_build.base.options import Options
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.steps import About
from sgh_build.pipeline.steps.measure import Inspect
from sgh_build.study.manifest import LARGEST_UM_PER_PX, SMALLEST_UM_PER_PX
from sgh_build.study.records.step_results import ImageInfo, UnreadableImage


@dataclass(frozen=True)
class StandaloneImage:
    name: str
    """Its path, as the user would write it."""
    image: ImageFile
    seen: ImageInfo


@contextmanager
def scratch_driver(options: Options | None) -> Iterator[Driver]:
    with (
        TemporaryDirectory(prefix="sgh-") as scratch,
        caching_driver(Path(scratch), options or Options()) as driver,
    ):
        yield driver


def locate_images(
    driver: Driver, paths: Iterable[Path | str], *, hidden: bool = True
) -> dict[str, ImageFile | str]:
    """By name, each file and each image below a folder, or why its bytes cannot be had."""
    found = find_images([Path(path) for path in paths], hidden=hidden)
    problems = {path: problem for path in found if (problem := file_problem(path))}
    files = [path for path in found if path not in problems]
    digests = dict(zip(files, driver.digests(files), strict=True))
    return {
        str(path): ImageFile(path.absolute(), digest)
        if (digest := digests.get(path))
        else problems.get(path, "it cannot be read. Check its permissions.")
        for path in found
    }


def open_images(
    driver: Driver, paths: Sequence[Path | str], *, hidden: bool = True
) -> tuple[list[StandaloneImage], dict[str, str]]:
    """The images that can be read, and why each of the others cannot. `hidden` is `images_below`'s."""
    files = locate_images(driver, paths, hidden=hidden)
    steps = [
        Inspect(about=About("candidate", name), image=image)
        for name, image in files.items()
        if isinstance(image, ImageFile)
    ]
    opened, problems = [], {name: why for name, why in files.items() if isinstance(why, str)}
    for step, seen in zip(steps, driver.resolve("Reading images", steps), strict=True):
        if isinstance(seen, UnreadableImage):
            problems[step.about.name] = seen.problem
        else:
            opened.append(StandaloneImage(step.about.name, step.image, seen))
    return opened, problems


def check_scale(um_per_px: float | None) -> None:
    if um_per_px is not None and not SMALLEST_UM_PER_PX <= um_per_px <= LARGEST_UM_PER_PX:
        raise BadInput(
            f"{um_per_px:g} is no scale in micrometres a pixel, which lie between {SMALLEST_UM_PER_PX} and "
            f"{LARGEST_UM_PER_PX}. A 40× scan has about 0.25, and a 20× scan about 0.5."
        )
