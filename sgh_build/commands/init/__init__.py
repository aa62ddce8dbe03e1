"""`init`: a project from folders of images."""

import json
import math
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import TypeAdapter, ValidationError

from sgh_build.base.display import Displayable
from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.find_images import COMMON_SUFFIXES
from sgh_build.base.files.reading import AnyPath, nfc, path_from
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted, first_and_rest, listed
from sgh_build.commands.init.folders import label_of, place_candidates, place_references
from sgh_build.commands.init.origins import assign_splits, find_origins
from sgh_build.commands.standalone_images import StandaloneImage, check_scale, open_images
from sgh_build.gates.definition import BUILT_IN_GATES, PACKAGE_GATES
from sgh_build.instruments import MIN_TRAINING_FIELDS
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.study.manifest import same_scale
from sgh_build.study.rule import ALL, MAX_FINALS, Count, yaml_scalar
from sgh_build.study.schemas import manifest_schema

MANIFEST = "study.yaml"
_SCHEMA = "manifest.schema.json"
_FINALS_WANTED = 10
_DATA_SET_FROM = 1000
_FILES_NAMED = 10
_ONE_ARM = "generated"
# A smaller field holds too few nuclei and glands for their features to mean much.
_SMALLEST_FIELD_UM = 100


@dataclass(frozen=True, repr=False)
class InitResult(Displayable):
    """A new project.

    Attributes
    ----------
    manifest : Path
        The manifest that was written.
    counts : dict
        The finals wanted, by category: a number, or "all".
    notes : list of str
        What the author should know or mend.
    """

    manifest: Path
    counts: Mapping[str, Count]
    notes: Sequence[str]

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return the manifest's path, each category's count and each note."""
        counts = [(f"finals in {category}", count) for category, count in self.counts.items()]
        rows = [("manifest", self.manifest), *counts, *(("note", note) for note in self.notes)]
        return [{"field": name, "value": value} for name, value in rows]


def init_project(
    folder: AnyPath,
    references: AnyPath,
    candidates: AnyPath,
    um_per_px: float,
    options: Options | None = None,
    *,
    slides: AnyPath | None = None,
    slide_pattern: str | None = None,
    patient_pattern: str | None = None,
    count: int | str | None = None,
    references_um_per_px: float | None = None,
) -> InitResult:
    """Write a commented manifest and its tables from folders of images, as `sgh-build init` does.

    Parameters
    ----------
    folder : path
        Where the project goes. Nothing in it is replaced.
    references : path
        The folder of real fields, with a sub-folder for each category. A further one names a slide.
        Folders such as `train`, `val` and `test`, at any level, give the split.
    candidates : path
        The folder of synthetic images, with a sub-folder for each category. A further one names an arm.
    um_per_px : float
        The candidates' scale, in micrometres a pixel.
    options : Options, optional
        How to run.
    slides : path, optional
        A table of the references, with the columns `file`, `slide` or `patient` or both, and perhaps
        `um_per_px`.
    slide_pattern : str, optional
        A regular expression that finds the slide in a reference's path.
    patient_pattern : str, optional
        The same for the patient. If no patient is given, TCGA barcodes are looked for.
    count : int or "all", optional
        The finals wanted in each category. With "all", every candidate that passes is taken, as for a data
        set. By default, ten are shared among the categories.
    references_um_per_px : float, optional
        The references' scale, where `slides` gives none. By default it is each file's, or the candidates'.

    Returns
    -------
    InitResult
        The manifest's path, the counts, and notes for the author.

    Raises
    ------
    BadInput
        If the folder holds a project, or a folder of images is missing or cannot be used.
    """
    folder, references, candidates = Path(folder), Path(references), Path(candidates)
    options = options or Options()
    check_scale(um_per_px)
    check_scale(references_um_per_px)
    wanted = None if count is None else _checked_count(count)
    refuse_to_replace(folder, (MANIFEST, "references.csv", "candidates.csv"))
    Problems(
        f"{path}: no such folder. Check the path." for path in (references, candidates) if not path.is_dir()
    ).raise_any()
    _refuse_nested(references, candidates, folder)
    with caching_driver(Project(folder / MANIFEST).cache, options) as driver:
        real, unusable = open_images(driver, references, slides=True)
        made, unreadable = open_images(driver, candidates, hidden=False)
    # A scan in a format that is not read may lie among the fields. It fails a check by name.
    Problems(
        f"{name}: {why} Every reference must be screened against."
        for name, why in unusable.items()
        if not real or name.lower().endswith(COMMON_SUFFIXES)
    ).raise_any()
    if not made:
        raise BadInput(*(f"{name}: {why}" for name, why in unreadable.items()))
    notes = [
        *_file_notes("Left out", unreadable),
        *_file_notes("Not screened against, which fails the check `unscreened-references`", unusable),
    ]
    fields, pool = _named_below(references, real), _named_below(candidates, made)

    placed = place_candidates(list(pool), fields, nfc(candidates.resolve().name), notes)
    size = Counter((image.info.width, image.info.height) for image in made).most_common(1)[0][0]
    usable = {name: image for name, image in pool.items() if _fits(image, size, um_per_px)}
    if odd := len(pool) - len(usable):
        notes.append(
            f"{counted(odd, 'candidate')} of another size or scale than {size[0]}×{size[1]} will be excluded."
        )
    distinct = {(placed[name].category, image.info.pixel_sha256) for name, image in usable.items()}
    available = Counter(category for category, _ in distinct)
    counts = _counts(available, wanted)
    notes += _shortfalls({place.category for place in placed.values()}, available, counts)
    notes += _size_notes(available, wanted)
    path_to = cache(partial(path_from, folder))
    candidate_rows = [
        {
            "id": name,
            "file": _file_from(path_to, pool[name]),
            "arm": place.subfolder or _ONE_ARM,
            "category": place.category,
        }
        for name, place in placed.items()
        if place.category in counts
    ]

    places = place_references(list(fields), counts, notes)
    origins = find_origins(places, Path(slides) if slides else None, slide_pattern, patient_pattern, notes)
    pixels = {name: image.info.pixel_sha256 for name, image in fields.items()}
    splits = assign_splits(places, origins, pixels, notes)
    reference_rows = [
        {
            "id": name,
            "file": _file_from(path_to, image),
            "category": places[name].category,
            "split": splits[name],
            "slide": origins[name].slide,
            "patient": origins[name].patient,
            "um_per_px": origins[name].um_per_px or references_um_per_px or image.info.um_per_px,
        }
        for name, image in fields.items()
    ]
    notes += _gaps_in_references(reference_rows, um_per_px)

    training = Counter(row["category"] for row in reference_rows if row["split"] == "train")
    has_envelope = min(size) * um_per_px >= _SMALLEST_FIELD_UM and all(
        training[name] >= MIN_TRAINING_FIELDS for name in counts
    )
    manifest = write_project(
        folder,
        "study.yaml.j2",
        {
            name: table_bytes(list(rows[0]), rows)
            for name, rows in (("references.csv", reference_rows), ("candidates.csv", candidate_rows))
        },
        name=folder.resolve().name or "study",
        reference_folder=path_from(folder, references),
        size=size,
        um_per_px=um_per_px,
        counts=counts,
        is_data_set=wanted == ALL,
        image_gates=[gate for gate in BUILT_IN_GATES if gate not in PACKAGE_GATES],
        labels={category: label_of(category) for category in counts},
        arms=sorted({row["arm"] for row in candidate_rows}),
        has_envelope=has_envelope,
        least_training=MIN_TRAINING_FIELDS,
    )
    return InitResult(manifest, counts, notes)


def refuse_to_replace(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that already holds any of these files."""
    Problems(
        f"{folder / name}: this already exists, and is never replaced. Choose another folder."
        for name in names
        if (folder / name).exists()
    ).raise_any()


