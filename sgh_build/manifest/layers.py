"""A manifest merged with those that it extends, each key remembering where it was written."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from sgh_build.errors import BadInput
from sgh_build.files.names import locate, relative_path
from sgh_build.files.validation import Keys
from sgh_build.files.yaml_text import Document, read_yaml

MAX_CHAIN = 16
_APPENDED = (("rejects",), ("swaps",))
# Naming a screen is enough to ask for it, so there a bare key is no removal unless it removes something.
_BARE_KEYS_COUNT = (("screens",),)
# Someone who writes null for a gate takes it to be gone, so one that removes nothing must not pass.
_BARE_KEYS_REFUSED = (("gates",),)

Fetch: TypeAlias = Callable[[Path], Path]
"""Gives the file to read in place of a project's own, such as its copy at a git revision."""


def as_it_is(path: Path) -> Path:
    return path


@dataclass(frozen=True)
class _Node:
    value: "dict[str, _Node] | list[_Node] | str | None"
    document: Document
    folder: str
    """The document's folder, relative to the top manifest's."""
    keys: tuple[str | int, ...]


@dataclass(frozen=True)
class Layers:
    _root: _Node
    extended: tuple[Path, ...]
    """The manifests that this one builds on, nearest first."""
    removed_categories: frozenset[str]
    removed_arms: frozenset[str]

    @property
    def data(self) -> Any:
        return _plain(self._root)

    def where(self, keys: Keys) -> str:
        node = self._deepest(keys)
        return node.document.where(node.keys)

    def rebase(self, keys: Keys, written: str) -> str:
        """A path that was written at `keys`, made relative to the top manifest."""
        return join(self._deepest(keys).folder, written)

    def _deepest(self, keys: Keys) -> _Node:
        node = self._root
        for key in keys:
            if isinstance(node.value, dict) and key in node.value:
                node = node.value[str(key)]
            elif isinstance(node.value, list) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
            else:
                break
        return node


def join(folder: str, written: str) -> str:
    return posixpath.normpath(posixpath.join(folder, relative_path(written)))


def read_layers(manifest: Path, fetch: Fetch) -> Layers:
    paths, chain = zip(*_chain(manifest, fetch), strict=True)
    merged = None
    for layer in reversed(chain):
        merged = _merge(merged, layer)
    assert merged is not None

    def removed(section: str) -> frozenset[str]:
        return frozenset(name for layer in chain for name in _names(layer, section)) - _names(merged, section)

    return Layers(merged, paths[1:], removed("categories"), removed("arms"))


def _chain(manifest: Path, fetch: Fetch) -> Iterator[tuple[Path, _Node]]:
    """The manifest, then the one that it extends, and so on."""
    name, path, named_at = manifest.name, manifest, ""
    seen: list[str] = []
    while True:
        if (identity := os.path.realpath(path)) in seen:
            raise BadInput(f"{named_at}`extends` leads back to {path}. Break the circle.")
        if len(seen) == MAX_CHAIN:
            raise BadInput(f"{named_at}more than {MAX_CHAIN} manifests extend one another. Merge some.")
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


def _node(data: Any, document: Document, folder: str, keys: tuple[str | int, ...]) -> _Node:
    if isinstance(data, dict):
        data = {key: _node(value, document, folder, (*keys, key)) for key, value in data.items()}
    elif isinstance(data, list):
        data = [_node(value, document, folder, (*keys, index)) for index, value in enumerate(data)]
    return _Node(data, document, folder, keys)


def _merge(base: _Node | None, over: _Node) -> _Node:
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


def _names(root: _Node, section: str) -> frozenset[str]:
    node = root.value.get(section) if isinstance(root.value, dict) else None
    return frozenset(node.value) if node and isinstance(node.value, dict) else frozenset()


def _plain(node: _Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain(value) for key, value in node.value.items()}
    if isinstance(node.value, Sequence) and not isinstance(node.value, str):
        return [_plain(value) for value in node.value]
    return node.value
