"""Who may sign what: OpenSSH's `allowed_signers` and a list of revoked keys, parsed into values.

`sshsig` says which key made a signature. This module says whether that key counts, by ssh-keygen's rules, and
if not, why.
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
            f"{number % 10_000:04}" for number in struct.unpack(">8I", hashlib.sha256(self.blob).digest())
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
        """Its names, without those that are patterns."""
        return [name for name in self.names.split(",") if re.fullmatch(SIGNER_NAME, name)]

    def may_sign(self, gate: str) -> bool:
        return _matches(namespace(gate), self.namespaces)

    def is_valid(self, time: datetime) -> bool:
        return (self.valid_after or time) <= time <= (self.valid_before or time)


@dataclass(frozen=True)
class KeyDoubt:
    """Why a key does not count, though its signature is valid."""

    kind: Literal["unlisted", "revoked", "expired"]
    problem: str


@dataclass(frozen=True)
class Signers:
    """The lines of `allowed_signers`, and the fingerprints of the revoked keys."""

    listed: tuple[AllowedSigner, ...]
    revoked: frozenset[str]

    def valid_for(self, gate: str, time: datetime) -> list[AllowedSigner]:
        """Return the lines whose keys can sign a gate at that time."""
        return [
            line
            for line in self.listed
            if line.may_sign(gate) and line.is_valid(time) and line.key.fingerprint not in self.revoked
        ]

    def can_sign(self, person: str, gate: str, time: datetime) -> bool:
        """Return whether any key of a person can sign a gate at that time."""
        return any(self.person(line.key.fingerprint) == person for line in self.valid_for(gate, time))

    def doubt(self, name: str, fingerprint: str, gate: str, time: datetime) -> KeyDoubt | None:
        """Return why a key cannot sign a gate under this name at that time, or None if it can."""
        key = f"the key {fingerprint} of {name}"
        own = [
            line for line in self.listed if line.key.fingerprint == fingerprint and _matches(name, line.names)
        ]
        allowed = [line for line in own if line.may_sign(gate)]
        if not allowed:
            return KeyDoubt("unlisted", f"{key} is not listed " + (f"for {gate}" if own else "as a signer's"))
        if fingerprint in self.revoked:
            return KeyDoubt("revoked", f"{key} is revoked")
        if any(line.is_valid(time) for line in allowed):
            return None
        if ended := [line.valid_before for line in allowed if line.valid_before and line.valid_before < time]:
            return KeyDoubt("expired", f"{key} expired on {max(ended):%Y-%m-%d}")
        return KeyDoubt("expired", f"{key} was not valid yet")

    def other_owner(self, key: PublicKey, name: str) -> str | None:
        """Return another name that `key` is listed for, if there is one."""
        return min(
            (line.names for line in self.listed if line.key == key and line.names != name), default=None
        )

    def person(self, fingerprint: str) -> str:
        """Return an id for a listed key's owner, so that nobody is counted twice.

        Lines that share a name or a key, directly or through other lines, are one person. The id is the least
        of that person's fingerprints.
        """
        own = [entry for entry in self.listed if entry.key.fingerprint == fingerprint]
        for entry in own:  # The list grows as it is walked, until no other line belongs to it.
            own += [other for other in self.listed if _share_name_or_key(entry, other) and other not in own]
        return min(entry.key.fingerprint for entry in own)


def parse_signers(allowed: str, allowed_name: str, revoked: str, revoked_name: str) -> Signers:
    """Parse the texts of both lists. `BadInput` names each bad line, by the file names given."""
    listed, keys, problems = [], [], []
    for number, line in _numbered_lines(allowed):
        try:
            listed.append(_parse_allowed_line(line))
        except (ValueError, OverflowError) as error:
            problems.append(f"{allowed_name}:{number}: {error}. Correct the line, or remove it.")
    for number, line in _numbered_lines(revoked):
        try:
            keys.append(parse_key(line))
        except ValueError as error:
            problems.append(f"{revoked_name}:{number}: {error}. Put one public key on each line.")
    if problems:
        raise BadInput(*problems)
    return Signers(tuple(listed), frozenset(key.fingerprint for key in keys))


def parse_key(line: str) -> PublicKey:
    """Parse a line of a `.pub` file. Raise `ValueError` for anything else."""
    match = _KEY.fullmatch(line.strip())
    if not match:
        raise ValueError("expected a public key, as in 'ssh-ed25519 AAAA…'")
    if "-cert-" in match["kind"]:
        raise ValueError("certificates are not supported, only plain keys")
    blob = base64.b64decode(match["blob"])
    if not blob[4:].startswith(match["kind"].encode()):
        raise ValueError("the public key is damaged")
    return PublicKey(match["kind"], blob)


def _numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    stripped = (line.strip() for line in text.split("\n"))
    return ((number, line) for number, line in enumerate(stripped, start=1) if line and line[0] != "#")


def _parse_allowed_line(line: str) -> AllowedSigner:
    match = _ENTRY.fullmatch(line)
    if not match:
        raise ValueError("expected a name, any options, then a public key")
    # A certificate authority could issue any number of names, and so pass for several people.
    if _OPTION.sub("", written := match["options"] or ""):
        raise ValueError(
            'the options that can be used are namespaces="…", valid-after="…" and valid-before="…"'
        )
    options = {name.lower(): value for name, value in _OPTION.findall(written)}
    return AllowedSigner(
        names=match["names"].strip('"'),
        key=parse_key(line[match.start("kind") :]),
        namespaces=options.get("namespaces", "*"),
        valid_after=_parse_time(options.get("valid-after")),
        valid_before=_parse_time(options.get("valid-before")),
    )


def _parse_time(written: str | None) -> datetime | None:
    if written is None:
        return None
    match = _TIME.fullmatch(written)
    if not match:
        raise ValueError("a time is written YYYYMMDD, YYYYMMDDHHMM or YYYYMMDDHHMMSS, with Z for UTC")
    time = datetime.strptime(match[1].ljust(14, "0"), "%Y%m%d%H%M%S")
    return time.replace(tzinfo=UTC) if match[2] else time.astimezone(UTC)


def _matches(word: str, patterns: str) -> bool:
    """Match a word against an OpenSSH pattern list, which has `*`, `?`, commas, and `!` to exclude."""
    hits = [
        pattern
        for pattern in patterns.split(",")
        if fnmatchcase(word, pattern.removeprefix("!").replace("[", "[[]"))
    ]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


def _share_name_or_key(first: AllowedSigner, second: AllowedSigner) -> bool:
    return first.key == second.key or any(
        _matches(name, other.names.casefold())
        for one, other in ((first, second), (second, first))
        for name in one.names.casefold().split(",")
    )
