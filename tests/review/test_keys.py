"""The page lets nobody sign under a name, or with a key, that an import would refuse."""

import json

import pytest

from tests.projects import run
from tests.review.browsers import in_each_browser
from tests.review.browsing import NAME, list_key, states, write_page

CLINICAL = ["clinical-review"]
MISTYPED = "thorwaway@example.test"


@pytest.fixture
def key_file(manifest, signer):
    """The spare key of `signer`, who is listed, and whose approval of image 1 the author has not imported."""
    signer.begin(write_page(manifest), CLINICAL)
    signer.approve()
    signer.go("Sign")
    file = signer.make_key()
    list_key(manifest, signer.sign(1), *CLINICAL)
    return file


@pytest.mark.parametrize(
    ("bar", "why"), [("revoke", "was cancelled by the author"), ("expire", "has expired")]
)
def test_a_key_that_cannot_count_is_not_offered_and_its_answers_are_signed_anew(
    manifest, signer, key_file, bar, why
):
    allowed = manifest.parent / "gates/allowed_signers"
    if bar == "revoke":
        (allowed.parent / "revoked_keys").write_text(json.loads(key_file.read_text())["public_key"] + "\n")
    else:
        allowed.write_text(allowed.read_text().replace("namespaces=", 'valid-before="20200101",namespaces='))
    signer.begin(write_page(manifest))
    assert "and signed" not in signer.text
    signer.go("Sign")
    assert f"The key in this browser {why}" in signer.text
    assert signer.page.locator("[name=confirmation]").count() == 0
    signer.page.click("text=I made a key before")
    signer.use_key(key_file)
    signer.page.wait_for_selector(f"text=That key {why}")

    assert signer.make_key().name != key_file.name
    file = signer.sign(1)
    list_key(manifest, file, *CLINICAL)
    assert run("gates", "import", manifest, file).code == 0
    assert states(manifest)[0] == "signed"


@in_each_browser
def test_a_corrected_address_keeps_the_answers_and_the_key(manifest, signer):
    folder = write_page(manifest)
    signer.begin(folder, CLINICAL, name=MISTYPED)
    signer.approve(images=1)
    signer.go("Sign")
    signer.make_key()
    signer.sign(1)
    signer.go("Images")
    signer.reject("A seam")

    signer.open(folder)
    assert f"holds 2 answers by {MISTYPED}" in signer.text
    assert signer.page.locator("[name=person]:invalid").count() == 2
    signer.begin(folder, person="same")
    signer.go("Sign")
    file = signer.sign(2)
    assert MISTYPED not in file.read_text()
    list_key(manifest, file, *CLINICAL)
    assert run("gates", "import", manifest, file).code == 0
    assert states(manifest) == ["signed", "rejected", "open", "open"]


@pytest.mark.parametrize("page_knows_the_key", [True, False])
def test_a_spare_key_under_another_address_is_caught_at_once(
    manifest, key_file, new_signer, page_knows_the_key
):
    elsewhere = new_signer()
    folder = write_page(manifest) if page_knows_the_key else manifest.parent.parent / "page"
    elsewhere.begin(folder, CLINICAL, name="home@example.test")
    elsewhere.approve(images=4)
    elsewhere.page.click("text=I made a key before")
    elsewhere.use_key(key_file)
    elsewhere.page.wait_for_selector(f".problem:has-text('{NAME}')")
    assert elsewhere.page.locator("[name=confirmation]").count() == 0
    assert ("That was a mistake" in elsewhere.text) != page_knows_the_key

    elsewhere.page.click(f"text=I am {NAME}. Keep my answers")
    assert run("gates", "import", manifest, elsewhere.sign(4)).code == 0
    assert states(manifest) == ["signed"] * 4


def test_a_known_signer_is_asked_for_the_key_file_without_scrolling(manifest, key_file, new_signer):
    elsewhere = new_signer(width=1280, height=560)
    elsewhere.begin(write_page(manifest))
    elsewhere.approve()
    elsewhere.go("Sign")
    button = elsewhere.page.get_by_role("button", name="Use this key").bounding_box()
    assert button["y"] + button["height"] < 560
    assert not elsewhere.page.is_visible("text=Make my key")
