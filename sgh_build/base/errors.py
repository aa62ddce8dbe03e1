"""The expected failures. Each carries every problem found, and its exit code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar


class SghError(Exception):
    """The base class of every expected failure.

    Attributes
    ----------
    problems : tuple of str
        Everything found wrong. Each names the file, the row or line, the cause and the way out.
    exit_code : int
        What the command line exits with.
    """

    exit_code: ClassVar[int] = 1

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class CheckFailed(SghError):
    """An audit or a screen found a fault, the rule left a slot empty, or a swap was refused."""

    exit_code = 1


class BadInput(SghError):
    """A file or an argument cannot be used as it is."""

    exit_code = 2


class GatesOpen(SghError):
    """A package was asked for while people must still sign."""

    exit_code = 3


class CannotRun(SghError):
    """Nothing wrong was found, but a model, an extra or a program is missing."""

    exit_code = 4


class Problems(list[str]):
    """Collects what is wrong with the input, so that one run reports all of it."""

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """Add the problems of a `BadInput` that the block raises, and go on."""
        try:
            yield
        except BadInput as error:
            self.extend(error.problems)

    def raise_any(self) -> None:
        if self:
            raise BadInput(*dict.fromkeys(self))


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse an argument that is none of its choices."""
    if value not in choices:
        raise BadInput(f"{name} is {value!r}, and must be one of: {', '.join(map(repr, choices))}.")
