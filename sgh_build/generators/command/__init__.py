"""The `command` generator: the user's own program as an arm."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from sgh_build.parts.declaration import LOCAL_PATH, GeneratorPart, Parameters

PLACEHOLDERS = ("output", "seed", "category", "width", "height", "um_per_px")
BRACES = re.compile(r"\{\{|\}\}|\{(?P<name>[A-Za-z_]\w*)\}")
"""A placeholder, or a doubled brace that stands for a single one."""

_WEEK_S = 7 * 24 * 3600


class CommandParameters(Parameters):
    """A program that writes one image each time it is run."""

    run: list[str] = Field(
        min_length=1,
        description="The program and its arguments, with no shell. `{output}` is the PNG file to write; "
        "`{seed}`, `{category}`, `{width}`, `{height}`, `{um_per_px}` and `values` are filled in too.",
    )
    seed: int = Field(default=0, description="Fills `{seed}`.")
    values: dict[str, str | int | float] = Field(
        default_factory=dict, description="Further placeholders, by name."
    )
    folder: Annotated[str, LOCAL_PATH] = Field(default=".", description="The working directory.")
    inputs: list[str] = Field(
        default_factory=list,
        description="Files in `folder` that decide the image, such as the script and its weights. "
        "Their digests are recorded, and a change to one makes the images again.",
    )
    timeout_s: float = Field(default=600, gt=0, le=_WEEK_S, description="The longest that one run may take.")

    @model_validator(mode="after")
    def _placeholders_are_known(self) -> Self:
        used = {
            found["name"] for argument in self.run for found in BRACES.finditer(argument) if found["name"]
        }
        known = [*PLACEHOLDERS, *self.values]
        problems = [
            f"`{{{name}}}` is no placeholder. Use one of {', '.join(known)}; add it to `values`; "
            f"or write `{{{{{name}}}}}` to pass the braces on."
            for name in sorted(used.difference(known))
        ]
        problems += [
            f"`values` cannot set `{name}`, which is filled in for you. Choose another name."
            for name in PLACEHOLDERS
            if name in self.values
        ]
        if "output" not in used:
            problems.append("`run` must pass `{output}`, the file that the program is to write.")
        if problems:
            raise ValueError(" ".join(problems))
        return self


COMMAND = GeneratorPart(
    name="command",
    version=1,
    summary="Runs the user's own program, once for each image.",
    implementation="sgh_build.generators.command.generator:Command",
    parameters=CommandParameters,
    needs="commands",
)
