"""The statements of an answer file, each beside what the present build asks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.gates.answer_file import Answers
from sgh_build.gates.requests import Request
from sgh_build.gates.signing import Reply
from sgh_build.gates.statement import Answer, Signed, read_answer


@dataclass(frozen=True)
class Returned:
    """One statement of a file, and the present request on its gate and pixels, if there is one."""

    signed: Signed
    answer: Answer
    request: Request | None

    @property
    def digest(self) -> str:
        return self.signed.draft.digest

    @property
    def place(self) -> str:
        if self.request:
            return self.request.place
        pixels = self.answer.claim.pixels
        return f"{self.answer.gate} for {f'the pixels {pixels[:12]}' if pixels else 'the package'}"

    @property
    def outdated(self) -> str | None:
        """Why it answers nothing that the build now asks."""
        if self.request is None:
            return "the present build asks no such thing. Was the image swapped or made again since?"
        if self.request.claim.digest != self.answer.claim.digest:
            return "its label, findings or files have changed since the page was made."
        return None


def statements_of(
    answers: Answers, requests: Sequence[Request], project: str, path: Path
) -> Iterator[Returned]:
    """The file's own statements, then those that it carries, which may be of any project in the folder."""
    by_claim = {request.claim.digest: request for request in requests}
    by_matter = {request.claim.matter: request for request in requests}
    for number, entry in enumerate([*answers.statements, *answers.carried], start=1):
        signed = entry.signed
        try:
            answer = read_answer(signed.draft)
        except BadInput as error:
            raise BadInput(
                *(f"{path}, statement {number}: {problem}" for problem in error.problems)
            ) from error
        if answer.project != project and number <= len(answers.statements):
            raise CheckFailed(
                f"{path}: these answers are for the project '{answer.project}', not '{project}'."
            )
        yield Returned(
            signed, answer, by_claim.get(answer.claim.digest) or by_matter.get(answer.claim.matter)
        )


def replies_in(
    answers: Answers,
    path: Path,
    requests: Sequence[Request],
    project: str,
    gate: str | None,
    slots: Sequence[int],
) -> dict[str, list[Reply]]:
    """A file's answers by gate, in the order of signing, for someone with a key of their own.

    `gate` and `slots` narrow them. The last answer to each question counts.
    """
    chosen = [
        returned
        for returned in statements_of(answers.model_copy(update={"carried": []}), requests, project, path)
        if gate in (None, returned.answer.gate)
        and (not slots or (returned.request and returned.request.slot in slots))
    ]
    if answers.statements and not chosen:
        raise BadInput(
            f"{path}: it holds no answer for that gate and those slots. Leave them out, to sign all."
        )
    if outdated := [f"{path}: {it.place}: {it.outdated}" for it in chosen if it.outdated]:
        raise CheckFailed(*outdated, "Nothing was signed. Save your answers again from a new review page.")
    latest = {returned.answer.claim.digest: returned.answer for returned in chosen}
    replies: dict[str, list[Reply]] = {}
    for request in requests:
        if answer := latest.get(request.claim.digest):
            replies.setdefault(request.gate.name, []).append(Reply(request, answer.decision, answer.note))
    return replies
