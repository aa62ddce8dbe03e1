from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput
from sgh_build.base.files.yaml import parse_yaml, read_yaml
from tests.base.support import refusal

SAMPLE = "name: café\ncanvas:\n  width: 4096\nrejects:\n  - id: a\n  - id: b\n    reason: pale\n"


def test_scalars_and_keys_stay_as_written():
    text = "007: 007\nno: no\na: 1e-3\nb: 0.950\nc: 12:30\nd: 2026-01-02\nnull: 'null'\ne: !!str ~\nf: ''\n"
    assert parse_yaml(text, "m").data == {
        "007": "007",
        "no": "no",
        "a": "1e-3",
        "b": "0.950",
        "c": "12:30",
        "d": "2026-01-02",
        "null": "null",
        "e": "~",
        "f": "",
    }


def test_nulls():
    assert parse_yaml("a:\nb: ~\nc: null\n", "m").data == dict.fromkeys("abc")
    assert parse_yaml("# nothing\n", "m").data is None


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ((), 1),
        (("canvas", "width"), 3),
        (("canvas", "absent"), 2),
        (("rejects", 1), 6),
        (("rejects", 1, "reason"), 7),
        (("rejects", 9), 4),
    ],
)
def test_where_is_the_deepest_key_that_exists(keys, line):
    assert parse_yaml(SAMPLE, "m.yaml").where(keys) == f"m.yaml:{line}"


def test_every_duplicate_key_is_refused_with_both_lines():
    message = refusal(parse_yaml, "a:\n  b: 1\n  c: 2\n  'b': 3\na: 4\n", "m")
    assert "m:4: 'b' is given twice, here and on line 2" in message
    assert "m:5: 'a' is given twice, here and on line 1" in message


def test_anchors_and_merges_mean_what_they_do_in_pyyaml():
    text = "a: &a {x: p, y: q, l: [k]}\nb: &b {y: r, z: s}\nc:\n  x: own\n  <<: [*a, *b]\nd: *a\n"
    data = parse_yaml(text, "m").data
    assert data == yaml.safe_load(text)
    assert data["d"]["l"] is not data["a"]["l"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "m.yaml"
    path.write_bytes((SAMPLE + "note: |\n  one\n  two\n").replace("\n", "\r\n").encode(encoding))
    document = read_yaml(path)
    assert document.data == parse_yaml(SAMPLE, "m").data | {"note": "one\ntwo\n"}
    assert document.where(["canvas", "width"]) == f"{path}:3"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:\n\tb: 1\n", "m:2: this line is indented with a tab"),
        ("a:\xa01\nb: 2\n", "no-break space"),
        ('a: 1\nb: "C:\\Users\\me"\n', "use / in paths"),
        ("a: 1\nreason: too pale: see slide\n", "quotes around text that holds ': '"),
        ("a: 'open\nb: 1\n", "starts on line 1"),
        ("a: 1\nb: \x07\n", "m:2: holds an invisible control character"),
        ("a: 1\n---\nb: 2\n", "m:3: a second document"),
        ("a: !include other.yaml\n", "tags are not read"),
        ("a: !!python/object:os.PathLike {}\n", "tags are not read"),
        ("a: &a [*a]\n", "none ends before this line"),
        ("a: {{name}}\n", "a key must be text"),
        ("<<: text\n", "merges mappings only"),
    ],
)
def test_a_slip_is_explained(text, expected):
    assert expected in refusal(parse_yaml, text, "m")


def test_depth_counts_through_aliases():
    text = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 40))
    assert "limit of 32 levels" in refusal(parse_yaml, text, "m")


def test_files_that_cannot_be_read(tmp_path):
    assert "no such file" in refusal(read_yaml, tmp_path / "absent.yaml")
    assert "this is a folder" in refusal(read_yaml, tmp_path)
    (tmp_path / "m.yaml").write_bytes("a: 1\nb: µm\n".encode("cp1252"))
    assert "m.yaml:2: this is not UTF-8" in refusal(read_yaml, tmp_path / "m.yaml")


WORDS = st.text(max_size=8)
TREES = st.recursive(
    st.none() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=10,
)


@given(TREES, st.booleans())
def test_what_pyyaml_writes_is_read_back(data, flow):
    assert parse_yaml(yaml.safe_dump(data, default_flow_style=flow), "m").data == data


PIECES = [
    *"ab-:[]{},#?|>'\"!%\t\n\r\\\0é\ud800",
    ": ",
    "- ",
    "\n  ",
    "&a ",
    "*a ",
    "<<: ",
    "---\n",
    "...\n",
    "\\ud800",
    "!%ff ",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_is_parsed_or_refused(text):
    with suppress(BadInput):
        assert parse_yaml(text, "m").where(["a", 0]).startswith("m:")
