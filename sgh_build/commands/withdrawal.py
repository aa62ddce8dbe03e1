"""`explain --patient`: what a withdrawal of one patient's consent touches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.options import Options
from sgh_build.base.patients import name_key, patient_label
from sgh_build.base.text import counted, did_you_mean, listed, slots
from sgh_build.base.values import Model, Sha256
from sgh_build.commands.select import SelectResult, choose, preview_checks
from sgh_build.parts.declaration import FittedPart
from sgh_build.study import catalog
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest.tables import ReferenceRow
from sgh_build.study.records.lock import read_lock, read_record
from sgh_build.study.records.name_map import NamedFinal, NameMap, name_maps
from sgh_build.study.records.provenance import drawn_on
from sgh_build.study.rule.explanation import Replacements, replacements

_TRAINING = "training"
_TABLE = "table"
_SWAP_REASON = "A patient withdrew consent."


class TouchedFinal(Model):
    """A final that draws on the patient, or whose model was trained on them."""

    slot: int
    id: str
    category: str
    through: dict[str, list[str]] = Field(
        description="The patient's references, under `donor`, `training` or the screen that traced them. "
        "`table`, with none, stands for a row that names the patient."
    )


class TouchedModel(Model):
    """Something that was worked out from the patient's references."""

    kind: Literal["trained model", "library", "fit", "bound", "calibration"]
    name: str = Field(description="Of the arm, the instrument, the filter or the screen.")
    category: str | None = Field(description="Null if it serves them all.")
    references: list[str]


class TouchedPackage(Model):
    """A package that was written from the project's folder, with images that the withdrawal touches."""

    package: str = Field(description="The name that the zip was written under, if that is on record.")
    sha256: Sha256
    name_map: str
    images: dict[str, TouchedFinal] = Field(description="By their names in the package.")
    unknown: list[str] = Field(description="Images of which nothing is on record any more.")


class PatientReport(Model):
    """What a withdrawal of one patient's consent touches.

    Attributes
    ----------
    patient : str
        The patient, or the slide or field that stands for one.
    references : list of str
        The patient's references.
    finals : list of TouchedFinal
        The finals that draw on the patient, or whose model was trained on them.
    models : list of TouchedModel
        The trained models, libraries, fits, bounds and calibrations that use those references.
    packages : list of TouchedPackage
        The past packages that hold such a final, or may.
    replacements : Replacements
        Swaps or removals for those finals, which the rule accepts together.
    unknown : list of str
        What could not be found out, as sentences.
    """

    patient: str
    references: list[str]
    finals: list[TouchedFinal]
    models: list[TouchedModel]
    packages: list[TouchedPackage]
    replacements: Replacements
    unknown: list[str] = Field(description="What could not be found out.")

    rows_field: ClassVar[str] = "finals"


def explain_patient(manifest: AnyPath, patient: str, options: Options | None = None) -> PatientReport:
    """List the finals, models and past packages that a withdrawal of a patient's consent touches.

    Parameters
    ----------
    manifest : str or path-like
        The study's manifest.
    patient : str
        The patient as the tables name them, in any case. Where they name none, the slide or else the field.
    options : Options, optional
        Workers, progress, and permission to run the manifest's commands.

    Returns
    -------
    PatientReport
        What is touched, what could not be found out, and swaps that replace the finals.

    Raises
    ------
    BadInput
        If the manifest is not valid, or neither its tables nor a past package know the patient.
    CannotRun
        If a model, an extra or a program that the rule needs is missing.
    """
    study = load_study(Path(manifest))
    maps, unknown = _read_maps(study)
    sought = _find_patient(study, patient, maps.values())
    built = _built_finals(study)
    with choose(study, options or Options()) as choice:
        if not_checked := preview_checks(choice).not_checked:  # It runs the screens and the fits.
            unknown.append(f"The screens may have missed finals, which were not checked: {not_checked}")
        finals = list(_touched_finals(choice, sought, built))
        models = [*_generators(choice, sought), *_yardsticks(choice, sought)]
        swaps = _replacements(choice, sought, finals)
        unknown += _not_on_record(choice)
    packages = (_touched_package(path, record, sought, built) for path, record in maps.items())
    return PatientReport(
        patient=sought.label,
        references=sorted(sought.references),
        finals=finals,
        models=models,
        packages=[package for package in packages if package.images or package.unknown],
        replacements=swaps,
        unknown=unknown,
    )


