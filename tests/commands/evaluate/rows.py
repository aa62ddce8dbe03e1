"""Rows of values, for testing the statistics without any pixels."""

from sgh_build.commands.evaluate.analysis import analyse
from sgh_build.commands.evaluate.result import SweepRow
from sgh_build.commands.evaluate.sweep import Sweep
from sgh_build.instruments import FEATURES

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


def featured(random, count, *, arm="", category="x", centre=0, spread=1, slide=None):
    """Every feature is normal, in units far above any instrument's tolerance. No arm means real."""
    values = 100 * (centre + spread * random.normal(size=(count, len(FEATURES))))
    return [
        SweepRow(
            id=f"{arm}/{category}/{slide}/{number}",
            category=category,
            arm=arm,
            split=None if arm else "train",
            slide=slide or "",
            values={metric.name: float(value) for metric, value in zip(FEATURES, row, strict=True)},
        )
        for number, row in enumerate(values)
    ]
