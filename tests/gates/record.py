"""Statements that are taken as checked, for tests of the gates' logic alone."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from sgh_build.gates.definition import AUTHORITY, BUILT_IN_GATES
from sgh_build.gates.ledger import CheckedStatement, Ledger, TwinSearch
from sgh_build.gates.offers import draw_offers, fill_draw
from sgh_build.gates.result import Signer
from sgh_build.gates.signers import AllowedSigner, PublicKey, Signers
from sgh_build.gates.signing import Reply, draft_reply
from sgh_build.gates.state import judge_gates, request_states
from sgh_build.gates.statement import SignedDraft, read_answer

NOW = datetime(2027, 1, 1, tzinfo=UTC)
NAMES = ("ana", "bob", "cy")


@dataclass
class Record:
    statements: list = field(default_factory=list)
    keys: dict = field(
        default_factory=lambda: {name: [PublicKey("ssh-ed25519", name.encode())] for name in NAMES}
    )
    revoked: set = field(default_factory=set)
    twins: set = field(default_factory=set)
    """Pairs of pixel digests, each as a frozenset."""
    lost: set = field(default_factory=set)
    """The rejected pixels that nothing can be compared with."""

    def sign(self, lock, *gates, who="ana", decision="approve", time=NOW):
        gates = set(gates or BUILT_IN_GATES)
        for chosen in (gates - {AUTHORITY}, gates & {AUTHORITY}):
            self.statements += self.drafts(lock, chosen, who=who, decision=decision, time=time)
        return self

    def drafts(self, lock, gates, *, who, decision="approve", time=NOW, slot=None):
        """Signed with what is on record in view, and not yet filed."""
        ledger, signer = self.ledger(lock), Signer(name=who, fingerprint=self.keys[who][-1].fingerprint)
        person, signed = ledger.signers.person(signer.fingerprint), []
        for state in request_states(lock, ledger, NOW) if gates else ():
            request = state.request
            if request.gate.name in gates and state.is_asked and slot in (None, request.slot or slot):
                reply = Reply(request, decision, "A note.")
                drafted = draft_reply(reply, state, lock, ledger, signer=who, person=person, time=time)
                signed.append(
                    CheckedStatement(
                        drafted.digest, SignedDraft(drafted, b""), read_answer(drafted), signer, person
                    )
                )
        return signed

    def draw(self, lock, *, who="ana", random="ab" * 32):
        """Sign and file every draw that is due."""
        ledger, signer = self.ledger(lock), Signer(name=who, fingerprint=self.keys[who][-1].fingerprint)
        for offer in draw_offers(lock, ledger, NOW):
            drafted = fill_draw(offer.template, random=random, signer=who, time=NOW)
            signed = SignedDraft(drafted, b"")
            self.statements.append(CheckedStatement(drafted.digest, signed, read_answer(drafted), signer, ""))
        return self

    def revoke(self, who):
        self.revoked |= {key.fingerprint for key in self.keys[who]}
        return self

    def new_key(self, who):
        self.keys[who].append(PublicKey("ssh-ed25519", f"{who} {len(self.keys[who])}".encode()))
        return self

    def ledger(self, lock):
        listed = tuple(AllowedSigner(name, key) for name, keys in self.keys.items() for key in keys)
        signers = Signers(listed, frozenset(self.revoked))
        statements = [
            replace(
                checked,
                person=signers.person(checked.signer.fingerprint),
                doubt=signers.doubt(
                    checked.signer.name, checked.signer.fingerprint, checked.answer.gate, NOW
                ),
            )
            for checked in self.statements
        ]
        folder = {checked.digest: checked for checked in statements}
        draws = [checked for checked in statements if checked.answer.draw]
        statements = [checked for checked in statements if not checked.answer.draw]
        rejected = {checked.answer.claim.pixels for checked in statements if not checked.approves} - self.lost
        finals = frozenset(final.image.pixel_sha256 for final in lock.finals)
        twins = {
            one: TwinSearch(finals, frozenset(other for other in finals if {one, other} in self.twins))
            for one in rejected
        }
        return Ledger(signers, "author", statements, [], folder, frozenset(folder), draws=draws, twins=twins)

    def report(self, lock):
        return judge_gates(lock.manifest, lock, self.ledger(lock), NOW)

    def states(self, lock):
        return {state.gate.name: state.state for state in self.report(lock).gates}
