"""The statement that a signer fills in for each question, and who may answer it.

`sign` and the review page fill in the same templates, so both write the same bytes. Each function that
takes `states` works the `request_states` out itself unless it is given them.
"""

import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from sgh_build.base.files.checksums import digest_bytes, digest_json
from sgh_build.base.values import Model, Sha256
from sgh_build.gates.answer_file import AnswerEntry
from sgh_build.gates.definition import AUTHORITY
from sgh_build.gates.draws import seals
from sgh_build.gates.findings import is_public
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.release import release_evidence, release_of, ships_labels
from sgh_build.gates.result import ItemState
from sgh_build.gates.sampling import SamplePlan
from sgh_build.gates.signers import AllowedSigner, Signers
from sgh_build.gates.state import RequestState, request_states, samples_of
from sgh_build.gates.statement import (
    Annex,
    Claim,
    ClaimSubject,
    ClaimTerms,
    Decision,
    Digest,
    Draft,
    Draw,
    PosedQuestion,
    Predicate,
    Release,
    SampleTerms,
    SignedSitting,
    Sitting,
    Statement,
    sittings_of,
)
from sgh_build.study.records.lock import Lock, record_bytes

NO_DIGEST = "0" * 64
"""What a template holds in place of a digest, or of random bytes."""


class StatementTemplate(Model):
    """A statement and its annex, with placeholders for all that `fill_template` is given."""

    statement: Statement
    annex: Annex


def template_of(
    claim: Claim,
    *,
    shows_label: bool = False,
    after: Iterable[str] = (),
    images: Iterable[str] = (),
    release: Release | None = None,
    sample: SampleTerms | None = None,
) -> StatementTemplate:
    """Split a claim into what anyone may read and what stays in the project."""
    asked = claim.asked
    predicate = Predicate(
        asked=PosedQuestion(
            gate=asked.gate,
            question=asked.question,
            label=asked.label if shows_label else None,
            um_per_px=asked.um_per_px,
            findings={topic: text for topic, text in asked.findings.items() if is_public(topic)},
        ),
        decision="reject",
        reservation="",
        signer="nobody",
        signed_at=datetime.fromtimestamp(0, UTC),
        release=release,
        sample=sample,
        annex=NO_DIGEST,
    )
    annex = Annex(
        salt=NO_DIGEST,
        project=asked.project,
        label=None if shows_label else asked.label,
        findings={topic: text for topic, text in asked.findings.items() if not is_public(topic)},
        images=sorted(images),
        note="",
        after=sorted(after),
        lifts=[],
    )
    return StatementTemplate(statement=Statement(subject=claim.subject, predicate=predicate), annex=annex)


def fill_template(
    template: StatementTemplate,
    *,
    decision: Decision,
    note: str,
    signer: str,
    time: datetime,
    reservation: str = "",
    after: Iterable[str] = (),
    lifts: Iterable[str] = (),
    salt: str | None = None,
) -> Draft:
    """Fill in a template, and return the bytes to be signed.

    `after` adds to the template's own list. The salt is random unless it is given.
    """
    private = {
        "salt": salt or secrets.token_hex(32),
        "note": note,
        "after": sorted({*template.annex.after, *after}),
        "lifts": sorted(set(lifts)),
    }
    annex = record_bytes(template.annex.model_copy(update=private))
    public = {
        "decision": decision,
        "reservation": reservation if decision == "approve" else "",
        "signer": signer,
        "signed_at": time.replace(microsecond=0),
        "annex": digest_bytes(annex),
    }
    return Draft(record_bytes(_with_predicate(template, **public).statement), annex)


def sitting_of(drafts: Iterable[Draft], after: Iterable[str] = ()) -> bytes:
    """Return the bytes whose one signature covers `drafts`, which all follow the statements `after`."""
    return record_bytes(
        Sitting(statements=frozenset(draft.digest for draft in drafts), after=frozenset(after))
    )


class Offer(Model):
    """One gate's question about one image, or about the package."""

    id: Sha256 = Field(description="The claim's digest. Answers are kept under it, and so outlive a swap.")
    round: Sha256 = Field(description="Changes when an approval that was signed earlier would fall short.")
    gate: str
    slot: int | None
    asked: ClaimTerms
    evidence: list[str]
    shown_because: str = Field(
        description="At a gate with a sample, why this image is shown. Empty otherwise."
    )
    standing: ItemState
    template: StatementTemplate


class DrawOffer(Model):
    """A draw that is due at one gate."""

    id: Sha256 = Field(description="The same for every offer of this gate's draw, whatever its set.")
    gate: str
    images: int = Field(description="How many it draws from.")
    sample: int = Field(description="How many of them the signer will see, if they reject none.")
    words: list[str]
    template: StatementTemplate


class SignerKey(Model):
    fingerprint: str
    state: Literal["valid", "revoked", "expired"]


class ListedSigner(Model):
    """One name in the list of signers."""

    name: str
    keys: list[SignerKey]
    gates: list[str] = Field(description="Those of the page that they are listed for, and not barred from.")
    rejections: list[Sha256] = Field(
        description="Theirs on record, with their draws. Every statement of theirs lists them."
    )
    carried: list[AnswerEntry] = Field(description="What it takes to put those back on record.")
    sittings: list[SignedSitting] = Field(description="Those that cover any of `carried`.")


