"""The result of applying the selection rule."""

from typing import Annotated, Any, ClassVar, TypeAlias

from pydantic import Field, PlainSerializer

from sgh_build.base.values import Model, Number
from sgh_build.study.rule.bounds import Limit


class Pick(Model):
    """A final, and the relaxation that it was taken under."""

    slot: int
    category: str
    id: str
    relaxation: str | None = None


class Skip(Model):
    """A candidate that the walk passed over: `by` is `reject` or the first broken constraint."""

    id: str
    by: str
    relaxation: str | None


class WalkStep(Model):
    """One candidate that the walk reached. It was taken unless `by` says what stopped it."""

    id: str
    category: str
    relaxation: str | None = None
    distance: Number | None = Field(None, description="How far outside the relaxed bound it lies.")
    by: str | None = None
    why: str | None = None


class Concession(Model):
    """How far a present final lies outside the bound that was relaxed for it."""

    slot: int
    relaxation: str
    limit: Limit
    value: Number
    distance: Number


def _taken(fields: dict[str, Any]) -> list[Pick]:
    steps = (step for step in fields.get("walk", ()) if step.by is None)
    return [
        Pick(slot=slot, category=step.category, id=step.id, relaxation=step.relaxation)
        for slot, step in enumerate(steps, 1)
    ]


def _skips(fields: dict[str, Any]) -> list[Skip]:
    return [
        Skip(id=step.id, by=step.by, relaxation=step.relaxation) for step in fields.get("walk", ()) if step.by
    ]


class Selection(Model):
    """The finals, and every step that led to them."""

    finals: list[Pick]
    removed: list[Pick] = Field(
        [], exclude_if=lambda removed: not removed, description="The finals that `removals` took out, if any."
    )
    walk: list[WalkStep]
    before_swaps: list[Pick] = Field(default_factory=_taken, description="Those that the walk took.")
    funnel: dict[str, dict[str, int]] = Field(
        description="By category, how many candidates are left after each filter. Rejected ones still count."
    )
    skipped: list[Skip] = Field(default_factory=_skips, description="Those that the walk passed over.")
    rests_on: list[str] = Field(
        description="The relaxations that the present finals needed, in the manifest's order."
    )
    concessions: list[Concession]
    limits: list[Limit]
    excluded: dict[str, str] = Field(description="Candidates that never entered the pool, and why.")
    faults: list[str] = Field(
        description="Categories with too few finals, and refused swaps or removals. The finals are "
        "valid only if this is empty."
    )

    rows_field: ClassVar[str] = "finals"

    @property
    def last_slot(self) -> int:
        """The highest slot, also if its final was removed."""
        return self.before_swaps[-1].slot if self.before_swaps else 0

    def limits_of(self, category: str) -> list[Limit]:
        return [limit for limit in self.limits if limit.category == category]

    def finals_missing_from(self, finals: list[Pick]) -> list[Pick]:
        """Return this selection's finals that are missing, or in another slot or relaxation, in `finals`."""
        # A short category stops every swap, which says nothing about the slots of other categories.
        own = self.before_swaps if len(finals) < len(self.finals) else self.finals
        present = set(finals)
        return [pick for pick in own if pick not in present]


StoredSelection: TypeAlias = Annotated[
    Selection,
    # A lambda has no return type, so the schema stays that of `Selection`.
    PlainSerializer(
        lambda selection, info: selection.model_dump(
            mode=info.mode, exclude={"before_swaps", "skipped"}, exclude_defaults=True
        )
    ),
]
"""A selection that is written without its nulls, and without the lists that follow from its walk."""
