"""The panels and the scores that evidence gates read."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache

from sgh_build.errors import BadInput, Problems
from sgh_build.files.names import nfc
from sgh_build.files.tables import Table
from sgh_build.protocol.clauses import Scores
from sgh_build.protocol.load import MAX_UNITS, ProtocolFile, by_key, numbers
from sgh_build.protocol.model import EvidenceGate


def read_panels(file: ProtocolFile) -> dict[str, dict[str, str]]:
    """By file, each unit's stratum."""
    panels, problems = {}, Problems()
    for gate in file.protocol.evidence.values():
        with problems.gathered():
            panels[gate.panel] = _panel(file, gate)
    problems.raise_any()
    return panels


def read_scores(file: ProtocolFile, panels: Mapping[str, Mapping[str, str]]) -> dict[str, Scores]:
    """By gate. A table that is not there yet holds no scores, since a gate is written before its result."""
    evidence = file.protocol.evidence
    named = {clause.metric for gate in evidence.values() for clause in gate.clauses.values()}
    table_of = cache(lambda name: file.table(name, ("unit", "candidate"), sorted(named)))
    scores, problems = {}, Problems()
    for name, gate in evidence.items():
        with problems.gathered():
            table = table_of(gate.scores) if file.locate(gate.scores).exists() else None
            sides = (
                dict(sorted(_rows(table, gate, who, panels[gate.panel]))) if table else {}
                for who in (gate.candidate, gate.comparator)
            )
            scores[name] = Scores(panels[gate.panel], *sides)
    problems.raise_any()
    return scores


def _panel(file: ProtocolFile, gate: EvidenceGate) -> dict[str, str]:
    table = file.table(gate.panel, ["unit"], ["stratum"])
    units = by_key(table, "unit", at_most=MAX_UNITS)
    bare = [index for index, row in enumerate(table.rows) if not row.get("stratum")]
    if bare and any(it.check == "every_stratum" for it in gate.clauses.values()):
        raise BadInput(f"{table.where(bare[0])}: `every_stratum` needs a `stratum` for each unit. Add it.")
    return {unit: nfc(table.rows[index].get("stratum", "")) for unit, index in units.items()}


def _rows(
    table: Table, gate: EvidenceGate, who: str, panel: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, Decimal]]]:
    """Units outside the panel are left aside, so that none can be added to help."""
    places = [index for index, row in enumerate(table.rows) if nfc(row["candidate"]) == nfc(who)]
    own = Table(
        table.name, table.columns, [table.rows[it] for it in places], [table.row_numbers[it] for it in places]
    )
    columns = {metric: numbers(table, metric) for metric in {it.metric for it in gate.clauses.values()}}
    for unit, index in by_key(own, "unit").items():
        row = {name: it for name, column in columns.items() if (it := column[places[index]]) is not None}
        if unit in panel and len(row) == len(columns):
            yield unit, row
