"""A study's declared values, in the form that the rule takes."""

from decimal import Decimal

from sgh_build.errors import BadInput
from sgh_build.manifest.rows import Candidate, Reference
from sgh_build.manifest.study import Study
from sgh_build.rule.pool import Entry, Pool, Value


def declared_pool(study: Study) -> Pool:
    """The pool as the tables alone give it."""
    excluded = other_scales(study)
    return Pool(
        candidates=[
            Entry(it.id, it.category, known(study, it))
            for it in study.candidates.values()
            if it.id not in excluded
        ],
        heldout=[Entry(it.id, it.category, it.declared) for it in heldout_references(study)],
        pair=lambda metric, first, second: declared_pair(study, metric, first, second),
        excluded=excluded,
    )


def known(study: Study, candidate: Candidate) -> dict[str, Value]:
    return {
        **candidate.declared,
        "id": candidate.id,
        "arm": candidate.arm,
        "category": candidate.category,
        "provenance": study.manifest.arms[candidate.arm].provenance,
    }


def heldout_references(study: Study) -> list[Reference]:
    categories = study.manifest.categories
    return [it for it in study.references.values() if it.split == "heldout" and it.category in categories]


def other_scales(study: Study) -> dict[str, str]:
    canvas = study.manifest.canvas
    return {
        it.id: f"its table says {it.um_per_px:g} µm/px, and the canvas is {canvas.um_per_px:g}"
        for it in study.candidates.values()
        if it.um_per_px is not None and not canvas.has_scale(it.um_per_px)
    }


def declared_pair(study: Study, metric: str, first: str, second: str) -> Decimal:
    value = study.pairs.get((metric, frozenset((first, second))))
    if value is None:
        raise BadInput(
            f"{study.manifest.pairs}: the rule reaches the pair {first} and {second}, which has no {metric}. "
            "Add its row, or drop the column to have every pair measured."
        )
    return value
