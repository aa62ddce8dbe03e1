"""The patients of a sealed study, their fields and their scores. None of this reads the outcomes."""

import math
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.checksums import digest_bytes, digest_files, digest_json
from sgh_build.base.files.reading import MIB, nfc, read_bytes
from sgh_build.base.files.tables import InputTable, stated
from sgh_build.base.text import counted, did_you_mean
from sgh_build.base.values import Model
from sgh_build.parts.declaration import InstrumentPart, missing_extra
from sgh_build.parts.models import ModelRef, PresetName
from sgh_build.protocol import CoverageRule, Sealed
from sgh_build.protocol.loading import MAX_UNITS, ProtocolFile, by_key
from sgh_build.protocol.result import CoverageResult, mean
from sgh_build.study import catalog
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.lock import parse_record

_MAX_LAYER_BYTES = 4 * MIB
_PLACES = 4  # so that the last digits of an embedding, which vary with the machine, seldom count


class LogisticLayer(Model):
    """The file of a fitted metric. Its value is the logistic function of `weights` · embedding + `bias`."""

    format: Literal["sgh-build/layer/1"] = Field("sgh-build/layer/1", alias="schema")
    encoder: ModelRef = Field(description="With its `sha256`. A folder is relative to this file.")
    preset: PresetName | None = Field(None, description="What the encoder is, if it is a folder.")
    unit_length: bool = Field(False, description="Whether an embedding is scaled to length 1 first.")
    weights: list[float] = Field(min_length=1)
    bias: float

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        if self.encoder.sha256 is None:
            raise ValueError("the encoder needs its `sha256`, or it would not be frozen")
        return self

    def probability(self, embedding: Sequence[float]) -> Decimal:
        if len(embedding) != len(self.weights):
            raise ValueError(f"it has {len(embedding)} numbers, and the layer takes {len(self.weights)}")
        length = (math.hypot(*embedding) or 1) if self.unit_length else 1
        logit = math.fsum(w * x for w, x in zip(self.weights, embedding, strict=True)) / length + self.bias
        if not math.isfinite(logit):
            raise ValueError("its numbers are not all finite")
        return round(Decimal((1 + math.tanh(logit / 2)) / 2), _PLACES)


def _read_layer(path: Path, sha256: str) -> LogisticLayer:
    data = read_bytes(path, limit=_MAX_LAYER_BYTES)
    if (found := digest_bytes(data)) != sha256:
        raise BadInput(not_pinned(path, found, sha256))
    return parse_record(LogisticLayer, data, str(path))


def not_pinned(path: Path, found: str, pinned: str) -> str:
    """Return the message for a file whose digest is not the one that the protocol states."""
    return (
        f"{path}: this is not the pinned file. Its SHA-256 is {found}, and the protocol says {pinned}. "
        "Put back the one that was pinned."
    )


def _embed(layer: LogisticLayer, folder: Path, images: Sequence[Path]) -> Iterator[list[float]]:
    """Yield the embedding of each whole image, resized to the encoder's input. `folder` holds the layer."""
    from sgh_build.base.files.images import read_image

    try:
        from sgh_build.parts.encoders import BATCH, shared_encoder
    except ModuleNotFoundError as error:
        raise missing_extra("A fitted metric on fields without an `embedding`", "models") from error
    local = folder / layer.encoder.model
    ref = layer.encoder.model_copy(update={"model": str(local)}) if local.is_dir() else layer.encoder
    encoder = shared_encoder(ref, layer.preset)
    for start in range(0, len(images), BATCH):
        yield from encoder.embed([read_image(path).rgb for path in images[start : start + BATCH]]).tolist()


@dataclass(frozen=True)
class CohortField:
    """A row of a table of fields: one image of a patient's tissue."""

    id: str
    patient: str
    table: InputTable
    index: int
    image: Path | None
    image_sha256: str

    @property
    def cells(self) -> Mapping[str, str]:
        return self.table.rows[self.index]

    def basis(self, metric: str) -> str:
        """Return what a metric's value is computed from, which unlike the value is the same everywhere."""
        return self.cells.get(metric, self.cells.get("embedding", "") + self.image_sha256)


