"""Whether the package can have the shape that the manifest asks for. `build` tells, before anyone signs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain

from sgh_build.base.errors import Problems
from sgh_build.base.files.find_images import COMMON_SUFFIXES
from sgh_build.base.text import counted, did_you_mean, first_and_rest, listed
from sgh_build.parts.declaration import PairwisePart
from sgh_build.study import catalog
from sgh_build.study.loading import Study
from sgh_build.study.manifest import (
    CAPTION_COLUMN,
    CATEGORY_FIELD,
    LABEL_MAP,
    MAX_CAPTION,
    ColumnSource,
    column_sources,
)
from sgh_build.study.records.build_folder import CARD_DRAFT
from sgh_build.study.records.image_review import ImageReview
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.step_results import GeneratedImage
from sgh_build.study.shipping import MAX_IMAGES, contents_of
from sgh_build.study.shipping.card.page import card_files
from sgh_build.study.shipping.files import MAX_CONTENTS_BYTES, built_files, shipment_of, zip_size
from sgh_build.study.shipping.names import (
    CONTENTS,
    category_problems,
    column_cells,
    name_problems,
    numbers,
    widened,
)

_MEGABYTE = 10**6
_PROBLEMS_SHOWN = 5


def check_shape(study: Study) -> None:
    """Raise `BadInput` if the package's names are unsafe, or its columns or masks have no source."""
    shown, rest = first_and_rest(list(dict.fromkeys(_name_problems(study))), _PROBLEMS_SHOWN)
    problems = [
        *(f"package: {problem}" for problem in shown),
        *_source_problems(study),
        *_caption_problems(study),
    ]
    Problems(
        [*(f"{study.project.manifest}: {problem}" for problem in problems), *filter(None, [rest])]
    ).raise_any()


def size_faults(lock: Lock, sizes: Mapping[str, int], review: ImageReview | None = None) -> list[str]:
    """Return a sentence for each limit on size that a lock's package breaks.

    `sizes` gives the bytes of the build's images and masks, by their paths in the build folder. A card grows
    by the `review` of the images.
    """
    if len(lock.finals) > MAX_IMAGES:
        return []
    contents, faults = contents_of(lock, review), []
    shipment, limit = shipment_of(contents), lock.manifest.package.max_megabytes
    if len(shipment.texts[contents.folder + CONTENTS]) > MAX_CONTENTS_BYTES:
        faults.append(
            f"The package's {CONTENTS} would pass {MAX_CONTENTS_BYTES:,} bytes. Pass fewer or shorter "
            "columns on in `package.columns`."
        )
    in_zip = {name: len(data) for name, data in shipment.texts.items() if name not in shipment.beside}
    size = zip_size(in_zip | {name: sizes[built.file] for name, built in built_files(lock).items()})
    if limit and size > (most := round(limit * _MEGABYTE)):
        faults.append(
            f"The zip would have {size:,} bytes, and `package.max_megabytes` allows {most:,}. Ship fewer "
            "images or masks, or raise the limit."
        )
    return faults


def card_draft(lock: Lock) -> dict[str, bytes]:
    """Return the files of the card as it reads before any signature, if the lock gives a package with one."""
    if lock.card is None or lock.faults or len(lock.finals) > MAX_IMAGES:
        return {}
    return {
        CARD_DRAFT + name: data for name, data in card_files(contents_of(lock), links_images=False).items()
    }


