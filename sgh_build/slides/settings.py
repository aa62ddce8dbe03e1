"""What to cut."""

from dataclasses import dataclass

from sgh_build.errors import BadInput
from sgh_build.files.scale import PLAUSIBLE_UM_PER_PX
from sgh_build.slides.split import HELDOUT_SHARE

_SHORTEST_SIDE = 16


@dataclass(frozen=True, kw_only=True)
class Settings:
    width: int = 4096
    height: int = 2048
    um_per_px: float = 0.25
    count: int = 30
    """Fields for each category, spread evenly over its slides."""
    heldout: float = HELDOUT_SHARE
    min_tissue: float = 0.6
    """The least share of a field that is stained. Lumina count as glass, so glands need some room."""
    min_annotated: float = 0.75
    """The least share of a field that its category covers in the mask."""
    seed: int = 0

    def __post_init__(self) -> None:
        low, high = PLAUSIBLE_UM_PER_PX
        demands = {
            "width": (self.width >= _SHORTEST_SIDE, f"at least {_SHORTEST_SIDE}"),
            "height": (self.height >= _SHORTEST_SIDE, f"at least {_SHORTEST_SIDE}"),
            "um_per_px": (low <= self.um_per_px <= high, f"from {low:g} to {high:g}"),
            "count": (self.count >= 1, "at least 1"),
            "heldout": (0 <= self.heldout < 1, "a share of at least 0 and below 1"),
            "min_tissue": (0 <= self.min_tissue <= 1, "a share from 0 to 1"),
            "min_annotated": (0 < self.min_annotated <= 1, "a share above 0 and up to 1"),
        }
        if problems := [
            f"{name.replace('_', '-')} must be {demand}, but is {getattr(self, name):g}."
            for name, (is_met, demand) in demands.items()
            if not is_met
        ]:
            raise BadInput(*problems)
