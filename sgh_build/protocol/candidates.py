"""A protocol's candidates, the slots that they fill, and the risks that the finals split or share."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from sgh_build.base.errors import Problems
from sgh_build.base.files.checksums import digest_file, digest_json
from sgh_build.base.files.reading import nfc
from sgh_build.base.files.tables import InputTable, stated
from sgh_build.base.text import did_you_mean
from sgh_build.base.values import EXACT
from sgh_build.protocol import Protocol, Slot
from sgh_build.protocol.loading import ProtocolFile, by_key, numbers
from sgh_build.protocol.result import STANDING, Anomaly, ProtocolFinal, Risk, Verdict
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.rule.pool import PoolEntry, Value, identity, ranked


@dataclass(frozen=True, kw_only=True)
class ProtocolCandidate:
    """A candidate of a protocol, such as one version of a model."""

    id: str
    sha256: str
    """The digest of its row and its file. Advisory cells are left out, since they decide nothing."""
    parent: str = ""
    risks: frozenset[str] = frozenset()
    advisory: Mapping[str, Decimal | None] = field(default_factory=dict)
    ranked_by: Mapping[str, Value] = field(default_factory=dict)


def read_candidates(file: ProtocolFile) -> dict[str, ProtocolCandidate]:
    """Read a protocol's candidates, by id. Without a table, they are those that its evidence gates name."""
    protocol, problems = file.protocol, Problems()
    if protocol.candidates is None:
        names = sorted({gate.candidate for gate in protocol.evidence.values()})
        return {name: ProtocolCandidate(id=name, sha256=digest_json({"id": name})) for name in names}
    watched = [name for name, advisory in protocol.advisory.items() if advisory.drop]
    required = ["id", *(step.by for step in protocol.rank), *watched, *(["parent"] if watched else [])]
    required += ["risks"] if protocol.risks else []
    table = file.table(protocol.candidates, required, ["file", "parent", "risks", *protocol.advisory])
    for name in protocol.advisory:
        # It may be a column elsewhere, but a typo in its name would leave the real one free to rank by.
        if name not in table.columns and (
            hint := did_you_mean(name, set(table.columns) - set(protocol.advisory))
        ):
            problems.append(f"{file.where('advisory', name)}: {table.name} has no such column.{hint}")
    advisory = {name: numbers(table, name) for name in protocol.advisory if name in table.columns}
    rows, candidates = by_key(table, "id"), {}
    listed = {step.by: step.order for step in protocol.rank if isinstance(step.order, list)}
    plain = table.without_missing({**listed, "id": rows, "parent": rows, "risks": protocol.risks})
    ranks = {
        step.by: _sort_keys(plain, step.by, is_listed=isinstance(step.order, list)) for step in protocol.rank
    }
    for name, index in rows.items():
        row = plain.rows[index]
        with problems.gathered():
            candidates[name] = ProtocolCandidate(
                id=name,
                sha256=_digest(file, protocol.candidates, table.rows[index]),
                parent=nfc(row.get("parent", "")),
                risks=frozenset(filter(None, map(str.strip, nfc(row.get("risks", "")).split("|")))),
                advisory={column: values[index] for column, values in advisory.items()},
                ranked_by={column: values[index] for column, values in ranks.items()},
            )
            problems += (
                f"{table.where(index)}: {problem}"
                for problem in _unknown_names(candidates[name], protocol, rows)
            )
    for name, gate in protocol.evidence.items():
        if gate.candidate not in rows:
            where = file.where("evidence", name, "candidate")
            problems.append(
                f"{where}: in {table.name}, {unknown_name_message('candidate', gate.candidate, rows)}"
            )
    problems.raise_any()
    return candidates


