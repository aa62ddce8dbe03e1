"""The expected failures. Each carries every problem found, and its exit code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar


class SghError(Exception):
    """Base class. A problem names the file, the row or line, the cause and the way out."""

    exit_code: ClassVar[int] = 1

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class CheckFailed(SghError):
    """An audit, a screen, an unfilled rule or a refused swap."""

    exit_code = 1


class BadInput(SghError):
    """A file or an argument that cannot be used as it is."""

    exit_code = 2


class GatesOpen(SghError):
    """People must still sign."""

    exit_code = 3


class CannotRun(SghError):
    """Nothing wrong was found, but a model, an extra or a program is missing."""

    exit_code = 4


class Problems(list[str]):
    """Collects what is wrong with the input, so that one run reports all of it."""

    @contextmanager
    def gathered(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.extend(error.problems)

    def raise_any(self) -> None:
        if self:
            raise BadInput(*dict.fromkeys(self))
