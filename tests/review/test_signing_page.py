"""From the first click in a browser to signatures that count."""

import base64
import json
import re
import subprocess
import zipfile
from datetime import UTC, datetime

from sgh_build.base.project import Project
from sgh_build.gates.definition import BUILT_IN_GATES
from sgh_build.gates.offers import fill_template, offers
from sgh_build.gates.verification import ledger_for
from sgh_build.study.records.lock import read_lock
from tests.projects import edit_manifest, run, snapshot
from tests.review.browsers import in_each_browser
from tests.review.browsing import ABOVE, IMAGE_GATES, NAME, NEXT, PASSPHRASE, list_key, states, write_page
from tests.signing import add_signer, make_key, run_at_terminal

CLINICAL = ["clinical-review"]
HOSTILE = '</script><img src=x onerror="alert(1)"><!-- {{ 7*7 }} ${alert(2)} \\ " é 胃'


@in_each_browser
def test_a_browser_alone_takes_a_build_to_a_package(manifest, signer, tmp_path):
    signer.begin(write_page(manifest), [*IMAGE_GATES, "submission-rights"])
    signer.approve(4, images=4)
    assert "Seeded test patterns." in signer.text
    signer.approve(images=1)
    key_file = signer.make_key()
    file = signer.sign(17)

    refused = run("gates", "import", manifest, file)
    assert refused.code == 1
    assert not (manifest.parent / "gates" / "signed").exists()
    assert signer.page.inner_text(".check-number") in refused.err
    assert re.search(r"SHA256:\S{43}", signer.text)[0] in refused.err

    list_key(manifest, file, *IMAGE_GATES, "submission-rights", "package-authority")
    assert run("gates", "import", manifest, file, "--json").json["approvals"] == 17
    assert run("gates", manifest).code == 3

    signer.begin(write_page(manifest, name="last"))
    assert f"clinical-review was approved by {NAME}" in signer.text
    signer.approve(images=1)
    if "bring your signing key" in signer.text:  # Firefox keeps a storage for each folder
        signer.use_key(key_file)
    assert run("gates", "import", manifest, signer.sign(1)).code == 0
    assert run("gates", manifest).code == 0

    signatures = sorted((manifest.parent / "gates").rglob("*.sig"))
    assert len(signatures) == 6
    for path in signatures:
        gate = next(part for part in path.parts if part in BUILT_IN_GATES)
        options = ["-f", manifest.parent / "gates/allowed_signers", "-I", NAME, "-s", path]
        command = ["ssh-keygen", "-Y", "verify", "-n", f"{gate}@sgh-build", *options]
        subprocess.run(command, input=path.with_suffix("").read_bytes(), check=True, capture_output=True)

    # A review folder inside the project is no part of the package either.
    assert run("review", manifest, "-o", manifest.parent / "review").code == 0
    packaged = run("package", manifest, "-o", tmp_path / "out.zip")
    assert packaged.code == 0, packaged.text
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert len([name for name in archive.namelist() if name.endswith((".png", ".html"))]) == 4


def test_a_rejection_leads_to_a_swap_and_only_the_new_image_is_asked_about(manifest, signer):
    signer.begin(write_page(manifest), CLINICAL)
    signer.approve(images=1)
    signer.reject("Nuclei repeat")
    signer.press(NEXT)
    signer.approve(images=2)
    signer.make_key()
    first = signer.sign(4)
    list_key(manifest, first, *CLINICAL)
    message = run("gates", "import", manifest, first).out

    paste = re.search(r"^swaps:\n  - .*Nuclei repeat.*\n", message, re.MULTILINE)[0]
    manifest.write_text(manifest.read_text() + paste)
    assert run("build", manifest).code == 0
    signer.begin(write_page(manifest))
    assert signer.page.locator(".chip").all_inner_texts() == ["2"]
    assert "3 images are already signed" in signer.text
    assert "Nuclei repeat" in signer.page.inner_text("aside")
    signer.approve(images=1)
    assert run("gates", "import", manifest, signer.sign(1)).code == 0
    assert states(manifest) == ["signed"] * 4


