"""Every call of `ssh-keygen`. Bytes travel in binary mode, and never through a shell."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.errors import BadInput, CannotRun
from sgh_build.gates.gate import namespace

_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")


def allowed_key(
    data: bytes, signature: bytes, gate: str, *, name: str, listed: str, time: datetime
) -> str | None:
    """The key's fingerprint, if the signature is true and the list allowed it for this gate at that time."""
    when = time.astimezone(UTC).strftime("%Y%m%d%H%M%SZ")
    with _scratch([signature, listed.encode()]) as (signature_file, list_file):
        options = ["-s", str(signature_file), "-f", str(list_file), "-I", name, f"-Overify-time={when}"]
        return _verdict(_run(["-Y", "verify", "-n", namespace(gate), *options], data))


def signing_key(data: bytes, signature: bytes, gate: str) -> str | None:
    """The fingerprint of whichever key made a true signature. It explains a refusal, and is no verdict."""
    with _scratch([signature]) as (file,):
        return _verdict(_run(["-Y", "check-novalidate", "-n", namespace(gate), "-s", str(file)], data))


def fingerprint_of(key: Path) -> str:
    """Of a public or a private key's file. It needs no passphrase."""
    done = _run(["-l", "-E", "sha256", "-f", str(key.absolute())], b"")
    found = _FINGERPRINT.search(done.stdout.decode(errors="replace"))
    if done.returncode or not found:
        raise BadInput(
            f"{key}: ssh-keygen cannot read this key ({_complaint(done)}). Name an SSH key's file."
        )
    return found[0]


def require_terminal() -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInput("Signing needs a person at a terminal. Run the command in one, without a pipe.")


def sign(statements: Sequence[bytes], gate: str, key: Path) -> list[bytes]:
    """One call signs them all, so that a passphrase is asked for once."""
    require_terminal()
    with _scratch(statements) as files:
        done = _run(
            ["-Y", "sign", "-q", "-n", namespace(gate), "-f", str(key.absolute()), *map(str, files)], None
        )
        if done.returncode:
            raise BadInput(f"{key}: ssh-keygen did not sign ({_complaint(done)}). Nothing was recorded.")
        return [file.with_suffix(".sig").read_bytes() for file in files]


@contextmanager
def _scratch(contents: Sequence[bytes]) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory(prefix="sgh-") as folder:
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, data in zip(files, contents, strict=True):
            file.write_bytes(data)
        yield files


def _run(arguments: Sequence[str], data: bytes | None) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["ssh-keygen", *arguments], input=data, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise CannotRun(
            "Signatures need ssh-keygen, from OpenSSH 9.1 or later. Install it with "
            "`sudo apt install openssh-client`, `brew install openssh`, or on Windows "
            "`Add-WindowsCapability -Online -Name OpenSSH.Client~~~~0.0.1.0`."
        ) from error


def _verdict(done: subprocess.CompletedProcess[bytes]) -> str | None:
    # The signer's name is printed first and could look like a fingerprint, so the last one is the key's.
    return None if done.returncode else _FINGERPRINT.findall(done.stdout.decode(errors="replace"))[-1]


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()
    return lines[-1].rstrip(".") if lines else f"exit status {done.returncode}"
