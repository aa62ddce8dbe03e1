"""Opening images that no table describes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sgh_build.errors import BadInput
from sgh_build.files.images import find_images
from sgh_build.manifest.model import LARGEST_UM_PER_PX, SMALLEST_UM_PER_PX
from sgh_build.options import Options
from sgh_build.pipeline.caching import caching_driver
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.instrument_steps import Inspect
from sgh_build.pipeline.step import About
from sgh_build.records.results import Inspected, Unreadable


@dataclass(frozen=True)
class Loose:
    name: str
    """Its path, as the user would write it."""
    image: ImageFile
    seen: Inspected


@contextmanager
def scratch_driver(options: Options | None) -> Iterator[Driver]:
    with (
        TemporaryDirectory(prefix="sgh-") as scratch,
        caching_driver(Path(scratch), options or Options()) as driver,
    ):
        yield driver


def locate_images(driver: Driver, paths: Iterable[Path | str]) -> dict[str, ImageFile | None]:
    """Files, and the images below folders. None stands for a file that cannot be read."""
    found = find_images([Path(path) for path in paths])
    return {
        str(path): ImageFile(path.absolute(), digest) if digest else None
        for path, digest in zip(found, driver.digests(found), strict=True)
    }


def open_images(driver: Driver, paths: Sequence[Path | str]) -> tuple[list[Loose], dict[str, str]]:
    """The images that can be read, and why each of the others cannot."""
    files = locate_images(driver, paths)
    steps = [Inspect(about=About("candidate", name), image=image) for name, image in files.items() if image]
    opened, problems = (
        [],
        {name: "it cannot be read. Check its permissions." for name, it in files.items() if not it},
    )
    for step, seen in zip(steps, driver.resolve("Reading images", steps), strict=True):
        if isinstance(seen, Unreadable):
            problems[step.about.name] = seen.problem
        else:
            opened.append(Loose(step.about.name, step.image, seen))
    return opened, problems


def check_scale(um_per_px: float | None) -> None:
    if um_per_px is not None and not SMALLEST_UM_PER_PX <= um_per_px <= LARGEST_UM_PER_PX:
        raise BadInput(
            f"{um_per_px:g} is no scale in micrometres a pixel, which lie between {SMALLEST_UM_PER_PX} and "
            f"{LARGEST_UM_PER_PX}. A 40× scan has about 0.25, and a 20× scan about 0.5."
        )
