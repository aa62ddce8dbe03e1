"""The ways round a rejection or a release that a hurried author would try. None gives a package."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sgh_build import build
from sgh_build.gates.definition import BUILT_IN_GATES
from tests.pipeline.checks.newcomer import git
from tests.projects import edit_manifest, load, read_table, run, save, snapshot, write_table, write_yaml
from tests.signing import add_signer, make_key, sign_at_terminal, sign_gates

CLINICAL, DISEASE, SCALE, LAYOUT, RIGHTS, AUTHORITY = BUILT_IN_GATES
ETHICS = {"ethics": {"question": "Does the approval cover this?", "signed_for": "package"}}
SWAP = {"slot": 1, "out": "calm-0", "in": "calm-2", "reason": "Rejected."}


@pytest.fixture
def listed(tmp_path):
    def make(manifest, name, gates=None):
        key = make_key(tmp_path / "keys", name)
        add_signer(manifest, key, gates)
        return key

    return make


def rebuild(manifest, **keys):
    edit_manifest(manifest, lambda data: data.update(keys))
    assert not build(manifest).lock.faults


def package(manifest):
    return run("package", manifest, "-o", manifest.parents[1] / "out.zip")


def items(manifest, gate=CLINICAL):
    gates = run("gates", manifest, "--json").json["gates"]
    return next(state["items"] for state in gates if state["gate"]["name"] == gate)


def reject_slot_1(manifest, key):
    [folder] = sign_gates(manifest, key, [CLINICAL], slots=[1], decision="reject", note="Nuclei repeat.")
    return folder


def change_one_pixel(manifest, files="calm-0.png", row=5):
    for file in manifest.parent.glob(f"made/{files}"):
        pixels = load(file)
        pixels[row, 5, 0] ^= 1
        save(file, pixels)
    build(manifest)


def delete_candidate(manifest):
    table = manifest.with_name("candidates.csv")
    write_table(table, [row for row in read_table(table) if row["id"] != "calm-0"])
    (manifest.parent / "made/calm-0.png").unlink()
    build(manifest)


def commit(folder):
    for command in (["init", "--quiet"], ["add", "-A"], ["commit", "--quiet", "--message", "All."]):
        git(folder, *command)


def clone_of(manifest):
    commit(manifest.parent)
    git(manifest.parents[1], "clone", "--quiet", manifest.parent, "clone")
    return manifest.parents[1] / "clone" / manifest.name


@pytest.fixture
def ethics(signed, listed):
    """The key that rejected a gate which the manifest of `signed` has since lost again."""
    rebuild(signed, gates=ETHICS)
    key = listed(signed, "eve", ["ethics"])
    sign_gates(signed, key, ["ethics"], decision="reject", note="No consent.")
    rebuild(signed, gates={})
    return key


def test_a_rejection_blocks_after_its_gate_is_dropped_until_its_signer_lifts_it(signed, key, ethics):
    for command in (["gates", signed], ["package", signed, "-o", signed.with_name("out.zip")]):
        result = run(*command)
        assert (result.code, "ethics is rejected: eve wrote: No consent." in result.text) == (3, True)
    assert "5 of 7 gates signed, 1 rejected, 1 stale" in run("verify", signed, "--quick").out
    code, shown = sign_at_terminal(signed, "ethics", ethics)
    assert (code, "Your approval lifts this rejection." in shown) == (0, True), shown
    assert package(signed).code == 3
    sign_gates(signed, key, [AUTHORITY])
    assert "6 of 6 gates signed" in package(signed).out


def test_two_others_lift_it_once_its_signer_is_gone_and_every_verdict_says_so(signed, key, ethics, listed):
    bob, cy = (listed(signed, name, ["ethics"]) for name in ("bob", "cy"))
    code, shown = sign_at_terminal(signed, "ethics", bob)
    assert (code, "not theirs to lift" in shown) == (1, True)
    assert run("gates", "revoke", signed, "eve").code == 0
    sign_gates(signed, bob, ["ethics"])
    assert "bob has." in run("gates", signed).out
    sign_gates(signed, cy, ["ethics"])
    sign_gates(signed, key, [AUTHORITY])
    zipped = signed.parents[1] / "out.zip"
    for command in (
        ["gates", signed],
        ["build", signed],
        ["verify", signed, "--quick"],
        ["package", signed, "-o", zipped],
        ["verify", zipped, "--project", signed, "--quick"],
    ):
        result = run(*command)
        assert result.code == 0, result.text
        assert "signed by 3 people; a rejection by eve at ethics was lifted by bob and cy" in result.out


def test_a_rejection_follows_its_pixels_into_a_manifest_of_another_name(built, listed):
    ana = listed(built, "ana")
    reject_slot_1(built, ana)
    copied = write_yaml(built.with_name("copy.yaml"), {"extends": "study.yaml", "name": "copy"})
    build(copied)
    sign_gates(copied, listed(copied, "bob"))
    refused = package(copied)
    assert (refused.code, "ana wrote: Nuclei repeat." in refused.err) == (3, True)
    sign_gates(copied, ana, [CLINICAL, AUTHORITY], slots=[1])
    assert run("gates", copied).code == 0


def test_a_packages_rejection_is_not_left_behind_with_a_new_name_and_changed_images(built, listed):
    ana = listed(built, "ana")
    sign_gates(built, ana, [RIGHTS], decision="reject", note="No licence.")
    copied = write_yaml(built.with_name("copy.yaml"), {"extends": "study.yaml", "name": "copy"})
    change_one_pixel(copied, "*.png")
    sign_gates(copied, listed(copied, "bob"))
    refused = package(copied)
    assert (refused.code, "ana wrote: No licence." in refused.err) == (3, True)
    sign_gates(copied, ana, [RIGHTS, AUTHORITY])
    assert run("gates", copied).code == 0


def test_a_packages_rejection_follows_its_pixels_into_other_files(built, listed):
    sign_gates(built, listed(built, "ana"), [RIGHTS], decision="reject", note="No licence.")
    rebuild(built, name="renamed", package={"mark": False})
    [item] = items(built, RIGHTS)
    assert (item["state"], item["why"]) == ("rejected", "ana wrote: No licence.")


def test_a_twin_goes_back_to_whoever_rejected_and_is_shown_beside_the_rejected_image(built, listed):
    ana, rejected = listed(built, "ana"), load(built.parent / "made/calm-0.png")
    reject_slot_1(built, ana)
    change_one_pixel(built)
    sign_gates(built, listed(built, "bob"))
    assert [item["state"] for item in items(built)] == ["rejected", "signed", "signed", "signed"]
    refused = package(built)
    assert (refused.code, "a twin of an image that ana rejected" in refused.err) == (3, True)
    code, shown = sign_at_terminal(built, CLINICAL, ana, "--slot", 1)
    assert code == 0, shown
    beside = shown.partition("Open the rejected image beside it: ")[2].splitlines()[0]
    assert np.array_equal(load(beside), rejected)
    assert items(built)[0]["state"] == "signed"


def test_a_rejection_that_came_through_git_has_its_pixels_kept_before_a_build_replaces_them(built, listed):
    reject_slot_1(built, listed(built, "ana"))
    clone = clone_of(built)
    assert "rejections" not in git(built.parent, "ls-files")
    change_one_pixel(clone)
    assert [[rejection["reach"] for rejection in item["rejections"]] for item in items(clone)] == [
        ["twin"],
        [],
        [],
        [],
    ]


def test_a_verdict_that_hides_a_twin_is_a_fault(built, listed):
    reject_slot_1(built, listed(built, "ana"))
    change_one_pixel(built)
    [record] = built.parent.glob("gates/twins/*.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"twins": []}))
    sign_gates(built, listed(built, "bob"))
    forged = package(built)
    assert (forged.code, "do not bear out these verdicts" in forged.err) == (1, True)


def test_a_clone_without_the_rejected_pixels_ships_neither_a_twin_nor_an_image_that_was_never_compared(
    built, listed
):
    reject_slot_1(built, listed(built, "ana"))
    change_one_pixel(built)
    bob, clone = listed(built, "bob"), clone_of(built)
    assert [[rejection["reach"] for rejection in item["rejections"]] for item in items(clone)] == [
        ["twin"],
        [],
        [],
        [],
    ]
    change_one_pixel(clone, row=6)
    sign_gates(clone, bob)
    refused = package(clone)
    assert (refused.code, "for slot 1: it may be a twin" in refused.err) == (3, True)


@pytest.mark.parametrize("removal", [lambda manifest: rebuild(manifest, swaps=[SWAP]), delete_candidate])
def test_a_clone_signs_and_releases_once_the_rejected_image_is_replaced(built, listed, removal):
    reject_slot_1(built, listed(built, "ana"))
    removal(built)
    bob, clone = listed(built, "bob"), clone_of(built)
    sign_gates(clone, bob)
    result = package(clone)
    assert result.code == 0, result.text


def test_verdicts_on_record_spare_the_imaging_libraries(built, listed):
    reject_slot_1(built, listed(built, "ana"))
    script = (
        "import sys, sgh_build; assert sgh_build.verify_project(sys.argv[1], depth='quick').passed; "
        "print(*{'numpy', 'cv2', 'PIL'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, built], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == ""


def test_a_working_copy_notices_that_git_has_stashed_a_rejection(signed, key):
    commit(signed.parent)
    folder = reject_slot_1(signed, key)
    git(signed.parent, "stash", "--include-untracked")
    assert not folder.exists()
    for result in (run("gates", signed), run("verify", signed, "--quick"), package(signed)):
        assert (result.code, f"this rejection by {key.name} is gone" in result.text) == (1, True)
    shutil.copytree(
        signed.parent / "private/rejections/signed", signed.parent / "gates/signed", dirs_exist_ok=True
    )
    assert (run("gates", signed).code, items(signed)[0]["state"]) == (3, "rejected")


@pytest.mark.parametrize(("command", "output"), [("package", "out.zip"), ("review", "page")])
def test_a_rejection_that_came_through_git_is_remembered_by_the_command_that_told_of_it(
    signed, key, tmp_path, command, output
):
    folder = reject_slot_1(signed, key)
    shutil.rmtree(signed.parent / "private")
    run(command, signed, "-o", tmp_path / output)
    shutil.rmtree(folder)
    result = run("gates", signed)
    assert (result.code, f"this rejection by {key.name} is gone" in result.text) == (1, True)


def test_a_signers_later_statements_show_in_any_copy_that_their_rejection_is_gone(built, listed):
    ana = listed(built, "ana")
    folder = reject_slot_1(built, ana)
    sign_gates(built, ana, [SCALE], slots=[4])
    shutil.rmtree(folder)
    shutil.rmtree(built.parent / "private")
    result = run("gates", built)
    assert (result.code, f"{folder.name}, which was deleted" in result.out) == (1, True)


def fewer_references(manifest):
    table = manifest.with_name("references.csv")
    write_table(table, read_table(table)[1:])


def a_real_donor(manifest):
    table = manifest.with_name("candidates.csv")
    write_table(table, [row | {"donors": "real/calm-0.png"} for row in read_table(table)])


def a_relaxation(manifest):
    def tighten(data):
        data["selection"]["filters"]["pale"]["max"] = 0.01
        wider = {"filter": "pale", "bound": "max", "until_filled": True, "reason": "Too few."}
        data["relaxations"] = {category: wider | {"category": category} for category in data["categories"]}

    edit_manifest(manifest, tighten)


def a_swap_there_and_back(manifest):
    swaps = [SWAP, SWAP | {"out": "calm-2", "in": "calm-0"}]
    edit_manifest(manifest, lambda data: data.update(swaps=swaps))


def an_allowance(manifest):
    edit_manifest(manifest, lambda data: data.update(allow={"twins": {"reason": "Serial sections."}}))


@pytest.mark.parametrize(
    ("change", "topic"),
    [
        (fewer_references, "references screened"),
        (a_real_donor, "donors"),
        (a_relaxation, "relaxations"),
        (a_swap_there_and_back, "swaps"),
        (an_allowance, "checks allowed"),
    ],
)
def test_the_release_binds_what_the_images_were_screened_against_and_chosen_under(signed, change, topic):
    before = shutil.copytree(signed.parent, signed.parents[1] / "before") / signed.name
    change(signed)
    assert run("diff", before, signed, "--json").json["signatures"][-1]["sign_again"]
    build(signed)
    assert {item["state"] for item in items(signed)} == {"signed"}
    [release] = items(signed, AUTHORITY)
    assert (release["state"], f"'{topic}'" in release["why"]) == ("stale", True), release["why"]


def test_a_statement_shows_nothing_private_and_no_digest_that_could_be_guessed(built, listed):
    a_real_donor(built)
    allow = {"twins": {"reason": "Serial sections.", "arms": ["quilt"]}}
    rebuild(built, swaps=[SWAP], allow=allow, package={"columns": {"file": "file"}})
    key = listed(built, "ana")
    folders = [*sign_gates(built, key, note="Like S00x."), *sign_gates(built, key, note="Like S00x.")]
    public, private = (
        "".join((folder / name).read_text() for folder in folders)
        for name in ("statement.json", "annex.json")
    )
    for word in ("trial", "S00x", "quilt", "sketch", "textures", "Calm tissue", "digest "):
        assert (word in public, word in private) == (False, True), word
    assert "calm-" not in public
    assert '"checks allowed": "twins"' in public
    salts = {json.loads((folder / "annex.json").read_text())["salt"] for folder in folders}
    assert len(salts) == len(folders)


@pytest.mark.parametrize("gate", [DISEASE, "ethics"])
def test_null_for_a_gate_is_refused_unless_it_removes_an_inherited_block(built, gate):
    other = write_yaml(built.with_name("other.yaml"), {"extends": "study.yaml", "gates": {gate: None}})
    before = snapshot(built.parent)
    result = run("build", other)
    assert (result.code, f"other.yaml:3: gates.{gate} is null" in result.err) == (2, True), result.err
    assert snapshot(built.parent) == before
    edit_manifest(built, lambda data: data.update(gates=ETHICS | {DISEASE: {"signers": 2}}))
    assert run("gates", other).code == 3


def test_diff_says_that_signatures_still_hold_only_where_there_are_some(built, listed):
    swapped = write_yaml(built.with_name("swapped.yaml"), {"extends": "study.yaml", "swaps": [SWAP]})
    assert "still hold" not in run("diff", built, swapped).out
    sign_gates(built, listed(built, "ana"), [CLINICAL], slots=[1, 3])
    assert "still hold" in run("diff", built, swapped).out
    holding = [change["still_holds"] for change in run("diff", built, swapped, "--json").json["signatures"]]
    assert holding == [[3], [], [], [], False, False]


def test_someone_who_is_barred_from_a_gate_is_told_before_any_question(built, listed):
    rebuild(built, gates={RIGHTS: {"different_from": [CLINICAL]}})
    ana = listed(built, "ana")
    sign_gates(built, ana, [CLINICAL], slots=[1])
    code, shown = sign_at_terminal(built, RIGHTS, ana)
    assert (code, "someone who did not approve clinical-review" in shown) == (1, True)
    assert "approve, reject or skip" not in shown
