"""Checking an SSH signature, in the format of OpenSSH's PROTOCOL.sshsig.

Signatures by Ed25519 and RSA keys are checked in this process, since starting ssh-keygen takes fifty times as
long as the check. Any other kind of key, and anything that is not laid out exactly as ssh-keygen writes it,
is left to ssh-keygen.
"""

import base64
import hashlib
import re
from functools import lru_cache
from typing import TypeAlias

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from sgh_build.gates import ssh
from sgh_build.gates.definition import namespace
from sgh_build.gates.signers import PublicKey

_ARMOUR = re.compile(rb"-----BEGIN SSH SIGNATURE-----\n([A-Za-z0-9+/=\n]+)\n-----END SSH SIGNATURE-----\n")
_MAGIC = b"SSHSIG"
_VERSION = (1).to_bytes(4)
_KEY_KINDS = {b"ssh-ed25519": "ssh-ed25519", b"rsa-sha2-512": "ssh-rsa"}
"""By the signature's algorithm."""
_MIN_RSA_BITS = 2048

_Verifier: TypeAlias = Ed25519PublicKey | RSAPublicKey


def signing_key(data: bytes, signature: bytes, gate: str) -> str | None:
    """Return the fingerprint of the key that signed `data` for a gate, or None if the signature is bad.

    The key may be anybody's. `Signers.doubt` says whether it counts.
    """
    try:
        key, verifier, value = _parse(signature, gate)
    except ValueError:
        return ssh.signing_key(data, signature, gate)
    signed = _MAGIC + _pack(*_terms(gate), hashlib.sha512(data).digest())
    try:
        if isinstance(verifier, RSAPublicKey):
            verifier.verify(value, signed, PKCS1v15(), hashes.SHA512())
        else:
            verifier.verify(value, signed)
    except InvalidSignature:
        return None
    return key.fingerprint


def _parse(signature: bytes, gate: str) -> tuple[PublicKey, _Verifier, bytes]:
    """Return a signature's key in two forms, and its value. Raise `ValueError` if it is for ssh-keygen."""
    armoured = _ARMOUR.fullmatch(signature)
    blob = base64.b64decode(armoured[1].replace(b"\n", b""), validate=True) if armoured else b""
    if not blob.startswith(_MAGIC + _VERSION):
        raise ValueError("not a signature of version 1")
    key, *terms, inner = _unpack(blob.removeprefix(_MAGIC + _VERSION))
    algorithm, value = _unpack(inner)
    if terms != _terms(gate) or algorithm not in _KEY_KINDS:
        raise ValueError("another namespace or algorithm")
    return *_load(_KEY_KINDS[algorithm], key), value


def _terms(gate: str) -> list[bytes]:
    """Return the namespace, the reserved field and the name of the hash."""
    return [namespace(gate).encode(), b"", b"sha512"]


@lru_cache
def _load(kind: str, blob: bytes) -> tuple[PublicKey, _Verifier]:
    key = PublicKey(kind, blob)
    verifier = load_ssh_public_key(str(key).encode())
    if isinstance(verifier, Ed25519PublicKey) or (
        isinstance(verifier, RSAPublicKey) and verifier.key_size >= _MIN_RSA_BITS
    ):
        return key, verifier
    raise ValueError("a short key")


def _pack(*strings: bytes) -> bytes:
    return b"".join(len(string).to_bytes(4) + string for string in strings)


def _unpack(data: bytes) -> list[bytes]:
    strings, start = [], 0
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise ValueError("cut short")
        strings.append(data[start + 4 : end])
        start = end
    return strings