def anomalies(protocol: Protocol, candidates: Mapping[str, ProtocolCandidate]) -> Iterator[Anomaly]:
    """Yield each fall from a parent in an advisory column that reaches the column's `drop`."""
    for child in (candidate for candidate in candidates.values() if candidate.parent):
        for column, own in child.advisory.items():
            before, threshold = candidates[child.parent].advisory[column], protocol.advisory[column].drop
            if own is not None and before is not None and threshold:
                drop = EXACT.subtract(before, own)
                if drop >= threshold:
                    yield Anomaly(candidate=child.id, parent=child.parent, column=column, drop=drop)


def _sort_keys(table: InputTable, column: str, *, is_listed: bool) -> list[Value]:
    cells: list[Value] = [row[column] for row in table.rows]
    is_text = is_listed or column == "id" or not any(isinstance(identity(cell), Decimal) for cell in cells)
    return cells if is_text else list(table.numbers(column))


def _digest(file: ProtocolFile, table: str, row: Mapping[str, str]) -> str:
    cells = {name: cell for name, cell in row.items() if cell and name not in file.protocol.advisory}
    if stated(cells.get("file", "")):
        cells["file"] = digest_file(file.locate(posixpath.join(posixpath.dirname(table), row["file"])))
    return digest_json(cells)


def _unknown_names(candidate: ProtocolCandidate, protocol: Protocol, ids: Mapping[str, int]) -> Iterator[str]:
    if candidate.parent and candidate.parent not in ids:
        yield f"in `parent`, {unknown_name_message('candidate', candidate.parent, ids)}"
    for risk in sorted(candidate.risks - protocol.risks.keys()):
        yield f"under the protocol's `risks`, {unknown_name_message('risk', risk, protocol.risks)}"


def fill_slots(
    protocol: Protocol, candidates: Mapping[str, ProtocolCandidate], verdicts: Mapping[str, Verdict]
) -> list[ProtocolFinal]:
    """Choose the final of each slot.

    `verdicts` holds every candidate that an evidence gate judges. No other can be a final.
    """
    named = {slot.candidate for slot in protocol.finals}
    passing = (
        PoolEntry(candidate.id, "", candidate.ranked_by)
        for candidate in candidates.values()
        if verdicts.get(candidate.id) in STANDING and candidate.id not in named
    )
    free = [entry.id for entry in ranked(passing, protocol.rank)]
    finals: list[ProtocolFinal] = []
    for number, slot in enumerate(protocol.finals, start=1):
        name = slot.candidate or next(
            (other for other in free if slot.against not in candidates[other].risks), None
        )
        free = [other for other in free if other != name]
        hedged = finals[slot.hedge_of - 1].candidate if slot.hedge_of else None
        finals.append(
            ProtocolFinal(
                slot=number,
                candidate=name,
                verdict=verdicts[name] if name else None,
                hedge_of=hedged,
                against=slot.against,
                problem=_problem(slot, name, hedged, candidates, verdicts),
            )
        )
    return finals


def risks_of(
    protocol: Protocol, finals: Sequence[ProtocolFinal], candidates: Mapping[str, ProtocolCandidate]
) -> list[Risk]:
    """Return each risk that at least one final carries."""
    names = [final.candidate for final in finals if final.candidate]
    return [
        Risk(name=risk, means=means, carried_by=carriers, shared=carriers == names)
        for risk, means in protocol.risks.items()
        if (carriers := [name for name in names if risk in candidates[name].risks])
    ]


def _problem(
    slot: Slot,
    name: str | None,
    hedged: str | None,
    candidates: Mapping[str, ProtocolCandidate],
    verdicts: Mapping[str, Verdict],
) -> str:
    """Return why a slot's final does not stand, or "" if it does."""
    if name is None:
        return "no candidate is left that passes" + (
            f" and is free of {slot.against}" if slot.against else ""
        )
    if verdicts[name] not in STANDING:
        return f"{name} has {verdicts[name]}"
    if slot.against in candidates[name].risks:
        return f"{name} carries {slot.against} itself, so it is no hedge against it"
    if hedged and slot.against not in candidates[hedged].risks:
        return f"{hedged} does not carry {slot.against}, so there is nothing to hedge"
    return ""
