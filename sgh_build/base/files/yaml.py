"""YAML read as the text that was written, with the line of every key.

YAML's own typing turns `007` into 7 and `no` into false before anyone knows what the field is. Here every
scalar but null stays text, and the model that receives it converts the fields that are numbers or flags.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import MIB, check_size, decode_text, read_bytes

MAX_BYTES = 1 * MIB
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""Counted with aliases written out, since a few lines of nested aliases can stand for billions."""
MAX_CHARACTERS = 4 * MIB
"""Also counted with aliases written out."""

_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TEXT_TAG = "tag:yaml.org,2002:str"


@dataclass(frozen=True)
class _Node:
    value: "str | list[_KeyEntry] | dict[str, _KeyEntry] | None"
    values: int = 1
    characters: int = 0
    height: int = 0


@dataclass(frozen=True)
class _KeyEntry:
    line: int
    node: _Node


@dataclass(frozen=True)
class YamlDocument:
    """A parsed file. `data` is made of dicts, lists, text and None, and no two parts are the same object."""

    name: str
    data: Any
    _root: _KeyEntry = field(repr=False, compare=False)

    def where(self, keys: Sequence[str | int] = ()) -> str:
        """Return `file:line` of the deepest key or list item that exists on this path."""
        entry = self._root
        for key in keys:
            held = entry.node.value
            if isinstance(held, dict) and str(key) in held:
                entry = held[str(key)]
            elif isinstance(held, list) and isinstance(key, int) and 0 <= key < len(held):
                entry = held[key]
            else:
                break
        return f"{self.name}:{entry.line}"


def read_yaml(path: Path) -> YamlDocument:
    data = read_bytes(path, limit=MAX_BYTES)
    return parse_yaml(decode_text(data, str(path), way_out="Save it as UTF-8."), str(path))


def parse_yaml(text: str, name: str) -> YamlDocument:
    """Parse one YAML document. `name` stands for the file in messages."""
    data = text.encode(errors="surrogatepass")
    check_size(len(data), name, limit=MAX_BYTES)
    try:
        root = _Composer(yaml.parse(data, Loader=yaml.CSafeLoader), name).document()
    except yaml.MarkedYAMLError as error:
        raise BadInput(_syntax_problem(error, text, name)) from error
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise BadInput(f"{name}:{line}: holds an invisible control character. Retype the line.") from error
    return YamlDocument(name, _plain(root.node), root)


