"""The result of applying the selection rule."""

from typing import ClassVar

from pydantic import Field

from sgh_build.base.values import Model, Number
from sgh_build.study.rule.bounds import Limit


class Pick(Model):
    """A final, and the relaxation that it was taken under."""

    slot: int
    category: str
    id: str
    relaxation: str | None


class Skip(Model):
    """A candidate that the walk passed over: `by` is `reject` or the first broken constraint."""

    id: str
    by: str
    relaxation: str | None


class WalkStep(Model):
    """One candidate that the walk reached. It was taken unless `by` says what stopped it."""

    id: str
    category: str
    relaxation: str | None
    distance: Number | None = Field(description="How far outside the relaxed bound it lies.")
    by: str | None
    why: str | None


class Concession(Model):
    """How far a present final lies outside the bound that was relaxed for it."""

    slot: int
    relaxation: str
    limit: Limit
    value: Number
    distance: Number


class Selection(Model):
    """The finals, and every step that led to them."""

    finals: list[Pick]
    before_swaps: list[Pick]
    funnel: dict[str, dict[str, int]] = Field(
        description="By category, how many candidates are left after each filter. Rejected ones still count."
    )
    skipped: list[Skip]
    rests_on: list[str] = Field(
        description="The relaxations that the present finals needed, in the manifest's order."
    )
    concessions: list[Concession]
    limits: list[Limit]
    walk: list[WalkStep]
    excluded: dict[str, str] = Field(description="Candidates that never entered the pool, and why.")
    faults: list[str] = Field(
        description="Categories with too few finals, and refused swaps. The finals are valid only if this "
        "is empty."
    )

    rows_field: ClassVar[str] = "finals"

    def limits_of(self, category: str) -> list[Limit]:
        return [limit for limit in self.limits if limit.category == category]

    def finals_missing_from(self, finals: list[Pick]) -> list[Pick]:
        """Return this selection's finals that are missing, or in another slot or relaxation, in `finals`."""
        # A short category stops every swap, which says nothing about the slots of other categories.
        own = self.before_swaps if len(finals) < len(self.finals) else self.finals
        return [pick for pick in own if pick not in finals]
