"""Reading a manifest, merging it with those that it extends, and checking that its parts name one another."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import locate, relative_path
from sgh_build.base.files.validation import Keys, key_path, validate
from sgh_build.base.files.yaml import YamlDocument, read_yaml
from sgh_build.base.text import did_you_mean
from sgh_build.study.manifest import Manifest
from sgh_build.study.rule import placeholder_problem

_MAX_LAYERS = 16
_APPENDED = (("rejects",), ("swaps",), ("removals",))
# Naming a screen asks for it, so a key without a value removes one only if it was inherited.
_BARE_KEYS_COUNT = (("screens",),)
# Someone who writes null for a gate believes it gone, so a null that removes nothing is an error.
_BARE_KEYS_REFUSED = (("gates",),)
# The funnel and the list of skips use these words for themselves.
_RESERVED = {"filters": "pool", "constraints": "reject"}

Fetch: TypeAlias = Callable[[Path], Path]
"""Gives the file to read in place of a project's own, such as its copy at a git revision."""


def same_path(path: Path) -> Path:
    """Return the path unchanged: the `Fetch` that reads a project's own files."""
    return path


@dataclass(frozen=True)
class _MergedNode:
    """A YAML value, with the document and the keys at which it was written."""

    value: "dict[str, _MergedNode] | list[_MergedNode] | str | None"
    document: YamlDocument
    folder: str
    """The document's folder, relative to the top manifest's."""
    keys: tuple[str | int, ...]


@dataclass(frozen=True)
class MergedManifest:
    """A manifest's YAML merged with that of the manifests it extends, before validation."""

    _root: _MergedNode
    extended: tuple[Path, ...]
    """The manifests that this one builds on, nearest first."""
    removed_categories: frozenset[str]
    removed_arms: frozenset[str]

    @property
    def data(self) -> Any:
        return _plain(self._root)

    def where(self, keys: Keys) -> str:
        """Return the file and line at which `keys` were written, for a message."""
        node = self._deepest(keys)
        return node.document.where(node.keys)

    def rebase(self, keys: Keys, written: str) -> str:
        """Return a path that was written at `keys`, made relative to the top manifest."""
        return join(self._deepest(keys).folder, written)

    def _deepest(self, keys: Keys) -> _MergedNode:
        node = self._root
        for key in keys:
            if isinstance(node.value, dict) and key in node.value:
                node = node.value[str(key)]
            elif isinstance(node.value, list) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
            else:
                break
        return node


@dataclass(frozen=True)
class ManifestFile:
    """A valid manifest, whose tables are named relative to `path`."""

    path: Path
    manifest: Manifest
    layers: MergedManifest

    def where(self, *keys: str | int) -> str:
        return self.layers.where(keys)


def read_manifest(path: Path, fetch: Fetch = same_path, *, needs_candidates: bool = True) -> ManifestFile:
    """Read a manifest with those that it extends, and check it. Raises `BadInput` with every problem."""
    layers = _read_layers(path, fetch)
    if str(layers.data.get("schema")).startswith("sgh-build/protocol"):
        raise BadInput(f"{path}: this is a protocol, not a manifest. Run: sgh-build protocol {path}")
    manifest = validate(Manifest, layers.data, layers.where)
    faults = [*_broken_links(manifest), *(_no_candidates(manifest) if needs_candidates else ())]
    if fetch is same_path:  # An earlier revision can no longer be mended, and must still open.
        faults += _placeholders(layers.data)
    if problems := [f"{layers.where(keys)}: {problem}" for keys, problem in faults]:
        raise BadInput(*problems)
    paths: dict[str, object] = {
        key: layers.rebase([key], written)
        for key in ("references", "pairs", "protocol")
        if (written := getattr(manifest, key)) is not None
    }
    for key in ("candidates", "reference_folders"):
        paths[key] = [layers.rebase([key], written) for written in getattr(manifest, key)]
    return ManifestFile(path, manifest.model_copy(update=paths), layers)


def unknown_name_message(kind: str, name: str, known: Collection[str]) -> str:
    """Return the message for an unknown name, with the nearest known one or a list of them."""
    listing = f" Use one of: {', '.join(known)}." if 0 < len(known) <= 12 else ""
    return f"there is no {kind} '{name}'.{did_you_mean(name, list(known)) or listing}"


def join(folder: str, written: str) -> str:
    """Return a path that a user wrote in `folder`, joined to that folder and normalised."""
    return posixpath.normpath(posixpath.join(folder, relative_path(written)))


def _read_layers(manifest: Path, fetch: Fetch) -> MergedManifest:
    paths, chain = zip(*_chain(manifest, fetch), strict=True)
    merged = None
    for layer in reversed(chain):
        merged = _merge(merged, layer)
    assert merged is not None

    def removed(section: str) -> frozenset[str]:
        return frozenset(name for layer in chain for name in _names(layer, section)) - _names(merged, section)

    return MergedManifest(merged, paths[1:], removed("categories"), removed("arms"))


