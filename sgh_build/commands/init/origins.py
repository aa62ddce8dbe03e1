"""Which slide and patient each reference comes from, and the split that follows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.reading import nfc, relative_path
from sgh_build.base.files.tables import read_table
from sgh_build.base.patients import is_placeholder, name_key, one_spelling
from sgh_build.base.text import counted, listed
from sgh_build.commands.init.folders import Place
from sgh_build.slides.settings import Split, split_by_folders, split_by_patient
from sgh_build.study.manifest.tables import patient_columns

_TABLE_NEEDS = ("file", ("slide", "patient", "patient_id"))
# The first three parts of a barcode name the participant, whatever sample and slide follow.
_TCGA_PATIENT = re.compile(r"TCGA[-_.]([A-Z0-9]{2})[-_.]([A-Z0-9]{4})(?![A-Z0-9])", re.IGNORECASE)


@dataclass(frozen=True)
class Origin:
    """What is known of a reference's source. The rest is empty."""

    slide: str = ""
    patient: str = ""
    um_per_px: Decimal | None = None


def find_origins(
    places: Mapping[str, Place],
    table: Path | None,
    slide_pattern: str | None,
    patient_pattern: str | None,
    notes: list[str],
) -> dict[str, Origin]:
    """Return each reference's origin: from the table, or else the patterns, or else its folder and name."""
    rows = _from_table(places, table) if table else {}
    slides = _from_pattern(places, slide_pattern, "--slide-pattern")
    patients = _from_pattern(places, patient_pattern, "--patient-pattern")
    problems, origins = Problems(), {}
    for name in places:
        row = rows.get(name, Origin())
        origin = origins[name] = replace(
            row, slide=row.slide or slides.get(name, ""), patient=row.patient or patients.get(name, "")
        )
        if patient_pattern and not origin.patient:
            problems.append(f"The reference {name} has no patient. Widen --patient-pattern.")
        elif (table or slide_pattern) and not (origin.slide or origin.patient):
            problems.append(f"The reference {name} has no slide. Add it to the table, or widen the pattern.")
    problems.raise_any()
    if not any(origin.patient for origin in origins.values()):
        origins = _with_barcodes(origins, notes)
    return _with_patients_of_slides(_with_folders_as_slides(origins, places))


def assign_splits(
    places: Mapping[str, Place], origins: Mapping[str, Origin], pixels: Mapping[str, str], notes: list[str]
) -> dict[str, Split]:
    """Return each reference's split: its folder's if any folder names one, or else a seeded one.

    No patient or slide is divided, and neither are references of unknown origin with the same digest in
    `pixels`.
    """
    groups = {
        name: name_key(origin.patient or origin.slide) or pixels[name] for name, origin in origins.items()
    }
    if not all(origin.slide or origin.patient for origin in origins.values()):
        notes.append(
            "Without each reference's slide or patient, a patient may be in both splits. Fill in `slide`, "
            "`patient` and `split` in references.csv, or start again with --slides, --slide-pattern or "
            "--patient-pattern."
        )
    if any(place.split for place in places.values()):
        return _splits_of_folders(places, groups, notes)
    drawn = split_by_patient(
        (groups[name], place.category) for name, place in places.items() if place.category
    )
    return {name: drawn.get(groups[name], "train") for name in places}


def _splits_of_folders(
    places: Mapping[str, Place], groups: Mapping[str, str], notes: list[str]
) -> dict[str, Split]:
    by_group = split_by_folders((groups[name], place.split) for name, place in places.items())
    splits = {name: by_group[groups[name]] for name in places}
    held_out = sum(split == "heldout" for split in splits.values())
    notes.append(
        f"The references' folders gave the split: {len(splits) - held_out:,} for training, and {held_out:,} "
        "held out from test or validation folders."
    )
    if moved := [name for name, place in places.items() if place.split == "heldout" != splits[name]]:
        notes.append(
            f"{counted(len(moved), 'reference')} from test or validation folders went to training, since "
            f"their patient, slide or pixels are there too: {listed(moved, most=3)}."
        )
    return splits


