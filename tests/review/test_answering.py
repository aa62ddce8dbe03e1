"""Only a deliberate act answers a question, or changes an answer."""

import random

from tests.review.browsers import in_each_browser
from tests.review.browsing import write_page

WORDS = "a an also artefact are area rare rather scar seam nuclei pale was Also Are Rather Nuclei"


@in_each_browser
def test_a_note_takes_every_line_that_is_typed(manifest, signer):
    signer.begin(write_page(manifest))
    signer.press("r")
    signer.page.keyboard.type("Nuclei repeat.\nAlso a seam at the top")
    assert signer.decisions == ["reject", None, None, None]
    assert signer.notes == ["Nuclei repeat.\nAlso a seam at the top", "", "", ""]

    signer.page.locator(".glass").first.click()
    signer.page.keyboard.type(", and a fold")
    signer.press("Escape")
    signer.page.locator(".reply .approve").nth(1).click()
    signer.page.keyboard.type("A little pale")
    signer.press("Escape")
    signer.page.keyboard.type("rather a rare artefact")
    assert signer.decisions == ["reject", "approve", None, None]
    assert signer.notes[1:] == ["A little pale", "rather a rare artefact", ""]
    assert signer.notes[0].endswith("at the top, and a fold")


def test_no_sentence_answers_wherever_the_cursor_is(manifest, signer):
    page, chance = signer.page, random.Random(0)
    signer.begin(write_page(manifest))
    for place in (".openseadragon-canvas", "h1", ".reply .approve", ".reply .reject", "textarea", "summary"):
        for _ in range(3):
            page.wait_for_selector("fieldset.questions:not([disabled])")
            page.locator(place).first.focus()
            page.keyboard.type(chance.choice(["", " "]) + " ".join(chance.sample(WORDS.split(), 3)) + "\n")
    signer.go("Sign")
    assert "16 questions without an answer" in signer.text


def test_a_double_click_on_next_skips_no_image(manifest, signer):
    signer.begin(write_page(manifest))
    signer.page.get_by_role("button", name="Next image").dblclick()
    assert "Image 2 of 4" in signer.text
    signer.page.wait_for_selector("fieldset.questions:not([disabled])")
    signer.page.locator(".reply .approve").first.dblclick()
    assert signer.decisions == ["approve", None, None, None]


def test_an_answer_is_taken_back_only_by_asking_for_that(manifest, signer):
    signer.begin(write_page(manifest), ["clinical-review", "disease-truth"])
    signer.reject("A seam")
    signer.approve(3)
    signer.press("n", "p")
    signer.approve(2)
    signer.page.locator(".reply .approve").nth(1).click()
    assert (signer.decisions, signer.notes) == (["reject", "approve"], ["A seam", ""])
    signer.page.get_by_role("button", name="Take my answer back").nth(1).click()
    assert signer.decisions == ["reject", None]


def test_the_reason_for_a_rejection_does_not_stay_on_an_approval(manifest, signer):
    signer.begin(write_page(manifest), ["clinical-review"])
    signer.reject("Nuclei repeat")
    signer.page.click(".reply .approve")
    assert signer.notes == [""]
    signer.go("Sign")
    assert "Nuclei repeat" not in signer.text
    signer.page.go_back()
    signer.page.click(".reply .reject")
    assert signer.notes == ["Nuclei repeat"]