@dataclass(frozen=True)
class CohortFields:
    """All the fields of a sealed study, and the ways of getting a metric's values for them."""

    file: ProtocolFile
    sealed: Sealed
    tables: Mapping[str, InputTable]
    rows: Sequence[CohortField]
    layers: Mapping[str, LogisticLayer]
    jobs: int

    def check(self, metric: str) -> None:
        """Raise `BadInput` if a metric has no source, or could come from two."""
        having = [table.name for table in self.tables.values() if metric in table.columns]
        if having and (metric in self.layers or len(having) < len(self.tables)):
            raise BadInput(
                f"'{metric}' is a column of {having[0]}, and would be worked out for other fields or by "
                "`fitted`. One bound must not judge values from two instruments: keep one source."
            )
        if not having and metric not in self.layers:
            self._instrument(metric)

    def values(self, metric: str) -> dict[str, Decimal | None]:
        """Return a metric's value by field: from its logistic layer, its column, or an instrument."""
        if metric in self.layers:
            return self._fitted(metric)
        if any(metric not in table.columns for table in self.tables.values()):
            return self._measured(metric)
        columns = {table.name: table.numbers(metric) for table in self.tables.values()}
        return {field.id: columns[field.table.name][field.index] for field in self.rows}

    def _fitted(self, metric: str) -> dict[str, Decimal | None]:
        layer, problems = self.layers[metric], Problems()
        unlisted = [field for field in self.rows if not stated(field.cells.get("embedding", ""))]
        folder = self.file.locate(self.sealed.fitted[metric].file).parent
        embedded = _embed(layer, folder, _images(unlisted, f"{metric} needs an `embedding` or"))
        values: dict[str, Decimal | None] = {}
        for field in self.rows:
            cell = stated(field.cells.get("embedding", ""))
            try:
                values[field.id] = layer.probability(_numbers(cell) if cell else next(embedded))
            except (ValueError, OverflowError) as error:
                where = field.table.where(field.index)
                problems.append(f"{where}: this embedding does not suit {metric}: {error}. Correct it.")
        problems.raise_any()
        return values

    def _measured(self, metric: str) -> dict[str, Decimal | None]:
        from sgh_build.base.files.images import read_image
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
        part, declared = catalog.find_metric(metric) or (None, None)
        if not (declared and self.tables and isinstance(part, InstrumentPart)) or part.needs_label_map:
            known = [*self.layers, *(column for table in self.tables.values() for column in table.columns)]
            raise BadInput(
                f"'{metric}' is no column, fitted metric or measurement of one image."
                f"{did_you_mean(metric, known)}"
            )
        if self.sealed.um_per_px is None:
            raise BadInput(
                f"to measure {metric}, the fields' scale is needed. Add `um_per_px` under `sealed`."
            )
        return part, declared.decimals, self.sealed.um_per_px


def _read_fields(file: ProtocolFile, sealed: Sealed, patients: Mapping[str, int], jobs: int) -> CohortFields:
    tables, layers, problems = {}, {}, Problems()
    places: dict[str, tuple[str, int]] = {}
    known = ["file", "embedding", *(bounds.metric for bounds in sealed.accept.values())]
    for name in sealed.fields:
        with problems.gathered():
            table = tables[name] = file.table(name, ("field", "patient"), known)
            for field, index in by_key(table, "field").items():
                if (patient := nfc(table.rows[index]["patient"])) not in patients:
                    problems.append(
                        f"{table.where(index)}: {unknown_name_message('patient', patient, patients)}"
                    )
                if (first := places.setdefault(field, (name, index))) != (name, index):
                    problems.append(f"{table.where(index)}: '{field}' is in {first[0]} too. Keep one.")
    for metric, pinned in sealed.fitted.items():
        with problems.gathered():
            layers[metric] = _read_layer(file.locate(pinned.file), pinned.sha256)
    problems.raise_any()
    images = {
        field: file.locate(posixpath.join(posixpath.dirname(name), cell))
        for field, (name, index) in places.items()
        if (cell := stated(tables[name].rows[index].get("file", "")))
    }
    digests = dict(zip(images, digest_files(images.values(), jobs), strict=True))
    rows = [
        CohortField(
            field,
            nfc(tables[name].rows[index]["patient"]),
            tables[name],
            index,
            images.get(field),
            digests.get(field, ""),
        )
        for field, (name, index) in sorted(places.items())
    ]
    _refuse_repeats(rows)
    return CohortFields(file, sealed, tables, rows, layers, jobs)


def _refuse_repeats(fields: Sequence[CohortField]) -> None:
    """One image under several names would count several times towards the coverage."""
    firsts: dict[str, str] = {}
    if repeats := [
        f"{field.table.where(field.index)}: '{field.id}' is the same image as '{first}'. Keep one."
        for field in fields
        if field.image and (first := firsts.setdefault(field.image_sha256, field.id)) != field.id
    ]:
        raise BadInput(*repeats)


def _images(fields: Sequence[CohortField], needs: str) -> list[Path]:
    if without_file := [field.table.where(field.index) for field in fields if field.image is None]:
        raise BadInput(*(f"{where}: {needs} a `file`. Add one." for where in without_file))
    return [field.image for field in fields if field.image]


def _numbers(cell: str) -> list[float]:
    try:
        return [float(word) for word in cell.split()]
    except ValueError:
        raise ValueError("it is not numbers with spaces between them") from None


