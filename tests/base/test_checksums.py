import hashlib
import os
import shutil
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import (
    canonical_json,
    compare_digests,
    digest_file,
    digest_files,
    digest_json,
    list_files,
    parse_sums,
    sums_bytes,
)
from tests.base.support import refusal

A, B = "a" * 64, "b" * 64


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(name.encode())


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_accepts_our_file_and_we_accept_its(tmp_path):
    fill(tmp_path, "images/é 1.png", "metadata.csv")
    files = list_files(tmp_path)
    digests = dict(zip(files, digest_files(files.values(), jobs=2), strict=True))
    subprocess.run(["sha256sum", "--strict", "-c"], input=sums_bytes(digests), cwd=tmp_path, check=True)
    theirs = subprocess.check_output(["sha256sum", "-b", *(f"./{name}" for name in files)], cwd=tmp_path)
    assert parse_sums(theirs, "SUMS") == digests


def test_sums_from_windows_and_macos():
    data = f"\ufeff{A.upper()} *images\\cafe\u0301.png\r\n\r\n{B}  b\r\n".encode()
    assert parse_sums(data, "SUMS") == {"images/café.png": A, "b": B}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/x", "C:/x", "c:x", "..\\x", "\\\\host\\x", "./C:/x"])
def test_an_entry_outside_the_folder_is_refused(name):
    assert "leads outside" in refusal(parse_sums, f"{A}  {name}\n".encode(), "SUMS")


def test_every_bad_line_is_named():
    lines = refusal(parse_sums, f"{A}  é\n{B}  e\u0301\nabc  x\n".encode(), "SUMS").splitlines()
    assert lines[0].startswith("SUMS:2: 'é' is listed twice")
    assert lines[1].startswith("SUMS:3: expected 64 hex digits")


def test_a_name_cannot_add_a_line():
    assert "control character" in refusal(sums_bytes, {f"a\n{B}  b": A})


@given(st.lists(st.sampled_from([f"{A}  ", f"\n{B} *", "..", "C:", *"./\\a é\r\n\0"]), max_size=10))
def test_whatever_is_parsed_stays_inside_and_can_be_written_again(pieces):
    with suppress(BadInput):
        digests = parse_sums("".join([f"{A}  ", *pieces]).encode(), "SUMS")
        assert all(os.path.normpath(f"/root/{name}") == f"/root/{name}" for name in digests)
        assert parse_sums(sums_bytes(digests), "SUMS") == digests


def test_listing_passes_over_clutter_and_nothing_else(tmp_path):
    fill(
        tmp_path,
        "b",
        "a/cafe\u0301",
        ".hidden",
        ".DS_Store",
        "a/Thumbs.db",
        "Desktop.ini",
        "a/._x",
        "__MACOSX/y",
    )
    (tmp_path / "__MACOSX/link").symlink_to("nowhere")
    (tmp_path / "inside").symlink_to("b")
    files = list_files(tmp_path)
    assert list(files) == [".hidden", "a/café", "b", "inside"]
    assert files["a/café"].is_file()


def test_listing_names_every_entry_that_cannot_be_packed(tmp_path):
    fill(tmp_path, "outside", "in/é", "in/e\u0301")
    folder = tmp_path / "in"
    for name, target in {"dangling": "nowhere", "escaping": "../outside", "loop": "loop"}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    message = refusal(list_files, folder)
    assert "dangling: this link leads nowhere" in message
    assert "loop: this link leads nowhere" in message
    assert "escaping: this link leads outside" in message
    assert "pipe: this is not a regular file" in message
    assert "accents stored differently" in message


def test_comparison_names_every_fault():
    faults = dict(compare_digests({"same": A, "changed": A, "lost": A}, {"same": A, "changed": B, "new": B}))
    assert {name: problem.split(":")[0] for name, problem in faults.items()} == {
        "changed": "changed",
        "lost": "missing",
        "new": "extra",
    }
    assert f"{A}, found {B}" in faults["changed"]


def test_a_rewrite_with_size_and_time_restored_is_seen(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"one")
    before, times = digest_file(path), path.stat()
    path.write_bytes(b"two")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert before != digest_file(path) == hashlib.sha256(b"two").hexdigest()


def test_every_unreadable_file_is_named(tmp_path):
    assert refusal(digest_files, [tmp_path / "a", tmp_path / "b"], jobs=2).count("no such file") == 2


def test_canonical_json():
    assert canonical_json({"b": [1], "a": "µ"}) == '{\n  "a": "µ",\n  "b": [\n    1\n  ]\n}\n'.encode()
    assert digest_json({"a": 1, "b": 2}) == digest_json({"b": 2, "a": 1})
    with pytest.raises(ValueError, match="JSON"):
        canonical_json(float("nan"))
