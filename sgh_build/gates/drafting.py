"""The bytes of a new statement. The review page fills in the same templates."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime

from sgh_build.files.digests import digest_bytes
from sgh_build.gates.binding import is_public
from sgh_build.gates.claim import Claim, Posed
from sgh_build.gates.statement import Annex, Decision, Draft, Predicate, Statement
from sgh_build.records.storage import record_bytes
from sgh_build.values import Model

_NO_DIGEST = "0" * 64


class Template(Model):
    """A statement and its annex, with placeholders for all that `fill` is given."""

    statement: Statement
    annex: Annex


def template_of(
    claim: Claim, *, shows_label: bool = False, after: Iterable[str] = (), rests_on: Iterable[str] = ()
) -> Template:
    """Split a claim into what anyone may read and what stays in the project."""
    asked = claim.asked
    predicate = Predicate(
        asked=Posed(
            gate=asked.gate,
            question=asked.question,
            label=asked.label if shows_label else None,
            um_per_px=asked.um_per_px,
            findings={topic: text for topic, text in asked.findings.items() if is_public(topic)},
        ),
        decision="reject",
        signer="nobody",
        signed_at=datetime.fromtimestamp(0, UTC),
        rests_on=sorted(rests_on),
        annex=_NO_DIGEST,
    )
    annex = Annex(
        salt=_NO_DIGEST,
        project=asked.project,
        label=None if shows_label else asked.label,
        findings={topic: text for topic, text in asked.findings.items() if not is_public(topic)},
        note="",
        after=sorted(after),
        lifts=[],
    )
    return Template(statement=Statement(subject=claim.subject, predicate=predicate), annex=annex)


def fill(
    template: Template,
    *,
    decision: Decision,
    note: str,
    signer: str,
    time: datetime,
    after: Iterable[str] = (),
    lifts: Iterable[str] = (),
    salt: str | None = None,
) -> Draft:
    """The bytes to be signed. `after` adds to the template's, and the salt is random unless it is given."""
    private = {
        "salt": salt or secrets.token_hex(32),
        "note": note,
        "after": sorted({*template.annex.after, *after}),
        "lifts": sorted(set(lifts)),
    }
    annex = record_bytes(template.annex.model_copy(update=private))
    public = {
        "decision": decision,
        "signer": signer,
        "signed_at": time.replace(microsecond=0),
        "annex": digest_bytes(annex),
    }
    predicate = template.statement.predicate.model_copy(update=public)
    return Draft(record_bytes(template.statement.model_copy(update={"predicate": predicate})), annex)
