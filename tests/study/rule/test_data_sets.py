"""`count: all`, removals, and the limits of size, on tables that need no images."""

import pytest
import yaml

from sgh_build.study.records.build_folder import image_name, mask_name, provenance_name
from tests.projects import edit_manifest, finals, run, tables_project

SELECTION = {
    "filters": {"f": {"metric": "v", "max": 5}},
    "constraints": {"seeds": {"distinct": "seed"}},
    "rank": [{"by": "v", "order": "ascending"}],
}
POOL = [
    {"id": "a", "v": 1, "seed": 1},
    {"id": "like-a", "v": 2, "seed": 1},
    {"id": "b", "v": 3, "seed": 2},
    {"id": "far", "v": 9, "seed": 3},
    {"id": "c", "v": 1, "category": "y"},
    {"id": "d", "v": 2, "category": "y"},
]


def study(folder, x="all", y=1, **keys):
    return tables_project(folder, POOL, categories={"x": x, "y": y}, **{"selection": SELECTION} | keys)


def removal(*names):
    return [{"candidate": name, "reason": "Torn."} for name in names]


def slots(manifest):
    return {pick["slot"]: pick["id"] for pick in run("select", manifest, "--json").json["finals"]}


@pytest.mark.parametrize("written", ["all", "ALL", "All"])
def test_all_takes_what_the_constraints_admit_and_later_slots_follow_on(tmp_path, written):
    assert slots(study(tmp_path, x=written)) == {1: "a", 2: "b", 3: "c"}


@pytest.mark.parametrize(
    ("count", "said"), [("al", "Did you mean 'all'?"), (20_001, "at most 20000"), (0, "at least 1")]
)
def test_a_wrong_count_is_named(tmp_path, count, said):
    assert said in run("select", study(tmp_path, x=count)).err


def test_a_category_with_no_survivor_fails_and_no_relaxation_fills_it(tmp_path):
    wider = {"category": "x", "filter": "f", "bound": "max", "until_filled": True, "reason": "Few."}
    selection = {"filters": {"f": {"metric": "v", "max": 0, "categories": "x"}}}
    result = run("select", study(tmp_path, selection=selection, relaxations={"wider": wider}))
    assert result.code == 1
    assert "'x' has no final" in result.err


def test_the_removal_that_explain_offers_leaves_every_other_slot_and_swap_alone(tmp_path):
    manifest = study(tmp_path, swaps=[{"slot": 3, "out": "c", "in": "d", "reason": "Folded."}])
    offered = run("explain", manifest, "--slot", 1).out
    pasted = yaml.safe_load(
        offered[offered.index("removals:") :].split("\n\n")[0].replace("Say why here", "Torn")
    )
    edit_manifest(manifest, lambda data: data.update(pasted))
    assert slots(manifest) == {2: "b", 3: "d"}
    assert "It was removed from slot 1: Torn." in run("explain", manifest, "a").out
    assert "`removals` lists a" in run("explain", manifest, "--slot", 1).err


def test_a_swap_whose_slot_has_moved_is_told_the_new_one(tmp_path):
    swaps = [{"slot": 3, "out": "c", "in": "d", "reason": "Folded."}]
    assert "c is now in slot 2" in run("select", study(tmp_path, swaps=swaps, rejects=removal("b"))).err


@pytest.mark.parametrize(
    ("names", "code", "said"),
    [
        (["c"], 1, "Swap it out of slot 3"),
        (["a", "b"], 1, "leave 'x' with no final"),
        (["z"], 2, "no candidate 'z'"),
    ],
)
def test_a_removal_that_cannot_be_made_is_refused(tmp_path, names, code, said):
    result = run("select", study(tmp_path, removals=removal(*names)))
    assert result.code == code
    assert said in result.err


def test_a_cap_on_a_column_skips_a_blank_and_says_so(tmp_path):
    selection = {"constraints": {"cap": {"at_most": 1, "per": "seed"}}}
    result = run("select", study(tmp_path, selection=selection))
    assert result.code == 1
    assert "It stops any whose seed is blank" in result.err
    selection["constraints"]["cap"]["where"] = {"category": "x"}
    assert finals(study(tmp_path, selection=selection)) == ["a", "b", "far", "c"]


def test_too_many_pairs_are_refused_before_any_image_is_opened(tmp_path):
    pool = [{"file": f"{number}.png"} for number in range(448)]
    selection = {"constraints": {"varied": {"pairwise": "ssim", "below": 0.7}}}
    result = run("select", tables_project(tmp_path, pool, categories={"x": "all"}, selection=selection))
    assert result.code == 2
    assert "100,128 pairs" in result.err


def test_too_many_finals_are_refused_before_any_image_is_opened(tmp_path):
    pool = [{"file": f"{number}.png"} for number in range(20_001)]
    selection = {"constraints": {"identical": {"distinct": "sha256"}}}
    result = run("select", tables_project(tmp_path, pool, categories={"x": "all"}, selection=selection))
    assert result.code == 2
    assert "could take more than 20,000 finals" in result.err
    assert "counted before the screens" in result.err


def test_what_is_printed_of_many_finals_is_short(tmp_path):
    pool = [{"id": f"c{number:03}", "v": number} for number in range(300)]
    real = [{"v": number} for number in range(300)]
    selection = {"filters": {"f": {"metric": "v", "max": {"heldout": "quantile", "q": 0.95}}}}
    before, after = (
        tables_project(
            tmp_path / name, pool, references=real, categories={"x": "all"}, selection=selection, **keys
        )
        for name, keys in {"before": {}, "after": {"rejects": removal("c000")}}.items()
    )
    selected, changed = run("select", before, "--sensitivity").out, run("diff", before, after).out
    assert "95% quantile of 300 held-out fields" in run("explain", before, "c299").out
    assert "285 finals" in selected
    assert "Out: 1. In: 0. Altered: 0. Moved to another slot: 284." in changed
    assert max(selected.count("\n"), changed.count("\n")) < 100


@pytest.mark.parametrize(("last", "first"), [(9, "01"), (99, "01"), (100, "001"), (20_000, "00001")])
def test_the_names_in_the_build_folder_sort_by_slot(last, first):
    assert image_name(1, last, "{n}.png") == f"images/slot-{first}.png"
    assert mask_name(1, last, "glands", "{n}.tif") == f"masks/slot-{first}.glands.tif"
    names = [provenance_name(slot, last) for slot in range(1, last + 1)]
    assert names == sorted(names)


def test_a_withdrawal_is_answered_with_removals(tmp_path):
    pool = [{"id": "a", "patient": "P1"}, {"id": "b", "patient": "P2"}, {"id": "c", "patient": "P1"}]
    manifest = tables_project(tmp_path, pool, categories={"x": "all"})
    printed = run("explain", manifest, "--patient", "P1").out
    edit_manifest(manifest, lambda data: data.update(yaml.safe_load(printed[printed.index("removals:\n") :])))
    assert slots(manifest) == {2: "b"}
