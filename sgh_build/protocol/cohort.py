"""Who will be analysed, and with what scores. All of it is settled without the outcomes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from sgh_build.errors import BadInput, Problems
from sgh_build.files.digests import digest_json
from sgh_build.files.tables import Table
from sgh_build.protocol.fields import Field, Fields, read_fields
from sgh_build.protocol.figures import mean
from sgh_build.protocol.load import MAX_UNITS, ProtocolFile, by_key
from sgh_build.protocol.model import Coverage, Sealed
from sgh_build.protocol.result import Covered
from sgh_build.values import counted


@dataclass(frozen=True)
class Enrolment:
    """A sealed study's tables, but for the outcomes."""

    sealed: Sealed
    table: Table
    patients: Mapping[str, int]
    """Each one's row, in order of name."""
    fields: Fields


@dataclass(frozen=True)
class Cohort:
    patients: Sequence[str]
    coverage: Covered | None
    scores: Mapping[str, Mapping[str, Decimal]]
    """By score, then by patient. Empty unless the coverage holds."""
    bases: Mapping[str, str]
    """By score, the digest of the patients and of what their values follow from."""


def read_enrolment(file: ProtocolFile, sealed: Sealed, jobs: int) -> Enrolment:
    table = file.table(sealed.patients, ["patient"], dict(_scores_named(sealed)))
    patients = by_key(table, "patient", at_most=MAX_UNITS)
    fields, problems = read_fields(file, sealed, patients, jobs), Problems()
    metrics = [(it.metric, ("accept", name)) for name, it in sealed.accept.items()]
    metrics += [(it, ("analyses", name)) for it, name in _scores_named(sealed) if it not in table.columns]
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
    sealed, values = enrolment.sealed, cache(enrolment.fields.values)
    accepted: dict[str, list[Field]] = {patient: [] for patient in enrolment.patients}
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
    needed: Coverage, enrolment: Enrolment, accepted: Mapping[str, Sequence[Field]], covered: int
) -> Covered:
    return Covered(
        fields=len(enrolment.fields.rows),
        accepted_fields=sum(map(len, accepted.values())),
        patients=len(accepted),
        covered_patients=covered,
        fields_needed=needed.fields,
        patients_needed=needed.patients,
        holds=covered >= needed.patients,
    )


def _scores_named(sealed: Sealed) -> Iterator[tuple[str, str]]:
    """Each score, with the analysis that names it."""
    return ((it.score, name) for name, one in sealed.analyses.items() for it in (one, one.control))


def _score(
    name: str,
    enrolment: Enrolment,
    covered: Mapping[str, Sequence[Field]],
    values: Callable[[str], Mapping[str, Decimal | None]],
) -> tuple[dict[str, Decimal], dict[str, Any]]:
    table, rows = enrolment.table, enrolment.patients
    basis: dict[str, Any]
    if name in table.columns:
        column = table.numbers(name)
        cells = {patient: [column[rows[patient]]] for patient in covered}
        basis = {patient: table.rows[rows[patient]][name] for patient in covered}
    else:
        cells = {patient: [values(name)[it.id] for it in fields] for patient, fields in covered.items()}
        basis = {patient: [it.basis(name) for it in fields] for patient, fields in covered.items()}
    present = {patient: [it for it in own if it is not None] for patient, own in cells.items()}
    if lacking := [patient for patient, own in present.items() if not own]:
        raise BadInput(
            *(
                f"{table.where(rows[it])}: {it} has no {name}. Every patient analysed needs one."
                for it in lacking
            )
        )
    return {patient: mean(own) for patient, own in present.items()}, basis
