"""A part with its parameters settled."""

from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from sgh_build.parts.declaration import Parameters, Part

P_co = TypeVar("P_co", bound=Part, covariant=True)


@dataclass(frozen=True)
class Setup(Generic[P_co]):
    part: P_co
    parameters: Parameters
    """As written, which is how they are recorded."""
    local: Parameters
    """With paths resolved, which is how the part gets them."""
    um_per_px: float

    @classmethod
    def of(cls, part: P_co, um_per_px: float, parameters: Parameters | None = None) -> Self:
        parameters = parameters or part.parameters()
        return cls(part, parameters, parameters, um_per_px)