@dataclass(frozen=True)
class _Patient:
    label: str
    references: frozenset[str]

    def is_named(self, label: str) -> bool:
        return name_key(label) == name_key(self.label)

    def touches(
        self, references: Mapping[str, Sequence[str]], trained_on: Sequence[str], patients: Iterable[str]
    ) -> dict[str, list[str]]:
        """Return how an image with these sources is touched, as `TouchedFinal.through` says it."""
        ways = {**references, _TRAINING: trained_on}
        found = {
            how: own for how, used in ways.items() if (own := sorted(self.references.intersection(used)))
        }
        return found or ({_TABLE: []} if any(map(self.is_named, patients)) else {})

    def touches_final(self, final: NamedFinal) -> dict[str, list[str]]:
        return self.touches(final.references, final.trained_on, final.patients)

    def rows(self, study: Study) -> list[ReferenceRow]:
        return [study.references[name] for name in sorted(self.references)]


def _read_maps(study: Study) -> tuple[dict[Path, NameMap], list[str]]:
    """Return the maps of past packages, and a sentence for each that cannot be read."""
    maps, unreadable = {}, []
    for path in name_maps(study.project):
        try:
            maps[path] = read_record(NameMap, path)
        except BadInput as error:
            unreadable.append(f"A past package could not be searched. {error.problems[0]}")
    return maps, unreadable


def _find_patient(study: Study, written: str, maps: Iterable[NameMap]) -> _Patient:
    """Find a patient in the tables, or else in the packages' maps, since their rows may be gone."""
    rows = study.references.values()
    present = {study.patient_of(row.id) for row in rows}.union(
        *(row.patients for row in study.candidates.values())
    )
    past = {
        label
        for record in maps
        for labels in (record.patient_of.values(), *(final.patients for final in record.names.values()))
        for label in labels
    }
    readings = [written, patient_label("", written, ""), patient_label("", "", written)]

    def find(labels: set[str]) -> str | None:
        by_key = {name_key(label): label for label in sorted(labels)}
        return next((by_key[key] for key in map(name_key, readings) if key in by_key), None)

    label = find(present)
    if label is None and written.strip():
        # Answering for one slide or field would leave out the patient's others.
        if row := next(
            (row for row in rows if name_key(written) in map(name_key, (row.slide, row.id))), None
        ):
            whole = row.patient or row.slide
            raise BadInput(
                f"{study.project.manifest}: '{written}' is only a part of '{whole}'. Ask about that."
            )
        label = find(past)
    if label is None:
        raise BadInput(
            f"{study.project.manifest}: neither the tables nor a past package know a patient '{written}'."
            f"{did_you_mean(written, present | past)}"
        )
    return _Patient(
        label, frozenset(row.id for row in rows if name_key(study.patient_of(row.id)) == name_key(label))
    )


def _built_finals(study: Study) -> list[NamedFinal]:
    """Return the finals of the last build, whose screens saw them with their overlays."""
    return list(map(NamedFinal.of, read_lock(study.project).finals)) if study.project.lock.exists() else []


def _touches_candidate(choice: SelectResult, patient: _Patient, name: str) -> dict[str, list[str]]:
    """Return how a candidate is touched, as far as it has been screened."""
    row, decision = choice.study.candidates[name], choice.decision
    if decision is None:
        return patient.touches(drawn_on(row.donors, ()), (), row.patients)
    image = decision.image_set.candidates.get(name)
    trained_on = image.made.trained_on if image and image.made else ()
    return patient.touches(decision.tracer.references(name), trained_on, row.patients)


def _trace(choice: SelectResult, names: Iterable[str]) -> None:
    with suppress(BadInput, CannotRun):  # The report says so if the screens cannot run here.
        if choice.decision:
            choice.decision.tracer.trace(names)


def _touched_finals(
    choice: SelectResult, patient: _Patient, built: Sequence[NamedFinal]
) -> Iterator[TouchedFinal]:
    _trace(choice, (pick.id for pick in choice.selection.finals))
    recorded = {final.id: patient.touches_final(final) for final in built}
    for pick in choice.selection.finals:
        if through := _touches_candidate(choice, patient, pick.id) or recorded.get(pick.id):
            yield TouchedFinal(slot=pick.slot, id=pick.id, category=pick.category, through=through)


def _replacements(choice: SelectResult, patient: _Patient, finals: Sequence[TouchedFinal]) -> Replacements:
    def is_unfit(name: str, beside: Iterable[str]) -> bool:
        if _touches_candidate(choice, patient, name):
            return True
        _trace(choice, [name])  # A screen may find the patient in one that its donors did not give away.
        return bool(_touches_candidate(choice, patient, name)) or choice.would_fail(name, beside)

    touched = [final.slot for final in finals]
    if choice.selection.faults:  # The rule makes no swap while a category is short.
        return Replacements(swaps=[], relaxations={}, unfilled=touched, paste="")
    rule = choice.study.manifest.rule
    reasons = dict.fromkeys(touched, _SWAP_REASON)
    return replacements(rule, choice.pool, choice.selection, reasons, would_fail=is_unfit)


