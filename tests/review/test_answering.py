"""Only a deliberate act answers a question, or changes an answer."""

from itertools import cycle

from tests.review.browsers import in_each_browser
from tests.review.browsing import APPROVE, BACK, NEXT, REJECT, write_page

TYPED = ("a\n", "r\n", " rare", "scar\nnuclei", "rNuclei", "no", "pale", "s t", "fs\n", "jk", "Was")


def stop_clock(page, seconds=0):
    """Gives every key this time, so that a slow machine makes no pause in a word."""
    script = "value => Reflect.defineProperty(KeyboardEvent.prototype, 'timeStamp', {value, writable: true})"
    page.evaluate(script, seconds * 1000)


@in_each_browser
def test_a_note_takes_every_line_that_is_typed(manifest, signer):
    signer.begin(write_page(manifest))
    signer.press(REJECT)
    signer.page.keyboard.type("Nuclei repeat.\nAlso a seam at the top")
    assert signer.decisions == ["reject", None, None, None]
    assert signer.notes == ["Nuclei repeat.\nAlso a seam at the top", "", "", ""]

    signer.page.locator(".glass").first.click()
    signer.page.keyboard.type(", and a fold")
    signer.press("Escape")
    signer.page.locator(".reply .approve").nth(1).click()
    signer.page.keyboard.type("A little pale")
    signer.press("Escape")
    signer.page.keyboard.type(", rather a rare artefact")
    assert signer.decisions == ["reject", "approve", None, None]
    assert signer.notes[1:] == ["A little pale, rather a rare artefact", "", ""]
    assert signer.notes[0].endswith("at the top, and a fold")


@in_each_browser
def test_typing_neither_answers_nor_moves_and_all_of_it_lands_in_the_note(manifest, signer):
    page = signer.page
    signer.begin(write_page(manifest))
    signer.press("Escape")
    stop_clock(page)
    note = page.locator("textarea").first
    places = cycle([".openseadragon-canvas", "h1", ".reply .approve", ".reply .reject", "aside summary"])
    for text, place in zip(TYPED, places, strict=False):
        note.fill("")
        page.locator(place).first.focus()
        page.keyboard.type(text)
        assert (signer.decisions, signer.notes) == ([None] * 4, [text, "", "", ""]), place
    assert "Image 1 of 4" in signer.text


def test_a_key_for_the_view_stays_out_of_the_note_and_no_key_answers_from_inside_one(manifest, signer):
    signer.begin(write_page(manifest))
    signer.press("z", "h", APPROVE, "Enter", "x", APPROVE, REJECT, NEXT)
    assert (signer.decisions, signer.notes) == (["approve", None, None, None], ["", "x", "", ""])
    stop_clock(signer.page)
    signer.press("Escape", "z")
    stop_clock(signer.page, seconds=2)
    signer.press("y", "Escape")
    assert signer.notes[1] == "xy"
    signer.page.locator(".reply .approve").nth(3).focus()
    signer.press("Enter")
    assert signer.decisions == ["approve", None, None, "approve"]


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
    signer.press(NEXT, BACK)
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
