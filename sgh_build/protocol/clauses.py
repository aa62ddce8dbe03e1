"""The clauses of an evidence gate, from scores that are already read. Sums are exact decimals."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice

import numpy as np

from sgh_build.files.digests import digest_json
from sgh_build.protocol.figures import mean, rounded, signed, total
from sgh_build.protocol.model import PANEL, Bootstrap, Check, Clause, EvidenceGate
from sgh_build.protocol.resampling import draws, ends
from sgh_build.protocol.result import STANDING, ClauseResult, GateResult, Verdict
from sgh_build.values import EXACT, counted, show

_NAMED = 6  # units or strata that a detail lists


@dataclass(frozen=True)
class Scores:
    """What a gate reads. Units are in order of name, and a blank cell is no score."""

    strata: Mapping[str, str]
    """By unit, for the whole declared panel."""
    candidate: Mapping[str, Mapping[str, Decimal]]
    """By unit, then by metric. Only units with every metric that the gate names."""
    comparator: Mapping[str, Mapping[str, Decimal]]

    @property
    def paired(self) -> list[str]:
        return [unit for unit in self.strata if unit in self.candidate and unit in self.comparator]


@dataclass(frozen=True)
class _Found:
    measures: str
    value: Decimal | None
    detail: str


def judge_gate(name: str, gate: EvidenceGate, scores: Scores, plan: Bootstrap) -> GateResult:
    clauses = [_judge(key, it, scores, plan) for key, it in gate.clauses.items()]
    clauses.append(_panel(gate, scores))
    values = [
        {
            unit: {metric: show(it.normalize(EXACT)) for metric, it in row.items()}
            for unit, row in side.items()
        }
        for side in (scores.candidate, scores.comparator)
    ]
    stated = gate.model_dump(mode="json", exclude={"scores", "panel"}, exclude_defaults=True)
    return GateResult(
        name=name,
        candidate=gate.candidate,
        comparator=gate.comparator,
        verdict=worst(it.verdict for it in clauses),
        clauses=clauses,
        evidence=digest_json([stated, plan.model_dump(mode="json"), dict(scores.strata), values]),
    )


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    order: tuple[Verdict, ...] = (*STANDING, "no scores yet", "failed")
    return max(verdicts, key=order.index)


def _judge(name: str, clause: Clause, scores: Scores, plan: Bootstrap) -> ClauseResult:
    if not scores.paired:
        measures = f"{clause.check} of {clause.metric}"
        return ClauseResult(
            name=name, measures=measures, value=None, bar=clause.bar, detail="", verdict="no scores yet"
        )
    found = _CHECKS[clause.check](clause, scores, plan)
    return ClauseResult(
        name=name,
        measures=found.measures,
        value=None if found.value is None else rounded(found.value, clause.keeps),
        bar=clause.bar,
        detail=found.detail,
        verdict="passed" if clause.keeps(found.value) else "failed",
    )


def _gains(clause: Clause, scores: Scores) -> dict[str, Decimal]:
    ours, theirs = scores.candidate, scores.comparator
    first, second = (ours, theirs) if clause.better == "higher" else (theirs, ours)
    return {it: EXACT.subtract(first[it][clause.metric], second[it][clause.metric]) for it in scores.paired}


def _sides(clause: Clause, scores: Scores) -> list[list[Decimal]]:
    return [
        [side[it][clause.metric] for it in scores.paired] for side in (scores.candidate, scores.comparator)
    ]


def _pooled(clause: Clause, scores: Scores, _: Bootstrap) -> _Found:
    detail = " against ".join(f"{mean(side):.6g}" for side in _sides(clause, scores))
    return _Found(f"mean gain in {clause.metric}", mean(list(_gains(clause, scores).values())), detail)


def _every_stratum(clause: Clause, scores: Scores, _: Bootstrap) -> _Found:
    gains: dict[str, list[Decimal]] = {stratum: [] for stratum in sorted(scores.strata.values())}
    for unit, gain in _gains(clause, scores).items():
        gains[scores.strata[unit]].append(gain)
    means = {stratum: mean(own) if own else None for stratum, own in gains.items()}
    worst_first = sorted(means.items(), key=lambda it: (clause.keeps(it[1]), it[1] is not None, it[1] or 0))
    told = [f"{name} {signed(it and rounded(it, clause.keeps))}" for name, it in worst_first]
    return _Found(f"mean gain in {clause.metric}, worst stratum", worst_first[0][1], _listed(told))


def _bootstrap(clause: Clause, scores: Scores, plan: Bootstrap) -> _Found:
    gains = list(_gains(clause, scores).values())
    approximate = np.array(gains, dtype=np.float64)
    sums = np.concatenate([approximate[batch].sum(axis=1) for batch in draws(len(gains), plan)])
    # Floats only find the draw at the lower end. Its mean is then worked out exactly.
    place = int(np.argsort(sums, kind="stable")[ends(plan.draws, plan)[0]])
    chosen = next(islice(chain.from_iterable(draws(len(gains), plan)), place, None))
    measures = f"lower {show((100 * plan.confidence).normalize())}% bound of the gain in {clause.metric}"
    return _Found(measures, mean([gains[it] for it in chosen]), f"{plan.draws:,} draws, seed {plan.seed}")


def _count(clause: Clause, scores: Scores, _: Bootstrap) -> _Found:
    detail = " against ".join(show(total(side)) for side in _sides(clause, scores))
    return _Found(f"gain in total {clause.metric}", total(_gains(clause, scores).values()), detail)


def _helped_minus_harmed(clause: Clause, scores: Scores, _: Bootstrap) -> _Found:
    gains = _gains(clause, scores).values()
    helped, harmed = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    return _Found(
        "units helped, less those harmed", Decimal(helped - harmed), f"{helped} helped, {harmed} harmed"
    )


_CHECKS: dict[Check, Callable[[Clause, Scores, Bootstrap], _Found]] = {
    "pooled": _pooled,
    "every_stratum": _every_stratum,
    "bootstrap": _bootstrap,
    "count": _count,
    "helped_minus_harmed": _helped_minus_harmed,
}


def _panel(gate: EvidenceGate, scores: Scores) -> ClauseResult:
    paired = set(scores.paired)
    missing = [unit for unit in scores.strata if unit not in paired]
    detail = f"lacks {counted(len(missing), 'unit')}: {_listed(missing)}" if missing else ""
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


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (", …" if len(names) > _NAMED else "")
