"""A blind test's key, a reader's guesses, and the score that the clinical gate is shown."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from sgh_build.base.text import counted
from sgh_build.base.values import Model, Sha256
from sgh_build.gates.statement import SIGNER_NAME

Origin: TypeAlias = Literal["real", "synthetic"]
TestName: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class BlindLabel(Model):
    """The origin and category of a field, as they are or as a reader guessed them."""

    origin: Origin
    category: str


class BlindTruth(BlindLabel):
    source: str = Field(description="A final's pixel digest, or a reference's id.")


class BlindKey(Model):
    """The answers to one test. It stays in the project's `private/`."""

    format: Literal["sgh-build/blind-key/1"] = Field("sgh-build/blind-key/1", alias="schema")
    test: TestName
    project: str
    categories: list[str]
    truths: list[BlindTruth] = Field(description="In the order of the page.")


class Guess(Model):
    origin: Origin
    category: int = Field(ge=0, description="Its place among the page's categories, from 0.")


class BlindAnswers(Model):
    """What a reader sends back. It is not signed."""

    format: Literal["sgh-build/blind-answers/1"] = Field(alias="schema")
    test: TestName
    reader: Annotated[str, Field(pattern=SIGNER_NAME)]
    guesses: list[Guess]


class Share(Model):
    """A count out of a total, with the exact (Clopper–Pearson) 95% interval of their ratio."""

    count: int
    of: int = Field(ge=1)
    low: float
    high: float

    def __str__(self) -> str:
        interval = f"95% interval {self.low:.0%} to {self.high:.0%}"
        return f"{self.count} of {self.of} ({self.count / self.of:.0%}, {interval})"


class BlindScore(Model):
    """One reader's result. It holds no field's place in the test, so others can still take it."""

    format: Literal["sgh-build/blind-score/1"] = Field("sgh-build/blind-score/1", alias="schema")
    project: str
    test: TestName
    reader: str
    right: Share = Field(description="Fields rightly called real or synthetic.")
    synthetic_called_real: Share
    real_called_real: Share
    synthetic_category_right: Share
    real_category_right: Share
    taken_for: dict[Sha256, BlindLabel] = Field(description="By each final's pixel digest.")

    @property
    def summary(self) -> list[str]:
        baseline = max(self.synthetic_called_real.of, self.real_called_real.of) / self.right.of
        return [
            f"Blind test by {self.reader} (not signed): real or synthetic was right for {self.right}. "
            f"Always giving one answer scores {baseline:.0%}.",
            f"Called real: synthetic fields {self.synthetic_called_real}; "
            f"real fields {self.real_called_real}.",
            f"Category right: synthetic fields {self.synthetic_category_right}; "
            f"real fields {self.real_category_right}.",
        ]


def score(key: BlindKey, answers: BlindAnswers) -> BlindScore:
    """Score a reader's answers, which must hold one guess for each of the key's fields."""
    pairs = [
        (truth, BlindLabel(origin=guess.origin, category=key.categories[guess.category]))
        for truth, guess in zip(key.truths, answers.guesses, strict=True)
    ]
    synthetic, real = (
        [pair for pair in pairs if pair[0].origin == origin] for origin in ("synthetic", "real")
    )
    return BlindScore(
        project=key.project,
        test=key.test,
        reader=answers.reader,
        right=_share([truth.origin == guess.origin for truth, guess in pairs]),
        synthetic_called_real=_share([guess.origin == "real" for _, guess in synthetic]),
        real_called_real=_share([guess.origin == "real" for _, guess in real]),
        synthetic_category_right=_share([truth.category == guess.category for truth, guess in synthetic]),
        real_category_right=_share([truth.category == guess.category for truth, guess in real]),
        taken_for=dict(sorted({truth.source: guess for truth, guess in synthetic}.items())),
    )


def gate_evidence(scores: Sequence[BlindScore], finals: Collection[str]) -> Iterator[str]:
    """Yield the summary of each test that included any of `finals`, which are pixel digests."""
    for result in scores:
        untested = [pixels for pixels in finals if pixels not in result.taken_for]
        if len(untested) < len(finals):
            yield from result.summary
            if untested:
                yield f"That test did not include {counted(len(untested), 'present image')}."


def final_evidence(scores: Sequence[BlindScore], pixels: str) -> Iterator[str]:
    """Yield what each reader guessed for the final with this pixel digest."""
    for result in scores:
        if guess := result.taken_for.get(pixels):
            yield f"In a blind test, {result.reader} called a crop of it {guess.origin} ({guess.category})."


def _share(outcomes: Sequence[bool]) -> Share:
    from scipy.stats import binomtest  # slow to load, and only scoring needs it

    low, high = binomtest(sum(outcomes), len(outcomes)).proportion_ci()
    return Share(count=sum(outcomes), of=len(outcomes), low=round(low, 4), high=round(high, 4))