class _Composer:
    """Builds nodes from the parser's events, so that a limit stops the parser as soon as it is passed."""

    def __init__(self, events: Iterator[yaml.Event], name: str) -> None:
        self._events = events
        self._name = name
        self._anchors: dict[str, _Node] = {}
        self._problems: list[str] = []
        self._values_read = 0

    def document(self) -> _KeyEntry:
        root = _KeyEntry(1, _Node(None))
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                entry = _KeyEntry(_line(event), self._node(event, depth=0))
                if root.node.value is None:
                    root = entry
                elif entry.node.value is not None:
                    raise self._stop(event, "a second document starts here. Remove the '---' line above it.")
        if self._problems:
            raise BadInput(*self._problems)
        return root

    def _node(self, event: yaml.Event, depth: int) -> _Node:
        self._values_read += 1
        self._check_limits(event, depth=depth, values=self._values_read, characters=0)
        node = self._alias(event) if isinstance(event, yaml.AliasEvent) else self._written(event, depth)
        self._check_limits(event, depth=depth + node.height, values=node.values, characters=node.characters)
        return node

    def _alias(self, event: yaml.AliasEvent) -> _Node:
        if event.anchor not in self._anchors:
            raise self._stop(
                event,
                f"'*{event.anchor}' repeats a value marked '&{event.anchor}', but none ends before this "
                "line. Add the mark, or put quotes around text that starts with '*'.",
            )
        return self._anchors[event.anchor]

    def _written(self, event: yaml.Event, depth: int) -> _Node:
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in (None, _TEXT_TAG):
            self._note(event, "tags are not read. Remove it, or put quotes around text that starts with '!'.")
        if isinstance(event, yaml.ScalarEvent):
            is_null = _is_bare(event) and event.value in _NULLS
            node = _Node(None if is_null else event.value, characters=len(event.value))
        elif isinstance(event, yaml.MappingStartEvent):
            node = _collection(self._mapping(depth + 1))
        else:
            node = _collection(
                [_KeyEntry(_line(item), self._node(item, depth + 1)) for item in self._members()]
            )
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _members(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, _KeyEntry]:
        own: dict[str, _KeyEntry] = {}
        merged: dict[str, _KeyEntry] = {}
        for event in self._members():
            key = self._key(event, depth)
            node = self._node(next(self._events), depth)
            if key in own:
                self._note(
                    event, f"'{key}' is given twice, here and on line {own[key].line}. Keep one of them."
                )
            elif key == "<<" and _is_bare(event):
                merged = self._merged(event, node)
            own.setdefault(key, _KeyEntry(_line(event), node))
        own.pop("<<", None)
        return merged | own

    def _key(self, event: yaml.Event, depth: int) -> str:
        key = self._node(event, depth).value
        if isinstance(event, yaml.ScalarEvent):
            return event.value
        if not isinstance(key, str):
            raise self._stop(event, "a key must be text. Put quotes around text that holds brackets.")
        return key

    def _merged(self, event: yaml.Event, node: _Node) -> dict[str, _KeyEntry]:
        sources = [item.node for item in node.value] if isinstance(node.value, list) else [node]
        merged: dict[str, _KeyEntry] = {}
        for source in sources:
            if not isinstance(source.value, dict):
                raise self._stop(event, "'<<' merges mappings only. Give it an alias of one, as in '<<: *a'.")
            for key, entry in source.value.items():
                merged.setdefault(key, entry)
            # What a merge overrides is gone from the result, but going through it took time.
            self._values_read += len(source.value)
            self._check_limits(event, depth=0, values=self._values_read, characters=0)
        return merged

    def _check_limits(self, event: yaml.Event, *, depth: int, values: int, characters: int) -> None:
        if depth > MAX_DEPTH:
            raise self._stop(event, _TOO_DEEP)
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            raise self._stop(
                event,
                f"with aliases written out, this is over the limit of {MAX_VALUES:,} values or "
                f"{MAX_CHARACTERS:,} characters. Use fewer aliases, and keep long lists in tables.",
            )

    def _note(self, event: yaml.Event, problem: str) -> None:
        self._problems.append(f"{self._name}:{_line(event)}: {problem}")

    def _stop(self, event: yaml.Event, problem: str) -> BadInput:
        self._note(event, problem)
        return BadInput(*self._problems)


def _line(event: yaml.Event) -> int:
    assert event.start_mark is not None
    return event.start_mark.line + 1


def _is_bare(event: yaml.Event) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not event.style and event.tag is None


def _collection(entries: list[_KeyEntry] | dict[str, _KeyEntry]) -> _Node:
    nodes = [entry.node for entry in (entries.values() if isinstance(entries, dict) else entries)]
    key_characters = sum(map(len, entries)) if isinstance(entries, dict) else 0
    return _Node(
        entries,
        values=1 + sum(node.values for node in nodes),
        characters=key_characters + sum(node.characters for node in nodes),
        height=1 + max((node.height for node in nodes), default=-1),
    )


def _plain(node: _Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain(entry.node) for key, entry in node.value.items()}
    if isinstance(node.value, list):
        return [_plain(entry.node) for entry in node.value]
    return node.value


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    """Return the parser's complaint, with a way out that follows from the text at the place it names."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    lines = text.splitlines()
    source = lines[line - 1] if line <= len(lines) else ""
    if "\t" in source[: len(source) - len(source.lstrip())]:
        return f"{name}:{line}: this line is indented with a tab, which YAML forbids. Indent with spaces."
    if any("\xa0" in near for near in lines[max(0, line - 2) : line]):
        return f"{name}:{line}: this line or the one above holds a no-break space. Retype its spaces."
    before = text[: error.problem_mark.index] if error.problem_mark else ""
    # Newer versions of libyaml can meet a limit of their own first.
    if sum(map(before.count, "[{")) - sum(map(before.count, "]}")) > MAX_DEPTH:
        return f"{name}:{line}: {_TOO_DEEP}"
    problem, opener = error.problem or "", ""
    if start := error.context_mark:
        opener = text[start.index : start.index + 1]
        if start.line + 1 != line:
            problem += f", {error.context} that starts on line {start.line + 1}"
    if opener == '"' and "\\" in source:
        way_out = "Between double quotes a backslash starts an escape: use / in paths, or single quotes."
    elif opener in ('"', "'", "[", "{"):
        way_out = "Check that every quote and bracket is closed."
    elif text[len(before) :].startswith(":"):
        way_out = "Check the indentation, and put quotes around text that holds ': '."
    else:
        way_out = "Check the indentation and the space after each ':' and '-', and quote unusual text."
    return f"{name}:{line}: not valid YAML ({problem}). {way_out}"
