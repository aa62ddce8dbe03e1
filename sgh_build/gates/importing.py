"""Filing the statements that a signer signed in a browser. Each is checked as `sign` checks its own."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from sgh_build.errors import BadInput, CheckFailed
from sgh_build.files.digests import digest_bytes
from sgh_build.gates import store
from sgh_build.gates.blind import BlindAnswers, BlindScore
from sgh_build.gates.blind_files import record_score
from sgh_build.gates.checking import check_statement
from sgh_build.gates.report import Fault
from sgh_build.gates.requests import requests_of
from sgh_build.gates.returned import Returned, read_returned, statements_of
from sgh_build.gates.review import read_ledger
from sgh_build.gates.signers import PublicKey, Signers, parse_key
from sgh_build.project import Project
from sgh_build.records.lock import Lock
from sgh_build.values import Model


class Imported(Model):
    """What `gates import --json` prints for signed answers."""

    approvals: int
    rejections: int
    already_recorded: int
    left_out: list[str] = Field(description="Why, for each statement or key that was passed over.")


def import_file(project: Project, lock: Lock, path: Path, *, partial: bool = False) -> Imported | BlindScore:
    """Record the file that a review page or a blind test saved.

    If any statement would not count, `CheckFailed` says why and none is recorded. With `partial`, the
    others are.
    """
    answers, name, now = read_returned(path), lock.manifest.name, datetime.now(UTC)
    if isinstance(answers, BlindAnswers):
        return record_score(project, name, answers, path)
    if answers.public_key is None:
        command = shlex.join(
            ["sgh-build", "sign", str(project.manifest), "--from", str(path), "--key", "KEY"]
        )
        raise BadInput(f"{path}: these answers are not signed. Their signer runs: {command}")
    key, ledger = parse_key(answers.public_key), read_ledger(project, name, None, now)
    returned = {digest_bytes(it.data): it for it in statements_of(answers, requests_of(lock), name, path)}
    new = {digest: it for digest, it in returned.items() if digest not in ledger.present}

    known, sound, unlisted, left_out = set(ledger.present), [], [], []
    with_rejections = _with_rejections(new)
    for digest, it in new.items():
        if it.request and _is_unlisted(it, key, ledger.signers, now):
            unlisted.append(it)
        elif it.outdated and digest not in with_rejections:
            left_out.append(f"{path}: {it.place}: {it.outdated}")
        elif why := _refusal(it, ledger.signers, known, now):
            left_out.append(f"{path}: {it.place}: {why}")
        else:
            sound.append(it)
            known.add(digest)
    left_out += _how_to_list(unlisted, key, ledger.signers, project, path)
    if left_out and not (partial and sound):
        rest = f" To record just the {len(sound)} that would count, add --partial." if sound else ""
        raise CheckFailed(*left_out, f"Nothing was recorded.{rest}")

    for it in sound:
        store.add_statement(project, it.statement.predicate.asked.gate, it.data, it.signature)
    approvals = sum(it.statement.predicate.decision == "approve" for it in sound)
    return Imported(
        approvals=approvals,
        rejections=len(sound) - approvals,
        already_recorded=len(returned) - len(new),
        left_out=left_out,
    )


def _with_rejections(new: Mapping[str, Returned]) -> set[str]:
    """The digests of rejections and of what they follow, as far as these bear on the present pixels.

    A rejection blocks its pixels whatever else has changed, so rewording a label must not keep it out.
    """
    answers = {digest: it.statement.predicate for digest, it in new.items() if it.request}
    rejections = {digest: it for digest, it in answers.items() if it.decision == "reject"}
    return answers.keys() & {*rejections, *(digest for it in rejections.values() for digest in it.after)}


def _is_unlisted(returned: Returned, key: PublicKey, signers: Signers, now: datetime) -> bool:
    answer = returned.statement.predicate
    doubt = signers.doubt(answer.signer, key.fingerprint, answer.asked.gate, now)
    return doubt is not None and doubt.kind == "unlisted"


def _refusal(returned: Returned, signers: Signers, known: Collection[str], now: datetime) -> str | None:
    answer = returned.statement.predicate
    checked = check_statement(
        returned.data, returned.signature, gate=answer.asked.gate, path="", signers=signers, time=now
    )
    if isinstance(checked, Fault):
        return checked.problem
    if checked.doubt:
        return f"{checked.doubt.problem}."
    if missing := [it for it in answer.after if it not in known]:
        return f"it follows the statement {missing[0][:16]}, which is not on record. Restore that one first."
    return None


def _how_to_list(
    unlisted: Sequence[Returned], key: PublicKey, signers: Signers, project: Project, path: Path
) -> Iterator[str]:
    answers = [it.statement.predicate for it in unlisted]
    for name in dict.fromkeys(it.signer for it in answers):
        if owner := signers.other_owner(key, name):
            yield (
                f"{path}: it is signed as {name}, with the key of {owner}. One person has one name: "
                f"ask them to type {owner} on the page's Start step, and to answer and sign again."
            )
            continue
        gates = list(dict.fromkeys(it.asked.gate for it in answers if it.signer == name))
        adding = ["gates", "add-signer", str(project.manifest), "--name", name, "--key", str(path)]
        command = shlex.join(["sgh-build", *adding, *(word for gate in gates for word in ("--gate", gate))])
        yield from (
            f"{path}: the key {key.fingerprint} is not listed for {name} to sign {', '.join(gates)}.",
            f"Phone them, and have them read out their check number: {key.check_number}",
            f"If it is the same, and these gates are theirs to sign, run this and import again: {command}",
        )
