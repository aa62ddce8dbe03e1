"""What a page is told of the author's list, so that nobody signs what an import would refuse."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from sgh_build.gates.signers import Signers
from sgh_build.gates.statement import SIGNER_NAME
from sgh_build.review.model import ListedKey, PageGate


def listed_keys(signers: Signers, gates: Sequence[PageGate]) -> Iterator[ListedKey]:
    """One for each name and key. A pattern of names stands for nobody in particular, and is left out."""
    for entry in signers.listed:
        own = [gate.name for gate in gates if entry.may_sign(gate.name)]
        for name in entry.names.split(","):
            if re.fullmatch(SIGNER_NAME, name):
                yield ListedKey(name=name, fingerprint=entry.key.fingerprint, gates=own)


def barred_keys(signers: Signers, now: datetime) -> dict[str, str]:
    """By fingerprint, the end of a sentence that says why the key cannot sign."""
    ended = {it.key.fingerprint for it in signers.listed if it.valid_before and it.valid_before < now}
    renewed = {it.key.fingerprint for it in signers.listed if it.is_valid(now)}
    expired = dict.fromkeys(sorted(ended - renewed), "has expired")
    return expired | dict.fromkeys(sorted(signers.revoked), "was cancelled by the author")
