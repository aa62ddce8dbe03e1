"""Take the README's picture of the review page: python -m scripts.screenshot demo/study.yaml

Give it the manifest that `make demo` built. The demo's references are drawings, so the picture holds no
real tissue. It needs the system's `chromium`. The page is only opened: nothing is answered or signed.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from sgh_build import write_review

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/review-page.jpg"


def main():
    parser = argparse.ArgumentParser(description="Take the README's picture of the review page.")
    parser.add_argument("manifest", type=Path, help="the manifest of a built demo")
    manifest = parser.parse_args().manifest
    chromium = shutil.which("chromium") or sys.exit("This needs chromium on PATH.")

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        review = write_review(manifest, Path(folder) / "review", gates=["clinical-review", "disease-truth"])
        with playwright.chromium.launch(executable_path=chromium) as browser:
            page = browser.new_page(viewport={"width": 1360, "height": 720}, reduced_motion="reduce")
            page.goto(Path(review.page).as_uri())
            page.fill("[name=name]", "signer@example.org")
            for gate in page.locator("[name=gate]:enabled").all():
                gate.check()
            page.press("[name=name]", "Enter")
            page.wait_for_selector("fieldset.questions:not([disabled])")
            # The questions wait only for the synthetic image, not for the reference beside it.
            page.wait_for_timeout(2000)
            page.screenshot(path=PICTURE, quality=85)


if __name__ == "__main__":
    main()
