"""A rejection on the page: who is shown it, what lifts it, and how it travels."""

import json
import shutil

import numpy as np
import pytest

from tests.projects import edit_manifest, load, run, save
from tests.review.browsers import in_each_browser
from tests.review.browsing import NAME, NEXT, list_key, states, write_page
from tests.signing import add_signer, make_key, sign_gates

CLINICAL = ["clinical-review"]
NEW_PASSPHRASE = "some other throwaway words"


def reject_first_image(manifest, signer, gates=CLINICAL):
    """The signer makes a key and rejects, and the author records that. Returns their spare key."""
    signer.begin(write_page(manifest), gates)
    signer.reject("Nuclei repeat")
    signer.go("Sign")
    key_file = signer.make_key()
    file = signer.sign(1)
    list_key(manifest, file, *gates)
    assert run("gates", "import", manifest, file).code == 0
    return key_file


def test_an_approval_after_a_forgotten_passphrase_lifts_the_rejection(manifest, signer):
    old_key = reject_first_image(manifest, signer)
    signer.page.evaluate("location.hash = 'images/1'")
    signer.page.click(".reply .approve")
    signer.go("Sign")
    signer.page.click("text=I forgot my passphrase")
    assert signer.make_key(NEW_PASSPHRASE).name != old_key.name
    file = signer.sign(1, NEW_PASSPHRASE)
    list_key(manifest, file, *CLINICAL)
    assert run("gates", "import", manifest, file).code == 0
    assert states(manifest)[0] == "signed"


@in_each_browser
def test_an_approval_on_a_page_that_never_saw_the_rejection_is_asked_for_again(manifest, signer, new_signer):
    key_file = reject_first_image(manifest, signer)
    elsewhere = new_signer()
    elsewhere.begin(manifest.parent.parent / "page", CLINICAL)
    elsewhere.approve()
    elsewhere.go("Sign")
    elsewhere.page.click("text=I made a key before")
    elsewhere.use_key(key_file)
    unsent = elsewhere.sign(1)

    elsewhere.begin(write_page(manifest))
    assert "You rejected this earlier: Nuclei repeat" in elsewhere.text
    assert "Please answer again" in elsewhere.text
    message = " ".join(run("gates", "import", manifest, unsent).text.split())
    assert "it stays rejected" in message
    assert "a new page" in message

    elsewhere.approve()
    elsewhere.go("Sign")
    assert "You are approving what was rejected before" in elsewhere.text
    assert run("gates", "import", manifest, elsewhere.sign(1)).code == 0
    assert states(manifest)[0] == "signed"


def test_a_dropped_gate_is_still_offered_to_the_signer_who_rejected_it(manifest, signer):
    without = manifest.read_text()
    edit_manifest(manifest, lambda data: data.update(gates={"ethics": {"question": "Is there consent?"}}))
    assert run("build", manifest).code == 0
    reject_first_image(manifest, signer, ["ethics"])
    manifest.write_text(without)
    assert run("build", manifest).code == 0

    folder = write_page(manifest)
    signer.open(folder, "stranger@example.test")
    assert "ethics" not in signer.ticked
    signer.open(folder)
    assert signer.ticked == {"ethics": True}
    signer.begin(write_page(manifest, "--gate", "ethics"))
    assert signer.page.locator(".chip").all_inner_texts() == ["1"]
    assert "Is there consent?" in signer.text
    signer.approve(images=1)
    assert run("gates", "import", manifest, signer.sign(1)).code == 0
    assert "rejected" not in run("gates", manifest, "--json").json["summary"]


def test_a_twin_is_shown_beside_the_image_that_was_rejected(manifest, signer):
    reject_first_image(manifest, signer)
    rejected = load(manifest.parent / "made/calm-0.png")
    twin = rejected.copy()
    twin[0, 0, 0] ^= 1
    save(manifest.parent / "made/calm-0.png", twin)
    assert run("build", manifest).code == 0

    signer.begin(write_page(manifest))
    signer.press("z")
    signer.wait_for_zoom("1:1")
    assert f"Rejected earlier by {NAME}" in signer.page.inner_text(".pane + .pane")
    assert signer.sees(rejected, pane=1)
    assert not np.array_equal(rejected, load(manifest.parent / "build/study/images/slot-01.png"))
    assert "You rejected an image that is nearly the same" in signer.text
    signer.approve()
    signer.go("Sign")
    assert run("gates", "import", manifest, signer.sign(1)).code == 0
    assert states(manifest)[0] == "signed"


@pytest.mark.parametrize("lost_before_the_page", [False, True])
def test_a_later_file_puts_back_a_rejection_that_was_removed(
    manifest, signer, new_signer, lost_before_the_page
):
    key_file = reject_first_image(manifest, signer)
    elsewhere = new_signer()
    elsewhere.begin(write_page(manifest))
    shutil.rmtree(manifest.parent / "gates/signed")
    for kept in ("private", ".sgh-cache"):
        shutil.rmtree(manifest.parent / kept)
    assert states(manifest)[0] == "open"
    if lost_before_the_page:
        elsewhere.begin(write_page(manifest))
    elsewhere.press(NEXT)
    elsewhere.approve()
    elsewhere.go("Sign")
    elsewhere.use_key(key_file)
    assert run("gates", "import", manifest, elsewhere.sign(1)).code == 0
    assert states(manifest) == ["rejected", "signed", "open", "open"]


def test_a_rejection_is_sent_although_the_page_no_longer_asks_its_question(manifest, signer):
    signer.begin(write_page(manifest), CLINICAL)
    signer.reject("Nuclei repeat")
    signer.go("Sign")
    signer.make_key()
    list_key(manifest, signer.sign(1), *CLINICAL)
    edit_manifest(manifest, lambda data: data["categories"]["calm"].update(label="Quiet tissue"))
    assert run("build", manifest).code == 0
    signer.begin(write_page(manifest))
    signer.press(NEXT)
    signer.approve()
    signer.go("Sign")
    assert run("gates", "import", manifest, signer.sign(1)).code == 0
    assert states(manifest) == ["rejected", "signed", "open", "open"]


def test_another_signer_is_told_whether_their_approval_lifts_a_rejection(manifest, signer, tmp_path):
    gone = make_key(tmp_path / "keys", "gone@example.test")
    add_signer(manifest, gone)
    add_signer(manifest, make_key(tmp_path / "keys", NAME))
    sign_gates(manifest, gone, CLINICAL, slots=[1], decision="reject", note="A fold")
    signer.begin(write_page(manifest), CLINICAL)
    assert "Your approval does not lift that. It is for gone@example.test to do" in signer.text

    (manifest.parent / "gates/revoked_keys").write_text(gone.public.read_text())
    signer.begin(write_page(manifest), CLINICAL)
    assert "If you and one other signer approve, you overrule them" in signer.text
    signer.approve()
    signer.go("Sign")
    assert "rejected by gone@example.test: A fold" in signer.text
    signer.page.click("text=I have my own SSH key")
    [entry] = json.loads(signer.save("Save my answers unsigned").read_text())["statements"]
    [item, *_] = run("gates", manifest, "--json").json["gates"][0]["items"]
    assert json.loads(entry["annex"])["lifts"] == [item["rejections"][0]["digest"]]
