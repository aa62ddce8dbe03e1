"""Reading a protocol, checking that its parts name one another, and reading the tables that it freezes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_file
from sgh_build.base.files.reading import locate, nfc, relative_path
from sgh_build.base.files.tables import InputTable, read_table
from sgh_build.base.files.validation import Keys, validate
from sgh_build.base.files.yaml import YamlDocument, read_yaml
from sgh_build.protocol import FORMAT, PANEL, Protocol, Sealed
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.manifest.value_origins import refusal

MAX_UNITS = 20_000
"""The most units in a panel or patients in a study. A bootstrap then takes seconds, and fits 16 bits."""

_LARGEST_EXPONENT = 45


@dataclass(frozen=True)
class ProtocolFile:
    """A valid protocol, whose tables are named relative to `path`."""

    path: Path
    protocol: Protocol
    document: YamlDocument

    def where(self, *keys: str | int) -> str:
        return self.document.where(keys)

    def locate(self, name: str) -> Path:
        return locate(self.path.parent, relative_path(name))

    def table(self, name: str, required: Sequence[str], known: Iterable[str] = ()) -> InputTable:
        """Read one of the protocol's tables. The sealed one is refused, under any name or as a copy."""
        path, sealed = self.locate(name), self.protocol.sealed
        if sealed and (
            path.resolve() == self.locate(sealed.outcomes.file).resolve()
            or digest_file(path) == sealed.outcomes.sha256
        ):
            raise BadInput(f"{path}: this is the sealed table. Keep the outcomes in a file of their own.")
        return read_table(path, required=required, known=known)


def is_protocol(path: Path) -> bool:
    data = read_yaml(path).data
    return isinstance(data, dict) and str(data.get("schema")).startswith(FORMAT.rpartition("/")[0])


def read_protocol(path: Path) -> ProtocolFile:
    """Read and check a protocol, without its tables. Raises `BadInput` with every problem."""
    if not is_protocol(path):
        raise BadInput(f"{path}: this is no protocol. One begins with `schema: {FORMAT}`.")
    document = read_yaml(path)
    protocol = validate(Protocol, document.data, document.where)
    faults = (
        *_evidence_problems(protocol),
        *_slot_problems(protocol),
        *_advisory_problems(protocol),
        *_sealed_problems(protocol.sealed),
    )
    if problems := [f"{document.where(keys)}: {problem}" for keys, problem in faults]:
        raise BadInput(*problems)
    return ProtocolFile(path, protocol, document)


def by_key(table: InputTable, column: str, *, at_most: int | None = None) -> dict[str, int]:
    """Return each row's index by its cell in `column`, in sorted order. Blanks and repeats are refused."""
    if at_most and not 0 < len(table.rows) <= at_most:
        raise BadInput(f"{table.name}: it has {len(table.rows):,} rows. It takes from 1 to {at_most:,}.")
    found: dict[str, int] = {}
    problems = []
    for index, row in enumerate(table.rows):
        key = nfc(row[column])
        if not key:
            problems.append(f"{table.where(index)}: the {column} is blank. Fill it in.")
        elif found.setdefault(key, index) != index:
            problems.append(f"{table.where(index)}: '{key}' is at {table.where(found[key])} too. Keep one.")
    if problems:
        raise BadInput(*problems)
    return dict(sorted(found.items()))


def numbers(table: InputTable, column: str) -> list[Decimal | None]:
    """Return a column as numbers, and refuse any too large or too small for exact sums."""
    values = table.numbers(column)
    if extreme := [
        index for index, value in enumerate(values) if value and abs(value.adjusted()) > _LARGEST_EXPONENT
    ]:
        problem = f"its {column} has an exponent beyond ±{_LARGEST_EXPONENT}. Correct it, or round it."
        raise BadInput(*(f"{table.where(index)}: {problem}" for index in extreme))
    return values


def _evidence_problems(protocol: Protocol) -> Iterator[tuple[Keys, str]]:
    for name, gate in protocol.evidence.items():
        if gate.candidate == gate.comparator:
            yield ("evidence", name, "comparator"), "this is the candidate itself. Name another."
        if PANEL in gate.clauses:
            yield ("evidence", name, "clauses", PANEL), "every evidence gate has this clause. Rename yours."
    for key in ("risks", "rank"):
        if getattr(protocol, key) and not protocol.candidates:
            yield (key,), "this needs a table under `candidates`. Name one."
    if not protocol.candidates and any(advisory.drop for advisory in protocol.advisory.values()):
        yield ("advisory",), "a `drop` needs a table under `candidates`, with a `parent` column. Name one."


def _slot_problems(protocol: Protocol) -> Iterator[tuple[Keys, str]]:
    judged = dict.fromkeys(gate.candidate for gate in protocol.evidence.values())
    for index, slot in enumerate(protocol.finals):
        if slot.candidate and slot.candidate not in judged:
            yield ("finals", index), unknown_name_message("evidence gate for", slot.candidate, judged)
        if slot.candidate and slot.candidate in (earlier.candidate for earlier in protocol.finals[:index]):
            yield ("finals", index), f"'{slot.candidate}' has a slot already. Name another."
        if slot.hedge_of and slot.hedge_of > index:
            yield ("finals", index, "hedge_of"), "a slot can hedge only an earlier one. They count from 1."
        if slot.against and slot.against not in protocol.risks:
            yield ("finals", index, "against"), unknown_name_message("risk", slot.against, protocol.risks)


def _advisory_problems(protocol: Protocol) -> Iterator[tuple[Keys, str]]:
    return ((keys, refusal(name)) for keys, name in _deciding_columns(protocol) if name in protocol.advisory)


def _deciding_columns(protocol: Protocol) -> Iterator[tuple[Keys, str]]:
    """Yield each column that decides something, with the keys that name it."""
    yield from ((("rank", index), step.by) for index, step in enumerate(protocol.rank))
    for name, gate in protocol.evidence.items():
        yield from (
            (("evidence", name, "clauses", key), clause.metric) for key, clause in gate.clauses.items()
        )
    if sealed := protocol.sealed:
        yield from ((("sealed", "accept", name), bounds.metric) for name, bounds in sealed.accept.items())
        for name, analysis in sealed.analyses.items():
            yield from (
                (("sealed", "analyses", name), predictor.score) for predictor in (analysis, analysis.control)
            )


def _sealed_problems(sealed: Sealed | None) -> Iterator[tuple[Keys, str]]:
    for key in ("accept", "coverage", "fitted"):
        if sealed and not sealed.fields and getattr(sealed, key):
            yield ("sealed", key), "this needs a table under `fields`. Name one."
