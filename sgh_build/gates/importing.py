"""`gates import`: recording what a person signed in a browser. It is checked as `sign` checks its own."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from pydantic import Field

from sgh_build.base.errors import BadInput, CheckFailed
from sgh_build.base.project import Project
from sgh_build.base.text import counted, first_and_rest, listed
from sgh_build.base.values import Model
from sgh_build.gates import store
from sgh_build.gates.answer_file import AnswerFile, read_answer_file
from sgh_build.gates.blind_test import BlindAnswers, BlindScore
from sgh_build.gates.definition import EXCEPTION, NAME
from sgh_build.gates.draws import ImageKey
from sgh_build.gates.ledger import CheckedStatement, Ledger, all_followed
from sgh_build.gates.offers import NO_DIGEST
from sgh_build.gates.rejected_images import keep_rejections
from sgh_build.gates.requests import Request
from sgh_build.gates.result import Fault, Note
from sgh_build.gates.sampling import SamplePlan
from sgh_build.gates.signers import PublicKey, Signers, parse_key
from sgh_build.gates.signing import Reply
from sgh_build.gates.state import request_states, samples_of, shortfalls
from sgh_build.gates.statement import Answer, SignedDraft, read_answer, with_signatures
from sgh_build.gates.verification import check_statement, ledger_for
from sgh_build.study.records.lock import Lock

_REFUSALS_SHOWN = 20


class ImportResult(Model):
    """What `gates import --json` prints for signed answers."""

    approvals: int
    rejections: int
    draws: int
    already_recorded: int
    restored: int = Field(description="Statements that the file carried, and that had gone from the project.")
    left_out: list[str] = Field(description="Why, for each statement or key that was passed over.")
    falls_short: list[str] = Field(
        description="What more is needed, where the file's approvals are not enough."
    )
    notes: list[str] = Field(description="What the signer wrote on questions that they left open.")


@dataclass(frozen=True)
class _ReturnedStatement:
    """One statement of a file, and the present request on its gate and pixels, if there is one."""

    signed: SignedDraft
    answer: Answer
    request: Request | None

    @property
    def digest(self) -> str:
        return self.signed.draft.digest

    @property
    def place(self) -> str:
        if self.request:
            return self.request.place
        if self.answer.draw:
            return f"the draw for {self.answer.gate}"
        pixels = self.answer.claim.pixels
        return f"{self.answer.gate} for {f'the pixels {pixels[:12]}' if pixels else 'the package'}"

    @property
    def outdated(self) -> str | None:
        """Why it answers no question of the present build, or None if it does answer one."""
        if self.request is None:
            return "the present build asks no such thing. Was the image swapped or made again since?"
        if self.request.claim.digest != self.answer.claim.digest:
            return "its label, findings or files have changed since the page was made."
        return None


@dataclass
class _Triage:
    """The statements of a file that are not on record yet, sorted by whether they can be recorded."""

    sound: dict[str, _ReturnedStatement] = field(default_factory=dict)
    unlisted: list[_ReturnedStatement] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def import_file(
    project: Project, lock: Lock, path: Path, *, partial: bool = False
) -> ImportResult | BlindScore:
    """Record the file that a review page or a blind test saved.

    If any statement would not count, `CheckFailed` says why and only sound rejections and draws are
    recorded. With `partial`, the other answers are too. Answers for gates that a listed signer may not sign
    hold up nothing.
    """
    answers, name, now = read_answer_file(path), lock.manifest.name, datetime.now(UTC)
    if isinstance(answers, BlindAnswers):
        return store.record_score(project, name, answers, path)
    if answers.statements and answers.public_key is None:
        command = shlex.join(
            ["sgh-build", "sign", str(project.manifest), "--from", str(path), "--key", "KEY"]
        )
        raise BadInput(f"{path}: these answers are not signed. Their signer runs: {command}")
    ledger = ledger_for(project, lock, now)
    states = request_states(lock, ledger, now)
    requests = [state.request for state in states]
    returned = list(_statements_of(answers, requests, name, path))
    own = {statement.digest for statement in returned[: len(answers.statements)]}
    triage = _triage(returned, own, answers, ledger, samples_of(states), now)
    left_out = [
        *(f"{path}: {refusal}" for refusal in triage.refusals),
        *_how_to_list(triage.unlisted, answers, ledger.signers, project, path),
    ]
    notes = record_notes(project, answers.notes, requests)
    counting = own & {*triage.sound, *ledger.present}
    is_refused = left_out and not (counting and (partial or not triage.refusals))
    filed = _with_rejections(triage.sound) if is_refused else triage.sound
    if filed:
        store.add_statements(
            project, ((statement.answer.gate, statement.signed) for statement in filed.values())
        )
    after = ledger_for(project, lock, now) if filed else ledger
    if filed:
        keep_rejections(project, lock, after)
    new = Counter(filed[digest].answer.decision for digest in own & filed.keys())
    if is_refused:
        summary = _refusal_summary(len(triage.sound) - len(filed), new["reject"], new["draw"])
        raise CheckFailed(*_shortened(left_out), *notes, summary)
    return ImportResult(
        approvals=new["approve"],
        rejections=new["reject"],
        draws=new["draw"],
        already_recorded=len(own & ledger.present),
        restored=len(filed.keys() - own),
        left_out=left_out,
        falls_short=list(shortfalls(request_states(lock, after, now) if filed else states, own)),
        notes=notes,
    )


def replies_in(
    answers: AnswerFile,
    path: Path,
    requests: Sequence[Request],
    project: str,
    gate: str | None,
    slots: Collection[int],
) -> dict[str, list[Reply]]:
    """Return a file's answers by gate, in signing order, for `sign --from`.

    `gate` and `slots` narrow them. The last answer to each question counts.
    """
    chosen = [
        returned
        for returned in _statements_of(answers.model_copy(update={"carried": []}), requests, project, path)
        if gate in (None, returned.answer.gate)
        and (not slots or (returned.request and returned.request.slot in slots))
    ]
    if answers.statements and not chosen:
        raise BadInput(
            f"{path}: it holds no answer for that gate and those slots. Leave them out, to sign all."
        )
    if outdated := [
        f"{path}: {returned.place}: {returned.outdated}" for returned in chosen if returned.outdated
    ]:
        raise CheckFailed(*outdated, "Nothing was signed. Save your answers again from a new review page.")
    latest = {returned.answer.claim.digest: returned.answer for returned in chosen}
    replies: dict[str, list[Reply]] = {}
    for request in requests:
        if answer := latest.get(request.claim.digest):
            reply = Reply(request, answer.decision, answer.note, answer.reservation)
            replies.setdefault(request.gate.name, []).append(reply)
    return replies


def record_notes(project: Project, notes: Sequence[Note], requests: Sequence[Request]) -> list[str]:
    """Store the notes on questions that are still asked, and return a sentence for every note."""
    places = {request.claim.digest: request.place for request in requests}
    for note in notes:
        if note.question in places:
            store.add_note(project, note)
    return [
        f"{note.signer} left {places.get(note.question, 'an earlier question')} open: {note.note}"
        for note in notes
    ]


def _statements_of(
    answers: AnswerFile, requests: Sequence[Request], project: str, path: Path
) -> Iterator[_ReturnedStatement]:
    """Yield the file's own statements, then those that it carries.

    Its own must be for `project`. Those that it carries may be for any project in the folder.
    """
    by_claim = {request.claim.digest: request for request in requests}
    by_gate_and_pixels = {request.claim.gate_and_pixels: request for request in requests}
    entries = ((entry.draft, entry.signature) for entry in (*answers.statements, *answers.carried))
    for number, signed in enumerate(with_signatures(entries, answers.sittings), start=1):
        try:
            answer = read_answer(signed.draft, signed.sitting)
        except BadInput as error:
            raise BadInput(
                *(f"{path}, statement {number}: {problem}" for problem in error.problems)
            ) from error
        if answer.project != project and number <= len(answers.statements):
            raise CheckFailed(
                f"{path}: these answers are for the project '{answer.project}', not '{project}'."
            )
        yield _ReturnedStatement(
            signed,
            answer,
            by_claim.get(answer.claim.digest) or by_gate_and_pixels.get(answer.claim.gate_and_pixels),
        )


def _triage(
    returned: Sequence[_ReturnedStatement],
    own: set[str],
    answers: AnswerFile,
    ledger: Ledger,
    samples: Mapping[str, SamplePlan],
    now: datetime,
) -> _Triage:
    """Sort the new statements. `own` holds the digests of those that the file does not merely carry."""
    new = {statement.digest: statement for statement in returned if statement.digest not in ledger.present}
    key = parse_key(answers.public_key).fingerprint if answers.public_key else ""
    # A rejection or a draw counts whatever else has changed, so no change to the build keeps it out.
    never_outdated, triage = _with_rejections(new), _Triage()
    for statement in (statement for digest, statement in new.items() if digest in own):
        answer = statement.answer
        doubt = ledger.signers.doubt(answer.signer, key, answer.gate, now)
        # A drawn image may be taken out while its answer is on the way. It would count as faulty without it.
        sample = samples.get(answer.gate) if statement.request is None else None
        was_drawn = sample is not None and sample.has_drawn_from(ImageKey.of(answer.claim))
        outdated = None if statement.digest in never_outdated or was_drawn else statement.outdated
        if (statement.request or answer.draw or was_drawn) and doubt and doubt.kind == "unlisted":
            triage.unlisted.append(statement)
        elif why := outdated or _why_refused(statement, ledger.signers, now) or _why_no_draw(answer, ledger):
            note = f" It is a rejection, with the note: {answer.note}" if answer.decision == "reject" else ""
            triage.refusals.append(f"{statement.place}: {why}{note}")
        else:
            triage.sound[statement.digest] = statement
    carried = {digest: statement for digest, statement in new.items() if digest not in own}
    triage.sound |= _restorable(carried, triage.sound.values(), ledger, now)
    while incomplete := list(_following_missing(triage.sound, own, ledger)):
        for statement, missing in incomplete:
            del triage.sound[statement.digest]
            triage.refusals.append(
                f"{statement.place}: it follows the statement {missing[:16]}, which is not on record. "
                "Restore that one first."
            )
    return triage


def _restorable(
    carried: Mapping[str, _ReturnedStatement],
    sound: Iterable[_ReturnedStatement],
    ledger: Ledger,
    now: datetime,
) -> dict[str, _ReturnedStatement]:
    """Return the carried statements that may be put back on record.

    They are the rejections and draws by valid keys, and whatever a checked statement follows. The latter were
    on record once, so they go back even if their key has been revoked since.
    """
    rejections = {
        digest: statement
        for digest, statement in carried.items()
        if statement.answer.decision != "approve" and not _why_refused(statement, ledger.signers, now)
    }
    checked: list[_ReturnedStatement | CheckedStatement] = [*sound, *rejections.values(), *ledger.statements]
    return rejections | {
        digest: statement
        for digest, statement in all_followed((known.answer for known in checked), carried).items()
        if not _why_refused(statement, ledger.signers, now, any_key=True)
    }


def _following_missing(
    sound: Mapping[str, _ReturnedStatement], own: set[str], ledger: Ledger
) -> Iterator[tuple[_ReturnedStatement, str]]:
    """Yield each of the file's approvals that follows a missing statement, with the missing digest."""
    absent = cache(lambda after: (after - ledger.present).difference(sound))
    for digest, statement in sound.items():
        missing = absent(statement.answer.after)
        if missing and digest in own and statement.answer.decision == "approve":
            yield statement, min(missing)


