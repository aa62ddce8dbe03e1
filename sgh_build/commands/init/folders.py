"""What the folders above an image say: its category, its split, and its arm or slide.

An image is given by its POSIX path below the folder of candidates or of references. No file is opened.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse

from sgh_build.base.errors import Problems
from sgh_build.base.files.reading import loose_name
from sgh_build.base.text import counted, did_you_mean, listed
from sgh_build.slides.settings import Split, split_of_folder


@dataclass(frozen=True)
class Place:
    """Where an image lies. What its folders do not say is empty."""

    category: str
    subfolder: str
    """A candidate's arm, or a reference's slide."""
    split: Split | None = None


def place_candidates(
    names: Sequence[str], references: Iterable[str], only_category: str, notes: list[str]
) -> dict[str, Place]:
    """Return each candidate's place, and add what was assumed to `notes`.

    Candidates that lie in no category's folder are all of `only_category`.
    """
    splits = _candidates_split_folders(names)
    if splits:
        pooled = listed(sorted({split[-1] for split in splits}))
        notes.append(f"The candidates in {pooled} were pooled, since only references are split.")
    folders = {
        name: [path[depth] for depth in range(len(path)) if path[: depth + 1] not in splits]
        for name, path in zip(names, map(_folders, names), strict=True)
    }
    if not any(folders.values()):
        return dict.fromkeys(names, Place(only_category, ""))
    Problems(
        f"The candidate {name} lies in no category's sub-folder. Move it into one."
        for name in names
        if not folders[name]
    ).raise_any()
    if _arms_come_first(folders.values(), references):
        notes.append(
            "The candidates' first folders were taken for arms, since the next match the references'."
        )
        folders = {name: [path[1], path[0]] for name, path in folders.items()}
    spellings = _spellings(path[0] for path in folders.values())
    notes += [
        f"The candidates' folders {listed(map(repr, alike))} were taken for one category."
        for alike in spellings.values()
        if len(alike) > 1
    ]
    return {name: Place(spellings[_key(path[0])][0], "".join(path[1:2])) for name, path in folders.items()}


def place_references(names: Sequence[str], categories: Collection[str], notes: list[str]) -> dict[str, Place]:
    """Return each reference's place, and add to `notes` the folders that are not spelt as a category is."""
    known = {_key(category): category for category in categories}
    only = next(iter(categories)) if len(categories) == 1 else ""
    every_folder = {folder for name in names for folder in _folders(name)}
    split_of = {folder: None if _key(folder) in known else split_of_folder(folder) for folder in every_folder}
    splits = {name: next(filter(None, map(split_of.get, _folders(name))), None) for name in names}
    folders = {name: list(filterfalse(split_of.get, _folders(name))) for name in names}
    # The folder above a category's may be a slide's, unless it holds every reference.
    has_one_top = len({path[0] for path in folders.values() if path}) == 1
    places, respelt, unmatched = {}, {}, Counter[str]()
    for name, path in folders.items():
        depth = next((depth for depth, folder in enumerate(path) if _key(folder) in known), None)
        if depth is None:
            category, slide = "" if path else only, path[1:2]
            unmatched["".join(path[:1])] += not category
        else:
            category = respelt[path[depth]] = known[_key(path[depth])]
            slide = path[depth + 1 : depth + 2] or path[has_one_top:depth][-1:]
        places[name] = Place(category, "".join(slide), splits[name])
    if pairs := [f"{folder!r} as {category!r}" for folder, category in respelt.items() if folder != category]:
        notes.append(f"The references' folders were matched to the categories: {listed(pairs)}.")
    notes += _unmatched_notes(+unmatched, set(categories) - {place.category for place in places.values()})
    return places


def label_of(category: str) -> str:
    """Return a folder's name as a label. It gains a capital only if its first word is plain lower case."""
    words = category.replace("_", " ").strip() or category
    first = re.split(r"[\s-]", words)[0]
    return words[0].upper() + words[1:] if first.isalpha() and first.islower() else words


def _folders(name: str) -> tuple[str, ...]:
    return tuple(name.split("/")[:-1])


@lru_cache
def _key(folder: str) -> tuple[str, bool]:
    """Return what a category's spellings share. A last hyphen is a minus sign: HER2- is not HER2."""
    return loose_name(folder), folder.endswith("-")


def _candidates_split_folders(names: Iterable[str]) -> set[tuple[str, ...]]:
    """Return the paths of the folders that name a split.

    A category or an arm may be called `test` or `test2`, so the folders beside one must bear it out.
    """
    children = defaultdict(set)
    for path in set(map(_folders, names)):
        for depth, folder in enumerate(path):
            children[path[:depth]].add(folder)
    return {
        (*parent, folder)
        for parent, siblings in children.items()
        if any(split_of_folder(folder) == "train" for folder in siblings)
        or all(split_of_folder(folder) and not folder[-1].isdigit() for folder in siblings)
        for folder in filter(split_of_folder, siblings)
    }


def _arms_come_first(paths: Iterable[Sequence[str]], references: Iterable[str]) -> bool:
    """Return whether every candidate's second folder is named as the references' first are, and no first."""
    known = {_key(next(filterfalse(split_of_folder, path), "")) for path in set(map(_folders, references))}
    return all(len(path) > 1 and _key(path[0]) not in known and _key(path[1]) in known for path in paths)


def _spellings(folders: Iterable[str]) -> dict[tuple[str, bool], list[str]]:
    """Group the spellings of each name, with the commonest first."""
    groups = defaultdict(list)
    for folder, _ in Counter(sorted(folders)).most_common():
        groups[_key(folder)].append(folder)
    return groups


def _unmatched_notes(unmatched: Mapping[str, int], without_references: Collection[str]) -> list[str]:
    notes = []
    if unmatched:
        folders = [repr(folder) if folder else "no sub-folder" for folder in unmatched]
        hints = (did_you_mean(folder, without_references) for folder in unmatched)
        notes.append(
            f"No category matches {counted(sum(unmatched.values()), 'reference')} in {listed(folders)}."
            f"{next(filter(None, hints), '')} Such references are only searched for copies. If they have a "
            "category, add it to references.csv, or name their folders as the candidates' and start again."
        )
    if without_references:
        notes.append(
            f"There are no references of {listed(map(repr, sorted(without_references)))}, so those finals "
            "cannot be compared with real tissue of their kind."
        )
    return notes
