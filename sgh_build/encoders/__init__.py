"""Pretrained models: naming them (here), finding their files (`files`) and embedding images (`encoder`)."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from sgh_build.parts.declaration import LOCAL_PATH, Parameters

Device: TypeAlias = Literal["auto", "cpu", "cuda"]
"""Where a model runs. `auto` takes a CUDA device if there is one."""


class ModelRef(Parameters):
    """A model on the Hugging Face hub or in a folder, optionally pinned."""

    model: Annotated[str, LOCAL_PATH] = Field(
        min_length=1, description="A Hugging Face name such as facebook/dinov2-small, or a folder."
    )
    subfolder: str | None = Field(None, description="The folder within it that holds the weights.")
    revision: str | None = Field(None, description="The hub commit, tag or branch. The default is main.")
    sha256: str | None = Field(
        None,
        pattern=r"^[0-9a-f]{64}$",
        description="The digest that the configs and weights must have, as the lock records it.",
    )
