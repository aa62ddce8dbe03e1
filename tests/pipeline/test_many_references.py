"""What a study of thousands of references does otherwise, shown on a few by lowering the limits."""

import hashlib
import json
import shutil

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import sgh_build
from sgh_build.commands.build.dry_run import plan_build
from sgh_build.pipeline import workers
from sgh_build.pipeline.cache_store import Store
from sgh_build.pipeline.stages import inputs
from tests.projects import edit_manifest, read_table, run, save, texture, write_table


def lock_of(manifest):
    return manifest.with_suffix(".lock.json").read_bytes()


def test_an_incremental_build_in_threads_equals_a_cold_one_in_processes(built, monkeypatch):
    root = built.parent
    for table, file, seed in (("references.csv", "real/new.png", 77), ("candidates.csv", "made/new.png", 78)):
        save(root / file, texture(seed, pale=0.1))
        rows = read_table(root / table)
        new = rows[0] | {"file": file}
        write_table(root / table, [rows[0], new | ({"id": "new"} if "id" in new else {}), *rows[1:]])
    totals = {}
    sgh_build.build(built, sgh_build.Options(progress=lambda title, _, total: totals.update({title: total})))
    assert totals["Describing references"] == 1
    incremental = lock_of(built)

    shutil.rmtree(root / ".sgh-cache")
    built.with_suffix(".lock.json").unlink()
    monkeypatch.setattr(workers, "_IMAGES_FOR_PROCESSES", 1)
    sgh_build.build(built, sgh_build.Options(jobs=2))
    assert lock_of(built) == incremental


def test_a_build_replaces_its_index_and_evaluate_uses_the_new_one(built):
    root, titles = built.parent, set()

    def index_files():
        note = json.loads((root / ".sgh-cache/study.yaml.indexes").read_text())
        return [root / ".sgh-cache/files" / name for name in note["regions"]]

    earlier = index_files()
    assert all(file.exists() for file in earlier)
    write_table(root / "references.csv", read_table(root / "references.csv")[1:])
    sgh_build.build(built)
    assert [file.exists() for file in (*earlier, *index_files())] == [False, False, True, True]

    save(root / read_table(root / "candidates.csv")[0]["file"], texture(79))
    sgh_build.evaluate(built, options=sgh_build.Options(progress=lambda title, *_: titles.add(title)))
    assert "Screening: regions" in titles
    assert titles.isdisjoint({"Describing references", "Indexing references"})


def test_trimming_keeps_the_index_after_a_build_that_searched_nothing(built):
    edit_manifest(built, lambda data: data["categories"]["calm"].update(label="Quiet"))
    assert sgh_build.build(built).changed
    sgh_build.trim_cache(built)
    save(built.parent / read_table(built.with_name("candidates.csv"))[0]["file"], texture(79))
    titles = set()
    sgh_build.evaluate(built, options=sgh_build.Options(progress=lambda title, *_: titles.add(title)))
    assert "Screening: regions" in titles
    assert titles.isdisjoint({"Describing references", "Indexing references"})


def test_bounds_rest_on_the_references_with_the_lowest_digests(built, monkeypatch):
    monkeypatch.setitem(inputs.SAMPLED, "heldout", 1)
    bound = {"metric": "pale_fraction", "max": {"heldout": "max", "times": 4}}
    edit_manifest(built, lambda data: data["selection"]["filters"].update(real=bound))
    limits = [limit for limit in sgh_build.build(built).lock.selection.limits if limit.filter == "real"]
    assert [limit.heldout_fields for limit in limits] == [1, 1]
    rows = read_table(built.parent / "build/study/selection/heldout.csv")
    for category in ("calm", "inflamed"):
        own = [row for row in rows if row["category"] == category]
        lowest = min(own, key=lambda row: hashlib.sha256(row["id"].encode()).digest())
        assert [row for row in own if row["pale_fraction"]] == [lowest]


def test_a_dry_run_lists_windows_up_to_30000_pairs(built):
    table = built.with_name("references.csv")
    row = {key: cell for key, cell in read_table(table)[0].items() if key != "id"}
    for references, runs in ((7500, True), (7501, False)):  # There are four finals.
        write_table(table, [row | {"file": f"real/{number}.png"} for number in range(references)])
        assert ("windows" in {task.what for task in plan_build(built).work}) == runs


def test_screen_leaves_windows_out_above_30000_pairs_unless_it_is_named(tmp_path):
    for side, count in (("made", 151), ("real", 200)):
        for number in range(count):
            save(tmp_path / f"{side}/{number}.png", np.full((8, 8, 3), 200 + (side == "real"), np.uint8))
    arguments = ["screen", tmp_path / "made", "--against", tmp_path / "real"]
    assert "The windows screen did not run" in run(*arguments).out
    assert json.loads(run(*arguments, "--only", "windows", "--json").out)["not_run"] == []
    (tmp_path / "made/0.png").unlink()
    assert all("windows" in own for own in run(*arguments, "--json").json["results"].values())


KINDS = (
    arrays.scalar_dtypes()
    | arrays.unicode_string_dtypes()
    | st.just(np.dtype([("box", "i4", 4), ("score", "f2")]))
)
NAMED_ARRAYS = st.dictionaries(
    st.text(), arrays.arrays(KINDS, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)), max_size=3
)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(NAMED_ARRAYS, max_size=3))
def test_stored_arrays_come_back_the_same_and_read_only(tmp_path_factory, each):
    store = Store(tmp_path_factory.mktemp("store"))
    each = [{name: array.T for name, array in own.items()} for own in each]
    for own, stored in zip(each, store.add_arrays(iter(own.items()) for own in each), strict=True):
        found = store.arrays(stored)
        assert list(found) == list(own)
        for name, array in own.items():
            same = found[name]
            assert (same.dtype, same.shape, same.tobytes()) == (array.dtype, array.shape, array.tobytes())
            assert not same.flags.writeable
