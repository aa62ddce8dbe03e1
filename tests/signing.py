"""Throwaway keys, and signing with them. Only tests may sign without a person."""

import os
import pty
import re
import select
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.gates import keys, requests_of, store
from sgh_build.gates.gate import gates_of, namespace
from sgh_build.gates.review import read_ledger
from sgh_build.gates.signing import Reply, draft
from sgh_build.manifest.load import read_manifest
from sgh_build.project import Project
from sgh_build.records.storage import read_lock

SGH_BUILD = [sys.executable, "-c", "from sgh_build.cli import main; main(prog_name='sgh-build')"]
PATIENCE_S = 120


@dataclass(frozen=True)
class Key:
    name: str
    private: Path

    @property
    def public(self):
        return self.private.with_name(self.private.name + ".pub")

    @property
    def fingerprint(self):
        return keys.read_public_key(self.public).fingerprint


def make_key(folder, name="throwaway@example.test", *, passphrase="", kind="ed25519"):
    folder.mkdir(parents=True, exist_ok=True)
    private = folder / f"throwaway-{len(list(folder.glob('*.pub')))}"
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "throwaway", "-f", private], check=True
    )
    return Key(name, private)


def add_signer(manifest_path, key, gates=None, until=None):
    """List a key for some gates, by default for all."""
    manifest = read_manifest(manifest_path).manifest
    public = keys.read_public_key(key.public)
    chosen = gates or list(gates_of(manifest))
    keys.add_signer(Project(manifest_path), manifest, name=key.name, key=public, gates=chosen, until=until)


def raw_signature(data, key, gate):
    command = ["ssh-keygen", "-Y", "sign", "-q", "-n", namespace(gate), "-f", key.private]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def sign_gates(manifest_path, key, gates=None, *, slots=None, decision="approve", note="", time=None):
    """Sign some gates of a built project, by default all, with none of the checks that `sign` makes first.

    Returns the folder of each statement.
    """
    project = Project(manifest_path)
    lock = read_lock(project)
    requests, folders, earlier = requests_of(lock), [], None
    for gate in gates or gates_of(lock.manifest):
        if earlier is None or gate == "package-authority":
            earlier = read_ledger(project, lock.manifest.name, None, None).statements
        for request in requests:
            if request.gate.name == gate and (slots is None or request.slot in (*slots, None)):
                reply = Reply(request, decision, note)
                data = draft(reply, signer=key.name, time=time or datetime.now(UTC), earlier=earlier)
                folders.append(store.add_statement(project, gate, data, raw_signature(data, key, gate)))
    return folders


def sign_everything(manifest_path, keys_folder):
    """Make a key, list it for every gate and sign them all. The manifest must declare its sources."""
    key = make_key(keys_folder)
    add_signer(manifest_path, key)
    sign_gates(manifest_path, key)
    return key


def run_at_terminal(arguments, answers):
    """Run sgh-build on a pseudo-terminal. `answers` maps a pattern for each prompt to what is then typed.

    A list is typed one item at a time. Returns the exit code and all that the terminal showed.
    """
    ours, theirs = pty.openpty()
    # A new session adopts the first terminal that it opens, and ssh-keygen asks for passphrases there.
    adopt = 'exec "$@" <"$0" >"$0" 2>&1'
    command = ["sh", "-c", adopt, os.ttyname(theirs), *SGH_BUILD, *map(str, arguments)]
    env = os.environ | {"NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "400", "SSH_ASKPASS_REQUIRE": "never"}
    queues = {prompt: iter(it) if isinstance(it, list) else None for prompt, it in answers.items()}
    shown, answered = b"", 0
    process = subprocess.Popen(command, env=env, start_new_session=True, pass_fds=[theirs])
    os.close(theirs)
    try:
        while chunk := _read(ours, shown):
            shown += chunk
            for prompt, answer in answers.items():
                if re.search(rf"{prompt}[^\n]*: $", shown[answered:].decode(errors="replace")):
                    os.write(ours, (next(queues[prompt]) if queues[prompt] else answer).encode() + b"\n")
                    answered = len(shown)
        return process.wait(PATIENCE_S), shown.decode().replace("\r\n", "\n")
    finally:
        process.kill()
        os.close(ours)


def sign_at_terminal(
    manifest_path, gate, key, *options, decision="approve", note="", typed=None, passphrase=""
):
    """Sign through the real command, answering every question alike. Returns the exit code and the output."""
    answers = {
        "approve, reject or skip": decision,
        "Note": note,
        "To sign": gate if typed is None else typed,
        "Enter passphrase": passphrase,
    }
    return run_at_terminal(["sign", manifest_path, gate, "--key", key.private, *options], answers)


def _read(terminal, shown):
    if not select.select([terminal], [], [], PATIENCE_S)[0]:
        raise TimeoutError(f"no answer for this prompt:\n{shown.decode(errors='replace')}")
    try:
        return os.read(terminal, 65536)
    except OSError:  # how Linux says that the other end has closed
        return b""
