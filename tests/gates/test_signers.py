"""`allowed_signers` is read as ssh-keygen reads it."""

import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput
from sgh_build.gates.signers import parse_signers
from tests.signing import make_key, raw_signature

GATE = "clinical-review"
NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return [make_key(folder) for _ in range(3)]


def listing(text, keys):
    return parse_signers(
        text.format(*(key.public.read_text().strip() for key in keys)), "list", "", "revoked"
    )


@pytest.mark.parametrize(
    ("line", "doubt"),
    [
        ("ana@lab {0}", None),
        ("# nobody\n\n  bob,ana@lab\t{0}", None),
        ('"ana@lab" {0}', None),
        ("*@lab {0}", None),
        ("*@lab,!ana@* {0}", "unlisted"),
        ("ANA@lab {0}", "unlisted"),
        ("[a]na@lab {0}", "unlisted"),
        ("ana@lab {1}", "unlisted"),
        ('ana@lab namespaces="*@sgh-build" {0}', None),
        ('ana@lab namespaces="git,file" {0}', "unlisted"),
        ('ana@lab valid-before="202606011200Z" {0}', None),
        ('ana@lab valid-before="20260601115959Z" {0}', "expired"),
        ('ana@lab valid-after="20260601Z",valid-before="20270101" {0}', None),
        ('ana@lab valid-after="20260603" {0}', "expired"),
        ('ana@lab valid-before="20200101Z" {0}\nana@lab {0}', None),
    ],
)
def test_our_reason_agrees_with_ssh_keygens_verdict(keys, line, doubt):
    signers, signature = listing(line, keys), raw_signature(b"text", keys[0], GATE)
    folder = keys[0].private.parent
    (folder / "list").write_text(line.format(*(key.public.read_text().strip() for key in keys)) + "\n")
    (folder / "signature").write_bytes(signature)
    options = ["-f", "list", "-s", "signature", "-I", "ana@lab", "-Overify-time=20260601120000Z"]
    command = ["ssh-keygen", "-Y", "verify", "-n", f"{GATE}@sgh-build", *options]
    assert bool(subprocess.run(command, input=b"text", cwd=folder, capture_output=True).returncode) == bool(
        doubt
    )
    ours = signers.doubt("ana@lab", keys[0].fingerprint, GATE, NOON)
    assert (ours and ours.kind) == doubt


@pytest.mark.parametrize(
    ("text", "people"),
    [
        ("ana {0}\nbob {1}\ncy {2}", 3),
        ("ana {0}\nAna {1}\ncy {2}", 2),
        ("ana {0}\nbob {1}\nbob {2}\nana {2}", 1),
        ("ana@lab {0}\n*@lab {1}\ncy {2}", 2),
    ],
)
def test_names_and_keys_that_are_tied_together_are_one_person(keys, text, people):
    signers = listing(text, keys)
    assert len({signers.person(key.fingerprint) for key in keys}) == people


def test_every_unusable_line_is_named(keys):
    with pytest.raises(BadInput) as refusal:
        listing('ana {0}\nana cert-authority {0}\nana\nana valid-before="soon" {0}\nana ssh-rsa AAAA', keys)
    assert [problem.split(": ")[0] for problem in refusal.value.problems] == [
        f"list:{n}" for n in (2, 3, 4, 5)
    ]


@given(
    st.lists(
        st.sampled_from(
            [
                "ana",
                " ",
                '"',
                ",",
                "=",
                "\n",
                "ssh-ed25519",
                "AAAA",
                "valid-after=",
                '"00000101"',
                '"00010101"',
            ]
        )
    )
)
def test_any_list_is_read_or_refused(keys, pieces):
    with suppress(BadInput):
        assert listing("".join(pieces) + " {0}", keys).listed