def _chain(manifest: Path, fetch: Fetch) -> Iterator[tuple[Path, _MergedNode]]:
    """Yield the manifest, then the one that it extends, and so on."""
    name, path, named_at = manifest.name, manifest, ""
    seen: list[str] = []
    while True:
        if (identity := os.path.realpath(path)) in seen:
            raise BadInput(f"{named_at}`extends` leads back to {path}. Break the circle.")
        if len(seen) == _MAX_LAYERS:
            raise BadInput(f"{named_at}more than {_MAX_LAYERS} manifests extend one another. Merge some.")
        seen.append(identity)
        if named_at and not fetch(path).exists():
            raise BadInput(f"{named_at}`extends` names {path}, which does not exist.")
        document = read_yaml(fetch(path))
        if not isinstance(document.data, dict):
            raise BadInput(f"{path}: this is no manifest. One begins with `schema: sgh-build/1`.")
        own = {key: value for key, value in document.data.items() if key != "extends"}
        yield path, _node(own, document, posixpath.dirname(name), ())
        parent = document.data.get("extends")
        if parent is None:
            return
        named_at = f"{document.where(['extends'])}: "
        if not isinstance(parent, str):
            raise BadInput(f"{named_at}`extends` takes one file name.")
        name = join(posixpath.dirname(name), parent)
        path = locate(manifest.parent, name)


def _node(data: Any, document: YamlDocument, folder: str, keys: tuple[str | int, ...]) -> _MergedNode:
    if isinstance(data, dict):
        data = {key: _node(value, document, folder, (*keys, key)) for key, value in data.items()}
    elif isinstance(data, list):
        data = [_node(value, document, folder, (*keys, index)) for index, value in enumerate(data)]
    return _MergedNode(data, document, folder, keys)


def _merge(base: _MergedNode | None, over: _MergedNode) -> _MergedNode:
    """Merge `over` into `base`: mappings merge by key, null removes a key, and other values replace."""
    inherited = base.value if base else None
    if isinstance(over.value, list) and isinstance(inherited, list) and over.keys in _APPENDED:
        return replace(over, value=inherited + over.value)
    if not isinstance(over.value, dict):
        return over
    merged = dict(inherited) if isinstance(inherited, dict) else {}
    for key, node in over.value.items():
        if node.value is not None:
            merged[key] = _merge(merged.get(key), node)
        elif merged.pop(key, None) is not None:
            continue
        elif over.keys in _BARE_KEYS_COUNT:
            merged[key] = replace(node, value={})
        elif over.keys in _BARE_KEYS_REFUSED:
            raise BadInput(
                f"{node.document.where(node.keys)}: gates.{key} is null, which removes nothing here. "
                "The six gates cannot be removed. Delete the line."
            )
    return replace(over, value=merged)


def _names(root: _MergedNode, section: str) -> frozenset[str]:
    node = root.value.get(section) if isinstance(root.value, dict) else None
    return frozenset(node.value) if node and isinstance(node.value, dict) else frozenset()


def _plain(node: _MergedNode) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain(value) for key, value in node.value.items()}
    if isinstance(node.value, Sequence) and not isinstance(node.value, str):
        return [_plain(value) for value in node.value]
    return node.value


def _broken_links(manifest: Manifest) -> Iterator[tuple[Keys, str]]:
    for keys, kind, names, known in _links(manifest):
        yield from ((keys, unknown_name_message(kind, name, known)) for name in names if name not in known)
    for section, word in _RESERVED.items():
        if word in getattr(manifest.selection, section):
            yield ("selection", section, word), f"reports use the name '{word}' themselves. Choose another."
    for name, relaxation in manifest.relaxations.items():
        check = manifest.selection.filters.get(relaxation.filter)
        if check and getattr(check, relaxation.bound) is None:
            sides = " and ".join(f"`{side}`" for side, _ in check.bounds())
            yield ("relaxations", name, "bound"), f"filter '{relaxation.filter}' has only {sides}."
        if check and relaxation.category in manifest.categories and not check.applies_to(relaxation.category):
            yield ("relaxations", name), f"filter '{relaxation.filter}' does not apply to that category."


def _placeholders(value: object, keys: tuple[str | int, ...] = ()) -> Iterator[tuple[Keys, str]]:
    """Yield each reason that is still the placeholder. The model cannot refuse it: old locks may hold one."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _placeholders(inner, (*keys, key))
    elif keys[-1] == "reason" and (problem := placeholder_problem(str(value))):
        yield keys, f"{key_path(keys)}: {problem}"


def _no_candidates(manifest: Manifest) -> Iterator[tuple[Keys, str]]:
    if not manifest.arms:
        yield ("arms",), "there are no arms. Under `arms`, name each way of making candidates."
    elif not manifest.candidates and not any(arm.generator for arm in manifest.arms.values()):
        yield (
            ("arms",),
            "there are no candidates. Name a table under `candidates`, or give an arm a `generator`.",
        )


def _links(manifest: Manifest) -> Iterator[tuple[Keys, str, list[str], Collection[str]]]:
    """Yield each place that names other parts of the manifest: its keys, kind, names and the known names."""
    categories, filters = manifest.categories, manifest.selection.filters
    for name, check in filters.items():
        yield ("selection", "filters", name, "categories"), "category", check.categories or [], categories
    for name, relaxation in manifest.relaxations.items():
        yield ("relaxations", name, "category"), "category", [relaxation.category], categories
        yield ("relaxations", name, "filter"), "filter", [relaxation.filter], filters
    for index, swap in enumerate(manifest.swaps):
        yield (
            ("swaps", index, "under"),
            "relaxation",
            [swap.under] if swap.under else [],
            manifest.relaxations,
        )
    for name, arm in manifest.arms.items():
        chosen = arm.generator.categories if arm.generator else None
        yield ("arms", name, "generator", "categories"), "category", chosen or [], categories
    for name, overlay in manifest.overlays.items():
        yield ("overlays", name, "categories"), "category", overlay.categories, categories
    for name, source in manifest.sources.items():
        yield ("sources", name, "arms"), "arm", source.arms, manifest.arms
    for check_name, allowance in manifest.allow.items():
        yield ("allow", check_name, "arms"), "arm", allowance.arms or [], manifest.arms
