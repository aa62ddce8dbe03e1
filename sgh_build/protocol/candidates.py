"""The table of a protocol's candidates: what each is, its parent, its risks and its advisory values."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from sgh_build.errors import Problems
from sgh_build.files.digests import digest_file, digest_json
from sgh_build.files.names import nfc
from sgh_build.files.spelling import nearest
from sgh_build.files.tables import Table
from sgh_build.manifest.load import unknown
from sgh_build.protocol.load import ProtocolFile, by_key, numbers
from sgh_build.protocol.model import Protocol
from sgh_build.protocol.result import Anomaly
from sgh_build.rule.pool import Value, identity
from sgh_build.values import EXACT


@dataclass(frozen=True, kw_only=True)
class Candidate:
    id: str
    sha256: str
    """Of its row and its file. Advisory cells are left out, since they decide nothing."""
    parent: str = ""
    risks: frozenset[str] = frozenset()
    advisory: Mapping[str, Decimal | None] = field(default_factory=dict)
    ranked_by: Mapping[str, Value] = field(default_factory=dict)


def read_candidates(file: ProtocolFile) -> dict[str, Candidate]:
    """Without a table, a candidate is no more than its name."""
    protocol, problems = file.protocol, Problems()
    if protocol.candidates is None:
        names = sorted({gate.candidate for gate in protocol.evidence.values()})
        return {name: Candidate(id=name, sha256=digest_json({"id": name})) for name in names}
    watched = [name for name, it in protocol.advisory.items() if it.drop]
    required = ["id", *(step.by for step in protocol.rank), *watched, *(["parent"] if watched else [])]
    required += ["risks"] if protocol.risks else []
    table = file.table(protocol.candidates, required, ["file", "parent", "risks", *protocol.advisory])
    for name in protocol.advisory:
        # It may be a column elsewhere, but a slip in its name would leave the real one free to rank by.
        if name not in table.columns and (hint := nearest(name, set(table.columns) - set(protocol.advisory))):
            problems.append(f"{file.where('advisory', name)}: {table.name} has no such column.{hint}")
    advisory = {name: numbers(table, name) for name in protocol.advisory if name in table.columns}
    ranks = {it.by: _sort_keys(table, it.by, is_listed=isinstance(it.order, list)) for it in protocol.rank}
    rows, candidates = by_key(table, "id"), {}
    for name, index in rows.items():
        row = table.rows[index]
        with problems.gathered():
            candidates[name] = Candidate(
                id=name,
                sha256=_digest(file, protocol.candidates, row),
                parent=nfc(row.get("parent", "")),
                risks=frozenset(filter(None, map(str.strip, nfc(row.get("risks", "")).split("|")))),
                advisory={column: values[index] for column, values in advisory.items()},
                ranked_by={column: values[index] for column, values in ranks.items()},
            )
            problems += (f"{table.where(index)}: {it}" for it in _slips(candidates[name], protocol, rows))
    for name, gate in protocol.evidence.items():
        if gate.candidate not in rows:
            where = file.where("evidence", name, "candidate")
            problems.append(f"{where}: in {table.name}, {unknown('candidate', gate.candidate, rows)}")
    problems.raise_any()
    return candidates


def anomalies(protocol: Protocol, candidates: Mapping[str, Candidate]) -> Iterator[Anomaly]:
    for child in (it for it in candidates.values() if it.parent):
        for column, own in child.advisory.items():
            before, alarming = candidates[child.parent].advisory[column], protocol.advisory[column].drop
            if own is not None and before is not None and alarming:
                drop = EXACT.subtract(before, own)
                if drop >= alarming:
                    yield Anomaly(candidate=child.id, parent=child.parent, column=column, drop=drop)


def _sort_keys(table: Table, column: str, *, is_listed: bool) -> list[Value]:
    cells: list[Value] = [row[column] for row in table.rows]
    is_text = is_listed or column == "id" or not any(isinstance(identity(it), Decimal) for it in cells)
    return cells if is_text else list(table.numbers(column))


def _digest(file: ProtocolFile, table: str, row: Mapping[str, str]) -> str:
    cells = {name: cell for name, cell in row.items() if cell and name not in file.protocol.advisory}
    if "file" in cells:
        cells["file"] = digest_file(file.locate(posixpath.join(posixpath.dirname(table), row["file"])))
    return digest_json(cells)


def _slips(candidate: Candidate, protocol: Protocol, ids: Mapping[str, int]) -> Iterator[str]:
    if candidate.parent and candidate.parent not in ids:
        yield f"in `parent`, {unknown('candidate', candidate.parent, ids)}"
    for risk in sorted(candidate.risks - protocol.risks.keys()):
        yield f"under the protocol's `risks`, {unknown('risk', risk, protocol.risks)}"