def _from_table(names: Iterable[str], path: Path) -> dict[str, Origin]:
    """Return what a table says of each reference.

    A row is a reference's if one path ends with the other, so a table may list bare names or longer paths.
    """
    table = read_table(path, required=_TABLE_NEEDS, known=["um_per_px"]).without_missing({})
    scales = table.numbers("um_per_px") if "um_per_px" in table.columns else [None] * len(table.rows)
    column = next(iter(patient_columns(table.columns)), "")
    by_path: dict[str, set[Origin]] = defaultdict(set)
    by_ending: dict[str, set[Origin]] = defaultdict(set)
    for row, scale in zip(table.rows, scales, strict=True):
        written, patient = relative_path(row["file"]), nfc(row.get(column, ""))
        origin = Origin(nfc(row.get("slide", "")), "" if is_placeholder(patient) else patient, scale)
        by_path[written].add(origin)
        for ending in _endings(written):
            by_ending[ending].add(origin)
    origins = {}
    for name in names:
        matching = set(by_ending.get(name, ())).union(*(by_path.get(ending, ()) for ending in _endings(name)))
        if len(matching) > 1:
            raise BadInput(f"{path}: several rows could be {name}. Give each file with its folders.")
        if matching:
            origins[name] = matching.pop()
    return origins


def _endings(path: str) -> list[str]:
    """Return `a/b/c`, `b/c` and `c` for `a/b/c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _from_pattern(names: Iterable[str], pattern: str | None, option: str) -> dict[str, str]:
    """Return the pattern's first group, or else its whole match, in each name that it is found in."""
    if not pattern:
        return {}
    try:
        finder = re.compile(pattern)
    except re.error as error:
        raise BadInput(f"{option} is no regular expression: {error}.") from error
    return {name: match[min(1, finder.groups)] or "" for name in names if (match := finder.search(name))}


def _with_barcodes(origins: Mapping[str, Origin], notes: list[str]) -> dict[str, Origin]:
    """Add the patient of each reference whose path and slide hold the TCGA barcodes of exactly one."""
    patients = {}
    for name, origin in origins.items():
        found = {"-".join(parts).upper() for parts in _TCGA_PATIENT.findall(f"{name} {origin.slide}")}
        if len(found) == 1:
            patients[name] = f"TCGA-{found.pop()}"
    if patients:
        notes.append(f"TCGA barcodes gave the patients of {counted(len(patients), 'reference')}.")
    return {name: replace(origin, patient=patients.get(name, "")) for name, origin in origins.items()}


def _with_folders_as_slides(origins: Mapping[str, Origin], places: Mapping[str, Place]) -> dict[str, Origin]:
    """Take a reference's sub-folder for its slide, unless it holds the tissue of several patients."""
    patients = _patients_by_slide(
        {name: replace(origin, slide=places[name].subfolder) for name, origin in origins.items()}
    )
    return {
        name: replace(origin, slide=places[name].subfolder)
        if not origin.slide and len(patients.get(places[name].subfolder.casefold(), ())) < 2
        else origin
        for name, origin in origins.items()
    }


def _with_patients_of_slides(origins: Mapping[str, Origin]) -> dict[str, Origin]:
    """Give all of a slide's references the patient that any of them has."""
    patients = _patients_by_slide(origins)
    Problems(
        f"The slide '{slide}' is given to the patients {listed(sorted(names))}. Correct the patient, or give "
        "their slides different names."
        for slide, names in patients.items()
        if len(names) > 1
    ).raise_any()
    return {
        name: replace(origin, patient=min(patients.get(origin.slide.casefold(), [origin.patient])))
        for name, origin in origins.items()
    }


def _patients_by_slide(origins: Mapping[str, Origin]) -> dict[str, set[str]]:
    spelling = one_spelling(origin.patient for origin in origins.values())
    patients: dict[str, set[str]] = {}
    for origin in origins.values():
        if origin.slide and origin.patient:
            patients.setdefault(origin.slide.casefold(), set()).add(spelling[origin.patient])
    return patients
