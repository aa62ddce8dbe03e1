"""A package that was signed on a sample, with its receipt, and the sittings and draws behind it."""

import json
import shutil
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

from sgh_build import build
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.project import Project
from sgh_build.gates.definition import AUTHORITY, BUILT_IN_GATES, CLINICAL, DISEASE, PACKAGE_GATES
from sgh_build.gates.offers import draw_offers, fill_draw, sitting_of
from sgh_build.gates.verification import ledger_for
from sgh_build.study.records.lock import read_lock
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.texts import disclosure
from tests.gates import originals
from tests.projects import edit_manifest, read_table, run, save, small_project, texture, write_table
from tests.signing import (
    Key,
    add_signer,
    drafts_of,
    entry_of,
    make_key,
    raw_signature,
    sign_gates,
    write_answers,
)

CARD = {"title": "Tiles", "method": "Seeded.", "intended_use": "Tests.", "not_for": "Care.", "licence": "MIT"}


def draw_file(manifest, key, path, random="ab" * 32):
    project, now = Project(manifest), datetime.now(UTC)
    lock = read_lock(project)
    [offer] = draw_offers(lock, ledger_for(project, lock, now), now)
    draft = fill_draw(offer.template, random=random, signer=key.name, time=now)
    return write_answers(path, key, [entry_of(key, draft, CLINICAL)])


def sitting_file(manifest, key, path, gate, rejected=()):
    """One signature for all that a gate asks, as the review page saves it."""
    rejections = [draft for _, draft in drafts_of(manifest, key, [gate], slots=rejected, decision="reject")]
    others = set(shown(manifest, gate)) - set(rejected)
    drafts = [*rejections, *(draft for _, draft in drafts_of(manifest, key, [gate], slots=others))]
    sitting = sitting_of(drafts, [draft.digest for draft in rejections])
    signed = {"sitting": sitting.decode(), "signature": raw_signature(sitting, key, gate).decode()}
    entries = [
        {"statement": each.statement.decode(), "annex": each.annex.decode(), "signature": None}
        for each in drafts
    ]
    return write_answers(path, key, entries, sittings=[signed])


def shown(manifest, name=CLINICAL):
    [gate] = (
        state for state in run("gates", manifest, "--json").json["gates"] if state["gate"]["name"] == name
    )
    return [item["slot"] for item in gate["items"]]


@dataclass
class Sampled:
    manifest: Path
    key: Key
    drawn: Path
    """A copy of the project just after the draw."""
    other_draw: Path
    swapped: str
    """The pixel digest of the final that was swapped in."""


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """Twelve finals, of which one was swapped in and four are the sample of clinical-review."""
    folder = tmp_path_factory.mktemp("sampled")
    manifest = small_project(
        folder / "project",
        categories={"calm": {"count": 10, "label": "Calm"}, "inflamed": {"count": 2, "label": "Inflamed"}},
        selection={},
        swaps=[{"slot": 11, "out": "inflamed-0", "in": "inflamed-3", "reason": "Clearer."}],
        gates={CLINICAL: {"sample": 4, "faulty_at_most": 0.5}},
        package={"card": CARD},
    )
    table = manifest.with_name("candidates.csv")
    rows = read_table(table)
    for number in range(5, 10):
        save(manifest.parent / f"made/calm-{number}.png", texture(100 + number))
        rows.append(rows[0] | {"id": f"calm-{number}", "file": f"made/calm-{number}.png"})
    write_table(table, rows)
    lock, key = build(manifest).lock, make_key(folder / "keys")
    add_signer(manifest, key)
    other = draw_file(manifest, key, folder / "other.json", "cd" * 32)
    assert (
        "Recorded 1 draw"
        in run("gates", "import", manifest, draw_file(manifest, key, folder / "draw.json")).out
    )
    drawn = originals.copy(manifest, folder / "drawn")
    for gate in BUILT_IN_GATES[:4]:
        assert (
            run("gates", "import", manifest, sitting_file(manifest, key, folder / "a.json", gate)).code == 0
        )
    sign_gates(manifest, key, PACKAGE_GATES)
    written = run("package", manifest, "-o", folder / "p.zip")
    assert written.code == 0, written.text
    (folder / "signers").write_text(f"{key.name} {key.public.read_text()}")
    return Sampled(manifest, key, drawn, other, lock.finals[10].image.pixel_sha256)


