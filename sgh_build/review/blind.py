"""`review --blind`: crops of finals and of real fields, in a folder that cannot tell which is which.

Both kinds are cut to one size by one procedure, shuffled with the system's randomness, named by their
place, and stored uncompressed so that every file has the same length. The page's words hold for both
kinds: a category goes by its name, which real fields have too, and never by the label of its finals.
"""

import io
import random
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import PIL.Image
from pydantic import Field

from sgh_build.base.errors import BadInput, CheckFailed, Problems
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.writing import PATIENTS
from sgh_build.base.options import Options
from sgh_build.base.text import slots
from sgh_build.base.values import Model
from sgh_build.gates.blind_test import BlindKey, BlindTruth
from sgh_build.gates.store import save_blind_key
from sgh_build.instruments import PALE_LEVEL
from sgh_build.parts.interfaces import Rgb
from sgh_build.review.folder import BLIND_SCRIPTS, PAGE, new_folder, page_html
from sgh_build.review.page_data import AnyPage, is_copy
from sgh_build.review.pixels import PagePixels, open_pixels
from sgh_build.study.manifest import Manifest
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.provenance import Provenance

MAX_FINALS = 100
"""With as many real fields, about what a reader gets through in an hour."""
CROP_PX = 1024
_PLACES_TRIED = 10
_MIN_TISSUE_SHARE = 0.1
"""A place with less is passed over, since nobody can judge empty glass."""

_RANDOM = random.SystemRandom()


class BlindPage(AnyPage):
    """The data that the blind page is given. None of it tells the answers."""

    test: str
    categories: list[str]
    pictures: list[str]


class BlindTest(Model):
    """The blind test that was written, as `review --blind --json` prints it.

    Attributes
    ----------
    page : str
        The path of the page to open.
    key : str
        The path of the private file with the right answers.
    synthetic, real : int
        How many crops of each kind the test has.
    width, height : int
        The size of every crop, in pixels.
    answers : dict of str to str
        What the page calls each category.
    warning : str
        The notice that the folder holds patients' tissue.
    """

    page: str
    key: str
    synthetic: int
    real: int
    width: int
    height: int
    answers: dict[str, str] = Field(description="What the page calls each category.")
    warning: str = PATIENTS


@dataclass(frozen=True)
class _Crop:
    truth: BlindTruth
    rgb: Rgb


def write_blind_test(
    manifest: AnyPath,
    output: AnyPath,
    options: Options | None = None,
    *,
    answers: Mapping[str, str] | None = None,
) -> BlindTest:
    """Write a folder that asks of each crop: real or synthetic, and which category?

    Each final gives one crop, and so does one held-out field of its category, as long as there are enough.
    Of more than 100 finals, 100 are drawn at random. The right answers go into the project's `private/`.

    Parameters
    ----------
    manifest : str or os.PathLike
        The manifest of a built project.
    output : str or os.PathLike
        The folder to write. It replaces an earlier review or test, and nothing else.
    options : Options, optional
        Where progress is reported.
    answers : mapping of str to str, optional
        The words to show for any category whose name a reader would not understand.

    Returns
    -------
    BlindTest
        The paths of the page and of the key, and the number and size of the crops.

    Raises
    ------
    BadInput
        If there is no current build, a category has no held-out field, `answers` names an unknown category or
        gives two the same words, or `output` holds other files.
    CheckFailed
        If a final is a copy of a real field, or a file changed after the build.
    """
    sources, options = open_pixels(Path(manifest)), options or Options()
    project, parsed = sources.study.project, sources.lock.manifest
    offered = _category_words(parsed, answers or {})
    _refuse_copies(sources)
    finals = _RANDOM.sample(sources.lock.finals, min(MAX_FINALS, len(sources.lock.finals)))
    fields = dict(_real_fields(sources, finals))
    sizes = [
        (parsed.canvas.height, parsed.canvas.width),
        *(sources.real(field).shape[:2] for field in fields),
    ]
    height, width = (min(CROP_PX, *sides) for sides in zip(*sizes, strict=True))
    with new_folder(project, Path(output), PATIENTS) as folder:
        # All are cut before any is written, so that the files' times say nothing of their sources.
        crops = []
        for crop in _crops(sources, finals, fields, width, height):
            crops.append(crop)
            if options.progress:
                options.progress("Cutting crops", len(crops), len(finals) + len(fields))
        _RANDOM.shuffle(crops)
        page = BlindPage(
            test=secrets.token_hex(8),
            um_per_px=parsed.canvas.um_per_px,
            categories=list(offered.values()),
            pictures=[
                folder.add(f"images/{number:04}.png", _uncompressed_png(crop.rgb))
                for number, crop in enumerate(crops, start=1)
            ],
        )
        folder.add(PAGE, page_html("Real or synthetic?", page, BLIND_SCRIPTS, PATIENTS))
        key = BlindKey(
            test=page.test,
            project=parsed.name,
            categories=list(parsed.categories),
            truths=[crop.truth for crop in crops],
        )
        key_file = save_blind_key(project, key)
    return BlindTest(
        page=str(Path(output, PAGE)),
        key=str(key_file),
        synthetic=len(crops) - len(fields),
        real=len(fields),
        width=width,
        height=height,
        answers=offered,
    )


