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

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.find_images import COMMON_SUFFIXES
from sgh_build.base.files.reading import nfc, relative_path
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.tables import read_table
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted
from sgh_build.commands.standalone_images import StandaloneImage, check_scale, open_images
from sgh_build.instruments import MIN_TRAINING_FIELDS
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.slides.settings import split_by_slide
from sgh_build.study.manifest import same_scale
from sgh_build.study.rule import yaml_scalar
from sgh_build.study.schemas import manifest_schema

MANIFEST = "study.yaml"
_SCHEMA = "manifest.schema.json"


def refuse_to_replace(folder: Path, names: Iterable[str]) -> None:
    Problems(
        f"{folder / name}: this already exists, and is never replaced. Choose another folder."
        for name in names
        if (folder / name).exists()
    ).raise_any()


def write_project(folder: Path, template: str, tables: Mapping[str, bytes], **facts: object) -> Path:
    """The manifest comes last, so that a project which has one is whole."""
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


_FINALS_WANTED = 10
_ONE_ARM = "generated"
# A smaller field holds too few nuclei and glands for their features to mean much.
_SMALLEST_FIELD_UM = 100


@dataclass(frozen=True)
class InitResult:
    manifest: Path
    counts: Mapping[str, int]
    """The finals wanted, by category."""
    notes: Sequence[str]
    """What the author should know or mend."""


@dataclass(frozen=True)
class _FoundImage:
    loose: StandaloneImage
    name: str
    """Its path below the folder that was given."""

    @property
    def folders(self) -> list[str]:
        return self.name.split("/")[:-1]