def _generators(choice: SelectResult, patient: _Patient) -> Iterator[TouchedModel]:
    """Yield the arms' models that were trained on the patient, and the libraries that hold their fields."""
    study = choice.study
    trained: dict[str, set[str]] = {}
    for name, image in choice.decision.image_set.candidates.items() if choice.decision else ():
        if image.made and (own := patient.references.intersection(image.made.trained_on)):
            trained.setdefault(study.candidates[name].arm, set()).update(own)
    for arm, references in sorted(trained.items()):
        yield TouchedModel(kind="trained model", name=arm, category=None, references=sorted(references))
    reading = {
        (row.arm, row.category)
        for row in study.candidates.values()
        if row.generator and row.generator.part.reads_references
    }
    yield from _by_category("library", reading, [row for row in patient.rows(study) if row.split == "train"])


def _yardsticks(choice: SelectResult, patient: _Patient) -> Iterator[TouchedModel]:
    """Yield the fits, bounds and screens that judge images by the patient's fields."""
    study, rows = choice.study, patient.rows(choice.study)
    with_files = [row for row in rows if row.file]
    fits = choice.decision.measurements.fits if choice.decision else {}
    seeing_all = {part.name for part in catalog.parts(FittedPart) if part.sees_all_categories}
    yield from _by_category("fit", (fit for fit in fits if fit[0] not in seeing_all), with_files)
    if references := [row.id for row in with_files if row.category in study.manifest.categories]:
        for name in sorted(seeing_all.intersection(name for name, _ in fits)):
            yield TouchedModel(kind="fit", name=name, category=None, references=references)
    filters = study.manifest.selection.filters
    bounds = {
        (limit.filter, limit.category)
        for limit in choice.selection.limits
        if filters[limit.filter].uses_heldout
    }
    yield from _by_category("bound", bounds, [row for row in rows if row.split == "heldout"])
    for setup in study.setups.screens:
        references = [row.id for row in with_files if row.split == "train" or not setup.part.training_only]
        if references and setup.part.defines("prepare"):
            yield TouchedModel(kind="calibration", name=setup.part.name, category=None, references=references)


def _by_category(
    kind: Literal["library", "fit", "bound"], models: Iterable[tuple[str, str]], rows: Sequence[ReferenceRow]
) -> Iterator[TouchedModel]:
    """Yield those of some models, each a name and a category, whose category has one of the rows."""
    for name, category in sorted(models):
        if references := [row.id for row in rows if row.category == category]:
            yield TouchedModel(kind=kind, name=name, category=category, references=references)


def _not_on_record(choice: SelectResult) -> Iterator[str]:
    study, finals = choice.study, choice.selection.finals
    rows = {pick.slot: study.candidates[pick.id] for pick in finals}
    outside = {
        slot: row.arm
        for slot, row in rows.items()
        if not row.generator or row.generator.part.needs == "commands"
    }
    if outside:
        yield (
            f"Other programs made {slots(list(outside))} ({listed(sorted(set(outside.values())))}). What "
            "their models were trained on is not on record, and only a screen can find an undeclared donor."
        )
    if unnamed := sum(not row.patient for row in study.references.values()):
        yield (
            f"No patient is named for {counted(unnamed, 'reference')}, whose slides each count as a patient. "
            "If any is this patient's, ask about that slide too."
        )


def _touched_package(
    path: Path, record: NameMap, patient: _Patient, built: Sequence[NamedFinal]
) -> TouchedPackage:
    then = {reference for reference, label in record.patient_of.items() if patient.is_named(label)}
    patient = replace(patient, references=patient.references | then)
    by_pixels = {final.pixel_sha256: final for final in built}
    images, unknown = {}, []
    for name, final in record.names.items():
        # The last build knows an image that an older map does not, and may have traced more in it since.
        sources = [
            each for each in (record.records_sources and final, by_pixels.get(final.pixel_sha256)) if each
        ]
        if through := next(filter(None, map(patient.touches_final, sources)), None):
            images[name] = TouchedFinal(
                slot=final.slot, id=final.id, category=final.category, through=through
            )
        elif not sources:
            unknown.append(name)
    return TouchedPackage(
        package=record.package,
        sha256=record.package_sha256,
        name_map=str(path),
        images=images,
        unknown=unknown,
    )
