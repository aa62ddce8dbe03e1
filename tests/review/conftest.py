import shutil
from contextlib import ExitStack
from functools import cache

import pytest

from tests.projects import run, small_project
from tests.review.browsers import launch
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
def browsers(tmp_path_factory):
    """Gives the system's browser of a name, and starts each only once."""
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    with api.sync_playwright() as playwright, ExitStack() as running:
        yield cache(
            lambda name: running.enter_context(launch(playwright, name, tmp_path_factory.mktemp(name)))
        )


@pytest.fixture
def browser(browsers, request):
    """Chromium, or each browser in turn for a test that is marked `in_each_browser`."""
    return browsers(getattr(request, "param", "chromium"))


@pytest.fixture
def new_signer(browser, tmp_path):
    """Each has a profile of their own. A script's error, or a request beyond the disk, fails the test."""
    signers = []

    def make(**options):
        signers.append(Signer(browser, tmp_path / f"downloads-{len(signers)}", **options))
        return signers[-1]

    yield make
    for signer in signers:
        signer.page.context.close()
    assert [trouble for signer in signers for trouble in signer.troubles] == []


@pytest.fixture
def signer(new_signer):
    return new_signer()
