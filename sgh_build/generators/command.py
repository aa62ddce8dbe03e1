"""The `command` generator: runs the user's program, and reads the images that it writes."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from pydantic import JsonValue

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.base.files.checksums import digest_file
from sgh_build.base.files.reading import MIB, read_bytes
from sgh_build.base.files.validation import validate
from sgh_build.base.files.writing import keep_out_of_git
from sgh_build.base.text import printable
from sgh_build.base.values import Model
from sgh_build.generators import BRACES, CommandParameters
from sgh_build.generators.given_images import given_label_map, given_picture
from sgh_build.parts.interfaces import Arrays, Generated, Generator, Reference

Request: TypeAlias = Mapping[str, JsonValue]
"""What a program is told about one image, apart from where to write it."""

_FILES = {"output": ".png", "label_map": ".png", "report": ".json"}
"""What a program may write for one image: each placeholder, with its file's suffix."""
_POLL_S = 0.05
_TAIL_BYTES = 2000
_TAIL_LINES = 12


class _Report(Model):
    """What a program says about an image that it made."""

    donors: list[str] = []


class Command(Generator):
    def __init__(self, parameters: CommandParameters, um_per_px: float) -> None:
        self._parameters = parameters
        self._um_per_px = um_per_px
        self._inputs = {name: Path(parameters.folder, name) for name in parameters.inputs}

    def models(self) -> Mapping[str, str]:
        if missing := self.missing_inputs():
            raise CannotRun(*missing)
        return {name: digest_file(path) for name, path in self._inputs.items()}

    def missing_inputs(self) -> list[str]:
        """Return a message for each declared input that is not a file."""
        return [
            f"{_subject(self._parameters)} needs '{path}', which is missing. Restore it, or take it out of "
            "`inputs`."
            for path in self._inputs.values()
            if not path.is_file()
        ]

    def request(self, category: str, width: int, height: int) -> Request:
        """Return what the program is told about one image."""
        return {
            **self._parameters.values,
            "seed": self._parameters.seed,
            "category": category,
            "width": width,
            "height": height,
            "um_per_px": self._um_per_px,
        }

    def arguments(self, request: Request) -> list[str]:
        """Return the command line, with placeholders still standing for the paths, which differ each run."""
        return _filled(self._parameters.run, request)

    def generate(
        self, category: str, width: int, height: int, references: Sequence[Reference], prepared: Arrays
    ) -> Generated:
        with self.started([self.request(category, width, height)]) as program:
            [made] = map(program.read, program.as_finished())
        return made

    @contextmanager
    def started(self, requests: Sequence[Request]) -> Iterator["Program"]:
        """Run the program for the length of a block. The requests must all give the same `arguments`."""
        # Errors go to a file: a pipe would fill memory, and be held open by whatever the program started.
        with (
            tempfile.TemporaryDirectory(prefix="sgh-command-", ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile() as errors,
        ):
            keep_out_of_git(Path(scratch))  # TMPDIR may lie in a repository, and a kill leaves the folder.
            program = Program(self._parameters, requests, Path(scratch), errors)
            try:
                yield program
            finally:
                program.stop()


class Program:
    """One run of the user's program, and the scratch folder that it writes into. Requests go by number."""

    def __init__(
        self, parameters: CommandParameters, requests: Sequence[Request], scratch: Path, errors: IO[bytes]
    ) -> None:
        self._parameters, self._requests, self._scratch, self._errors = parameters, requests, scratch, errors
        self._subject = _subject(parameters)
        self._pending = set(range(len(requests)))
        for name in _FILES:
            (scratch / name).mkdir()
        listed = [
            {**{name: str(self._file(number, name)) for name in _FILES}, **request}
            for number, request in enumerate(requests)
        ]
        (listing := scratch / "requests.json").write_text(json.dumps(listed), encoding="ascii")
        self._process = self._start(_filled(parameters.run, {"requests": str(listing), **listed[0]}))

    def as_finished(self) -> Iterator[int]:
        """Yield each request as its image is finished, and then wait for the program to end.

        Raises `BadInput` if it ends too early, or takes too long over an image.
        """
        timeout_s = self._parameters.timeout_s
        deadline = time.monotonic() + timeout_s
        while self._pending:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_S)
            status = self._process.poll()  # Ahead of the files, so that none is written after the last look.
            for number in self.finished():
                yield number
                deadline = time.monotonic() + timeout_s
            if self._pending and status is not None:
                raise self._failure(self._why_unfinished(status))
            if time.monotonic() > deadline:
                raise self._failure(
                    f"was stopped after {timeout_s:g} s without finishing an image. If it needs longer, "
                    "raise `timeout_s`."
                )
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout_s)

    def finished(self) -> Iterator[int]:
        """Yield the requests that are finished by now. Each one's files go when the next is asked for."""
        if self._parameters.is_batch:
            reported = (path.stem for path in (self._scratch / "report").iterdir() if _holds_json(path))
            numbers = {int(stem) for stem in reported if stem.isdecimal()}
        else:
            numbers = {0} if self._process.returncode == 0 else set()
        for number in sorted(numbers & self._pending):
            yield number
            self._pending.remove(number)
            for name in _FILES:
                with suppress(OSError):
                    self._file(number, name).unlink()

    def read(self, number: int) -> Generated:
        """Return a finished request's image, label map and donors, or raise `BadInput`."""
        request, passed = self._requests[number], self._parameters.files_passed
        size = int(str(request["width"])), int(str(request["height"]))
        for name in sorted(passed & _FILES.keys()) or ["output"]:
            if not self._file(number, name).is_file():
                kind = "image" if name == "output" else name.replace("_", " ")
                raise self._failure(
                    f"wrote no {kind}. It must write to the path that it is given for `{name}`."
                )
        output, label_map, report = (self._file(number, name) for name in _FILES)
        try:
            return Generated(
                given_picture(output, *size),
                given_label_map(label_map, *size) if label_map.exists() else None,
                donors=tuple(_read_report(report).donors) if report.exists() else (),
                details={"arguments": [*_filled(self._parameters.run, request)]},
            )
        except BadInput as error:
            cause = str(error)
            for name in _FILES:
                cause = cause.replace(str(self._file(number, name)), f"{{{name}}}")
            raise BadInput(f"{self._subject} wrote a file that cannot be used. {cause}") from error

    def stop(self) -> None:
        """End the program, if it still runs."""
        self._process.kill()
        self._process.wait()

    def _file(self, number: int, placeholder: str) -> Path:
        return self._scratch / placeholder / f"{number}{_FILES[placeholder]}"

    def _start(self, arguments: list[str]) -> subprocess.Popen[bytes]:
        folder = self._parameters.folder
        if not Path(folder).is_dir():
            raise BadInput(f"{self._subject} is to run in '{folder}', which is no folder. Correct `folder`.")
        try:
            return subprocess.Popen(
                arguments,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
            )
        except OSError as error:
            raise CannotRun(
                f"{self._subject} could not be started: {error.strerror}. Install it, or give its path "
                "from `folder`. No shell is used, so each argument is its own item of `run`."
            ) from error
        except ValueError as error:
            raise BadInput(f"{self._subject} cannot take these arguments: {error}.") from error

    def _why_unfinished(self, status: int) -> str:
        if status:
            return f"exited with status {status}." if status > 0 else f"was ended by signal {-status}."
        first = self._requests[min(self._pending)]
        return (
            f"ended with {len(self._pending)} of {len(self._requests)} images unfinished, the first of "
            f"'{first['category']}' with seed {first['seed']}. After each image it must write a JSON object, "
            "if only {}, to the request's `report`."
        )

    def _failure(self, what: str) -> BadInput:
        self.stop()  # It shares the file's position, and would write where the tail is read.
        return BadInput(f"{self._subject} {what}{_tail(self._errors)}")


def _subject(parameters: CommandParameters) -> str:
    return f"The program '{parameters.run[0]}'"


def _filled(run: Sequence[str], values: Request) -> list[str]:
    """Fill the placeholders that have a value, in one pass, so that braces in a value stay as they are."""
    return [
        BRACES.sub(
            lambda found: str(values.get(found["name"], found[0])) if found["name"] else found[0][0], part
        )
        for part in run
    ]


def _holds_json(path: Path) -> bool:
    """Return whether a report is whole. The program may be writing it."""
    try:
        json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return True


def _read_report(path: Path) -> _Report:
    try:
        content = json.loads(read_bytes(path, limit=16 * MIB))
    except ValueError as error:
        raise BadInput(f'{path}: it is not JSON such as {{"donors": ["ID"]}}: {error}.') from error
    return validate(_Report, content, lambda keys: str(path))


def _tail(errors: IO[bytes]) -> str:
    """Return the end of the program's standard error, without anything that steers a terminal."""
    errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = errors.read(_TAIL_BYTES).decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
    return "\n  ".join([" Its standard error ends:", *map(printable, lines)]) if lines else ""