def test_answers_outlive_a_reload_and_a_swap_before_they_are_signed(manifest, signer):
    signer.begin(write_page(manifest), CLINICAL)
    signer.approve(images=1)
    signer.reject("A seam")
    signer.page.reload()
    signer.page.wait_for_selector(".chip")
    assert signer.page.locator(".chip").all_inner_texts() == ["1 ✓", "2 ✕", "3", "4"]
    assert signer.page.input_value("textarea") == "A seam"

    swap = {"slot": 1, "out": "calm-0", "in": "calm-2", "reason": "Too dark."}
    edit_manifest(manifest, lambda data: data.update(swaps=[swap]))
    assert run("build", manifest).code == 0
    signer.begin(write_page(manifest, name="second"))
    assert signer.page.locator(".chip").all_inner_texts() == ["1", "2 ✕", "3", "4"]
    signer.begin(write_page(manifest, name="second"), name="another@example.test", person="other")
    assert signer.page.locator(".chip").all_inner_texts() == ["1", "2", "3", "4"]


def test_nothing_is_signed_without_a_name_a_reason_the_typed_words_and_the_passphrase(manifest, signer):
    page, folder = signer.page, write_page(manifest)
    signer.open(folder, name="two words")
    assert page.locator("[name=name]:invalid").count() == 1
    signer.begin(folder, CLINICAL)
    signer.reject("")
    signer.go("Sign")
    assert "A rejection needs a reason" in signer.text
    assert page.locator("form").count() == 0

    page.click(".notice.bad a")
    signer.press("Enter", "x", "Escape")
    signer.go("Sign")
    key_file = signer.make_key()
    for confirmation, passphrase, printed in [
        ("yes", PASSPHRASE, "That was not “sign 1 answer”"),
        ("sign 1 answer", "not the passphrase", "not this key's passphrase"),
    ]:
        signer.fill_in(confirmation, passphrase)
        page.press("[name=confirmation]", "Enter")
        page.wait_for_selector(f'.problem:has-text("{printed}")')
    stored = page.evaluate("JSON.stringify(localStorage)")
    assert "SSH SIGNATURE" not in stored
    assert PASSPHRASE not in stored + key_file.read_text()
    pkcs8_start = bytes.fromhex("302e020100300506032b657004220420")
    assert pkcs8_start not in base64.b64decode(json.loads(key_file.read_text())["locked"])

    sent_by_mistake = run("gates", "import", manifest, key_file)
    assert sent_by_mistake.code == 2
    assert "private key" in sent_by_mistake.err


def test_a_change_of_mind_counts_whatever_the_computer_the_capitals_or_the_files_lost(
    manifest, signer, new_signer
):
    signer.begin(write_page(manifest), CLINICAL)
    signer.reject("Too soft")
    signer.press(NEXT)
    signer.reject("Too pale")
    signer.go("Sign")
    key_file = signer.make_key()
    never_sent = signer.sign(2)
    signer.begin(manifest.parent.parent / "page", CLINICAL, name=NAME.upper())
    signer.page.evaluate("location.hash = 'images/1'")
    signer.page.wait_for_selector("text=Image 1 of 4")
    signer.press(ABOVE)
    signer.approve()
    signer.go("Sign")
    sent = signer.sign(1)
    list_key(manifest, never_sent, *CLINICAL)
    assert run("gates", "import", manifest, sent).code == 0
    assert states(manifest) == ["signed", "rejected", "open", "open"]

    elsewhere = new_signer()
    elsewhere.begin(write_page(manifest), name=NAME.capitalize())
    assert "You rejected this earlier: Too pale" in elsewhere.text
    elsewhere.approve()
    elsewhere.go("Sign")
    elsewhere.use_key(sent)
    elsewhere.page.wait_for_selector("text=That is not a key file")
    elsewhere.use_key(key_file)
    assert run("gates", "import", manifest, elsewhere.sign(1)).code == 0
    assert states(manifest) == ["signed", "signed", "open", "open"]


