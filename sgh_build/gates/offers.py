"""What is put before signers: each question with its statement to fill in, and who may answer."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field

from sgh_build.files.digests import digest_json
from sgh_build.gates.answer_file import Entry
from sgh_build.gates.claim import Asked
from sgh_build.gates.drafting import Template, template_of
from sgh_build.gates.gate import AUTHORITY
from sgh_build.gates.ledger import Ledger
from sgh_build.gates.report import ItemState
from sgh_build.gates.signers import Listed, Signers
from sgh_build.gates.standing import Standing, standings
from sgh_build.records.lock import Lock
from sgh_build.values import Model, Sha256


class Offer(Model):
    """One gate's question about one image, or about the package."""

    id: Sha256 = Field(description="The claim's digest. Answers are kept under it, and so outlive a swap.")
    round: Sha256 = Field(description="Changes when an approval that was signed earlier would fall short.")
    gate: str
    slot: int | None
    asked: Asked
    evidence: list[str]
    standing: ItemState
    template: Template


class Key(Model):
    fingerprint: str
    state: Literal["valid", "revoked", "expired"]


class Person(Model):
    """One name in the list of signers."""

    name: str
    keys: list[Key]
    gates: list[str] = Field(description="Those of the page that they are listed for, and not barred from.")
    rejections: list[Sha256] = Field(description="Theirs on record. Every statement of theirs lists them.")
    carried: list[Entry] = Field(description="What it takes to put those back on record.")


def offers(lock: Lock, ledger: Ledger, now: datetime) -> list[Offer]:
    """Every question of a build, in the order of signing."""
    return [
        Offer(
            id=standing.claim.digest,
            round=digest_json(
                sorted({*standing.must_follow, *(block.rejection.digest for block in standing.blocks)})
            ),
            gate=standing.request.gate.name,
            slot=standing.request.slot,
            asked=standing.claim.asked,
            evidence=standing.request.evidence,
            standing=standing.item(ledger),
            template=template_for(standing, lock, ledger),
        )
        for standing in standings(lock, ledger, now)
        if standing.is_asked
    ]


def template_for(standing: Standing, lock: Lock, ledger: Ledger) -> Template:
    earlier = [*standing.statements, *(block.rejection for block in standing.blocks)]
    if standing.request.gate.name == AUTHORITY:
        earlier = list(ledger.statements)
    return template_of(
        standing.claim,
        shows_label="label" in lock.manifest.package.columns.values(),
        after={checked.digest for checked in earlier},
        # The digest of a statement without an annex has no salt, so only the annex may list it.
        rests_on=[
            checked.digest
            for checked in earlier
            if checked.digest in standing.must_follow
            and checked.approves
            and checked.answer.has_annex
            and not checked.doubt
        ],
    )


def people(lock: Lock, ledger: Ledger, now: datetime, on_page: Collection[str]) -> list[Person]:
    """Everyone whom the list of signers names, for a page that asks the gates `on_page`."""
    asked = [standing for standing in standings(lock, ledger, now) if standing.is_asked]
    by_name: dict[str, list[Listed]] = {}
    for listed in ledger.signers.listed:
        for name in listed.plain_names:
            by_name.setdefault(name, []).append(listed)
    found = []
    for name, lines in by_name.items():
        person = ledger.signers.person(lines[0].key.fingerprint)
        open_to = dict.fromkeys(
            standing.request.gate.name for standing in asked if standing.is_open_to(person)
        )
        gates = [gate for gate in open_to if gate in on_page and any(line.may_sign(gate) for line in lines)]
        # An annex can name real fields, so it travels only on a page that its signer can answer on.
        rejections = ledger.rejections_by(person) if gates else []
        found.append(
            Person(
                name=name,
                keys=_keys(lines, ledger.signers, now),
                gates=gates,
                rejections=sorted(rejection.digest for rejection in rejections),
                carried=[Entry.of(checked.signed) for checked in ledger.with_earlier(rejections)],
            )
        )
    return found


def _keys(lines: Sequence[Listed], signers: Signers, now: datetime) -> list[Key]:
    valid = {line.key.fingerprint for line in lines if line.is_valid(now)}
    return [
        Key(
            fingerprint=key,
            state="revoked" if key in signers.revoked else "valid" if key in valid else "expired",
        )
        for key in dict.fromkeys(line.key.fingerprint for line in lines)
    ]