def _with_rejections(statements: Mapping[str, _ReturnedStatement]) -> dict[str, _ReturnedStatement]:
    """Return the rejections and draws among `statements`, and all among them that those follow."""
    rejections = {
        digest: statement
        for digest, statement in statements.items()
        if statement.answer.decision != "approve"
    }
    return rejections | all_followed((rejection.answer for rejection in rejections.values()), statements)


def _why_refused(
    statement: _ReturnedStatement, signers: Signers, now: datetime, *, any_key: bool = False
) -> str | None:
    """Return why a statement must not be recorded, if so. `any_key` accepts a revoked or expired key."""
    gate = statement.answer.gate
    if not (NAME.fullmatch(gate) or gate == EXCEPTION):
        return "no gate can have this name."
    checked = check_statement(statement.signed, gate=gate, path="", signers=signers, time=now)
    if isinstance(checked, Fault):
        return checked.problem
    return f"{checked.doubt.problem}." if checked.doubt and not any_key else None


def _why_no_draw(answer: Answer, ledger: Ledger) -> str | None:
    """Return why a draw must not be recorded, if it is one and must not."""
    if answer.draw is None:
        return None
    if answer.draw.random == NO_DIGEST:
        return "it holds no randomness. Draw again, on a page from `sgh-build review`."
    for earlier in (checked.answer for checked in ledger.draws):
        # Another signer's is recorded beside it, since their later files would bring it to light anyway.
        is_theirs = (earlier.gate, earlier.signer) == (answer.gate, answer.signer)
        if is_theirs and earlier.draw and earlier.draw.number == answer.draw.number:
            return f"{earlier.signer} has drawn this sample already, and a sample is never replaced."
    return None