def test_hostile_text_stays_text_and_is_signed_as_sign_would(manifest, signer):
    def poison(data):
        data["name"] = data["categories"]["calm"]["label"] = HOSTILE
        data["sources"]["textures"]["attribution"] = HOSTILE
        data["swaps"] = [{"slot": 1, "out": "calm-0", "in": "calm-2", "reason": HOSTILE}]
        data["gates"] = {"own": {"question": HOSTILE, "look_at": HOSTILE}}

    edit_manifest(manifest, poison)
    assert run("build", manifest).code == 0
    signer.begin(write_page(manifest), ["own", "submission-rights"])
    assert signer.page.inner_text("h1") == HOSTILE
    assert signer.text.count(HOSTILE) >= 5
    signer.reject(HOSTILE)
    signer.go("Package")
    assert f"{HOSTILE}\nLicence" in signer.text
    signer.go("Sign")
    signer.make_key()
    [entry] = json.loads(signer.sign(1).read_text(encoding="utf-8"))["statements"]

    project, now = Project(manifest), datetime.now(UTC)
    lock = read_lock(project)
    offer = next(offer for offer in offers(lock, ledger_for(project, lock, now), now) if offer.gate == "own")
    time = datetime.fromisoformat(json.loads(entry["statement"])["predicate"]["signed_at"])
    salt = json.loads(entry["annex"])["salt"]
    drafted = fill_template(
        offer.template, decision="reject", note=HOSTILE, signer=NAME, time=time, salt=salt
    )
    assert (entry["statement"].encode(), entry["annex"].encode()) == (drafted.statement, drafted.annex)


def test_a_reservation_is_published_and_the_note_is_not(manifest, signer):
    signer.begin(write_page(manifest), IMAGE_GATES[:1])
    signer.page.fill("textarea", "Ask me")
    signer.page.click("text=Reservation for the recipient")
    signer.page.fill(".reservation input", " No goblet\tcell, as in S00x")
    signer.press("Escape")
    signer.approve()
    signer.go("Sign")
    assert "The recipient will read your reservations:" in signer.text
    signer.make_key()
    file = signer.sign(1)
    [entry] = json.loads(file.read_text(encoding="utf-8"))["statements"]
    assert json.loads(entry["statement"])["predicate"]["reservation"] == "No goblet cell, as in S00x"
    assert ("Ask me" in entry["statement"], "Ask me" in entry["annex"]) == (False, True)
    list_key(manifest, file, IMAGE_GATES[0])
    assert "holds 'S00x', a slide's id" in run("gates", "import", manifest, file).out


def test_unsigned_answers_are_signed_at_a_terminal_with_ones_own_key(manifest, signer, tmp_path):
    signer.begin(write_page(manifest), IMAGE_GATES[:2])
    signer.approve()
    signer.reject("No organisms")
    signer.go("Sign")
    signer.page.click("text=I have my own SSH key")
    file = signer.save("Save my answers unsigned")
    assert "--from" in run("gates", "import", manifest, file).err

    key = make_key(tmp_path / "keys")
    add_signer(manifest, key)
    before, arguments = snapshot(manifest.parent), ["sign", manifest, "--from", file, "--key", key.private]
    assert run(*arguments).code == 2
    assert snapshot(manifest.parent) == before
    code, shown = run_at_terminal(arguments, {"To sign": list(IMAGE_GATES[:2])})
    assert code == 0, shown
    assert "reject, with the note: No organisms" in shown
    assert [states(manifest, gate)[0] for gate in IMAGE_GATES[:3]] == ["signed", "rejected", "open"]
