"""A final's values, set against those of real held-out fields."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from sgh_build import catalog
from sgh_build.files.tables import Table
from sgh_build.gates.findings import bound_in_words
from sgh_build.pipeline.finishing import EVIDENCE
from sgh_build.records.provenance import Provenance, Reading
from sgh_build.report.caveats import LOWER_IS_NO_FLAW
from sgh_build.review.model import Bound, Value
from sgh_build.rule.limits import Limit
from sgh_build.screens.checks import FAILED_CHECKS
from sgh_build.values import counted, show

# The metrics' own definitions are exact, but are written for engineers.
_PLAIN_WORDS = {
    "pale_fraction": ("Pale area", "The share of the image that is nearly white, such as lumina and glass."),
    "detail": ("Sharpness", "How sharp the finest detail is. Lower is softer."),
    "seam_ratio": ("Seams", "How much the joins between tiles stand out. Higher is more visible."),
    "nuclei_per_mm2": ("Nuclei per mm²", "Nuclei in a square millimetre, as a program counts them."),
    "ring_fraction": ("Glands with a lumen", "The share of closed gland rings that enclose a pale lumen."),
    "envelope_d": (
        "Distance from real tissue",
        "How unusual it is, over many features. Lower is more typical.",
    ),
}


def values_of(
    final: Provenance, named: Sequence[str], limits: Sequence[Limit], heldout: Table
) -> Iterator[Value]:
    """The metrics that the rule names, then those that are measured for signers."""
    for name in dict.fromkeys([*named, *EVIDENCE]):
        # A count of failures would hide what is allowed or not measurable. The checks are shown one by one.
        if name in final.values and name != FAILED_CHECKS:
            cells = zip(heldout.rows, heldout.numbers(name), strict=True) if name in heldout.columns else ()
            real = sorted(it for row, it in cells if it is not None and row["category"] == final.category)
            yield _value(name, final.values[name], real, [it for it in limits if it.metric == name])


def _value(name: str, reading: Reading, real: Sequence[Decimal], limits: Sequence[Limit]) -> Value:
    is_declared = reading.origin == "declared"
    title, definition = _described(name, is_declared)
    return Value(
        title=title,
        definition=definition,
        value=reading.value,
        shown="not measurable" if reading.missing else show(reading.value),
        is_declared=is_declared,
        real=list(real),
        bounds=[Bound(words=bound_in_words(it), value=it.value) for it in limits],
        verdict=_verdict(reading, real),
        is_outside=_is_flagged(name, reading.value, real),
    )


def _is_flagged(name: str, value: Decimal | None, real: Sequence[Decimal]) -> bool:
    if value is None or len(real) < 2:
        return False
    return value > real[-1] or (value < real[0] and name not in LOWER_IS_NO_FLAW)


def _described(name: str, is_declared: bool) -> tuple[str, str]:
    # A declared column may share a built-in metric's name, and mean something else.
    known = None if is_declared else catalog.find_metric(name)
    if known is None:
        return name, "Taken from the author's table, and not measured."
    return _PLAIN_WORDS.get(name, (name.replace("_", " ").capitalize(), known[1].definition.replace("`", "")))


def _verdict(reading: Reading, real: Sequence[Decimal]) -> str:
    if reading.value is None:
        return f"It has no value, since {reading.missing or 'its cell is blank'}."
    if not real:
        return "There is no real value to compare with."
    if len(real) == 1:
        return f"There is only one real value to compare with: {show(real[0])}."
    place = "Below" if reading.value < real[0] else "Above" if reading.value > real[-1] else "Within"
    return f"{place} the range of {counted(len(real), 'real field')} ({show(real[0])} to {show(real[-1])})."
