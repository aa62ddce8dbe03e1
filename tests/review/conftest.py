import shutil

import pytest

from tests.projects import run, small_project
from tests.review.browsing import Signer


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    manifest = small_project(tmp_path_factory.mktemp("review"))
    assert run("build", manifest).code == 0
    return manifest


@pytest.fixture
def manifest(built_once, tmp_path):
    """A built project of one's own: slots 1 and 2 are calm, and 3 and 4 inflamed."""
    return shutil.copytree(built_once.parent, tmp_path / "project") / built_once.name


@pytest.fixture(scope="package")
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def new_signer(chromium, tmp_path):
    """Each has a profile of their own. A script's error, or a request beyond the disk, fails the test."""
    signers = []

    def make(**options):
        signers.append(Signer(chromium, tmp_path / f"downloads-{len(signers)}", **options))
        return signers[-1]

    yield make
    for signer in signers:
        signer.page.context.close()
    assert [trouble for signer in signers for trouble in signer.troubles] == []


@pytest.fixture
def signer(new_signer):
    return new_signer()
