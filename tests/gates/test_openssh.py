"""Old, broken and talkative versions of ssh-keygen, and keys that other programs saved."""

import base64
import os
import re
import shutil
import subprocess
from datetime import date
from pathlib import Path

import pytest

from sgh_build.gates import ssh, sshsig
from tests.projects import run
from tests.signing import add_signer, make_key, raw_signature, sign_at_terminal, sign_gates

CLINICAL = "clinical-review"
MANUAL = Path(__file__).parents[2] / "docs/explanation/gates.md"


@pytest.fixture
def oldest(monkeypatch):
    """Puts OpenSSH 8.7 first on the path."""
    if not (prefix := os.environ.get("OLD_OPENSSH")):
        pytest.skip("needs OpenSSH 8.7 in the folder that OLD_OPENSSH names, as .ci/run installs it")
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=os.pathsep)
    assert "OpenSSH_8.7" in subprocess.run(["ssh", "-V"], capture_output=True, text=True).stderr


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a shell script in ssh-keygen's place. It finds the real one in $real."""

    def install(script):
        file = tmp_path / "bin" / "ssh-keygen"
        file.parent.mkdir()
        file.write_text(f"#!/bin/sh\nreal={shutil.which('ssh-keygen')}\n{script}\n")
        file.chmod(0o755)
        monkeypatch.setenv("PATH", str(file.parent), prepend=os.pathsep)

    return install


def test_the_oldest_openssh_signs_checks_and_refuses(built, oldest, tmp_path):
    key, lapsed = make_key(tmp_path / "keys"), make_key(tmp_path / "keys", "old", kind="ecdsa")
    add_signer(built, key, until=date(2999, 1, 1))
    add_signer(built, lapsed, until=date(2020, 1, 1))
    code, shown = sign_at_terminal(built, CLINICAL, key)
    assert code == 0, shown
    sign_gates(built, lapsed, ["disease-truth"], slots=[1])
    assert "expired on 2020-01-01" in run("gates", built).out
    first, *_ = sign_gates(built, key)
    result = run("verify", built, "--quick")
    assert (result.code, "6 of 6 gates signed" in result.out) == (0, True), result.text
    (first / "statement.json").write_text((first / "statement.json").read_text().replace("approve", "reject"))
    result = run("verify", built, "--quick")
    assert (result.code, "bad signature" in result.text) == (1, True)


@pytest.mark.parametrize(
    "script", ["echo 'unknown option -- Y' >&2; exit 1", "exit 255", "exit 0", "kill -9 $$"]
)
def test_a_tool_that_cannot_check_gives_no_verdict(signed, stand_in, script, tmp_path):
    key = make_key(tmp_path / "keys", "ana", kind="ecdsa")
    add_signer(signed, key)
    sign_gates(signed, key, ["package-authority"])
    stand_in(script)
    for command in (["gates"], ["verify", "--quick"], ["package", "-o", signed.with_name("out.zip")]):
        result = run(*command, signed)
        assert (result.code, "fault" in result.text) == (4, False), result.text


def test_the_usual_keys_are_checked_without_it(signed, stand_in):
    stand_in("exit 255")
    assert "6 of 6 gates signed" in run("verify", signed, "--quick").out


@pytest.mark.parametrize("kind", ["ed25519", "rsa", "ecdsa"])
def test_our_verdict_on_a_signature_is_ssh_keygens(tmp_path, kind):
    key = make_key(tmp_path, kind=kind)
    signature = raw_signature(b"text", key, CLINICAL)
    assert sshsig.signing_key(b"text", signature, CLINICAL) == key.fingerprint
    assert sshsig.signing_key(b"test", signature, CLINICAL) is None
    assert sshsig.signing_key(b"text", signature, "disease-truth") is None
    first, *lines, last = signature.splitlines()
    blob = base64.b64decode(b"".join(lines))
    flipped = [
        blob[:at] + bytes([blob[at] ^ 1]) + blob[at + 1 :] for at in range(0, len(blob), len(blob) // 16)
    ]
    for other in (*flipped, blob[:-1], blob + bytes(4), blob):
        armoured = b"\n".join([first, base64.b64encode(other), last, b""])
        expected = ssh.signing_key(b"text", armoured, CLINICAL)
        assert sshsig.signing_key(b"text", armoured, CLINICAL) == expected


def test_a_hardware_keys_prompt_reaches_the_signer(built, key, stand_in):
    add_signer(built, key)
    stand_in('[ "$2" = sign ] && echo "Confirm user presence for key" >&2\nexec "$real" "$@"')
    code, shown = sign_at_terminal(built, CLINICAL, key, "--slot", 1)
    assert (code, "Confirm user presence for key" in shown) == (0, True)


@pytest.mark.parametrize("version", ["installed", "oldest"])
def test_the_manuals_line_accepts_a_statement_until_its_key_is_revoked(built, tmp_path, request, version):
    if version == "oldest":
        request.getfixturevalue("oldest")
    key = make_key(tmp_path / "keys", "ana@lab.example")
    add_signer(built, key)
    [folder] = sign_gates(built, key, [CLINICAL], slots=[1])
    line = re.search(r"ssh-keygen -Y verify (.*\\\n)*.*", MANUAL.read_text(encoding="utf-8"))[0]
    command = ["sh", "-c", line.replace("FOLDER", folder.relative_to(built.parent).as_posix())]
    assert subprocess.run(command, cwd=built.parent, capture_output=True).returncode == 0
    assert run("gates", "revoke", built, key.name).code == 0
    assert subprocess.run(command, cwd=built.parent, capture_output=True).returncode == 255


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"], ids=["plain", "marked"])
@pytest.mark.parametrize("kind", ["OpenSSH", "PuTTYgen"])
def test_a_public_key_is_listed_as_windows_programs_save_it(built, key, tmp_path, kind, mark):
    text = (
        subprocess.check_output(["ssh-keygen", "-e", "-f", key.public])
        if kind == "PuTTYgen"
        else key.public.read_bytes()
    )
    (tmp_path / "saved").write_bytes(mark + text.replace(b"\n", b"\r\n"))
    result = run(
        "gates", "add-signer", built, "--name", "ana", "--key", tmp_path / "saved", "--gate", CLINICAL
    )
    assert (result.code, key.fingerprint in result.out) == (0, True), result.text


def test_puttygens_private_key_is_named_as_such(built, tmp_path):
    (tmp_path / "ana.ppk").write_text("PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none\n")
    result = run(
        "gates", "add-signer", built, "--name", "ana", "--key", tmp_path / "ana.ppk", "--gate", CLINICAL
    )
    assert (result.code, "this is a private key" in result.err) == (2, True)
