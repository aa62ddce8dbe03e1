"""The rule on made-up values, for up to 20,000 finals from 100,000 candidates."""

import random
import time
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table, sgh
from sgh_build.study.rule import Criteria, Rule
from sgh_build.study.rule.pool import Pool, PoolEntry
from sgh_build.study.rule.selection import apply_rule
from tests.projects import tables_project

CATEGORIES = "abcd"
PATIENTS = 100


def candidates(count):
    draw = random.Random(0)
    return [
        {
            "id": f"c{number:06}",
            "category": CATEGORIES[number % len(CATEGORIES)],
            "v": Decimal(draw.randrange(10**6)) / 10**6,
            "seed": str(draw.randrange(count)),
            "patient": f"p{draw.randrange(PATIENTS)}",
        }
        for number in range(count)
    ]


def criteria(count, **more):
    """The cap lets a fifth of the candidates in, so the walk reaches every survivor and skips most."""
    constraints = {
        "seeds": {"distinct": "seed", "scope": "package"},
        "spread": {"at_most": count // 5 // PATIENTS // len(CATEGORIES), "per": "patient"},
    }
    return {
        "filters": {"like-real": {"metric": "v", "max": {"heldout": "quantile", "q": 0.95}}},
        "constraints": constraints | more,
        "rank": [{"by": "v", "order": "ascending"}],
    }


def walk(count):
    """Return the finals and the CPU seconds. One candidate in five has a twin."""
    rows = {row["id"]: row for row in candidates(count)}
    twins, paired = defaultdict(dict), random.Random(1).sample(list(rows), count // 5)
    for one, other in zip(paired[::2], paired[1::2], strict=True):
        twins[one][other] = twins[other][one] = Decimal(1)
    pool = Pool(
        candidates=[PoolEntry(name, row["category"], row) for name, row in rows.items()],
        heldout=[PoolEntry(row["id"], row["category"], row) for row in candidates(2000)],
        pair=None,
        sparse_pairs={"shared_regions": twins.__getitem__},
        patients=lambda name: frozenset([rows[name]["patient"]]),
    )
    stated = criteria(count, twins={"pairwise": "shared_regions", "max": 0, "scope": "package"})
    rule = Rule(
        counts=dict.fromkeys(CATEGORIES, "all"), criteria=Criteria.model_validate(stated), relaxations={}
    )
    started = time.process_time()
    selection = apply_rule(rule, pool)
    return f"{len(selection.finals):,}", f"{time.process_time() - started:.2f}"


def commands(folder, count=100_000):
    pool = candidates(count)
    keys = {
        "references": [{"category": row["category"], "v": row["v"]} for row in candidates(2000)],
        "categories": dict.fromkeys(CATEGORIES, "all"),
        "selection": criteria(count),
    }
    best = min(pool[:: len(CATEGORIES)], key=lambda row: row["v"])["id"]
    before = tables_project(folder / "before", pool, **keys)
    after = tables_project(folder / "after", pool, rejects=[{"candidate": best, "reason": "Torn."}], **keys)
    for title, arguments in {
        "select": ["select", before],
        "explain": ["explain", before, best],
        "diff, after a reject of the first final": ["diff", before, after],
    }.items():
        yield title, f"{sgh(*arguments).cpu_seconds:.1f}"


def main():
    print_table(
        ["candidates", "finals", "walk, s"], [(f"{count:,}", *walk(count)) for count in (10_000, 100_000)]
    )
    with TemporaryDirectory() as scratch:
        print_table(["command", "s"], list(commands(Path(scratch))))


if __name__ == "__main__":
    main()
