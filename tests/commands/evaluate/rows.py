"""Rows of values, for testing the statistics without any pixels."""

from sgh_build.commands.evaluate.analysis import analyse
from sgh_build.commands.evaluate.result import SweepRow
from sgh_build.commands.evaluate.sweep import Sweep

METRICS = ["envelope_d", "ring_gap", "copy_margin", "ring_fraction"]


def image(arm, number, category="x", fields=None, label_map="", **values):
    name = f"{arm}/{category}{number}"
    fields = {key: str(value) for key, value in (fields or {}).items()}
    return SweepRow(
        id=name,
        file=f"out/{name}.png",
        arm=arm,
        category=category,
        fields=fields,
        label_map=label_map,
        values=values,
    )


def heldout(number, category="x", **values):
    return SweepRow(id=f"real/{category}{number}", category=category, split="heldout", values=values)


def analysed(images, real=(), baseline=None):
    categories = sorted({row.category for row in images})
    return analyse(
        Sweep("trial", categories, METRICS, declared=True, images=list(images), real=list(real)), baseline
    )