def _shortened(reasons: Sequence[str]) -> list[str]:
    shown, rest = first_and_rest(reasons, _REFUSALS_SHOWN)
    return [*shown, rest] if rest else [*shown]


def _refusal_summary(held_back: int, rejections: int, draws: int) -> str:
    kept = listed(
        counted(count, kind) for count, kind in ((rejections, "rejection"), (draws, "draw")) if count
    )
    recorded = f"Nothing was recorded but {kept}." if kept else "Nothing was recorded."
    return recorded + (f" To record the {held_back} that would count, add --partial." if held_back else "")


def _how_to_list(
    unlisted: Sequence[_ReturnedStatement],
    answers: AnswerFile,
    signers: Signers,
    project: Project,
    path: Path,
) -> Iterator[str]:
    if not (unlisted and answers.public_key):
        return
    key = parse_key(answers.public_key)
    for name in dict.fromkeys(statement.answer.signer for statement in unlisted):
        gates = (statement.answer.gate for statement in unlisted if statement.answer.signer == name)
        yield from _how_to_list_one(name, key, gates, signers, project, path)
    for statement in unlisted:
        if statement.answer.decision == "reject":
            yield f"Until then, this rejection is not on record: {statement.place}: {statement.answer.note}"


def _how_to_list_one(
    name: str, key: PublicKey, answered: Iterable[str], signers: Signers, project: Project, path: Path
) -> Iterator[str]:
    if owner := signers.other_owner(key, name):
        yield (
            f"{path}: it is signed as {name}, with the key of {owner}. One person has one name: "
            f"ask them to type {owner} on the page's Start step, and to sign again."
        )
        return
    gates = list(dict.fromkeys(answered))
    adding = ["gates", "add-signer", str(project.manifest), "--name", name, "--key", str(path)]
    command = shlex.join(["sgh-build", *adding, *(word for gate in gates for word in ("--gate", gate))])
    yield f"{path}: the key {key.fingerprint} is not listed for {name} to sign {', '.join(gates)}."
    if any(line.key == key for line in signers.listed):
        yield f"If these gates are theirs to sign, run this and import again: {command}"
    else:
        yield f"Phone them, and have them read out their check number: {key.check_number}"
        yield f"If it is the same, and these gates are theirs to sign, run this and import again: {command}"
