"""A final's metrics as the review page shows them, among those of the held-out fields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from sgh_build.base.files.tables import InputTable
from sgh_build.base.text import counted, show
from sgh_build.gates.evidence import bound_in_words
from sgh_build.pipeline.stages.finals import SIGNER_METRICS
from sgh_build.report.metrics import declared_metric, metric_named
from sgh_build.review.page_data import PageBound, PageValue, evenly_spaced
from sgh_build.screens import FAILED_CHECKS
from sgh_build.study.records.provenance import MetricReading, Provenance
from sgh_build.study.rule.bounds import Limit

_DOTS_SHOWN = 30


@dataclass
class HeldoutValues:
    """The values of the held-out fields. Each metric of each category is read and sorted once."""

    table: InputTable
    _sorted: dict[tuple[str, str], list[Decimal]] = field(default_factory=dict)

    def of(self, metric: str, category: str) -> list[Decimal]:
        if (metric, category) not in self._sorted:
            table = self.table
            cells = zip(table.rows, table.numbers(metric), strict=True) if metric in table.columns else ()
            self._sorted[metric, category] = sorted(
                value for row, value in cells if value is not None and row["category"] == category
            )
        return self._sorted[metric, category]


def page_values(
    final: Provenance, named: Sequence[str], limits: Sequence[Limit], heldout: HeldoutValues
) -> Iterator[PageValue]:
    """Yield a final's metrics among the held-out values: the rule's, then those measured for signers."""
    for name in dict.fromkeys([*named, *SIGNER_METRICS]):
        # A count of failures would hide what is allowed or not measurable. The checks are shown one by one.
        if name in final.values and name != FAILED_CHECKS:
            own_limits = [limit for limit in limits if limit.metric == name]
            yield _value(name, final.values[name], heldout.of(name, final.category), own_limits)


def _value(name: str, reading: MetricReading, real: Sequence[Decimal], limits: Sequence[Limit]) -> PageValue:
    is_declared = reading.origin == "declared"
    # A declared column may share a built-in metric's name, and mean something else.
    metric = declared_metric(name) if is_declared else metric_named(name)
    return PageValue(
        title=metric.title,
        definition=metric.meaning.replace("`", ""),
        value=reading.value,
        shown="not measurable" if reading.missing else show(reading.value),
        is_declared=is_declared,
        real=[float(value) for value in evenly_spaced(real, _DOTS_SHOWN)],
        bounds=[PageBound(words=bound_in_words(limit), value=limit.value) for limit in limits],
        verdict=_range_verdict(reading, real),
        is_outside=_is_flagged(name, reading.value, real),
    )


def _is_flagged(name: str, value: Decimal | None, real: Sequence[Decimal]) -> bool:
    """Say whether a value lies beyond the real range, other than on the metric's better side."""
    if value is None or len(real) < 2:
        return False
    better = metric_named(name).better
    return (value > real[-1] and better != "higher") or (value < real[0] and better != "lower")


def _range_verdict(reading: MetricReading, real: Sequence[Decimal]) -> str:
    if reading.value is None:
        return f"It has no value, since {reading.missing or 'its cell is blank'}."
    if not real:
        return "There is no real value to compare with."
    if len(real) == 1:
        return f"There is only one real value to compare with: {show(real[0])}."
    place = "Below" if reading.value < real[0] else "Above" if reading.value > real[-1] else "Within"
    return f"{place} the range of {counted(len(real), 'real field')} ({show(real[0])} to {show(real[-1])})."