def check(sampled, tmp_path, change=lambda receipt: None):
    folder = sampled.manifest.parents[1]
    receipt = json.loads((folder / "p.receipt.json").read_bytes())
    change(receipt)
    (tmp_path / "r.json").write_text(json.dumps(receipt))
    return run("verify", folder / "p.zip", "--receipt", tmp_path / "r.json", "--signers", folder / "signers")


def at(receipt, gate, decision="approve"):
    words = (f'"gate": "{gate}"', f'"decision": "{decision}"')
    entries = receipt["statements"][:1] if gate == AUTHORITY else receipt["statements"][1:]
    return [entry for entry in entries if all(word in entry["statement"] for word in words)]


def test_the_disclosure_the_card_and_the_receipt_give_the_bound(sampled, tmp_path):
    # With 4 faulty images of 11, a sample of 4 is clean 35 times in 330, and with 5 only 15 times.
    bound = "a reviewer would reject at most 4 of the 12 images (33.34%)"
    with zipfile.ZipFile(sampled.manifest.parents[1] / "p.zip") as package:
        assert all(bound in package.read(name).decode() for name in ("DISCLOSURE.txt", "card.html"))
    result = check(sampled, tmp_path)
    assert (result.code, bound in " ".join(result.out.split())) == (0, True), result.text
    assert run("verify", sampled.manifest, "--quick").code == 0


def test_the_disclosure_tells_once_of_samples_that_show_the_same(sampled):
    with zipfile.ZipFile(sampled.manifest.parents[1] / "p.zip") as package:
        contents = PackageContents.model_validate_json(package.read("contents.json"))
    [own] = contents.samples
    others = [own.model_copy(update={"gate": "b", "most_faulty": 3}), own.model_copy(update={"gate": "c"})]
    lines = disclosure(contents.model_copy(update={"samples": [own, *others]})).decode().splitlines()
    assert [line for line in lines if line.startswith("Review")] == [
        "Review of a sample: clinical-review and c",
        "Review of a sample: b",
    ]


def test_a_receipts_check_counts_the_images_of_a_long_sample(sampled, tmp_path, monkeypatch):
    monkeypatch.setattr("sgh_build.cli.verify._NAMES_SHOWN", 3)
    assert f"{sampled.key.name}, for 4 of 12 images" in check(sampled, tmp_path).out


def test_the_last_import_says_to_write_the_package(sampled):
    imported = run("gates", "import", sampled.manifest, sampled.manifest.parents[1] / "a.json")
    assert "Next: sgh-build package" in imported.out


def test_the_receipt_does_not_tell_which_images_were_seen_beside_the_sample(sampled):
    receipt = json.loads((sampled.manifest.parents[1] / "p.receipt.json").read_bytes())
    [openings] = receipt["openings"].values()
    assert (len(at(receipt, CLINICAL)), len(openings["pool"]), len(openings["members"])) == (4, 4, 12)
    assert sampled.swapped not in json.dumps(
        [at(receipt, CLINICAL), at(receipt, CLINICAL, "draw"), openings["pool"]]
    )


def signed_again(entry, key, gate, change):
    statement = json.loads(entry["statement"])
    change(statement["predicate"])
    entry["statement"] = json.dumps(statement)
    entry["signature"] = raw_signature(entry["statement"].encode(), key, gate).decode()


def released(change):
    """Has the authority release the same files with a changed account of the sample."""
    return lambda receipt, key: signed_again(
        receipt["statements"][0], key, AUTHORITY, lambda predicate: change(predicate["release"]["samples"][0])
    )


def another_pool(receipt, key):
    [draw] = at(receipt, CLINICAL, "draw")
    [openings] = receipt["openings"].values()
    signed_again(
        draw,
        key,
        CLINICAL,
        lambda predicate: predicate["draw"].update(pool=[digest_bytes(bytes([n])) for n in range(11)]),
    )
    digest = digest_bytes(draw["statement"].encode())
    receipt["openings"] = {digest: openings}
    released(lambda sample: sample.update(statements=[digest]))(receipt, key)


def hides_an_answer(receipt, key):
    receipt["statements"].remove(entry := at(receipt, CLINICAL)[0])
    digest = digest_bytes(entry["statement"].encode())
    signed_again(
        receipt["statements"][0],
        key,
        AUTHORITY,
        lambda predicate: predicate["release"]["rests_on"].remove(digest),
    )


