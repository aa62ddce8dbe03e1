"""What a build folder holds, and where."""

from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from sgh_build.base.files.reading import portable_name, portable_stem
from sgh_build.base.project import REAL
from sgh_build.base.values import Model
from sgh_build.study.records.provenance import OverlayRecord, Provenance
from sgh_build.study.records.report_data import Fits, ReportData

BUILD_RECORDS: dict[str, type[Model]] = {
    "SELECTION.json": ReportData,
    "selection/fits.json": Fits,
    "provenance/*.json": Provenance,
    "overlay/*.json": OverlayRecord,
}

LABEL_MAPS, MASKS = "label-maps/", "masks/"
MASK_FOLDERS = (LABEL_MAPS, MASKS)

POOL_TABLE = "selection/pool.csv"

CARD_DRAFT = "card/"
"""Holds the card as it reads before any signature."""


def slot_stem(slot: int, last_slot: int) -> str:
    """Return how the names of a slot's files begin: `slot-07`, or `slot-0007` among thousands."""
    return f"slot-{slot:0{max(2, len(str(last_slot)))}}"


def image_name(slot: int, last_slot: int, pattern: str) -> str:
    """Return the path of a slot's final in the build folder, with the ending of its name's `pattern`."""
    return f"images/{slot_stem(slot, last_slot)}{PurePosixPath(pattern).suffix}"


def mask_name(slot: int, last_slot: int, mask: str, pattern: str) -> str:
    """Return the path of a final's mask in the build folder, with the ending of its name's `pattern`."""
    return f"{MASKS}{slot_stem(slot, last_slot)}.{portable_name(mask)}{PurePosixPath(pattern).suffix}"


def provenance_name(slot: int, last_slot: int) -> str:
    """Return the path of a final's provenance in the build folder."""
    return f"provenance/{slot_stem(slot, last_slot)}.json"


def generated_file(candidate: str, *, may_be_real: bool) -> str:
    """Return the path of a generated candidate in the build folder."""
    return picture_path(f"candidates/{portable_stem(candidate)}.png", may_be_real)


def picture_path(name: str, may_be_real: bool) -> str:
    """Return a picture's path: under `real/`, which git ignores, if it may show real tissue.

    An ignore rule on the usual path would not do, since git stages a tracked file even if it is ignored.
    """
    return REAL + name if may_be_real else name


def record_model(name: str) -> type[Model] | None:
    """Return the model of a JSON file in the build folder, or None for any other file."""
    return next((model for pattern, model in BUILD_RECORDS.items() if fnmatchcase(name, pattern)), None)
