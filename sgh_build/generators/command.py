"""The `command` generator: runs the user's program, and reads the image that it writes."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.base.files.checksums import digest_file
from sgh_build.base.files.images import read_image
from sgh_build.base.files.writing import keep_out_of_git
from sgh_build.generators import BRACES, CommandParameters
from sgh_build.parts.interfaces import Arrays, Generated, Generator, Reference, Rgb

_TAIL_BYTES = 2000
_TAIL_LINES = 12


class Command(Generator):
    def __init__(self, parameters: CommandParameters, um_per_px: float) -> None:
        self._parameters = parameters
        self._um_per_px = um_per_px
        self._program = f"The program '{parameters.run[0]}'"
        self._inputs = {name: Path(parameters.folder, name) for name in parameters.inputs}

    def models(self) -> Mapping[str, str]:
        if missing := self.missing_inputs():
            raise CannotRun(*missing)
        return {name: digest_file(path) for name, path in self._inputs.items()}

    def missing_inputs(self) -> list[str]:
        """Return a message for each declared input that is not a file."""
        return [
            f"{self._program} needs '{path}', which is missing. Restore it, or take it out of `inputs`."
            for path in self._inputs.values()
            if not path.is_file()
        ]

    def generate(
        self, category: str, width: int, height: int, references: Sequence[Reference], prepared: Arrays
    ) -> Generated:
        values = {
            **self._parameters.values,
            "seed": self._parameters.seed,
            "category": category,
            "width": width,
            "height": height,
            "um_per_px": self._um_per_px,
        }
        with tempfile.TemporaryDirectory(prefix="sgh-command-") as scratch:
            keep_out_of_git(Path(scratch))  # TMPDIR may lie in a repository, and a kill leaves the folder.
            output = Path(scratch, "output.png")
            self._run(self._arguments({**values, "output": output}), output)
            rgb = self._read(output, width, height)
        # The scratch path differs from run to run, so the record keeps its placeholder.
        return Generated(rgb, details={"arguments": [*self._arguments({**values, "output": "{output}"})]})

    def _arguments(self, values: Mapping[str, object]) -> list[str]:
        """Fill the placeholders in one pass, so that braces in a value stay as they are."""
        return [
            BRACES.sub(lambda found: str(values[found["name"]]) if found["name"] else found[0][0], argument)
            for argument in self._parameters.run
        ]

    def _run(self, arguments: list[str], output: Path) -> None:
        folder, timeout_s = self._parameters.folder, self._parameters.timeout_s
        if not Path(folder).is_dir():
            raise BadInput(f"{self._program} is to run in '{folder}', which is no folder. Correct `folder`.")
        # A file, since a pipe would fill memory, and would be held open by anything that the program started.
        with tempfile.TemporaryFile() as errors:
            try:
                status = subprocess.run(
                    arguments,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=errors,
                    timeout=timeout_s,
                    check=False,
                ).returncode
            except subprocess.TimeoutExpired:
                fault = f"was stopped after {timeout_s:g} s. If it needs longer, raise `timeout_s`."
                raise BadInput(f"{self._program} {fault}{_tail(errors)}") from None
            except OSError as error:
                raise CannotRun(
                    f"{self._program} could not be started: {error.strerror}. Install it, or give its path "
                    "from `folder`. No shell is used, so each argument is its own item of `run`."
                ) from error
            except ValueError as error:
                raise BadInput(f"{self._program} cannot take these arguments: {error}.") from error
            if status:
                ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
                raise BadInput(f"{self._program} {ending}.{_tail(errors)}")
            if not output.is_file():
                fault = "wrote no image. It must write to the path that it is given for `{output}`."
                raise BadInput(f"{self._program} {fault}{_tail(errors)}")

    def _read(self, output: Path, width: int, height: int) -> Rgb:
        try:
            rgb = read_image(output).rgb
        except BadInput as error:
            cause = str(error).replace(str(output), "{output}")
            raise BadInput(f"{self._program} wrote a file that cannot be used. {cause}") from error
        if rgb.shape[:2] != (height, width):
            raise BadInput(
                f"{self._program} wrote {rgb.shape[1]}×{rgb.shape[0]} px, "
                f"but the canvas is {width}×{height}. Pass it `{{width}}` and `{{height}}`."
            )
        return rgb


def _tail(errors: IO[bytes]) -> str:
    """Return the end of the program's standard error, without anything that steers a terminal."""
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = errors.read(_TAIL_BYTES).decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
    shown = ["".join(letter if letter.isprintable() else " " for letter in line) for line in lines]
    return "\n  ".join([" Its standard error ends:", *shown]) if shown else ""
