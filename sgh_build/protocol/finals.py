"""Filling the slots, and which risks the finals split or share."""

from collections.abc import Mapping, Sequence

from sgh_build.protocol.candidates import Candidate
from sgh_build.protocol.model import Protocol, Slot
from sgh_build.protocol.result import STANDING, Final, Risk, Verdict
from sgh_build.rule.order import ranked
from sgh_build.rule.pool import Entry


def fill(
    protocol: Protocol, candidates: Mapping[str, Candidate], verdicts: Mapping[str, Verdict]
) -> list[Final]:
    """`verdicts` has every candidate that a gate judges. No other can stand."""
    named = {slot.candidate for slot in protocol.finals}
    standing = (it for it in candidates.values() if verdicts.get(it.id) in STANDING and it.id not in named)
    free = [it.id for it in ranked((Entry(it.id, "", it.ranked_by) for it in standing), protocol.rank)]
    finals: list[Final] = []
    for number, slot in enumerate(protocol.finals, start=1):
        name = slot.candidate or next((it for it in free if slot.against not in candidates[it].risks), None)
        free = [it for it in free if it != name]
        hedged = finals[slot.hedge_of - 1].candidate if slot.hedge_of else None
        finals.append(
            Final(
                slot=number,
                candidate=name,
                verdict=verdicts[name] if name else None,
                hedge_of=hedged,
                against=slot.against,
                problem=_problem(slot, name, hedged, candidates, verdicts),
            )
        )
    return finals


def risks_of(protocol: Protocol, finals: Sequence[Final], candidates: Mapping[str, Candidate]) -> list[Risk]:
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
    candidates: Mapping[str, Candidate],
    verdicts: Mapping[str, Verdict],
) -> str:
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