def _category_words(parsed: Manifest, given: Mapping[str, str]) -> dict[str, str]:
    known = parsed.categories
    Problems(unknown_name_message("category", name, known) for name in given if name not in known).raise_any()
    offered = {name: given.get(name, name.replace("_", " ")).strip() for name in known}
    if len(set(offered.values()) - {""}) < len(offered):
        raise BadInput("Each category needs words of its own, or a reader cannot tell the answers apart.")
    return offered


def _refuse_copies(sources: PagePixels) -> None:
    if copies := [final.slot for final in sources.lock.finals if is_copy(final)]:
        raise CheckFailed(
            f"A final that failed as a copy is real tissue, and would be scored as synthetic: "
            f"{slots(copies)}. Swap it out, and build again."
        )


def _real_fields(sources: PagePixels, finals: Sequence[Provenance]) -> Iterator[tuple[str, str]]:
    """Yield the id and category of each chosen real field.

    No field is used twice, since two crops that overlap would stand out.
    """
    if missing := [name for name, heldout in sources.heldout.items() if not heldout]:
        raise BadInput(
            f"A blind test needs real fields of every category, and no held-out reference with a file is of "
            f"{', '.join(missing)}. Add some to the references, and build again."
        )
    for name, count in Counter(final.category for final in finals).items():
        heldout = sources.heldout[name]
        yield from ((field, name) for field in _RANDOM.sample(heldout, min(count, len(heldout))))


def _crops(
    sources: PagePixels, finals: Sequence[Provenance], fields: dict[str, str], width: int, height: int
) -> Iterator[_Crop]:
    for final in finals:
        truth = BlindTruth(origin="synthetic", category=final.category, source=final.image.pixel_sha256)
        yield _Crop(truth, crop_of(sources.final(final), width, height))
    for name, category in fields.items():
        yield _Crop(
            BlindTruth(origin="real", category=category, source=name),
            crop_of(sources.real(name), width, height),
        )


def crop_of(rgb: Rgb, width: int, height: int) -> Rgb:
    """Return a crop from a random place that holds some tissue."""

    def random_crop() -> Rgb:
        y, x = _RANDOM.randint(0, rgb.shape[0] - height), _RANDOM.randint(0, rgb.shape[1] - width)
        return rgb[y : y + height, x : x + width]

    # Taking the fullest place would make crops of the larger kind of image look denser.
    tried = (random_crop() for _ in range(_PLACES_TRIED))
    return max(tried, key=lambda crop: min((crop.min(axis=2) < PALE_LEVEL).mean(), _MIN_TISSUE_SHARE)).copy()


def _uncompressed_png(rgb: Rgb) -> bytes:
    buffer = io.BytesIO()
    PIL.Image.fromarray(rgb).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()
