"""What the page shows."""

import re
import shutil

import numpy as np
import pytest

from sgh_build.base.files.png import resize
from tests.projects import edit_manifest, load, read_table, run, save, write_table
from tests.review.browsers import in_each_browser
from tests.review.browsing import APPROVE, NEXT, page_data, write_page


@in_each_browser
def test_one_to_one_shows_the_very_pixels_beside_a_heldout_field_with_a_true_scale_bar(manifest, signer):
    signer.begin(write_page(manifest))
    signer.press(NEXT, NEXT, "z")
    signer.wait_for_zoom("1:1")
    assert signer.sees(load(manifest.parent / "made/inflamed-0.png"))
    assert signer.sees(load(manifest.parent / "real/inflamed-2.png"), pane=1)

    signer.press("+")
    signer.wait_for_zoom("150%")
    bar = signer.page.locator(".scale-bar").first
    micrometres = float(re.fullmatch(r"(\S+) µm", bar.inner_text())[1])
    assert bar.bounding_box()["width"] == pytest.approx(micrometres / 0.5 * 1.5, abs=0.5)

    signer.page.locator(".glass").nth(1).hover()
    signer.page.mouse.wheel(0, -100)
    signer.wait_for_zoom("180%")


def test_organisms_are_marked_and_hidden(manifest, signer):
    picture = load(manifest.parent / "made/calm-0.png")
    picture[:] = np.where(np.hypot(*np.ogrid[-128:128, -128:128])[..., None] < 70, 243, picture.clip(0, 190))
    save(manifest.parent / "made/calm-0.png", picture)

    def overlay(data):
        data["categories"]["calm"]["count"] = 1
        data["selection"] = {}
        data["overlays"] = {"organisms": {"categories": ["calm"]}}

    edit_manifest(manifest, overlay)
    assert run("build", manifest).code == 0
    drawn = load(manifest.parent / "build/study/images/slot-01.png")
    signer.begin(write_page(manifest))
    signer.press("z")
    signer.wait_for_zoom("1:1")
    assert signer.sees(drawn)
    assert not signer.sees(picture)
    signer.press("h")
    assert "without the drawn organisms" in signer.text
    assert signer.sees(picture)
    signer.press("m")
    assert (signer.screen() == (0, 135, 90)).all(axis=2).any()


def test_the_whole_image_stays_fitted_when_the_real_field_is_put_away(manifest, signer):
    signer.begin(write_page(manifest))
    signer.press("c")
    height = signer.page.locator(".glass").first.evaluate("glass => glass.clientHeight")
    signer.page.locator(f".zoom-label:text-is('{height / 256:.0%}')").first.wait_for()
    assert not signer.page.locator(".pane").nth(1).is_visible()


def test_a_copy_is_shown_the_same_way_up_as_its_source(manifest, signer):
    copied = np.fliplr(np.rot90(load(manifest.parent / "real/calm-0.png")))
    save(manifest.parent / "made/calm-1.png", np.ascontiguousarray(copied))
    assert run("build", manifest).code == 1
    folder = write_page(manifest)
    screens = [
        screen
        for final in page_data(folder)["finals"]
        for screen in final["screens"]
        if screen["name"] == "regions"
    ]
    [copy] = [likeness for screen in screens for likeness in screen["likenesses"] if likeness["fails"]]
    own, real = (load(folder / copy[side]) for side in ("picture", "real_picture"))
    assert np.corrcoef(own.ravel(), resize(real, *own.shape[1::-1]).ravel())[0, 1] > 0.9

    signer.open(folder)
    assert "holds pixels copied from real/calm-0.png" in signer.text
    assert signer.page.is_disabled("[value=submission-rights]")


def test_signers_see_what_is_allowed_what_is_assumed_and_what_no_screen_could_tell(manifest, signer):
    save(manifest.parent / "made/calm-1.png", np.fliplr(load(manifest.parent / "made/calm-0.png")).copy())

    def allow_twins(data):
        data["allow"] = {"twins": {"reason": "A mirrored pair is wanted."}}
        data["selection"]["filters"]["safe"] = {"metric": "failed_checks", "max": 0}
        del data["selection"]["constraints"]

    edit_manifest(manifest, allow_twins)
    assert run("build", manifest).code == 0
    signer.begin(write_page(manifest), ["clinical-review", "submission-rights"])
    assert "burnt-in text" in signer.page.inner_text("aside")
    assert "fails an automatic check" not in signer.text
    assert "Not measurable" in signer.page.inner_text(".check:has-text('arrangement')")
    assert "Found, and allowed" in signer.page.inner_text(".check:has-text('The same tissue')")
    assert "Failed checks" not in signer.text
    layout = signer.page.inner_text(".screen:has-text('Layout screen')")
    assert "Not measurable" in layout
    assert not re.search(r"\b0%|0 matches|Not a match|With no match", layout)

    on_image = signer.page.inner_text("aside")
    signer.go("Package")
    for message in (on_image, signer.text):
        assert "A mirrored pair is wanted." in message
        assert "It was assumed to be 0.5 µm/px" in message
        assert "nothing rules out a redrawn patient" in message


def test_a_picture_that_is_missing_cannot_be_approved(manifest, signer):
    folder = write_page(manifest)
    shutil.rmtree(folder / "images")
    signer.begin(folder)
    signer.page.wait_for_selector("text=Unzip the whole folder")
    signer.page.keyboard.press(APPROVE)
    assert "0 of 4 answered" in signer.text


def test_the_page_may_load_nothing_but_pictures_from_disk(manifest, signer):
    signer.begin(write_page(manifest))
    policy = signer.page.get_attribute("[http-equiv=Content-Security-Policy]", "content")
    sources = {word for directive in policy.split("; ") for word in directive.split()[1:]}
    assert "default-src 'none'" in policy
    assert {source for source in sources if not source.startswith("'sha256-")} == {"'none'", "file:"}
    assert signer.page.evaluate("fetch('data:,local').then(() => 'fetched', () => 'refused')") == "refused"
    assert signer.troubles
    signer.troubles.clear()


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (768, 1024)])
def test_the_current_question_stays_in_view_and_nothing_spills_sideways(manifest, new_signer, width, height):
    rows = read_table(manifest.parent / "candidates.csv")
    write_table(manifest.parent / "candidates.csv", [row | {"w" * 120: "1"} for row in rows])
    edit_manifest(
        manifest, lambda data: data["selection"]["rank"].append({"by": "w" * 120, "order": "ascending"})
    )
    assert run("build", manifest).code == 0
    signer = new_signer(width=width, height=height)
    signer.begin(write_page(manifest))
    signer.approve(3)
    button = signer.page.locator(".current .approve").bounding_box()
    assert 0 < button["y"] < height - button["height"]
    assert signer.page.evaluate("document.documentElement.scrollWidth") == width
    assert "only declared" in signer.text
