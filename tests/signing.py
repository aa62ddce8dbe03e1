"""Throwaway keys, and signing with them. Only tests may sign without a person."""

import json
import os
import pty
import re
import select
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.base.project import Project
from sgh_build.gates import key_changes, store, write_pending
from sgh_build.gates.definition import AUTHORITY, gates_of, namespace, states_review
from sgh_build.gates.offers import draw_offers, fill_draw
from sgh_build.gates.signing import Reply, draft_reply
from sgh_build.gates.state import request_states
from sgh_build.gates.statement import SignedDraft
from sgh_build.gates.verification import ledger_for
from sgh_build.study.manifest.reading import read_manifest
from sgh_build.study.records.lock import read_lock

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
        return key_changes.read_public_key(self.public).fingerprint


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
    public = key_changes.read_public_key(key.public)
    chosen = gates or list(gates_of(manifest))
    key_changes.add_signer(
        Project(manifest_path), manifest, name=key.name, key=public, gates=chosen, until=until
    )


def raw_signature(data, key, gate):
    command = ["ssh-keygen", "-Y", "sign", "-q", "-n", namespace(gate), "-f", key.private]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def signed_by(key, drafted, gate):
    return SignedDraft(drafted, raw_signature(drafted.statement, key, gate))


def drafts_of(
    manifest_path, key, gates, *, slots=None, decision="approve", note="", reservation="", time=None
):
    """What `sign` would have a key sign now for some gates, each draft with its gate."""
    project, now = Project(manifest_path), datetime.now(UTC)
    lock = read_lock(project)
    ledger = ledger_for(project, lock, now)
    mine = [line.key.fingerprint for line in ledger.signers.listed if key.name in line.plain_names]
    person = ledger.signers.person(mine[0]) if mine else key.name
    for state in request_states(lock, ledger, now):
        request = state.request
        if (
            request.gate.name in gates
            and state.is_asked
            and (slots is None or request.slot in (*slots, None))
        ):
            reply = Reply(request, decision, note, reservation)
            drafted = draft_reply(
                reply, state, lock, ledger, signer=key.name, person=person, time=time or now
            )
            yield request.gate.name, drafted


def sign_gates(manifest_path, key, gates=None, **answer):
    """Sign some gates of a built project, by default all, with none of the checks that `sign` makes first.

    `answer` takes the options of `drafts_of`. Returns the folder of each statement.
    """
    project, folders = Project(manifest_path), []
    lock = read_lock(project)
    gates = gates or gates_of(lock.manifest)
    # A card or a sample states the approvals of the images, so they come before any for its package.
    first = {
        gate.name
        for gate in gates_of(lock.manifest).values()
        if states_review(lock.manifest) and gate.signed_for == "image"
    }
    for chosen in (set(gates) & first, set(gates) - first - {AUTHORITY}, set(gates) & {AUTHORITY}):
        for gate, drafted in drafts_of(manifest_path, key, chosen, **answer) if chosen else ():
            folders.append(store.add_statement(project, gate, signed_by(key, drafted, gate)))
    if answer.get("decision") == "reject":
        write_pending(project, lock.manifest, lock)
    return folders


def draw_samples(manifest_path, key, random="ab" * 32):
    """Sign and store every draw that is due. Returns their folders."""
    project, now = Project(manifest_path), datetime.now(UTC)
    lock = read_lock(project)
    return [
        store.add_statement(
            project,
            offer.gate,
            signed_by(key, fill_draw(offer.template, random=random, signer=key.name, time=now), offer.gate),
        )
        for offer in draw_offers(lock, ledger_for(project, lock, now), now)
    ]


def entry_of(key, drafted, gate):
    """A signed statement as an answer file holds it."""
    signature = raw_signature(drafted.statement, key, gate).decode()
    return {"statement": drafted.statement.decode(), "annex": drafted.annex.decode(), "signature": signature}


def write_answers(path, key, entries, **more):
    """An answer file, as the review page saves it."""
    public = key and " ".join(key.public.read_text().split()[:2])
    path.write_text(
        json.dumps({"schema": "sgh-build/answers/1", "public_key": public, "statements": entries} | more)
    )
    return path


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
    queues = {
        prompt: iter(answer) if isinstance(answer, list) else None for prompt, answer in answers.items()
    }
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