def init_project(
    folder: Path | str,
    references: Path | str,
    candidates: Path | str,
    um_per_px: float,
    options: Options | None = None,
    *,
    slides: Path | None = None,
    slide_pattern: str | None = None,
    count: int | None = None,
    references_um_per_px: float | None = None,
) -> InitResult:
    """Write a commented manifest and its tables. Both folders hold a sub-folder for each category.

    A further sub-folder names a reference's slide or a candidate's arm. Slides can also come from `slides`,
    a table with `file` and `slide` (and `um_per_px`), or from what `slide_pattern` matches in a file's path.
    A reference's scale is the table's, or `references_um_per_px`, or its file's, or else the candidates'.
    """
    folder, options = Path(folder), options or Options()
    check_scale(um_per_px)
    check_scale(references_um_per_px)
    refuse_to_replace(folder, (MANIFEST, "references.csv", "candidates.csv"))
    Problems(
        f"{it}: no such folder. Check the path." for it in (references, candidates) if not Path(it).is_dir()
    ).raise_any()
    _refuse_nested(Path(references), Path(candidates), folder)
    with caching_driver(Project(folder / MANIFEST).cache, options) as driver:
        real, unusable = open_images(driver, [references])
        made, unreadable = open_images(driver, [candidates], hidden=False)
    # A slide may rightly lie among the fields. It stays out of the table, and fails a check by name.
    Problems(
        f"{name}: {why} Every reference must be screened against."
        for name, why in unusable.items()
        if not real or name.lower().endswith(COMMON_SUFFIXES)
    ).raise_any()
    if not made:
        raise BadInput(*(f"{name}: {why}" for name, why in unreadable.items()))
    fields, pool = _below(references, real), _below(candidates, made)
    categories = _categories(pool, Path(candidates))
    size = Counter((it.seen.width, it.seen.height) for it in made).most_common(1)[0][0]
    usable = [it for it in pool if _fits(it.loose, size, um_per_px)]
    counts = _counts(usable, categories, count)
    reference_rows = _reference_rows(
        folder,
        fields,
        _reference_categories(fields, counts),
        _slides(fields, slides, slide_pattern, references_um_per_px),
    )
    candidate_rows = [
        {"id": it.name, "file": _from(folder, it), "arm": _arm(it), "category": categories[it.name]}
        for it in pool
        if categories[it.name] in counts
    ]
    training = Counter(row["category"] for row in reference_rows if row["split"] == "train")
    has_envelope = min(size) * um_per_px >= _SMALLEST_FIELD_UM and all(
        training[it] >= MIN_TRAINING_FIELDS for it in counts
    )
    manifest = write_project(
        folder,
        "study.yaml.j2",
        {
            name: table_bytes(list(rows[0]), rows)
            for name, rows in (("references.csv", reference_rows), ("candidates.csv", candidate_rows))
        },
        name=folder.resolve().name or "study",
        reference_folder=Path(os.path.relpath(Path(references).resolve(), folder.resolve())).as_posix(),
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


def _refuse_nested(references: Path, candidates: Path, project: Path) -> None:
    """All below the references' folder counts as real, so each candidate there would be a copy of itself."""
    for folder, what in ((candidates, "candidates"), (project, "project")):
        if folder.resolve().is_relative_to(references.resolve()):
            raise BadInput(
                f"{folder}: all that lies in {references} counts as real tissue. Keep the {what} outside it."
            )


def _below(folder: Path | str, images: Sequence[StandaloneImage]) -> list[_FoundImage]:
    return [_FoundImage(it, nfc(Path(it.name).relative_to(folder).as_posix())) for it in images]


def _from(folder: Path, found: _FoundImage) -> str:
    return Path(
        os.path.relpath(found.loose.image.path.parent.resolve(), folder.resolve()),
        found.loose.image.path.name,
    ).as_posix()


def _arm(found: _FoundImage) -> str:
    return found.folders[1] if len(found.folders) > 1 else _ONE_ARM


def _fits(loose: StandaloneImage, size: tuple[int, int], um_per_px: float) -> bool:
    return (loose.seen.width, loose.seen.height) == size and same_scale(
        loose.seen.um_per_px or um_per_px, um_per_px
    )


def _categories(pool: Sequence[_FoundImage], folder: Path) -> dict[str, str]:
    """By image. A folder without sub-folders is one category."""
    if any(it.folders for it in pool):
        Problems(
            f"{it.loose.name}: move it into its category's sub-folder." for it in pool if not it.folders
        ).raise_any()
    return {it.name: it.folders[0] if it.folders else folder.resolve().name for it in pool}


def _counts(
    usable: Sequence[_FoundImage], categories: Mapping[str, str], count: int | None
) -> dict[str, int]:
    """Ten finals shared among the categories, but no more than half of any, which leaves room to swap."""
    have = Counter(
        category for category, _ in {(categories[it.name], it.loose.seen.pixel_sha256) for it in usable}
    )
    if not have:
        raise BadInput("The candidates' files state another scale than --um-per-px. Check which is right.")
    each, spare = divmod(_FINALS_WANTED, len(have))
    return {
        name: count or max(1, min(each + (place < spare), math.ceil(have[name] / 2)))
        for place, name in enumerate(sorted(have))
    }


def _reference_categories(fields: Sequence[_FoundImage], categories: Mapping[str, int]) -> dict[str, str]:
    """A reference of no category of the candidates' is only screened against."""
    known = {name.casefold(): name for name in categories}
    only = next(iter(categories)) if len(categories) == 1 else ""
    return {it.name: known.get(it.folders[0].casefold(), "") if it.folders else only for it in fields}


def _slides(
    fields: Sequence[_FoundImage], table: Path | None, pattern: str | None, um_per_px: float | None
) -> dict[str, tuple[str, object]]:
    """Each field's slide and scale, as far as they are known."""
    told = _listed_slides(fields, table) if table else {}
    try:
        finder = re.compile(pattern) if pattern else None
    except re.error as error:
        raise BadInput(f"--slide-pattern is no regular expression: {error}.") from error
    problems, slides = Problems(), {}
    for it in fields:
        slide, scale = told.get(it.name, ("", None))
        if finder and (match := finder.search(it.name)):
            slide = slide or match[min(1, finder.groups)]
        if not slide and (table or finder):
            problems.append(
                f"{it.loose.name}: its slide is not given. Add it to the table, or widen the pattern."
            )
        slides[it.name] = (slide or "".join(it.folders[1:2]), scale or um_per_px or it.loose.seen.um_per_px)
    problems.raise_any()
    return slides


def _listed_slides(fields: Sequence[_FoundImage], path: Path) -> dict[str, tuple[str, object]]:
    """A row is a field's if one path ends with the other, so a table may list bare names or longer paths."""
    table = read_table(path, required=["file", "slide"], known=["um_per_px"])
    scales = table.numbers("um_per_px") if "um_per_px" in table.columns else [None] * len(table.rows)
    by_name: dict[str, list[tuple[str, tuple[str, object]]]] = {}
    for row, scale in zip(table.rows, scales, strict=True):
        listed = relative_path(row["file"])
        by_name.setdefault(listed.rpartition("/")[2], []).append((f"/{listed}", (row["slide"], scale)))
    told = {}
    for it in fields:
        own = f"/{it.name}"
        found = {
            facts
            for listed, facts in by_name.get(own.rpartition("/")[2], ())
            if own.endswith(listed) or listed.endswith(own)
        }
        if len(found) > 1:
            raise BadInput(
                f"{path}: several rows could be {it.name}. Give each file with its category's folder."
            )
        if found:
            told[it.name] = found.pop()
    return told


def _reference_rows(
    folder: Path,
    fields: Sequence[_FoundImage],
    categories: Mapping[str, str],
    slides: Mapping[str, tuple[str, object]],
) -> list[dict[str, object]]:
    units = {it.name: slides[it.name][0].casefold() or it.loose.seen.pixel_sha256 for it in fields}
    splits = split_by_slide([(units[it.name], categories[it.name]) for it in fields if categories[it.name]])
    return [
        {
            "id": it.name,
            "file": _from(folder, it),
            "category": categories[it.name],
            "split": splits.get(units[it.name], "train"),
            "slide": slides[it.name][0],
            "um_per_px": slides[it.name][1],
        }
        for it in fields
    ]
