"""How a build's images were reviewed, as far as an anonymous package may tell it."""

from pydantic import Field

from sgh_build.base.values import Model, Number, Sha256


class GateReview(Model):
    """The review at one gate that is signed for each image."""

    gate: str
    question: str
    signers: int = Field(description="How many different people must approve each image.")
    people: int = Field(description="How many different people approved any image.")
    approved: int = Field(description="How many images are signed.")


class DrawReview(Model):
    """One draw that a sample rests on."""

    number: int = Field(ge=1, le=10_000, description="Its place among the gate's draws.")
    images: int = Field(ge=1, description="How many it was drawn from.")
    seen: int = Field(ge=0, description="The size of its sample.")
    faults: int = Field(ge=0, description="Its rejected images, and drawn ones that got no answer.")
    unseen: int = Field(ge=0, description="How many of its images ship without being in the sample.")


class SampleReview(Model):
    """What a sample shows at one gate."""

    gate: str
    images: int = Field(ge=1, description="How many ship.")
    faulty_at_most: Number = Field(gt=0, lt=1, description="The share that the bound had to be within.")
    most_faulty: int = Field(ge=0, description="The one-sided 95% bound on the number of faulty images.")
    attempts: int = Field(ge=1, description="How many draws are on record, used or not.")
    draws: list[DrawReview] = Field(min_length=1, max_length=100)


class Reservation(Model):
    """Words for the recipient, with which someone approved an image."""

    pixels: Sha256 = Field(description="The image's pixel digest.")
    gate: str
    text: str


class ImageReview(Model):
    """The review of all images. It holds no name, key or time."""

    people: int = Field(description="How many different people approved any image at any gate.")
    gates: list[GateReview] = Field(description="In signing order.")
    reservations: list[Reservation] = Field(description="Sorted, each once.")
    samples: list[SampleReview] = Field([], description="Of the gates at which not every image was seen.")