def mask_notices(study: Study, lock: Lock) -> list[str]:
    """Return a sentence for each kind of mask that finals have and that stays behind, or that they lack."""
    masks, finals = lock.manifest.package.masks, counted(len(lock.finals), "final")
    if masks == {}:
        return []
    at_hand: Counter[str] = Counter()
    for final in lock.finals:
        made = (
            lock.steps.get(f"candidate {final.id}: {final.recipe.generator.name}") if final.recipe else None
        )
        names = [name for name, cell in final.fields.items() if cell.lower().endswith(COMMON_SUFFIXES)]
        if study.candidates[final.id].label_map or (isinstance(made, GeneratedImage) and made.label_map):
            names.append(LABEL_MAP)
        at_hand.update(names)
    notices = [
        f"The mask {name} is missing for {missing:,} of {finals}, which will ship without it."
        for name in masks or ()
        if (missing := sum(name not in final.masks for final in lock.finals))
    ]
    if left := [name for name in at_hand if name not in (masks or ())]:
        advice = (
            "A blind package holds no masks."
            if lock.manifest.package.is_blind
            else f'To ship them, add `{left[0]}: "masks/{{n:03}}.png"` under `package.masks`.'
        )
        files = listed(f"{name} ({at_hand[name]:,} of {finals})" for name in left)
        if_meant = " If they are to stay behind, set `package.masks` to {}." if masks is None else ""
        notices.append(f"These files will not ship: {files}. {advice}{if_meant}")
    return notices


def _name_problems(study: Study) -> Iterator[str]:
    manifest, package, rule = study.manifest, study.manifest.package, study.manifest.rule
    patterns = [package.names, *(package.masks or {}).values()]
    if any(CATEGORY_FIELD in pattern for pattern in patterns) and (
        unusable := list(category_problems(manifest.categories))
    ):
        yield from unusable
        return
    members = Counter(row.category for row in study.candidates.values())
    categories = [name for name in rule.counts for _ in range(rule.most_finals(name, members[name]))]
    numbered = list(zip(numbers(package.names, package.numbering, categories), categories, strict=True))
    largest = max((n for n, _ in numbered), default=0)
    patterns = [widened(pattern, largest) for pattern in patterns]
    images, *masks = ([pattern.format(n=n, category=name) for n, name in numbered] for pattern in patterns)
    yield from name_problems([package.table, *images, *chain(*masks)])
    keys = [column for column in ("file", "name", "id") if column in package.columns.values()]
    if len({column_cells(name)[keys[0]] for name in images}) < len(set(images)):
        yield (
            f"images in different folders would have the same `{keys[0]}`, so the table could not tell them "
            "apart. Add a column that holds `file`, or set `numbering: running`."
        )


def _caption_problems(study: Study) -> Iterator[str]:
    package = study.manifest.package
    if package.card is None or package.is_blind:
        return
    for name in package.card.captions:
        if name not in study.candidates:
            hint = did_you_mean(name, study.candidates)
            yield f"package.card.captions: no candidate has the id '{name}'.{hint}"
    rows = study.candidates.values()
    if long := [row.id for row in rows if len(row.fields.get(CAPTION_COLUMN, "")) > MAX_CAPTION]:
        yield f"the `{CAPTION_COLUMN}` of {listed(long)} has over {MAX_CAPTION:,} characters. Shorten it."


def _source_problems(study: Study) -> Iterator[str]:
    own = {name for row in study.candidates.values() for name in row.fields}
    for name in study.manifest.package.masks or ():
        if name != LABEL_MAP and name not in own:
            yield (
                f"package.masks: '{name}' is neither `{LABEL_MAP}` nor a column of your own in the "
                f"candidates' tables.{did_you_mean(name, [LABEL_MAP, *own])}"
            )
    for header, source in column_sources(study.manifest.package.columns).items():
        if problem := _source_problem(source, own):
            yield f"package.columns.{header}: {problem}"


def _source_problem(source: ColumnSource, own: set[str]) -> str | None:
    if source.column and source.column not in own:
        return (
            f"'{source.column}' is no column of your own in the candidates' tables. Those that sgh-build "
            f"reads, such as `id`, `arm` and `donors`, never ship.{did_you_mean(source.column, own)}"
        )
    if not source.metric:
        return None
    if source.metric in own:
        return (
            f"'{source.metric}' is declared in a table, and not measured. Use `column` in place of `metric`."
        )
    found = catalog.find_metric(source.metric)
    if found is None or isinstance(found[0], PairwisePart):
        others = (name for name in catalog.metric_names() if name != source.metric)
        return f"'{source.metric}' is no metric of one image.{did_you_mean(source.metric, others)}"
    return None
