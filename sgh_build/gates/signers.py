"""Who may sign what: OpenSSH's `allowed_signers` and a list of revoked keys, as values.

ssh-keygen gives few reasons for a refusal, so those come from here. So does the judging of times, which it
reads in UTC only from OpenSSH 9.1 on.
"""

import base64
import hashlib
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from sgh_build.base.errors import BadInput
from sgh_build.gates.definition import namespace
from sgh_build.gates.statement import SIGNER_NAME

_KEY = re.compile(r"(?P<kind>(?:ssh|ecdsa|sk)-\S+)\s+(?P<blob>[A-Za-z0-9+/]+=*)(?:\s.*)?")
_FIELD = r'(?:[^\s"]|"[^"]*")+'
_ENTRY = re.compile(rf"(?P<names>{_FIELD})\s+(?:(?P<options>{_FIELD})\s+)??{_KEY.pattern}")
_OPTION = re.compile(r'(namespaces|valid-after|valid-before)="([^"]*)"(?:,|$)', re.IGNORECASE)
_TIME = re.compile(r"(\d{8}|\d{12}|\d{14})(Z|UTC)?", re.IGNORECASE)


@dataclass(frozen=True)
class PublicKey:
    kind: str
    blob: bytes

    @cached_property
    def fingerprint(self) -> str:
        """As `ssh-keygen -l` prints it."""
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")

    @property
    def check_number(self) -> str:
        """106 bits of the fingerprint as digits, which can be read out by phone. The review page shows it."""
        return " ".join(
            f"{it % 10_000:04}" for it in struct.unpack(">8I", hashlib.sha256(self.blob).digest())
        )

    def __str__(self) -> str:
        return f"{self.kind} {base64.b64encode(self.blob).decode()}"


@dataclass(frozen=True)
class AllowedSigner:
    """One line of `allowed_signers`. Names and namespaces are lists of patterns."""

    names: str
    key: PublicKey
    namespaces: str = "*"
    valid_after: datetime | None = None
    valid_before: datetime | None = None

    @property
    def plain_names(self) -> list[str]:
        """Those that are no patterns."""
        return [name for name in self.names.split(",") if re.fullmatch(SIGNER_NAME, name)]

    def may_sign(self, gate: str) -> bool:
        return _matches(namespace(gate), self.namespaces)

    def is_valid(self, time: datetime) -> bool:
        return (self.valid_after or time) <= time <= (self.valid_before or time)


@dataclass(frozen=True)
class SignatureDoubt:
    """Why a true signature does not count."""

    kind: Literal["unlisted", "revoked", "expired"]
    problem: str


@dataclass(frozen=True)
class Signers:
    listed: tuple[AllowedSigner, ...]
    revoked: frozenset[str]
    """Fingerprints."""

    @cached_property
    def text(self) -> str:
        """The list as ssh-keygen is to read it, without its times."""
        return "".join(f'"{line.names}" namespaces="{line.namespaces}" {line.key}\n' for line in self.listed)

    def valid_for(self, gate: str, time: datetime) -> list[AllowedSigner]:
        """The lines whose keys can sign a gate at that time."""
        return [
            line
            for line in self.listed
            if line.may_sign(gate) and line.is_valid(time) and line.key.fingerprint not in self.revoked
        ]

    def can_sign(self, person: str, gate: str, time: datetime) -> bool:
        return any(self.person(line.key.fingerprint) == person for line in self.valid_for(gate, time))

    def doubt(self, name: str, fingerprint: str, gate: str, time: datetime) -> SignatureDoubt | None:
        key = f"the key {fingerprint} of {name}"
        own = [it for it in self.listed if it.key.fingerprint == fingerprint and _matches(name, it.names)]
        allowed = [it for it in own if it.may_sign(gate)]
        if not allowed:
            return SignatureDoubt(
                "unlisted", f"{key} is not listed " + (f"for {gate}" if own else "as a signer's")
            )
        if fingerprint in self.revoked:
            return SignatureDoubt("revoked", f"{key} is revoked")
        if any(it.is_valid(time) for it in allowed):
            return None
        if ended := [it.valid_before for it in allowed if it.valid_before and it.valid_before < time]:
            return SignatureDoubt("expired", f"{key} expired on {max(ended):%Y-%m-%d}")
        return SignatureDoubt("expired", f"{key} was not valid yet")

    def other_owner(self, key: PublicKey, name: str) -> str | None:
        """Whom `key` is listed for, if that is not `name`."""
        return min((it.names for it in self.listed if it.key == key and it.names != name), default=None)

    def person(self, fingerprint: str) -> str:
        """One word for all names and keys that the list ties together, so that nobody is counted twice."""
        own = [entry for entry in self.listed if entry.key.fingerprint == fingerprint]
        for entry in own:  # grows until nothing more is tied to it
            own += [other for other in self.listed if _are_tied(entry, other) and other not in own]
        return min(entry.key.fingerprint for entry in own)