@dataclass(frozen=True)
class Enrolment:
    """A sealed study's tables, other than the outcomes."""

    sealed: Sealed
    table: InputTable
    patients: Mapping[str, int]
    """Each patient's row in `table`, in order of name."""
    fields: CohortFields


@dataclass(frozen=True)
class Cohort:
    """The patients who will be analysed, with their scores."""

    patients: Sequence[str]
    coverage: CoverageResult | None
    scores: Mapping[str, Mapping[str, Decimal]]
    """By score, then by patient. Empty unless the coverage holds."""
    bases: Mapping[str, str]
    """By score, the digest of the patients and of what their values are computed from."""


def read_enrolment(file: ProtocolFile, sealed: Sealed, jobs: int) -> Enrolment:
    """Read and check the tables of patients and fields. `jobs` threads digest the fields' images."""
    table = file.table(sealed.patients, ["patient"], dict(_scores_named(sealed)))
    patients = by_key(table, "patient", at_most=MAX_UNITS)
    fields, problems = _read_fields(file, sealed, patients, jobs), Problems()
    metrics = [(bounds.metric, ("accept", name)) for name, bounds in sealed.accept.items()]
    metrics += [
        (score, ("analyses", name)) for score, name in _scores_named(sealed) if score not in table.columns
    ]
    for metric, keys in metrics:
        try:
            fields.check(metric)
        except BadInput as error:
            problems.append(f"{file.where('sealed', *keys)}: {error}")
    if sealed.coverage and sealed.coverage.patients > len(patients):
        where = file.where("sealed", "coverage")
        problems.append(f"{where}: {table.name} has only {counted(len(patients), 'patient')}. Ask for fewer.")
    problems.raise_any()
    return Enrolment(sealed, table, patients, fields)


def cohort_of(enrolment: Enrolment) -> Cohort:
    """Accept fields, keep the patients who have enough of them, and score those if the coverage holds."""
    sealed, values = enrolment.sealed, cache(enrolment.fields.values)
    accepted: dict[str, list[CohortField]] = {patient: [] for patient in enrolment.patients}
    for field in enrolment.fields.rows:
        if all(bounds.keeps(values(bounds.metric)[field.id]) for bounds in sealed.accept.values()):
            accepted[field.patient].append(field)
    needed = sealed.coverage.fields if sealed.coverage else 0
    covered = {patient: fields for patient, fields in accepted.items() if len(fields) >= needed}
    coverage = _coverage(sealed.coverage, enrolment, accepted, len(covered)) if sealed.coverage else None
    scores, bases, problems = {}, {}, Problems()
    for name in dict(_scores_named(sealed)) if not coverage or coverage.holds else ():
        with problems.gathered():
            scores[name], basis = _score(name, enrolment, covered, values)
            bases[name] = digest_json(basis)
    problems.raise_any()
    return Cohort(list(covered), coverage, scores, bases)


def _coverage(
    needed: CoverageRule, enrolment: Enrolment, accepted: Mapping[str, Sequence[CohortField]], covered: int
) -> CoverageResult:
    return CoverageResult(
        fields=len(enrolment.fields.rows),
        accepted_fields=sum(map(len, accepted.values())),
        patients=len(accepted),
        covered_patients=covered,
        fields_needed=needed.fields,
        patients_needed=needed.patients,
        holds=covered >= needed.patients,
    )


def _scores_named(sealed: Sealed) -> Iterator[tuple[str, str]]:
    """Yield each score's name, with the name of the analysis that uses it."""
    for name, analysis in sealed.analyses.items():
        yield analysis.score, name
        yield analysis.control.score, name


def _score(
    name: str,
    enrolment: Enrolment,
    covered: Mapping[str, Sequence[CohortField]],
    values: Callable[[str], Mapping[str, Decimal | None]],
) -> tuple[dict[str, Decimal], dict[str, Any]]:
    """Return each covered patient's score, and what it is computed from."""
    table, rows = enrolment.table, enrolment.patients
    basis: dict[str, Any]
    if name in table.columns:
        column = table.numbers(name)
        cells = {patient: [column[rows[patient]]] for patient in covered}
        basis = {patient: table.rows[rows[patient]][name] for patient in covered}
    else:
        cells = {patient: [values(name)[field.id] for field in fields] for patient, fields in covered.items()}
        basis = {patient: [field.basis(name) for field in fields] for patient, fields in covered.items()}
    present = {patient: [value for value in own if value is not None] for patient, own in cells.items()}
    if lacking := [patient for patient, own in present.items() if not own]:
        raise BadInput(
            *(
                f"{table.where(rows[patient])}: {patient} has no {name}. Every patient analysed needs one."
                for patient in lacking
            )
        )
    return {patient: mean(own) for patient, own in present.items()}, basis
