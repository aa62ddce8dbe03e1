"""The private record of one package: the final behind each name, and whose tissue went into it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from sgh_build.base.files.reading import is_clutter
from sgh_build.base.project import Project
from sgh_build.base.values import Model, Sha256
from sgh_build.study.loading import Study
from sgh_build.study.records.provenance import Provenance, drawn_on

_DIGITS = 12
"""How much of a package's digest its map is named after."""


class NamedFinal(Model):
    """The final behind one neutral name."""

    slot: int
    id: str
    category: str
    label: str
    pixel_sha256: Sha256
    patients: list[str] = Field([], description="Those that it draws on, as they were named then.")
    references: dict[str, list[str]] = Field(
        {}, description="Those that it draws on: under `donor`, and under each screen that traced any."
    )
    trained_on: list[str] = Field([], description="The references that one of its models was trained on.")

    @classmethod
    def of(cls, final: Provenance) -> Self:
        return cls(
            **final.model_dump(include={"slot", "id", "category", "label", "patients"}),
            pixel_sha256=final.image.pixel_sha256,
            references=drawn_on(final.donors, final.screens.items()),
            trained_on=final.recipe.trained_on if final.recipe else [],
        )


class NameMap(Model):
    """Which final is behind each name of one package. It stays in the project's `private/`."""

    format: Literal["sgh-build/names/1", "sgh-build/names/2"] = Field("sgh-build/names/2", alias="schema")
    package_sha256: Sha256 = Field(description="Of the zip.")
    package: str = Field("", description="The name that the zip was written under. Empty in version 1.")
    names: dict[str, NamedFinal]
    patient_of: dict[str, str] = Field(
        {}, description="Each reference's patient, since its row may be gone later. Empty in version 1."
    )

    @classmethod
    def of(cls, study: Study, finals: Mapping[str, Provenance], package: str, package_sha256: str) -> Self:
        return cls(
            package_sha256=package_sha256,
            package=package,
            names={name: NamedFinal.of(final) for name, final in finals.items()},
            patient_of={reference: study.patient_of(reference) for reference in study.references},
        )

    @property
    def records_sources(self) -> bool:
        """Whether it says what its finals draw on, which version 1 does not."""
        return self.format != "sgh-build/names/1"


def map_name(manifest_stem: str, package_sha256: str) -> str:
    """Return a map's file name. It holds the package's digest, so that it replaces no earlier package's."""
    return f"{manifest_stem}.{package_sha256[:_DIGITS]}.json"


def name_maps(project: Project) -> list[Path]:
    """Return the map of every package that a manifest of the project's folder wrote."""
    found = project.private.glob(f"*.{'[0-9a-f]' * _DIGITS}.json")
    return sorted(path for path in found if not is_clutter(path.name))
