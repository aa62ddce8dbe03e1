import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sgh_build.study.loading import load_study
from sgh_build.study.schemas import manifest_schema
from tests.projects import SGH, copy_of, edit_manifest, finals, run, tables_project, write_table, write_yaml

POOL = [{"id": "a", "v": "1"}, {"id": "b", "v": "2"}, {"id": "c", "v": "3"}]
SELECTION = {"filters": {"f": {"metric": "v", "min": 2}}, "rank": [{"by": "v", "order": "ascending"}]}


@pytest.fixture
def base(tmp_path):
    return tables_project(
        tmp_path / "base", POOL, selection=SELECTION, rejects=[{"candidate": "b", "reason": "no"}]
    )


def extend(base, **keys):
    return write_yaml(base.parent.parent / "other" / "child.yaml", {"extends": "../base/study.yaml"} | keys)


def refused(manifest):
    result = run("select", manifest)
    assert result.code == 2, result.text
    return result.err


def test_paths_stay_relative_to_the_file_that_names_them(base):
    assert finals(extend(base)) == ["c"]


def test_mappings_merge_and_null_removes(base):
    assert finals(extend(base, selection={"filters": {"f": {"min": None, "max": 2}}})) == ["a"]
    assert finals(extend(base, selection={"filters": {"f": None}})) == ["a"]


def test_rejects_append_and_other_lists_replace(base):
    rank = [{"by": "v", "order": "descending"}]
    child = extend(
        base, rejects=[{"candidate": "c", "reason": "no"}], selection={"filters": None, "rank": rank}
    )
    assert [skip["id"] for skip in run("select", child, "--json").json["skipped"]] == ["c", "b"]


def test_removing_a_category_leaves_its_rows_aside(tmp_path):
    base = tables_project(
        tmp_path / "base", [*POOL, {"id": "d", "category": "y"}], categories={"x": 1, "y": 1}
    )
    assert finals(extend(base, categories={"x": None})) == ["d"]


def test_an_error_names_the_file_and_line_where_the_key_was_written(base):
    base.write_text(base.read_text().replace("min: 2", "minn: 2"))
    line = next(n for n, text in enumerate(base.read_text().splitlines(), 1) if "minn" in text)
    message = refused(extend(base, nmae="x"))
    assert f"study.yaml:{line}: unknown key 'minn'" in message
    assert "child.yaml:2: unknown key 'nmae'. Did you mean 'name'?" in message


def test_a_circle_or_a_long_chain_of_extends_is_refused(tmp_path):
    for number in range(30):
        write_yaml(tmp_path / f"{number}.yaml", {"extends": f"{number + 1}.yaml"})
    assert "more than 16 manifests" in refused(tmp_path / "0.yaml")
    write_yaml(tmp_path / "3.yaml", {"extends": "1.yaml"})
    assert "leads back" in refused(tmp_path / "0.yaml")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rejects": [{"candidate": "a"}]}, "the key 'reason' is missing"),
        ({"rejects": [{"candidate": "zz", "reason": "no"}]}, "there is no candidate 'zz'"),
        (
            {"relaxations": {"r": {"category": "x", "filter": "f", "bound": "max", "by": 1, "reason": "so"}}},
            "has only `min`",
        ),
        (
            {"relaxations": {"r": {"category": "x", "filter": "f", "bound": "min", "reason": "so"}}},
            "either `by: X` or",
        ),
        ({"swaps": [{"slot": 1, "out": "c", "in": "a", "under": "r", "reason": "so"}]}, "no relaxation 'r'"),
        ({"selection": {"filters": {"f": {"metric": "pale_fractoin"}}}}, "Did you mean 'pale_fraction'?"),
        ({"selection": {"filters": {"f": {"metric": "detail"}}}}, "there is no file in 3 rows"),
        ({"selection": {"filters": {"f": {"categories": ["z"]}}}}, "no category 'z'"),
        ({"selection": {"filters": {"f": {"min": "0,5"}}}}, "decimal comma"),
        ({"selection": {"filters": {"f": {"min": "1e999999"}}}}, "must be below"),
        ({"selection": {"filters": {"pool": {"metric": "v", "min": 0}}}}, "reports use the name 'pool'"),
        ({"selection": {"constraints": {"c": {"distinct": "v", "at_most": 1}}}}, "exactly one of"),
        ({"screens": {"window": {}}}, "Did you mean 'windows'?"),
        ({"screens": {"windows": {"strid": 8}}}, "Did you mean 'stride'?"),
        ({"arms": {"a": {"generator": {"kind": "cartoon", "grid": {"cut": ["sideways"]}}}}}, "'sideways'"),
        ({"gates": {"clinical-review": {"signers": 0}}}, "at least 1"),
    ],
)
def test_a_mistake_is_named(base, keys, message):
    assert message in refused(extend(base, **keys))


