"""What a build folder holds, and where."""

from fnmatch import fnmatchcase

from sgh_build.base.files.reading import portable_name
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


def image_name(slot: int) -> str:
    return f"images/slot-{slot:02}.png"


def generated_file(candidate: str, *, may_be_real: bool) -> str:
    return kept_from_git(f"candidates/{portable_name(candidate)}.png", may_be_real)


def kept_from_git(name: str, may_be_real: bool) -> str:
    """Where a picture goes. It needs another path, since git stages a tracked file, ignored or not."""
    return REAL + name if may_be_real else name


def record_model(name: str) -> type[Model] | None:
    return next((model for pattern, model in BUILD_RECORDS.items() if fnmatchcase(name, pattern)), None)
