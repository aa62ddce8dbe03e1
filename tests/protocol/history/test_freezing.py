import hashlib
import json
import shutil
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.base.errors import CheckFailed
from sgh_build.protocol.history import append, extended, flaws
from sgh_build.protocol.history.manifests import freezable_manifest
from sgh_build.study.loading import load_study
from sgh_build.study.records.history import Chain
from tests.projects import SGH, edit_manifest, read_table, run, write_table
from tests.protocol.protocols import evidence_protocol, frozen


@pytest.fixture
def manifest(tmp_path):
    return frozen(shutil.copytree(SGH, tmp_path / "sgh") / "selected.yaml")


def entries(path):
    return json.loads(path.with_suffix(".history.json").read_bytes())["entries"]


def first(mapping):
    return next(iter(mapping.values()))


def reverse(manifest):
    manifest["selection"]["filters"] = dict(reversed(manifest["selection"]["filters"].items()))


def recount(manifest):
    first(manifest["categories"])["count"] += 1


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda keys: first(keys["selection"]["filters"]).update(above=-1), "selection.filters"),
        (reverse, "order of.filters"),
        (lambda keys: keys["selection"].pop("constraints"), "selection.constraints"),
        (
            lambda keys: keys["selection"]["rank"].append({"by": "id", "order": "descending"}),
            "selection.rank",
        ),
        (lambda keys: keys.pop("relaxations"), "relaxations"),
        (lambda keys: keys.update(instruments={"organism_capacity": {"count": 7}}), "instruments"),
        (lambda keys: keys.update(screens={"embedding": {}}), "screens.embedding"),
        (lambda keys: keys["canvas"].update(um_per_px=1), "canvas"),
        (recount, "counts"),
    ],
)
def test_a_change_of_meaning_needs_an_amendment(manifest, change, place):
    edit_manifest(manifest, change)
    refused = run("freeze", manifest)
    assert refused.code == 1, refused.err
    assert place in refused.err
    amended = run("amend", manifest, "--reason", "Second thoughts.", "--json").json
    assert any(line.startswith(place) for line in amended["log"][-1]["details"])
    assert run("freeze", manifest).code == 0
    assert [entry["action"] for entry in entries(manifest)] == ["freeze", "amend"]


def test_layout_labels_candidates_and_the_saving_of_tables_are_free(manifest):
    data = yaml.safe_load(manifest.read_text(encoding="utf-8"))
    first(data["categories"])["label"] = "Reworded"
    data["screens"] = {"windows": {}}
    manifest.write_text("# A comment.\n" + yaml.safe_dump(dict(reversed(data.items())), sort_keys=False))
    references, pool = manifest.with_name("references.csv"), manifest.with_name("pool.csv")
    write_table(references, read_table(references)[::-1])
    write_table(pool, [*read_table(pool), read_table(pool)[0] | {"id": "newcomer"}])
    assert run("freeze", manifest).code == 0
    assert "nothing that is frozen has changed" in run("amend", manifest, "--reason", "None.").err


def test_the_references_are_frozen(manifest):
    references = manifest.with_name("references.csv")
    write_table(references, read_table(references)[1:])
    assert "references.rows: 22 → 21" in run("freeze", manifest).err


def test_a_change_in_an_extended_manifest_counts(manifest):
    child = manifest.with_name("child.yaml")
    child.write_text("extends: selected.yaml\n")
    assert run("freeze", child).code == 0
    edit_manifest(manifest, reverse)
    assert run("freeze", child).code == 1


def test_extending_a_frozen_manifest_is_no_way_around_it(manifest):
    child = manifest.with_name("swapped.yaml")
    refusal = run("build", child)
    assert (refusal.code, "normal-ring-ceiling" in refusal.err) == (1, True)
    assert run("amend", child, "--reason", "Four fields are few.").code == 0
    assert [entry["action"] for entry in entries(child)] == ["freeze", "amend"]
    assert entries(child)[:1] == entries(manifest)
    assert run("freeze", child).code == 0