def offers(
    lock: Lock,
    ledger: Ledger,
    now: datetime,
    keep: Callable[[RequestState], bool] = lambda _: True,
    states: Sequence[RequestState] = (),
) -> list[Offer]:
    """Return the questions that a build asks, in signing order: all, or those that `keep` chooses."""
    return [
        Offer(
            id=state.claim.digest,
            round=digest_json(
                sorted({*state.must_follow, *(block.rejection.digest for block in state.blocks)})
                + ([state.release.model_dump(mode="json")] if state.release else [])
            ),
            gate=state.request.gate.name,
            slot=state.request.slot,
            asked=state.claim.asked,
            evidence=[*state.request.evidence, *release_evidence(state, lock)],
            shown_because=state.shown_because,
            standing=state.item(ledger),
            template=template_for(state, lock, ledger),
        )
        for state in states or request_states(lock, ledger, now)
        if state.is_asked and keep(state)
    ]


def draw_offers(
    lock: Lock, ledger: Ledger, now: datetime, states: Sequence[RequestState] = ()
) -> list[DrawOffer]:
    """Return the draws that are due. They share their seals, so that one `random` draws the same images."""
    secret, samples = secrets.token_hex(32), samples_of(states or request_states(lock, ledger, now))
    return [
        DrawOffer(
            id=digest_json([lock.manifest.name, gate, sample.next_number]),
            gate=gate,
            images=len(sample.next_pool),
            sample=sample.next_size,
            words=list(sample.draw_words()),
            template=_draw_template(sample, lock, secret),
        )
        for gate, sample in samples.items()
        if sample.draw_is_due
    ]


def fill_draw(template: StatementTemplate, *, random: str, signer: str, time: datetime) -> Draft:
    """Fill in a draw's template with its signer's `random` bytes, and return the bytes to be signed."""
    draw = template.statement.predicate.model_dump()["draw"] | {"random": random}
    template = _with_predicate(template, draw=Draw(**draw))
    return fill_template(template, decision="draw", note="", signer=signer, time=time)


def _draw_template(sample: SamplePlan, lock: Lock, secret: str) -> StatementTemplate:
    draw = Draw(
        number=sample.next_number,
        random=NO_DIGEST,
        members=seals(sample.newcomers.values(), secret, "members"),
        pool=seals(sample.next_pool, secret, "pool"),
    )
    claim = Claim(
        subject=[ClaimSubject(name="seals", digest=Digest(sha256=digest_json([draw.members, draw.pool])))],
        asked=ClaimTerms(
            project=lock.manifest.name,
            gate=sample.gate.name,
            question=sample.gate.question,
            label=None,
            um_per_px=lock.manifest.canvas.um_per_px,
            findings={},
        ),
    )
    plain = template_of(claim, after=(checked.digest for _, checked in sample.attempts), sample=sample.terms)
    template = _with_predicate(plain, decision="draw", draw=draw)
    return template.model_copy(update={"annex": template.annex.model_copy(update={"secret": secret})})


def _with_predicate(template: StatementTemplate, **changes: object) -> StatementTemplate:
    predicate = template.statement.predicate.model_copy(update=changes)
    statement = template.statement.model_copy(update={"predicate": predicate})
    return template.model_copy(update={"statement": statement})


def template_for(state: RequestState, lock: Lock, ledger: Ledger) -> StatementTemplate:
    """Return the template for a request, listing the earlier statements that an answer follows."""
    earlier = [*state.statements, *(block.rejection for block in state.blocks)]
    earlier += [draw for _, draw in state.sample.attempts] if state.sample else []
    is_release = state.request.gate.name == AUTHORITY
    return template_of(
        state.claim,
        shows_label=ships_labels(lock),
        after={
            checked.digest for checked in ((*ledger.statements, *ledger.draws) if is_release else earlier)
        },
        images=() if state.claim.pixels else (final.image.pixel_sha256 for final in lock.finals),
        release=release_of(state, lock) if is_release else None,
        sample=state.sample.terms if state.sample else None,
    )


def listed_signers(
    lock: Lock, ledger: Ledger, now: datetime, on_page: Collection[str], states: Sequence[RequestState] = ()
) -> list[ListedSigner]:
    """Return everyone in the list of signers, with the gates among `on_page` that they may answer."""
    asked = [
        state for state in states or request_states(lock, ledger, now) if state.is_asked or state.is_spared
    ]
    by_name: dict[str, list[AllowedSigner]] = {}
    for listed in ledger.signers.listed:
        for name in listed.plain_names:
            by_name.setdefault(name, []).append(listed)
    found = []
    for name, lines in by_name.items():
        person = ledger.signers.person(lines[0].key.fingerprint)
        open_to = dict.fromkeys(state.request.gate.name for state in asked if state.is_open_to(person))
        gates = [gate for gate in open_to if gate in on_page and any(line.may_sign(gate) for line in lines)]
        # An annex can name real fields, so it travels only on a page that its signer can answer on.
        rejections = ledger.guarded_by(person) if gates else []
        carried = [checked.signed for checked in ledger.with_earlier(rejections)]
        found.append(
            ListedSigner(
                name=name,
                keys=_keys(lines, ledger.signers, now),
                gates=gates,
                rejections=sorted(rejection.digest for rejection in rejections),
                carried=[AnswerEntry.of(signed) for signed in carried],
                sittings=sittings_of(carried),
            )
        )
    return found


def _keys(lines: Sequence[AllowedSigner], signers: Signers, now: datetime) -> list[SignerKey]:
    valid = {line.key.fingerprint for line in lines if line.is_valid(now)}
    return [
        SignerKey(
            fingerprint=key,
            state="revoked" if key in signers.revoked else "valid" if key in valid else "expired",
        )
        for key in dict.fromkeys(line.key.fingerprint for line in lines)
    ]
