"""How a build's images were reviewed, as far as an anonymous package may tell it."""

from pydantic import Field

from sgh_build.base.values import Model, Sha256


class GateReview(Model):
    """The review at one gate that is signed for each image."""

    gate: str
    question: str
    signers: int = Field(description="How many different people must approve each image.")
    people: int = Field(description="How many different people approved any image.")
    approved: int = Field(description="How many images are signed.")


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