def parse_signers(allowed: str, allowed_name: str, revoked: str, revoked_name: str) -> Signers:
    listed, keys, problems = [], [], []
    for number, line in _lines(allowed):
        try:
            listed.append(_listed(line))
        except (ValueError, OverflowError) as error:
            problems.append(f"{allowed_name}:{number}: {error}. Correct the line, or remove it.")
    for number, line in _lines(revoked):
        try:
            keys.append(parse_key(line))
        except ValueError as error:
            problems.append(f"{revoked_name}:{number}: {error}. Put one public key on each line.")
    if problems:
        raise BadInput(*problems)
    return Signers(tuple(listed), frozenset(key.fingerprint for key in keys))


def parse_key(line: str) -> PublicKey:
    """A line of a `.pub` file. Anything else raises `ValueError`."""
    match = _KEY.fullmatch(line.strip())
    if not match:
        raise ValueError("expected a public key, as in 'ssh-ed25519 AAAA…'")
    if "-cert-" in match["kind"]:
        raise ValueError("certificates are not supported, only plain keys")
    blob = base64.b64decode(match["blob"])
    if not blob[4:].startswith(match["kind"].encode()):
        raise ValueError("the public key is damaged")
    return PublicKey(match["kind"], blob)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    stripped = (line.strip() for line in text.split("\n"))
    return ((number, line) for number, line in enumerate(stripped, start=1) if line and line[0] != "#")


def _listed(line: str) -> AllowedSigner:
    match = _ENTRY.fullmatch(line)
    if not match:
        raise ValueError("expected a name, any options, then a public key")
    # A certificate authority could issue any number of names, so no threshold would mean anything.
    if _OPTION.sub("", written := match["options"] or ""):
        raise ValueError(
            'the options that can be used are namespaces="…", valid-after="…" and valid-before="…"'
        )
    options = {name.lower(): value for name, value in _OPTION.findall(written)}
    return AllowedSigner(
        names=match["names"].strip('"'),
        key=parse_key(line[match.start("kind") :]),
        namespaces=options.get("namespaces", "*"),
        valid_after=_time(options.get("valid-after")),
        valid_before=_time(options.get("valid-before")),
    )


def _time(written: str | None) -> datetime | None:
    if written is None:
        return None
    match = _TIME.fullmatch(written)
    if not match:
        raise ValueError("a time is written YYYYMMDD, YYYYMMDDHHMM or YYYYMMDDHHMMSS, with Z for UTC")
    time = datetime.strptime(match[1].ljust(14, "0"), "%Y%m%d%H%M%S")
    return time.replace(tzinfo=UTC) if match[2] else time.astimezone(UTC)


def _matches(word: str, patterns: str) -> bool:
    """OpenSSH's pattern lists: `*`, `?`, commas, and `!` to exclude."""
    hits = [it for it in patterns.split(",") if fnmatchcase(word, it.removeprefix("!").replace("[", "[[]"))]
    return bool(hits) and not any(it.startswith("!") for it in hits)


def _are_tied(first: AllowedSigner, second: AllowedSigner) -> bool:
    return first.key == second.key or any(
        _matches(name, other.names.casefold())
        for one, other in ((first, second), (second, first))
        for name in one.names.casefold().split(",")
    )