def unseals_an_image(receipt, key):
    [openings] = receipt["openings"].values()
    openings["members"][min(openings["members"].keys() - openings["pool"].keys())] = "0" * 64


TAMPERING = {
    "lacks a draw": lambda receipt, _: receipt["statements"].remove(at(receipt, CLINICAL, "draw")[0]),
    "the openings of one": lambda receipt, _: receipt["openings"].clear(),
    "bad signature": lambda receipt, _: receipt["sittings"].clear(),
    "lacks the approval of 4 drawn images": another_pool,
    "lacks the approval of 1 drawn image": hides_an_answer,
    "needs the approval of 1 person": unseals_an_image,
    "states a bound of 1 in 12": released(lambda sample: sample["review"].update(most_faulty=1)),
    "over its limit": released(lambda sample: sample["review"].update(faulty_at_most=0.1)),
    "was signed for 4 of 11": released(lambda sample: sample["review"]["draws"][0].update(seen=2)),
    "stands for more images": released(lambda sample: sample["review"]["draws"][0].update(unseen=1)),
    "other samples than the release": released(lambda sample: sample["review"].update(attempts=2)),
}


@pytest.mark.parametrize("words", TAMPERING)
def test_tampering_with_the_draw_or_the_bound_is_caught(sampled, tmp_path, words):
    result = check(sampled, tmp_path, lambda receipt: TAMPERING[words](receipt, sampled.key))
    assert (result.code, words in " ".join(result.text.split())) == (1, True), result.text


def test_a_second_draw_is_refused_and_a_deleted_one_is_a_fault(sampled, tmp_path):
    manifest = originals.copy(sampled.drawn, tmp_path)
    refused = run("gates", "import", manifest, sampled.other_draw)
    assert (refused.code, "has drawn this sample already" in refused.text) == (1, True)
    shutil.rmtree(manifest.parent / "gates" / "signed")
    result = run("gates", manifest)
    assert (result.code, f"this draw by {sampled.key.name} is gone" in result.out) == (1, True)


def test_a_rejection_cannot_be_cut_out_of_its_sitting(sampled, tmp_path):
    manifest = originals.copy(sampled.drawn, tmp_path)
    first = shown(manifest)
    path = sitting_file(manifest, sampled.key, tmp_path / "a.json", CLINICAL, rejected=first[:1])
    answers = json.loads(path.read_text())
    (tmp_path / "cut.json").write_text(json.dumps(answers | {"statements": answers["statements"][1:]}))
    cut = run("gates", "import", manifest, tmp_path / "cut.json")
    assert (cut.code, "which is not on record" in cut.text) == (1, True)
    assert "Recorded 4 approvals and 1 rejection" in run("gates", "import", manifest, path).out
    assert len(list((manifest.parent / "gates" / "signed" / CLINICAL).iterdir())) == 2
    assert set(shown(manifest)) > set(first)


def test_an_answer_counts_though_its_image_was_replaced_while_it_was_on_the_way(sampled, tmp_path):
    manifest = originals.copy(sampled.drawn, tmp_path)
    slot = min(shown(manifest))
    answers = sitting_file(manifest, sampled.key, tmp_path / "a.json", CLINICAL)
    sign_gates(manifest, sampled.key, [DISEASE], slots=[slot], decision="reject", note="No.")
    assert f"awaits an answer for slot {slot}." in " ".join(run("gates", manifest).out.split())
    save(manifest.parent / f"made/{read_lock(Project(manifest)).finals[slot - 1].id}.png", texture(200))
    build(manifest)
    assert "left the finals without an answer" in " ".join(run("gates", manifest).out.split())
    result = run("gates", "import", manifest, answers)
    assert (result.code, "4 approved, 0 rejected" in " ".join(result.out.split())) == (0, True), result.text


def test_diff_leaves_new_images_to_the_sample(sampled, tmp_path):
    manifest = originals.copy(sampled.drawn, tmp_path)
    edit_manifest(manifest, lambda data: data["categories"]["calm"].update(label="Quiet"))
    changes = run("diff", Project(manifest).lock, manifest, "--json").json["signatures"]
    asked = {change["gate"]: (change["sign_again"], change["by_sample"]) for change in changes}
    calm = list(range(1, 11))
    assert (asked[CLINICAL], asked[DISEASE]) == (([], calm), (calm, []))
