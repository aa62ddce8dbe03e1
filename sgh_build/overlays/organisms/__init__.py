"""The `organisms` overlay, its sidecar, and the instrument that tells how many an image can carry."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sgh_build.parts.declaration import InstrumentPart, Metric, OverlayPart, Parameters


class OrganismParameters(Parameters):
    """How many rods to draw, and where they may lie."""

    count: int = Field(
        default=90, ge=1, le=10_000, description="Rods asked for. An image gets no more than its capacity."
    )
    cluster_size: int = Field(default=6, ge=1, le=12, description="Rods in a cluster.")
    cluster_spacing_um: float = Field(
        default=40, ge=15, le=1000, description="The least distance between clusters, which caps the density."
    )
    min_length_um: float = Field(default=2.5, ge=1, le=10, description="The shortest rod.")
    max_length_um: float = Field(default=4.5, ge=1, le=10, description="The longest rod.")
    min_distance_um: float = Field(
        default=0.5, ge=0, le=10, description="The nearest that a rod's axis comes to tissue."
    )
    max_distance_um: float = Field(
        default=3.5, ge=2, le=20, description="The furthest that a rod's axis is from tissue."
    )
    min_lumen_um2: float = Field(default=1250, gt=0, description="The smallest bright space that qualifies.")
    max_dark_share: float = Field(
        default=0.08, ge=0, le=1, description="A space with more of its area in dark holes does not qualify."
    )

    @model_validator(mode="after")
    def _ranges_leave_room(self) -> Self:
        problems = []
        if self.min_length_um > self.max_length_um:
            problems.append("`min_length_um` must not be over `max_length_um`.")
        if self.max_distance_um - self.min_distance_um < 2:
            problems.append("`max_distance_um` must be at least 2 over `min_distance_um`, or no rod fits.")
        if problems:
            raise ValueError(" ".join(problems))
        return self


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class RodRecord(_Record):
    """One drawn rod. Positions are in pixels, with (0, 0) at the centre of the top left one."""

    lumen: int = Field(description="The index of its lumen in `lumina`.")
    cluster: int = Field(description="Rods of one cluster share this number.")
    x: float = Field(description="The middle of its axis.")
    y: float = Field(description="The middle of its axis.")
    axis: list[tuple[float, float]] = Field(description="Points along its axis, as x and y.")
    box: tuple[int, int, int, int] = Field(description="x, y, width and height of all that it changed.")
    length_um: float = Field(description="Along its axis.")
    thickness_um: float = Field(description="Before blurring.")
    blur_um: float = Field(description="How far out of focus it is.")
    stain: float = Field(description="The share of green light that it would absorb in perfect focus.")
    distance_um: float = Field(description="From the middle of its axis to the tissue that was found.")


class LumenRecord(_Record):
    """A bright space that qualifies."""

    box: tuple[int, int, int, int] = Field(description="x, y, width and height in pixels.")
    area_um2: float = Field(description="Its bright area.")
    capacity: int = Field(description="The rods that it can carry.")
    rods: int = Field(description="The rods that it was given.")


class OrganismSidecar(_Record):
    """All that the overlay drew on one image."""

    asked: int = Field(description="The rods asked for.")
    capacity: int = Field(description="The rods that the image can carry: its `organism_capacity`.")
    lumina: list[LumenRecord] = Field(description="Every space that qualifies, with rods or without.")
    rods: list[RodRecord] = Field(description="Every rod that was drawn.")


ORGANISMS = OverlayPart(
    name="organisms",
    version=1,
    summary="Draws clusters of faint curved rods in bright spaces, close to the tissue.",
    implementation="sgh_build.overlays.organisms.drawing:Organisms",
    parameters=OrganismParameters,
    disclosure="The rod-shaped organisms were drawn onto the finished image by a program. "
    "They were neither observed nor made by the image's generator.",
)

ORGANISM_CAPACITY = InstrumentPart(
    name="organism_capacity",
    version=1,
    summary="Counts the rods that the `organisms` overlay has room for.",
    implementation="sgh_build.overlays.organisms.drawing:OrganismCapacity",
    parameters=OrganismParameters,
    metrics=(
        Metric(
            name="organism_capacity",
            title="Room for organisms",
            family="overlay",
            unit="rods",
            definition="The most rods that the `organisms` overlay can draw on the image, with any seed.",
            decimals=0,
            tolerance=0,
        ),
    ),
)
