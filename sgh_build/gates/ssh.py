"""Every call of `ssh-keygen`. Bytes travel in binary mode, and never through a shell."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.gates.definition import namespace

HOW_TO_INSTALL = (
    "Signatures need ssh-keygen, from OpenSSH 8.7 or later. Install it with "
    "`sudo apt install openssh-client`, `brew install openssh`, or on Windows "
    "`Add-WindowsCapability -Online -Name OpenSSH.Client~~~~0.0.1.0`."
)

_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")

# A valid signature of the word below, under that word's namespace. Its key was thrown away.
_PROBE = "probe"
_PROBE_SIGNATURE = b"""\
-----BEGIN SSH SIGNATURE-----
U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAgIypLtJtqDbUcBE4tQER/zBZrvN
+wivIejNaqgWUnS9MAAAAPcHJvYmVAc2doLWJ1aWxkAAAAAAAAAAZzaGE1MTIAAABTAAAA
C3NzaC1lZDI1NTE5AAAAQOv8w+80NWf0MEH1NdgK9GxHNVr5JrA8/6JYw4KXf3XvKBFRqq
VvI+yB+GhZiSE0mad6yheC4aJmCEEW6Ljy8Qk=
-----END SSH SIGNATURE-----
"""


def signing_key(data: bytes, signature: bytes, gate: str) -> str | None:
    """Return the fingerprint of whichever key made a valid signature, or None if it is not valid."""
    fingerprint = _check(data, signature, gate)
    if fingerprint is None:
        require_working()
    return fingerprint


def require_working() -> None:
    """Raise `CannotRun` if ssh-keygen refuses a signature that is known to be valid."""
    if not _check(_PROBE.encode(), _PROBE_SIGNATURE, _PROBE):
        raise CannotRun(f"This ssh-keygen cannot check signatures: it refuses a true one. {HOW_TO_INSTALL}")


def fingerprint_of(key: Path) -> str:
    """Return the fingerprint of a public or private key's file. No passphrase is needed."""
    done = _run(["-l", "-E", "sha256", "-f", str(key.absolute())], b"")
    found = _FINGERPRINT.search(done.stdout.decode(errors="replace"))
    if done.returncode or not found:
        require_working()
        raise BadInput(
            f"{key}: ssh-keygen cannot read this key ({_error_message(done)}). Name an SSH key's file."
        )
    return found[0]


def is_readable(public_key: str) -> bool:
    """Return whether ssh-keygen can read this line of a `.pub` file."""
    with _temporary_files([f"{public_key}\n".encode()]) as (file,):
        try:
            return bool(fingerprint_of(file))
        except BadInput:
            return False


def from_rfc4716(text: str) -> str:
    """Convert a public key as PuTTYgen saves it to a `.pub` line. Return "" if it is damaged."""
    with _temporary_files([text.encode()]) as (file,):
        return _run(["-i", "-f", str(file)], b"").stdout.decode(errors="replace")


def require_terminal() -> None:
    """Raise `BadInput` unless both standard input and standard output are a terminal."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInput("Signing needs a person at a terminal. Run the command in one, without a pipe.")


def sign(statements: Sequence[bytes], gate: str, key: Path) -> list[bytes]:
    """Return a signature for each statement. One call signs all, so a passphrase is asked for once."""
    require_terminal()
    with _temporary_files(statements) as files:
        options = ["-q", "-n", namespace(gate), "-f", str(key.absolute())]
        if _run(["-Y", "sign", *options, *map(str, files)], None).returncode:
            require_working()
            raise BadInput(f"{key}: ssh-keygen did not sign, for the reason above. Nothing was recorded.")
        return [file.with_suffix(".sig").read_bytes() for file in files]


@contextmanager
def _temporary_files(contents: Sequence[bytes]) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory(prefix="sgh-") as folder:
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, data in zip(files, contents, strict=True):
            file.write_bytes(data)
        yield files


def _run(arguments: Sequence[str], data: bytes | None) -> subprocess.CompletedProcess[bytes]:
    """Run ssh-keygen. With no `data` it keeps the terminal, to ask for a passphrase or a key's touch."""
    command = ["ssh-keygen", *arguments]
    try:
        done = subprocess.run(command, input=data, capture_output=data is not None, check=False)
    except FileNotFoundError as error:
        raise CannotRun(HOW_TO_INSTALL) from error
    except OSError as error:
        raise CannotRun(f"ssh-keygen cannot be started ({error.strerror}). {HOW_TO_INSTALL}") from error
    if done.returncode < 0:
        raise CannotRun(f"ssh-keygen was ended by signal {-done.returncode}. Run the command again.")
    return done


def _check(data: bytes, signature: bytes, gate: str) -> str | None:
    with _temporary_files([signature]) as (file,):
        done = _run(["-Y", "check-novalidate", "-n", namespace(gate), "-s", str(file)], data)
    found = _FINGERPRINT.search(done.stdout.decode(errors="replace"))
    return found[0] if found and not done.returncode else None


def _error_message(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()
    return lines[-1].rstrip(".") if lines else f"exit status {done.returncode}"
