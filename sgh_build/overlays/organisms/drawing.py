"""The `organisms` overlay, which draws rods in lumina, and the instrument that counts how many would fit."""

import itertools
from collections.abc import Sequence
from random import Random
from typing import TypeVar

from sgh_build.base.errors import BadInput
from sgh_build.base.text import counted
from sgh_build.overlays.organisms import LumenRecord, OrganismParameters, OrganismSidecar, RodRecord
from sgh_build.overlays.organisms.placement import MIDDLE, Lumen, RodLook, Site, SurveyedImage, paint_rod
from sgh_build.parts.interfaces import LabelMap, Missing, Overlaid, Rgb, Values

_Item = TypeVar("_Item")

_FINEST_UM_PER_PX, _COARSEST_UM_PER_PX = 0.05, 1.0
"""No light microscope is finer than the first, and a rod is thinner than the second."""
_SCALES = f"organisms are drawn only at {_FINEST_UM_PER_PX:g} to {_COARSEST_UM_PER_PX:g} µm/px"


class OrganismCapacity:
    """Measures how many rods the overlay could draw on an image."""

    def __init__(self, parameters: OrganismParameters, um_per_px: float) -> None:
        self._parameters, self._um_per_px = parameters, um_per_px

    def measure(self, rgb: Rgb, label_map: LabelMap | None = None) -> Values:
        if not _drawable(self._um_per_px):
            return {"organism_capacity": Missing(_SCALES)}
        return {"organism_capacity": SurveyedImage(rgb, self._um_per_px, self._parameters).capacity}


class Organisms:
    """Draws clusters of curved rods in lumina, close to the tissue."""

    def __init__(self, parameters: OrganismParameters, um_per_px: float) -> None:
        if not _drawable(um_per_px):
            raise BadInput(
                f"The canvas is at {um_per_px:g} µm/px, and {_SCALES}. Change its scale, or drop the overlay."
            )
        self._parameters, self._um_per_px = parameters, um_per_px

    def draw(self, rgb: Rgb, seed: int) -> Overlaid:
        """Draw the rods asked for, or the image's capacity if that is less, on a copy of the image."""
        survey = SurveyedImage(rgb, self._um_per_px, self._parameters)
        random, drawn = Random(seed), rgb.copy()
        places = (
            (lumen, cluster, placed)
            for cluster, (lumen, site) in enumerate(_in_turn(survey.lumina, random))
            for placed in survey.arrange(site, random)
        )
        rods = []
        for lumen, cluster, placed in itertools.islice(places, self._parameters.count):
            look = RodLook.pick(random)
            x, y = placed.axis[MIDDLE].tolist()
            record = RodRecord(
                lumen=lumen,
                cluster=cluster,
                x=x,
                y=y,
                axis=placed.axis.round(2).tolist(),
                box=paint_rod(drawn, placed.axis, look, self._um_per_px),
                length_um=round(placed.length_um, 2),
                thickness_um=look.thickness_um,
                blur_um=look.blur_um,
                stain=look.stain,
                distance_um=round(survey.to_tissue_um(int(x), int(y)), 2),
            )
            rods.append(record)
        sidecar = self._sidecar(survey, rods)
        return Overlaid(
            drawn, tuple(rod.box for rod in rods), _summary(sidecar), sidecar.model_dump(mode="json")
        )

    def _sidecar(self, survey: SurveyedImage, rods: list[RodRecord]) -> OrganismSidecar:
        lumina = [
            LumenRecord(
                box=lumen.space.box,
                area_um2=round(lumen.space.area_um2, 1),
                capacity=len(lumen.sites) * self._parameters.cluster_size,
                rods=sum(rod.lumen == number for rod in rods),
            )
            for number, lumen in enumerate(survey.lumina)
        ]
        return OrganismSidecar(
            asked=self._parameters.count, capacity=survey.capacity, lumina=lumina, rods=rods
        )


def _drawable(um_per_px: float) -> bool:
    return _FINEST_UM_PER_PX <= um_per_px <= _COARSEST_UM_PER_PX


def _in_turn(lumina: Sequence[Lumen], random: Random) -> list[tuple[int, Site]]:
    """List every site with its lumen's index. No lumen gets a second before all have had one."""
    queues = [
        [(number, site) for site in _shuffled(lumen.sites, random)] for number, lumen in enumerate(lumina)
    ]
    rounds = itertools.zip_longest(*_shuffled(queues, random))
    return [entry for entries in rounds for entry in entries if entry]


def _shuffled(items: Sequence[_Item], random: Random) -> list[_Item]:
    """Shuffle a copy. Unlike `Random.shuffle`, this gives the same order in every version of Python."""
    return sorted(items, key=lambda _: random.random())


def _summary(sidecar: OrganismSidecar) -> str:
    if not sidecar.rods:
        return "No rods drawn: no clear lumen is large enough and has room beside its tissue."
    used, rods = sum(lumen.rods > 0 for lumen in sidecar.lumina), len(sidecar.rods)
    lumina = counted(len(sidecar.lumina), "qualifying lumen", "qualifying lumina")
    line = f"{counted(rods, 'rod')} drawn, in {used} of {lumina}."
    return line if rods == sidecar.asked else f"{line} There was no room for all {sidecar.asked} asked for."
