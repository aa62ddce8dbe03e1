"""Evidence gates: the scores that they read, and their clauses. Sums are exact decimals."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import chain, islice

import numpy as np

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.checksums import digest_json
from sgh_build.base.files.reading import nfc
from sgh_build.base.files.tables import InputTable
from sgh_build.base.statistics import draws, ends
from sgh_build.base.text import counted, first_and_rest, show
from sgh_build.base.values import EXACT, Bootstrap
from sgh_build.protocol import PANEL, Check, Clause, EvidenceGate
from sgh_build.protocol.loading import MAX_UNITS, ProtocolFile, by_key, numbers
from sgh_build.protocol.result import (
    STANDING,
    ClauseResult,
    GateResult,
    Verdict,
    mean,
    rounded,
    signed,
    total,
)

_MOST_LISTED = 6  # units or strata in a clause's detail


@dataclass(frozen=True)
class Scores:
    """The scores that an evidence gate reads. Units are in order of name, and a blank cell is no score."""

    strata: Mapping[str, str]
    """By unit, for the whole declared panel."""
    candidate: Mapping[str, Mapping[str, Decimal]]
    """By unit, then by metric. Only units with every metric that the evidence gate names."""
    comparator: Mapping[str, Mapping[str, Decimal]]

    @property
    def paired(self) -> list[str]:
        """The units that are scored for both the candidate and the comparator."""
        return [unit for unit in self.strata if unit in self.candidate and unit in self.comparator]


@dataclass(frozen=True)
class _Statistic:
    measures: str
    value: Decimal | None
    detail: str


def judge_gate(name: str, gate: EvidenceGate, scores: Scores, plan: Bootstrap) -> GateResult:
    """Judge each clause of an evidence gate on its scores, and then the completeness of its panel."""
    clauses = [_judge(key, clause, scores, plan) for key, clause in gate.clauses.items()]
    clauses.append(_panel(gate, scores))
    values = [
        {
            unit: {metric: show(value.normalize(EXACT)) for metric, value in row.items()}
            for unit, row in side.items()
        }
        for side in (scores.candidate, scores.comparator)
    ]
    stated = gate.model_dump(mode="json", exclude={"scores", "panel"}, exclude_defaults=True)
    return GateResult(
        name=name,
        candidate=gate.candidate,
        comparator=gate.comparator,
        verdict=worst(clause.verdict for clause in clauses),
        clauses=clauses,
        evidence=digest_json([stated, plan.model_dump(mode="json"), dict(scores.strata), values]),
    )


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the worst of some verdicts."""
    order: tuple[Verdict, ...] = (*STANDING, "no scores yet", "failed")
    return max(verdicts, key=order.index)


def _judge(name: str, clause: Clause, scores: Scores, plan: Bootstrap) -> ClauseResult:
    if not scores.paired:
        measures = f"{clause.check} of {clause.metric}"
        return ClauseResult(
            name=name,
            measures=measures,
            value=None,
            bar=clause.requirement,
            detail="",
            verdict="no scores yet",
        )
    found = _CHECKS[clause.check](clause, scores, plan)
    return ClauseResult(
        name=name,
        measures=found.measures,
        value=None if found.value is None else rounded(found.value, clause.keeps),
        bar=clause.requirement,
        detail=found.detail,
        verdict="passed" if clause.keeps(found.value) else "failed",
    )


def _gains(clause: Clause, scores: Scores) -> dict[str, Decimal]:
    ours, theirs = scores.candidate, scores.comparator
    first, second = (ours, theirs) if clause.better == "higher" else (theirs, ours)
    return {
        unit: EXACT.subtract(first[unit][clause.metric], second[unit][clause.metric])
        for unit in scores.paired
    }


def _sides(clause: Clause, scores: Scores) -> list[list[Decimal]]:
    return [
        [side[unit][clause.metric] for unit in scores.paired]
        for side in (scores.candidate, scores.comparator)
    ]


def _pooled(clause: Clause, scores: Scores, _: Bootstrap) -> _Statistic:
    detail = " against ".join(f"{mean(side):.6g}" for side in _sides(clause, scores))
    return _Statistic(f"mean gain in {clause.metric}", mean(list(_gains(clause, scores).values())), detail)


def _every_stratum(clause: Clause, scores: Scores, _: Bootstrap) -> _Statistic:
    gains: dict[str, list[Decimal]] = {stratum: [] for stratum in sorted(scores.strata.values())}
    for unit, gain in _gains(clause, scores).items():
        gains[scores.strata[unit]].append(gain)
    means = {stratum: mean(own) if own else None for stratum, own in gains.items()}
    worst_first = sorted(
        means.items(), key=lambda item: (clause.keeps(item[1]), item[1] is not None, item[1] or 0)
    )
    shown = [f"{name} {signed(gain and rounded(gain, clause.keeps))}" for name, gain in worst_first]
    return _Statistic(f"mean gain in {clause.metric}, worst stratum", worst_first[0][1], _first_few(shown))


