"""A part with its parameters settled."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from sgh_build.parts.declaration import Parameters, Part

P = TypeVar("P", bound=Part)
P_co = TypeVar("P_co", bound=Part, covariant=True)


@dataclass(frozen=True)
class Setup(Generic[P_co]):
    part: P_co
    parameters: Parameters
    """As written, which is how they are recorded."""
    local: Parameters
    """With paths resolved, which is how the part gets them."""
    um_per_px: float

    @staticmethod
    def of(part: P, um_per_px: float, parameters: Parameters | None = None) -> "Setup[P]":
        """With no paths to resolve, and by default with the part's own parameters."""
        parameters = parameters or part.parameters()
        return Setup(part, parameters, parameters, um_per_px)
