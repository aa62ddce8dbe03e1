"""What a sound build still leaves unchecked, beside the report's limits, for an audit to say aloud."""

from collections.abc import Iterator

from sgh_build.manifest.study import Study
from sgh_build.records.lock import Lock
from sgh_build.records.results import Inspected


def blind_spots(study: Study, lock: Lock) -> Iterator[str]:
    for final in lock.finals:
        if any(overlay.part is None for overlay in final.overlays):
            yield (
                f"Slot {final.slot} ships an image that was overlaid elsewhere. Its values are of the "
                "original."
            )
    yield from _in_both_splits(study, lock)


def _in_both_splits(study: Study, lock: Lock) -> Iterator[str]:
    training: dict[str, str] = {}
    for row in sorted(study.references.values(), key=lambda row: row.split != "train"):
        if isinstance(seen := lock.steps.get(f"reference {row.id}: pixels"), Inspected):
            if row.split == "train":
                training[seen.pixel_sha256] = row.id
            elif seen.pixel_sha256 in training:
                yield (
                    f"The held-out {row.id} has the same pixels as {training[seen.pixel_sha256]}, a "
                    "training field."
                )
