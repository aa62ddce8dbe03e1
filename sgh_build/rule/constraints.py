"""Whether a candidate may join the finals already taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sgh_build.rule.limits import SYMBOLS, within
from sgh_build.rule.model import Constraint
from sgh_build.rule.pool import Entry, PairLookup, identity
from sgh_build.values import show


@dataclass(frozen=True, slots=True)
class Block:
    """What stops a candidate: `reject`, or the name of a constraint."""

    by: str
    why: str


def first_broken(
    entry: Entry, finals: Sequence[Entry], constraints: Mapping[str, Constraint], pair: PairLookup
) -> Block | None:
    for name, constraint in constraints.items():
        others = [it for it in finals if constraint.scope == "package" or it.category == entry.category]
        if constraint.distinct is not None:
            why = _clash(entry, others, constraint.distinct)
        elif constraint.at_most is not None:
            why = _over_quota(entry, others, constraint.at_most, constraint.where)
        else:
            why = _too_close(entry, others, constraint, pair)
        if why:
            return Block(name, why)
    return None


def _clash(entry: Entry, others: Sequence[Entry], field: str) -> str | None:
    value = entry.identity(field)
    twin = next((other for other in others if value is not None and other.identity(field) == value), None)
    return f"same {field} as {twin.id}" if twin else None


def _over_quota(
    entry: Entry, others: Sequence[Entry], quota: int, where: Mapping[str, list[str]]
) -> str | None:
    def matches(candidate: Entry) -> bool:
        return all(candidate.identity(field) in map(identity, values) for field, values in where.items())

    if not matches(entry) or sum(map(matches, others)) < quota:
        return None
    wanted = ", ".join(f"{field} {' or '.join(values)}" for field, values in sorted(where.items()))
    return f"at most {quota} with {wanted}"


def _too_close(entry: Entry, others: Sequence[Entry], constraint: Constraint, pair: PairLookup) -> str | None:
    metric = str(constraint.pairwise)
    for other in others:
        value = pair(metric, other.id, entry.id)
        for side, bound in constraint.bounds():
            if not within(value, side, bound):
                return f"{metric} {show(value)} with {other.id}; needs {SYMBOLS[side]} {show(bound)}"
    return None