def test_rejects_are_free_and_logged(manifest):
    candidate = read_table(manifest.with_name("pool.csv"))[0]["id"]
    edit_manifest(
        manifest, lambda keys: keys["rejects"].__setitem__(0, {"candidate": candidate, "reason": "Blurred."})
    )
    shown = run("freeze", manifest, "--log", "--json")
    earlier, _, later = shown.json["log"]
    assert (shown.code, len(earlier["details"]), earlier["afterwards"]) == (0, 3, "")
    assert later["details"] == [f"Rejected {candidate}: Blurred.", f"Withdrawn: {earlier['details'][0]}"]
    assert later["afterwards"] == "after the freeze"


def test_anyone_can_work_out_the_digests_again(manifest):
    edit_manifest(manifest, recount)
    shown = run("amend", manifest, "--reason", "Één more.").out
    previous = None
    for entry in entries(manifest):
        digest = entry.pop("sha256")
        text = json.dumps(entry, sort_keys=True, indent=2, ensure_ascii=False) + "\n"
        assert (hashlib.sha256(text.encode()).hexdigest(), entry["previous"]) == (digest, previous)
        previous = digest
    assert previous in shown
    assert "proves order, not date" in shown


@settings(max_examples=50)
@given(st.data())
def test_any_edit_but_cutting_off_the_end_breaks_the_chain(data):
    chain = None
    for number in range(4):
        chain = extended(chain, {"bar": number}, action="amend", reason=f"Reason {number}")
    assert not list(flaws(chain))
    links, at = list(chain.entries), data.draw(st.integers(0, 3))
    edit = data.draw(st.sampled_from(["reason", "known", "drop", "swap"]))
    if edit == "drop":
        del links[at]
    elif edit == "swap":
        links[at], links[at - 1] = links[at - 1], links[at]
    else:
        known = links[at].known.model_copy(update={"build_existed": True})
        links[at] = links[at].model_copy(update={edit: known if edit == "known" else "Another"})
    assert list(flaws(Chain(entries=links, frozen=chain.frozen)))


def test_editing_the_frozen_rule_along_with_the_manifest_is_found(manifest):
    history = manifest.with_suffix(".history.json")
    chain = json.loads(history.read_bytes())
    chain["frozen"]["canvas"]["um_per_px"] = 1
    history.write_text(json.dumps(chain))
    edit_manifest(manifest, lambda keys: keys["canvas"].update(um_per_px=1))
    assert "the chain is broken" in run("freeze", manifest).err


@pytest.mark.parametrize("dies_in", ["os.fsync", "pathlib.Path.replace"])
def test_an_amendment_that_is_killed_leaves_the_chain_whole(manifest, dies_in):
    edit_manifest(manifest, recount)
    before = entries(manifest)
    script = f"import os, pathlib; {dies_in} = lambda *_: os._exit(9); from sgh_build.cli import main; main()"
    killed = subprocess.run(
        [sys.executable, "-c", script, "amend", manifest, "--reason", "More."], check=False
    )
    assert (killed.returncode, entries(manifest)) == (9, before)
    assert run("amend", manifest, "--reason", "More.").code == 0
    assert len(entries(manifest)) == 2


def test_two_writers_cannot_lose_an_entry(manifest):
    stale = freezable_manifest(load_study(manifest))
    append(stale, "amend", reason="First.")
    with pytest.raises(CheckFailed, match="another command"):
        append(stale, "amend", reason="Second.")
    assert entries(manifest)[-1]["reason"] == "First."


def test_an_amendment_needs_a_freeze_and_a_reason(manifest):
    assert "it is not frozen" in run("amend", SGH / "swapped.yaml", "--reason", "Why.").err
    edit_manifest(manifest, recount)
    assert [run("amend", manifest, "--reason", reason).code for reason in (" ", "caf\udce9")] == [2, 2]


def test_a_protocol_limits_its_own_amendments(tmp_path):
    path = frozen(
        evidence_protocol(tmp_path, {"gain": {"check": "pooled", "min": 0}}, [1], [1], max_amendments=1)
    )

    def amend(**keys):
        edit_manifest(path, lambda stated: stated.update(keys))
        return run("amend", path, "--reason", "Because.")

    assert "cannot raise or remove" in amend(max_amendments=2).err
    assert "cannot raise or remove" in amend(max_amendments=None).err
    assert "cannot be less" in amend(max_amendments=0).err
    assert "0 amendments left" in amend(max_amendments=1, bootstrap={"seed": 1}).out
    assert amend(bootstrap={"seed": 2}).code == 1
