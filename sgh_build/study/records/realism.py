"""How sets of images compare with real tissue, and whether images show their labels."""

from pydantic import Field

from sgh_build.base.values import Model


class Realism(Model):
    """One set against the training references. A figure that is not measurable is null."""

    images: int = Field(description="How many were compared.")
    categories: list[str] = Field([], description="Those with enough images. They count equally.")
    kernel_distance: float | None = None
    frechet_distance: float | None = None
    precision: float | None = Field(None, description="The share of its images that lie among real fields.")
    recall: float | None = Field(None, description="The share of real fields that lie among its images.")
    density: float | None = None
    coverage: float | None = None
    intervals: dict[str, tuple[float, float]] = Field({}, description="By figure: 95%, by patient.")
    missing: dict[str, str] = Field({}, description="By figure: why it is not measurable.")

    def is_further_than(self, control: "Realism") -> bool:
        """Say whether the interval of its kernel distance lies wholly above that of the control."""
        own, other = (realism.intervals.get("kernel_distance") for realism in (self, control))
        return bool(own and other and self.categories == control.categories and own[0] > other[1])


class FinalsRealism(Model):
    """The finals against the training references, beside the held-out references."""

    encoder: str | None = Field(description="Whose features were compared. Null for the tissue features.")
    chosen_on: list[str] = Field(description="The rule's metrics that rest on those very features.")
    finals: Realism
    heldout: Realism


class LabelAccuracy(Model):
    """What `label_margin` is worth in one category, by the held-out references."""

    heldout_fields: int
    heldout_recognised: int = Field(description="Those of the category that it does not flag.")
    other_heldout_fields: int
    other_heldout_flagged: int = Field(
        description="Those of other categories that it flags under this label."
    )


class LabelResult(Model):
    """Whether one category's finals look like that category."""

    category: str
    missing: str | None = Field(description="Why none of its finals has a `label_margin`.")
    accuracy: LabelAccuracy | None
    flagged: dict[int, str] = Field(description="By slot: the category that a final looks more like.")