def _bootstrap(clause: Clause, scores: Scores, plan: Bootstrap) -> _Statistic:
    gains = list(_gains(clause, scores).values())
    approximate = np.array(gains, dtype=np.float64)
    sums = np.concatenate([approximate[batch].sum(axis=1) for batch in draws(len(gains), plan)])
    # Floats only find the draw at the lower end. Its mean is then worked out exactly.
    place = int(np.argsort(sums, kind="stable")[ends(plan.draws, plan)[0]])
    chosen = next(islice(chain.from_iterable(draws(len(gains), plan)), place, None))
    measures = f"lower {show((100 * plan.confidence).normalize())}% bound of the gain in {clause.metric}"
    return _Statistic(
        measures, mean([gains[unit] for unit in chosen]), f"{plan.draws:,} draws, seed {plan.seed}"
    )


def _count(clause: Clause, scores: Scores, _: Bootstrap) -> _Statistic:
    detail = " against ".join(show(total(side)) for side in _sides(clause, scores))
    return _Statistic(f"gain in total {clause.metric}", total(_gains(clause, scores).values()), detail)


def _helped_minus_harmed(clause: Clause, scores: Scores, _: Bootstrap) -> _Statistic:
    gains = _gains(clause, scores).values()
    helped, harmed = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    return _Statistic(
        "units helped, less those harmed", Decimal(helped - harmed), f"{helped} helped, {harmed} harmed"
    )


_CHECKS: dict[Check, Callable[[Clause, Scores, Bootstrap], _Statistic]] = {
    "pooled": _pooled,
    "every_stratum": _every_stratum,
    "bootstrap": _bootstrap,
    "count": _count,
    "helped_minus_harmed": _helped_minus_harmed,
}


def _panel(gate: EvidenceGate, scores: Scores) -> ClauseResult:
    paired = set(scores.paired)
    missing = [unit for unit in scores.strata if unit not in paired]
    detail = f"lacks {counted(len(missing), 'unit')}: {_first_few(missing)}" if missing else ""
    sides = ((gate.candidate, scores.candidate), (gate.comparator, scores.comparator))
    if unscored := [name for name, own in sides if not own]:
        detail = f"{gate.scores} has none of {' or '.join(unscored)}"
    return ClauseResult(
        name=PANEL,
        measures="declared units scored for both",
        value=Decimal(len(paired)),
        bar=f"all {len(scores.strata)}",
        detail=detail,
        verdict="no scores yet" if not paired else "failed" if missing else "passed",
    )


def _first_few(names: list[str]) -> str:
    shown, rest = first_and_rest(names, _MOST_LISTED)
    return f"{', '.join(shown)} {rest}".rstrip()


def read_panels(file: ProtocolFile) -> dict[str, dict[str, str]]:
    """Read the panel of each evidence gate: by the table's name, each unit's stratum."""
    panels, problems = {}, Problems()
    for gate in file.protocol.evidence.values():
        with problems.gathered():
            panels[gate.panel] = _read_panel(file, gate)
    problems.raise_any()
    return panels


def read_scores(file: ProtocolFile, panels: Mapping[str, Mapping[str, str]]) -> dict[str, Scores]:
    """Read the scores of each evidence gate, by its name.

    A table that does not exist yet holds no scores, since a protocol is written before its results.
    """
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


def _read_panel(file: ProtocolFile, gate: EvidenceGate) -> dict[str, str]:
    table = file.table(gate.panel, ["unit"], ["stratum"])
    units = by_key(table, "unit", at_most=MAX_UNITS)
    bare = [index for index, row in enumerate(table.rows) if not row.get("stratum")]
    if bare and any(clause.check == "every_stratum" for clause in gate.clauses.values()):
        raise BadInput(f"{table.where(bare[0])}: `every_stratum` needs a `stratum` for each unit. Add it.")
    return {unit: nfc(table.rows[index].get("stratum", "")) for unit, index in units.items()}


def _rows(
    table: InputTable, gate: EvidenceGate, who: str, panel: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, Decimal]]]:
    """Yield each unit's scores for `who`. Units outside the panel are ignored, so adding any is no help."""
    places = [index for index, row in enumerate(table.rows) if nfc(row["candidate"]) == nfc(who)]
    own = InputTable(
        table.name,
        table.columns,
        [table.rows[place] for place in places],
        [table.row_numbers[place] for place in places],
    )
    columns = {
        metric: numbers(table, metric) for metric in {clause.metric for clause in gate.clauses.values()}
    }
    for unit, index in by_key(own, "unit").items():
        row = {
            name: value for name, column in columns.items() if (value := column[places[index]]) is not None
        }
        if unit in panel and len(row) == len(columns):
            yield unit, row