def test_one_run_reports_every_bad_row(tmp_path):
    manifest = tables_project(
        tmp_path, POOL, selection=SELECTION, references=[{"slide": "s1"}, {"slide": "S1", "split": "train"}]
    )
    rows = [
        ("a", "a", "x", "one", ""),
        ("a", "a", "x", "2", ""),
        ("b", "z", "x", "2", ""),
        ("c", "a", "", "2", "r9"),
    ]
    write_table(
        tmp_path / "pool.csv",
        [dict(zip(("id", "arm", "category", "v", "donors"), row, strict=True)) for row in rows],
    )
    message = refused(manifest)
    for part in (
        "pool.csv:2: 'one'",
        "pool.csv:3: the id 'a' is used twice",
        "pool.csv:4: there is no arm 'z'",
    ):
        assert part in message
    for part in (
        "pool.csv:5: the category is blank",
        "no reference 'r9'",
        "real.csv:3: slide 'S1' is in both splits",
    ):
        assert part in message


@pytest.mark.parametrize("declaring", ["pool", "references"])
def test_a_metric_is_never_both_declared_and_measured(tmp_path, declaring):
    value = {"pale_fraction": "0.2"}
    manifest = tables_project(
        tmp_path,
        [{"file": "a.png"} | (value if declaring == "pool" else {})],
        references=[value if declaring == "references" else {}],
        selection={"filters": {"f": {"metric": "pale_fraction", "max": {"heldout": "max"}}}},
    )
    assert "A bound from one instrument must not judge values from another" in refused(manifest)


def test_identifiers_and_exponents_are_read_as_written(tmp_path):
    manifest = tables_project(
        tmp_path,
        [
            {"id": "007", "v": "1"},
            {"id": "7", "v": "0.0009"},
            {"id": "no", "v": "1"},
            {"id": "z", "v": "1E-3"},
        ],
    )
    rejects = "rejects: [{candidate: 007, reason: a}, {candidate: no, reason: b}]\n"
    manifest.write_text(
        manifest.read_text() + rejects + "selection: {filters: {f: {metric: v, min: 1e-3}}}\n"
    )
    assert finals(manifest) == ["z"]


def test_the_sgh_tables_as_a_german_spreadsheet_saves_them(tmp_path):
    manifest = copy_of(SGH / "swapped.yaml", tmp_path)
    for name in ("pool.csv", "references.csv", "pairs.csv"):
        header, *rows = (line.split(",") for line in (tmp_path / name).read_text().splitlines())
        rows = [[cell.replace(".", ",") if cell[:1].isdigit() else cell for cell in row] for row in rows]
        rows = [
            [
                {"heldout": "Held-out", "intestinal_metaplasia": "Intestinal metaplasia"}.get(cell, cell)
                for cell in row
            ]
            for row in rows
        ]
        lines = ["Export", "", ";".join(header).upper(), *(";".join(row) for row in rows), ";;;"]
        (tmp_path / name).write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert run("select", manifest, "--json").json == run("select", SGH / "swapped.yaml", "--json").json


def test_a_bound_on_ncc_max_lowers_the_search_threshold(tmp_path):
    manifest = tables_project(
        tmp_path,
        [{"file": "a.png"}],
        references=[{}],
        selection={"filters": {"f": {"metric": "ncc_max", "below": 0.8}}},
    )
    assert load_study(manifest).setups.named["windows"].local.threshold == 0.8


def test_the_editor_schema_accepts_the_examples_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(manifest_schema())
    for name in ("selected.yaml", "swapped.yaml"):
        validator.validate(yaml.safe_load((SGH / name).read_text()))
    whole = yaml.safe_load((SGH / "selected.yaml").read_text())
    assert not validator.is_valid(whole | {"screens": {"windows": {"strid": 3}}})


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["", "a", "v", "x", "f", "ssim", "id", "../..", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["x", "f", "min", "heldout", "kind"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.data())
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
def test_no_value_in_a_manifest_gives_a_traceback(tmp_path, data):
    manifest = copy_of(SGH / "selected.yaml", tmp_path)

    def spoil(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if isinstance(node[key], dict | list) and data.draw(st.integers(0, 4)):
            spoil(node[key])
        else:
            node[key] = data.draw(JUNK)

    edit_manifest(manifest, spoil)
    result = run("select", manifest, "--json")
    assert result.code in (0, 1, 2)
    assert result.err if result.code else result.json["finals"]
    assert result.json.keys() & {"finals", "problems"}