def write_project(folder: Path, template: str, tables: Mapping[str, bytes], **facts: object) -> Path:
    """Write a new project's tables, schema and manifest, and return the manifest's path.

    The manifest comes last, so that a project which has one is whole.
    """
    templates = Environment(
        loader=PackageLoader("sgh_build.commands"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = yaml_scalar
    for name, table in tables.items():
        write_atomic(folder / name, table)
    if not (folder / _SCHEMA).exists():
        write_atomic(folder / _SCHEMA, (json.dumps(manifest_schema(), indent=2) + "\n").encode())
    write_atomic(
        folder / MANIFEST, templates.get_template(template).render(schema_file=_SCHEMA, **facts).encode()
    )
    return folder / MANIFEST


def _refuse_nested(references: Path, candidates: Path, project: Path) -> None:
    """Refuse folders below the references', where each candidate would count as a real copy of itself."""
    for folder, what in ((candidates, "candidates"), (project, "project")):
        if folder.resolve().is_relative_to(references.resolve()):
            raise BadInput(
                f"{folder}: all that lies in {references} counts as real tissue. Keep the {what} outside it."
            )


def _named_below(folder: Path, images: Iterable[StandaloneImage]) -> dict[str, StandaloneImage]:
    """Return the images by their paths below the folder that was given."""
    return {nfc(Path(image.name).relative_to(folder).as_posix()): image for image in images}


def _file_from(path_to: Callable[[Path], str], image: StandaloneImage) -> str:
    """Return an image's path for a table, given the path to any folder. A link keeps its own name."""
    return posixpath.normpath(posixpath.join(path_to(image.file.path.parent), image.file.path.name))


def _file_notes(what: str, problems: Mapping[str, str]) -> list[str]:
    """Return a note for each of the first few files with a problem, and one that counts the others."""
    shown, rest = first_and_rest([f"{name}: {why}" for name, why in problems.items()], _FILES_NAMED)
    return [f"{what}: {line}" for line in (*shown, rest) if line]


def _fits(image: StandaloneImage, size: tuple[int, int], um_per_px: float) -> bool:
    return (image.info.width, image.info.height) == size and same_scale(
        image.info.um_per_px or um_per_px, um_per_px
    )


def _checked_count(count: int | str) -> Count:
    try:
        return TypeAdapter[Count](Count).validate_python(count)
    except ValidationError as error:
        raise BadInput(
            f"`count` is {count!r}. Ask for at least one final in each category, and at most {MAX_FINALS:,}, "
            "or for `all`."
        ) from error


def _counts(available: Mapping[str, int], count: Count | None) -> dict[str, Count]:
    """Share ten finals among the categories, but take no more than half of any, to leave room for swaps."""
    if not available:
        raise BadInput("The candidates' files state another scale than --um-per-px. Check which is right.")
    each, spare = divmod(_FINALS_WANTED, len(available))
    return {
        name: count or max(1, min(each + (place < spare), math.ceil(available[name] / 2)))
        for place, name in enumerate(sorted(available))
    }


def _shortfalls(
    categories: Iterable[str], available: Mapping[str, int], counts: Mapping[str, Count]
) -> Iterator[str]:
    for name in sorted(categories):
        if name not in counts:
            yield f"The category {name!r} was left out, since none of its candidates has that size and scale."
        elif (count := counts[name]) != ALL and available[name] < count:
            yield (
                f"--count asks for {count:,} finals of {name!r}, which has only "
                f"{counted(available[name], 'usable candidate')}. The build will fail until you add "
                f"candidates, or lower its `count` in {MANIFEST}."
            )


def _size_notes(available: Counter[str], count: Count | None) -> Iterator[str]:
    if count is None:
        if available.total() >= _DATA_SET_FROM:
            yield "To ship every candidate that passes, as a data set, give each category `count: all`."
    elif (most := available.total() if count == ALL else count * len(available)) > MAX_FINALS:
        yield (
            f"This could take {most:,} finals, and a study may have {MAX_FINALS:,}. The build will be "
            f"refused until the counts in {MANIFEST}, or a filter that needs no screen, leave no more."
        )


def _gaps_in_references(rows: Sequence[Mapping[str, object]], um_per_px: float) -> Iterator[str]:
    for split, kind in (("train", "training"), ("heldout", "held-out")):
        having = {row["category"] for row in rows if row["split"] == split}
        if lacking := {repr(row["category"]) for row in rows if row["category"] not in (*having, "")}:
            yield (
                f"There are no {kind} references of {listed(sorted(lacking))}. Add some, or change `split` "
                "in references.csv."
            )
    if assumed := sum(row["um_per_px"] is None for row in rows):
        yield (
            f"The scale of {counted(assumed, 'reference')} is not stated, and was assumed to be the "
            f"candidates' {um_per_px:g} µm/px. If it is another, fill in `um_per_px` in references.csv, or "
            "start again with --references-um-per-px."
        )
