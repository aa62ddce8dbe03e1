"""Starting the browsers that the system has. Playwright downloads none, and they reach no network."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

in_each_browser = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)

_FIREFOX_PREFERENCES = {
    # Playwright turns this off. A signer has it on, and it gives each page on disk a storage of its own.
    "security.fileuri.strict_origin_policy": True,
    # The list of downloads would keep the keyboard, since a test's click does not close it.
    "browser.download.alwaysOpenPanel": False,
    "browser.download.panel.shown": True,
    "ui.prefersReducedMotion": 1,
    # With no proxy and no look-up of names, no background service reaches its server.
    "network.proxy.type": 0,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@dataclass(frozen=True)
class Browser:
    """A running browser, and the folder that its downloads go to."""

    driver: object
    downloads: Path


@contextmanager
def launch(playwright, name, downloads):
    if name == "chromium":
        driver = playwright.chromium.launch(
            executable_path=_program("chromium"), args=["--force-prefers-reduced-motion"]
        )
    else:
        driver = playwright.firefox.launch(
            # This channel speaks WebDriver BiDi, which needs no patched Firefox.
            channel="moz-firefox",
            executable_path=_program("firefox-esr", "firefox"),
            firefox_user_prefs=_FIREFOX_PREFERENCES,
            # A released Firefox ignores `services.settings.server` without it.
            env={**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
            downloads_path=downloads,
        )
    with driver:
        yield Browser(driver, downloads)


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on PATH")
