"""`NA` and its kin are blanks, except where they name something."""

import pytest

from sgh_build.protocol.candidates import read_candidates
from sgh_build.protocol.loading import read_protocol
from sgh_build.slides.sources import find_sources
from sgh_build.study.loading import load_study
from tests.projects import finals, tables_project, write_table
from tests.protocol.protocols import evidence_protocol

MARKS = ["NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "None"]
DISTINCT = {"constraints": {"seeds": {"distinct": "seed"}}}


@pytest.mark.parametrize("mark", MARKS)
def test_a_mark_is_a_blank_in_every_optional_column(tmp_path, mark):
    def load(blank):
        optional = dict.fromkeys(["file", "seed", "donors", "label_map", "overlaid", "provenance"], blank)
        pool = [optional | {"id": "a"}, optional | {"id": "b", "donors": f"r0|{blank}"}]
        pool += [optional | {"id": blank, "file": file, "seed": 7} for file in ("c.png", "d.png")]
        real = dict.fromkeys(["file", "slide", "patient"], blank)
        references = [real, real | {"split": "train", "category": blank}]
        manifest = tables_project(
            tmp_path, pool, references=references, categories={"x": 2}, selection=DISTINCT
        )
        study = load_study(manifest)
        return study.references, [
            (row.id, row.file, row.donors, row.fields) for row in study.candidates.values()
        ]

    assert load("") == load(mark)
    assert finals(tmp_path / "study.yaml") == ["a", "b"]


def test_missing_seeds_do_not_clash_and_words_do(tmp_path):
    def chosen(seed):
        pool = [{"id": "a", "seed": seed}, {"id": "b", "seed": seed}, {"id": "c", "seed": 7}]
        return finals(tables_project(tmp_path, pool, categories={"x": 2}, selection=DISTINCT))

    assert (chosen("NA"), chosen("none")) == (["a", "b"], ["a", "c"])


@pytest.mark.parametrize("name", ["NA", "None"])
def test_a_category_arm_or_id_may_be_called_so(tmp_path, name):
    row = {"category": name, "arm": name, "seed": name}
    pool = [row | {"id": name, "donors": name}, row | {"id": "b"}]
    references = [{"id": name, "category": name, "split": "train"}]
    manifest = tables_project(tmp_path, pool, references=references, categories={name: 2}, selection=DISTINCT)
    assert finals(manifest) == [name, "b"]
    study = load_study(manifest)
    assert (study.references[name].category, study.candidates[name].donors) == (name, (name,))


def test_a_value_that_the_rule_lists_stays(tmp_path):
    pool = [{"id": "a", "filter": "None"}, {"id": "b", "filter": "noise"}]
    ranked = {"rank": [{"by": "filter", "order": ["None", "noise"]}]}
    barred = {"constraints": {"few": {"at_most": 0, "where": {"filter": "None"}}}}
    assert finals(tables_project(tmp_path, pool, selection=ranked)) == ["a"]
    assert finals(tables_project(tmp_path, pool, selection=barred)) == ["b"]


def test_a_tables_digest_is_of_the_cells_as_written(tmp_path):
    def digests(seed):
        return load_study(tables_project(tmp_path, [{"id": "a", "seed": seed}])).table_digests

    assert digests("NA") != digests("")


def test_a_protocols_candidate_may_have_na_for_a_parent(tmp_path):
    write_table(tmp_path / "models.csv", [{"id": "new", "parent": "NA", "risks": "NA", "file": "NA"}])
    clauses = {"better": {"check": "every_stratum", "metric": "score", "min": 0}}
    path = evidence_protocol(tmp_path, clauses, [1, 1], [0, 0], candidates="models.csv")
    candidate = read_candidates(read_protocol(path))["new"]
    assert (candidate.parent, candidate.risks) == ("", frozenset())


def test_a_table_of_slides_may_have_na_for_a_mask(tmp_path):
    (tmp_path / "S1.svs").touch()
    write_table(tmp_path / "t.csv", [{"file": "S1.svs", "slide": "NA", "mask": "NA", "category": "None"}])
    (source,) = find_sources([tmp_path / "t.csv"])
    assert (source.slide, source.mask, source.category) == ("S1", None, "None")
