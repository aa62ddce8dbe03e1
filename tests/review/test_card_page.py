"""The card in a browser: on a signer's page, and on a phone."""

from tests.package.test_card import CARD, IMAGE_GATES, RESERVATION
from tests.projects import edit_manifest, run
from tests.review.browsing import write_page
from tests.signing import add_signer, make_key, sign_gates


def test_the_package_step_shows_the_card_and_it_fits_a_phone(manifest, signer, tmp_path):
    edit_manifest(manifest, lambda data: data.update(package={"card": CARD}))
    assert run("build", manifest).code == 0
    key = make_key(tmp_path / "keys", "pathologist@example.test")
    add_signer(manifest, key, IMAGE_GATES)
    sign_gates(manifest, key, IMAGE_GATES, reservation=RESERVATION)
    folder = write_page(manifest, "--gate", "submission-rights")
    signer.begin(folder)
    shown = signer.page.frame_locator("iframe").locator("main").inner_text()
    assert shown.startswith(CARD["title"])
    assert RESERVATION in shown
    signer.page.set_viewport_size({"width": 360, "height": 740})
    signer.page.goto((folder / "card/card.html").as_uri())
    scrolls = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
    assert signer.page.eval_on_selector_all("html, .table", scrolls) == 0
