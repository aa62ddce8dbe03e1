"""The bytes of each file that ships, checked against the lock as they are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sgh_build.errors import CheckFailed
from sgh_build.files.atomic import write_atomic
from sgh_build.files.digests import digest_bytes
from sgh_build.files.reading import read_bytes
from sgh_build.package.archive import MAX_ENTRY_BYTES
from sgh_build.project import Project
from sgh_build.records.lock import Lock
from sgh_build.release.anonymity import image_problems
from sgh_build.release.contents import contents_of
from sgh_build.release.shipment import finals_by_name, shipment_of


class ShippedFiles:
    def __init__(self, project: Project, lock: Lock) -> None:
        self._project, self._canvas = project, lock.manifest.canvas
        self._finals = finals_by_name(lock)
        self._texts = shipment_of(contents_of(lock)).texts
        self.names = sorted([*self._finals, *self._texts])

    def read(self, name: str) -> bytes:
        if name in self._texts:
            return self._texts[name]
        image = self._finals[name].image
        data = read_bytes(self._project.build / image.file, limit=MAX_ENTRY_BYTES)
        is_recorded = digest_bytes(data) == image.file_sha256
        problems = (
            list(image_problems(data, self._canvas)) if is_recorded else ["it changed after the build."]
        )
        if problems:
            raise CheckFailed(*(f"{self._project.name_of(image.file)}: {it} Build again." for it in problems))
        return data


@contextmanager
def preview(project: Project, lock: Lock) -> Iterator[Path]:
    """A folder with every file that will ship, for a signer to open. It lasts as long as the block."""
    files = ShippedFiles(project, lock)
    with TemporaryDirectory(prefix="sgh-preview-") as folder:
        for name in files.names:
            write_atomic(Path(folder, name), files.read(name))
        yield Path(folder)
