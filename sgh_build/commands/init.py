"""`init`: a project from folders of images."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from sgh_build.base.display import Displayable
from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.find_images import COMMON_SUFFIXES
from sgh_build.base.files.reading import AnyPath, nfc, relative_path
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.tables import read_table
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted
from sgh_build.commands.standalone_images import StandaloneImage, check_scale, open_images
from sgh_build.instruments import MIN_TRAINING_FIELDS
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.slides.settings import split_by_patient
from sgh_build.study.manifest import same_scale
from sgh_build.study.rule import yaml_scalar
from sgh_build.study.schemas import manifest_schema

MANIFEST = "study.yaml"
_SCHEMA = "manifest.schema.json"
_FINALS_WANTED = 10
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
    counts : dict of str to int
        The finals wanted, by category.
    notes : list of str
        What the author should know or mend.
    """

    manifest: Path
    counts: Mapping[str, int]
    notes: Sequence[str]

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return the manifest's path, each category's count and each note."""
        counts = [(f"finals in {category}", count) for category, count in self.counts.items()]
        rows = [("manifest", self.manifest), *counts, *(("note", note) for note in self.notes)]
        return [{"field": name, "value": value} for name, value in rows]


@dataclass(frozen=True)
class _FoundImage:
    image: StandaloneImage
    name: str
    """Its path below the folder that was given."""

    @property
    def folders(self) -> list[str]:
        return self.name.split("/")[:-1]


def init_project(
    folder: AnyPath,
    references: AnyPath,
    candidates: AnyPath,
    um_per_px: float,
    options: Options | None = None,
    *,
    slides: AnyPath | None = None,
    slide_pattern: str | None = None,
    count: int | None = None,
    references_um_per_px: float | None = None,
) -> InitResult:
    """Write a commented manifest and its tables from folders of images, as `sgh-build init` does.

    Parameters
    ----------
    folder : path
        Where the project goes. Nothing in it is replaced.
    references : path
        The folder of real fields, with a sub-folder for each category. A further one names a slide.
    candidates : path
        The folder of synthetic images, with a sub-folder for each category. A further one names an arm.
    um_per_px : float
        The candidates' scale, in micrometres a pixel.
    options : Options, optional
        How to run.
    slides : path, optional
        A table that gives each reference's slide, with the columns `file`, `slide` and perhaps `um_per_px`.
    slide_pattern : str, optional
        A regular expression that finds the slide in a reference's path.
    count : int, optional
        The finals wanted in each category. By default, ten are shared among them.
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
    refuse_to_replace(folder, (MANIFEST, "references.csv", "candidates.csv"))
    Problems(
        f"{path}: no such folder. Check the path." for path in (references, candidates) if not path.is_dir()
    ).raise_any()
    _refuse_nested(references, candidates, folder)
    with caching_driver(Project(folder / MANIFEST).cache, options) as driver:
        real, unusable = open_images(driver, references)
        made, unreadable = open_images(driver, candidates, hidden=False)
    # A slide may rightly lie among the fields. It stays out of the table, and fails a check by name.
    Problems(
        f"{name}: {why} Every reference must be screened against."
        for name, why in unusable.items()
        if not real or name.lower().endswith(COMMON_SUFFIXES)
    ).raise_any()
    if not made:
        raise BadInput(*(f"{name}: {why}" for name, why in unreadable.items()))
    fields, pool = _named_below(references, real), _named_below(candidates, made)
    categories = _categories(pool, candidates)
    size = Counter((image.info.width, image.info.height) for image in made).most_common(1)[0][0]
    usable = [found for found in pool if _fits(found.image, size, um_per_px)]
    counts = _counts(usable, categories, count)
    reference_rows = _reference_rows(
        folder,
        fields,
        _reference_categories(fields, counts),
        _slides(fields, Path(slides) if slides else None, slide_pattern, references_um_per_px),
    )
    candidate_rows = [
        {
            "id": found.name,
            "file": _path_from(folder, found),
            "arm": _arm(found),
            "category": categories[found.name],
        }
        for found in pool
        if categories[found.name] in counts
    ]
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
        reference_folder=Path(os.path.relpath(references.resolve(), folder.resolve())).as_posix(),
        size=size,
        um_per_px=um_per_px,
        counts=counts,
        arms=sorted({row["arm"] for row in candidate_rows}),
        has_envelope=has_envelope,
        least_training=MIN_TRAINING_FIELDS,
    )
    notes = [f"Left out: {name}: {why}" for name, why in unreadable.items()]
    notes += [
        f"Not screened against, which fails the check `unscreened-references`: {name}: {why}"
        for name, why in unusable.items()
    ]
    if odd := len(pool) - len(usable):
        notes.append(
            f"{counted(odd, 'candidate')} of another size or scale than {size[0]}×{size[1]} will be excluded."
        )
    if assumed := sum(row["um_per_px"] is None for row in reference_rows):
        notes.append(
            f"The scale of {counted(assumed, 'reference')} is not stated, and was assumed to be the "
            f"candidates' {um_per_px:g} µm/px. If it is another, fill in `um_per_px` in references.csv, or "
            "start again with --references-um-per-px."
        )
    if not all(row["slide"] for row in reference_rows):
        notes.append(
            "Without slides, fields were held out one by one, so a patient may be in both splits. Fill in "
            "`slide` and `split` in references.csv, or start again with --slides or --slide-pattern."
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


def _named_below(folder: Path, images: Sequence[StandaloneImage]) -> list[_FoundImage]:
    return [_FoundImage(image, nfc(Path(image.name).relative_to(folder).as_posix())) for image in images]


def _path_from(folder: Path, found: _FoundImage) -> str:
    return Path(
        os.path.relpath(found.image.file.path.parent.resolve(), folder.resolve()),
        found.image.file.path.name,
    ).as_posix()


def _arm(found: _FoundImage) -> str:
    return found.folders[1] if len(found.folders) > 1 else _ONE_ARM


def _fits(image: StandaloneImage, size: tuple[int, int], um_per_px: float) -> bool:
    return (image.info.width, image.info.height) == size and same_scale(
        image.info.um_per_px or um_per_px, um_per_px
    )


def _categories(pool: Sequence[_FoundImage], folder: Path) -> dict[str, str]:
    """Return each image's category. A folder without sub-folders is one category."""
    if any(found.folders for found in pool):
        Problems(
            f"{found.image.name}: move it into its category's sub-folder."
            for found in pool
            if not found.folders
        ).raise_any()
    return {found.name: found.folders[0] if found.folders else folder.resolve().name for found in pool}


def _counts(
    usable: Sequence[_FoundImage], categories: Mapping[str, str], count: int | None
) -> dict[str, int]:
    """Share ten finals among the categories, but take no more than half of any, to leave room for swaps."""
    have = Counter(
        category
        for category, _ in {(categories[found.name], found.image.info.pixel_sha256) for found in usable}
    )
    if not have:
        raise BadInput("The candidates' files state another scale than --um-per-px. Check which is right.")
    each, spare = divmod(_FINALS_WANTED, len(have))
    return {
        name: count or max(1, min(each + (place < spare), math.ceil(have[name] / 2)))
        for place, name in enumerate(sorted(have))
    }


def _reference_categories(fields: Sequence[_FoundImage], categories: Mapping[str, int]) -> dict[str, str]:
    """Return each reference's category. It is blank, for screening only, where no candidate has it."""
    known = {name.casefold(): name for name in categories}
    only = next(iter(categories)) if len(categories) == 1 else ""
    return {
        found.name: known.get(found.folders[0].casefold(), "") if found.folders else only for found in fields
    }


def _slides(
    fields: Sequence[_FoundImage], table: Path | None, pattern: str | None, um_per_px: float | None
) -> dict[str, tuple[str, object]]:
    """Return each field's slide and scale, as far as they are known."""
    from_table = _listed_slides(fields, table) if table else {}
    try:
        finder = re.compile(pattern) if pattern else None
    except re.error as error:
        raise BadInput(f"--slide-pattern is no regular expression: {error}.") from error
    problems, slides = Problems(), {}
    for found in fields:
        slide, scale = from_table.get(found.name, ("", None))
        if finder and (match := finder.search(found.name)):
            slide = slide or match[min(1, finder.groups)]
        if not slide and (table or finder):
            problems.append(
                f"{found.image.name}: its slide is not given. Add it to the table, or widen the pattern."
            )
        slides[found.name] = (
            slide or "".join(found.folders[1:2]),
            scale or um_per_px or found.image.info.um_per_px,
        )
    problems.raise_any()
    return slides


def _listed_slides(fields: Sequence[_FoundImage], path: Path) -> dict[str, tuple[str, object]]:
    """Return the slide and scale that a table gives for each field.

    A row is a field's if one path ends with the other, so a table may list bare names or longer paths.
    """
    table = read_table(path, required=["file", "slide"], known=["um_per_px"])
    scales = table.numbers("um_per_px") if "um_per_px" in table.columns else [None] * len(table.rows)
    by_name: dict[str, list[tuple[str, tuple[str, object]]]] = {}
    for row, scale in zip(table.rows, scales, strict=True):
        listed = relative_path(row["file"])
        by_name.setdefault(listed.rpartition("/")[2], []).append((f"/{listed}", (row["slide"], scale)))
    from_table = {}
    for found in fields:
        own = f"/{found.name}"
        matching = {
            facts
            for listed, facts in by_name.get(own.rpartition("/")[2], ())
            if own.endswith(listed) or listed.endswith(own)
        }
        if len(matching) > 1:
            raise BadInput(
                f"{path}: several rows could be {found.name}. Give each file with its category's folder."
            )
        if matching:
            from_table[found.name] = matching.pop()
    return from_table


def _reference_rows(
    folder: Path,
    fields: Sequence[_FoundImage],
    categories: Mapping[str, str],
    slides: Mapping[str, tuple[str, object]],
) -> list[dict[str, object]]:
    units = {
        found.name: slides[found.name][0].casefold() or found.image.info.pixel_sha256 for found in fields
    }
    splits = split_by_patient(
        [(units[found.name], categories[found.name]) for found in fields if categories[found.name]]
    )
    return [
        {
            "id": found.name,
            "file": _path_from(folder, found),
            "category": categories[found.name],
            "split": splits.get(units[found.name], "train"),
            "slide": slides[found.name][0],
            "um_per_px": slides[found.name][1],
        }
        for found in fields
    ]
