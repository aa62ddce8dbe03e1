"""The fields of a sealed study, and their metrics: read from a column, fitted, or measured."""

import posixpath
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from sgh_build import catalog
from sgh_build.errors import BadInput, Problems
from sgh_build.files.digests import digest_files
from sgh_build.files.names import nfc
from sgh_build.files.spelling import nearest
from sgh_build.files.tables import Table
from sgh_build.manifest.load import unknown
from sgh_build.parts.declaration import InstrumentPart
from sgh_build.protocol.fitted import Layer, embed, read_layer
from sgh_build.protocol.load import ProtocolFile, by_key
from sgh_build.protocol.model import Sealed


@dataclass(frozen=True)
class Field:
    id: str
    patient: str
    table: Table
    index: int
    image: Path | None
    image_sha256: str

    @property
    def cells(self) -> Mapping[str, str]:
        return self.table.rows[self.index]

    def basis(self, metric: str) -> str:
        """What a metric's value follows from. Unlike a computed value, it is the same on every machine."""
        return self.cells.get(metric, self.cells.get("embedding", "") + self.image_sha256)


@dataclass(frozen=True)
class Fields:
    file: ProtocolFile
    sealed: Sealed
    tables: Mapping[str, Table]
    rows: Sequence[Field]
    layers: Mapping[str, Layer]
    jobs: int

    def check(self, metric: str) -> None:
        """Refuse a metric that cannot be had, or that could come from two places."""
        having = [table.name for table in self.tables.values() if metric in table.columns]
        if having and (metric in self.layers or len(having) < len(self.tables)):
            raise BadInput(
                f"'{metric}' is a column of {having[0]}, and would be worked out for other fields or by "
                "`fitted`. One bound must not judge values from two instruments: keep one source."
            )
        if not having and metric not in self.layers:
            self._instrument(metric)

    def values(self, metric: str) -> dict[str, Decimal | None]:
        """By field."""
        if metric in self.layers:
            return self._fitted(metric)
        if any(metric not in table.columns for table in self.tables.values()):
            return self._measured(metric)
        columns = {table.name: table.numbers(metric) for table in self.tables.values()}
        return {it.id: columns[it.table.name][it.index] for it in self.rows}

    def _fitted(self, metric: str) -> dict[str, Decimal | None]:
        layer, problems = self.layers[metric], Problems()
        unlisted = [it for it in self.rows if not it.cells.get("embedding")]
        folder = self.file.locate(self.sealed.fitted[metric].file).parent
        embedded = embed(layer, folder, _images(unlisted, f"{metric} needs an `embedding` or"))
        values: dict[str, Decimal | None] = {}
        for field in self.rows:
            cell = field.cells.get("embedding")
            try:
                values[field.id] = layer.probability(_numbers(cell) if cell else next(embedded))
            except (ValueError, OverflowError) as error:
                where = field.table.where(field.index)
                problems.append(f"{where}: this embedding does not suit {metric}: {error}. Correct it.")
        problems.raise_any()
        return values

    def _measured(self, metric: str) -> dict[str, Decimal | None]:
        from sgh_build.files.images import read_image
        from sgh_build.parts.interfaces import Missing

        part, places, um_per_px = self._instrument(metric)
        instrument = part.create(part.parameters(), um_per_px)

        def measure(path: Path) -> Decimal | None:
            value = instrument.measure(read_image(path).rgb)[metric]
            return None if isinstance(value, Missing) else round(Decimal(float(value)), places)

        with ThreadPoolExecutor(self.jobs) as pool:
            found = pool.map(measure, _images(self.rows, f"{metric} needs a column or"))
            return {field.id: value for field, value in zip(self.rows, found, strict=True)}

    def _instrument(self, metric: str) -> tuple[InstrumentPart, int, float]:
        part, stated = catalog.find_metric(metric) or (None, None)
        if not (stated and self.tables and isinstance(part, InstrumentPart)) or part.needs_label_map:
            known = [*self.layers, *(column for table in self.tables.values() for column in table.columns)]
            raise BadInput(
                f"'{metric}' is no column, fitted metric or measurement of one image.{nearest(metric, known)}"
            )
        if self.sealed.um_per_px is None:
            raise BadInput(
                f"to measure {metric}, the fields' scale is needed. Add `um_per_px` under `sealed`."
            )
        return part, stated.decimals, self.sealed.um_per_px


def read_fields(file: ProtocolFile, sealed: Sealed, patients: Mapping[str, int], jobs: int) -> Fields:
    tables, layers, problems = {}, {}, Problems()
    places: dict[str, tuple[str, int]] = {}
    known = ["file", "embedding", *(it.metric for it in sealed.accept.values())]
    for name in sealed.fields:
        with problems.gathered():
            table = tables[name] = file.table(name, ("field", "patient"), known)
            for field, index in by_key(table, "field").items():
                if (patient := nfc(table.rows[index]["patient"])) not in patients:
                    problems.append(f"{table.where(index)}: {unknown('patient', patient, patients)}")
                if (first := places.setdefault(field, (name, index))) != (name, index):
                    problems.append(f"{table.where(index)}: '{field}' is in {first[0]} too. Keep one.")
    for metric, pinned in sealed.fitted.items():
        with problems.gathered():
            layers[metric] = read_layer(file.locate(pinned.file), pinned.sha256)
    problems.raise_any()
    images = {
        field: file.locate(posixpath.join(posixpath.dirname(name), cell))
        for field, (name, index) in places.items()
        if (cell := tables[name].rows[index].get("file"))
    }
    digests = dict(zip(images, digest_files(images.values(), jobs), strict=True))
    rows = [
        Field(
            it, nfc(tables[name].rows[at]["patient"]), tables[name], at, images.get(it), digests.get(it, "")
        )
        for it, (name, at) in sorted(places.items())
    ]
    _refuse_repeats(rows)
    return Fields(file, sealed, tables, rows, layers, jobs)


def _refuse_repeats(fields: Sequence[Field]) -> None:
    """One image under several names would count several times towards the coverage."""
    firsts: dict[str, str] = {}
    if repeats := [
        f"{it.table.where(it.index)}: '{it.id}' is the same image as '{first}'. Keep one."
        for it in fields
        if it.image and (first := firsts.setdefault(it.image_sha256, it.id)) != it.id
    ]:
        raise BadInput(*repeats)


def _images(fields: Sequence[Field], needs: str) -> list[Path]:
    if bare := [it.table.where(it.index) for it in fields if it.image is None]:
        raise BadInput(*(f"{where}: {needs} a `file`. Add one." for where in bare))
    return [it.image for it in fields if it.image]


def _numbers(cell: str) -> list[float]:
    try:
        return [float(word) for word in cell.split()]
    except ValueError:
        raise ValueError("it is not numbers with spaces between them") from None
