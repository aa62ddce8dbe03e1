"""What goes back to the author: only what can count, and every note."""

import json

from tests.projects import edit_manifest, run
from tests.review.browsing import IMAGE_GATES, NAME, NEXT, list_key, states, write_page
from tests.signing import add_signer, make_key, sign_gates

CLINICAL, DISEASE = IMAGE_GATES[:2]
NOTE = "Cannot judge: send a lower power view"


def gates_in(file):
    statements = json.loads(file.read_text(encoding="utf-8"))["statements"]
    return [json.loads(entry["statement"])["predicate"]["asked"]["gate"] for entry in statements]


def test_a_release_that_a_late_statement_overtook_is_asked_for_again(manifest, signer, tmp_path):
    first, late = (make_key(tmp_path / "keys", f"{name}@example.test") for name in ("first", "late"))
    for key in (first, late):
        add_signer(manifest, key)
    sign_gates(manifest, first, [*IMAGE_GATES, "submission-rights"])
    signer.begin(write_page(manifest))
    signer.approve(images=1)
    signer.make_key()
    list_key(manifest, signer.sign(1), "package-authority")
    sign_gates(manifest, late, [CLINICAL], slots=[1])

    signer.begin(write_page(manifest))
    assert "and signed" not in signer.text
    assert "Please answer again" in signer.text
    signer.go("Sign")
    assert "There is nothing to sign" in signer.text
    signer.go("Package")
    signer.approve(images=1)
    file = signer.sign(1)
    assert gates_in(file) == ["package-authority"]
    assert run("gates", "import", manifest, file).code == 0
    assert run("gates", manifest).code == 0


def test_answers_for_gates_that_are_not_hers_can_be_left_out_and_do_not_return(manifest, signer):
    signer.begin(write_page(manifest), IMAGE_GATES[:3])
    signer.approve(3)
    signer.go("Sign")
    signer.make_key()
    assert gates_in(signer.sign(3)) == list(IMAGE_GATES[:3])
    signer.page.click("text=were not mine to answer")
    file = signer.save("Leave out: Target scale fidelity")
    assert gates_in(file) == [CLINICAL, DISEASE]

    list_key(manifest, file, CLINICAL)
    signer.open(folder := write_page(manifest))
    assert signer.ticked == {CLINICAL: True}
    signer.begin(folder)
    signer.approve()
    signer.go("Sign")
    file = signer.sign(1)
    assert gates_in(file) == [CLINICAL, CLINICAL]
    assert run("gates", "import", manifest, file, "--json").json["left_out"] == []


def test_one_person_cannot_tick_gates_that_need_different_people(manifest, signer):
    edit_manifest(manifest, lambda data: data.update(gates={DISEASE: {"different_from": [CLINICAL]}}))
    assert run("build", manifest).code == 0
    signer.open(write_page(manifest))
    assert [signer.ticked[gate] for gate in IMAGE_GATES] == [True, False, True, True]
    signer.page.check(f"[value={DISEASE}]")
    signer.page.click("text=Begin")
    signer.page.wait_for_selector("text=must be answered by different people")


def test_a_note_on_an_open_question_reaches_the_author_with_or_without_a_key(manifest, signer):
    signer.begin(write_page(manifest), [CLINICAL])
    signer.press("Enter")
    signer.page.keyboard.type(NOTE)
    signer.go("Sign")
    done = run("gates", "import", manifest, signer.save("Save the file"))
    assert (done.code, NOTE in done.out) == (0, True)
    assert f"{NAME} left it open for slot 1: {NOTE}" in " ".join(run("gates", manifest).out.split())

    signer.go("Images")
    signer.press(NEXT)
    signer.approve(images=1)
    signer.go("Sign")
    signer.make_key()
    list_key(manifest, signer.sign(1), CLINICAL)
    signer.page.evaluate("location.hash = 'images/3'")
    signer.page.fill("textarea", "Which stain is this?")
    signer.go("Sign")
    assert "Save the file. Then attach" in signer.text
    assert "Which stain is this?" in run("gates", "import", manifest, signer.save("Save the file")).out
    assert states(manifest) == ["open", "signed", "open", "open"]
