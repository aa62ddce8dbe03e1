"""A signer at the review page, with a throwaway key."""

import base64
import gzip
import hashlib
import io
import json
import re

import numpy as np

from tests.projects import load, run

NAME = "throwaway@example.test"
PASSPHRASE = "four throwaway test words"
IMAGE_GATES = ("clinical-review", "disease-truth", "target-scale-fidelity", "manual-layout-retention")
APPROVE, REJECT = "Control+Enter", "Control+Shift+Enter"
NEXT, BACK, ABOVE = "Shift+ArrowRight", "Shift+ArrowLeft", "Shift+ArrowUp"

_PAGE_DOWN = """() => scrollY + innerHeight + 1 >= document.documentElement.scrollHeight
    ? scrollTo(0, 0) : scrollBy(0, innerHeight - 140)"""
_SCREENSHOT_STYLE = base64.b64encode(hashlib.sha256(b"body {}").digest()).decode()
"""Playwright adds this style for a screenshot in Firefox, and the page's policy refuses it by its digest."""


def write_page(manifest, *options, name="page"):
    folder = manifest.parent.parent / name
    done = run("review", manifest, "-o", folder, *options)
    assert done.code == 0, done.text
    return folder


def page_data(folder):
    """The page's data, with its packed parts where the page itself puts them."""
    html = (folder / "index.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', html, re.DOTALL)[1])

    def unpacked(text):
        return json.loads(gzip.decompress(base64.b64decode(text)))

    if "packs" in data:
        details = {int(slot): own for pack in data["packs"] for slot, own in unpacked(pack)["finals"].items()}
        data["package"] = details[None] = data["package"] and unpacked(data["package"])
        for final in data["finals"]:
            final |= details.get(final["slot"], {})
        for question in data["questions"]:
            question |= details[question["standing"]["slot"]]["questions"][question["gate"]]
    return data


def list_key(manifest, file, *gates, name=NAME):
    options = [word for gate in gates for word in ("--gate", gate)]
    done = run("gates", "add-signer", manifest, "--name", name, "--key", file, *options)
    assert done.code == 0, done.text


def states(manifest, gate="clinical-review"):
    found = next(
        state for state in run("gates", manifest, "--json").json["gates"] if state["gate"]["name"] == gate
    )
    return [item["state"] for item in found["items"]]


class Signer:
    def __init__(self, browser, files, width=1366, height=768):
        size = {"width": width, "height": height}
        context = browser.driver.new_context(viewport=size, reduced_motion="null")
        self.page, self.troubles = context.new_page(), []
        self.downloads, self.files = browser.downloads, files
        # Firefox saves them there itself, and Playwright tells of none.
        self.page.on(
            "download", lambda download: download.save_as(self.downloads / download.suggested_filename)
        )
        self.page.set_default_timeout(30_000)
        self.page.on(
            "pageerror", lambda error: _SCREENSHOT_STYLE in error.stack or self.troubles.append(error.stack)
        )
        self.page.on("dialog", lambda dialog: (self.troubles.append(dialog.message), dialog.dismiss()))
        self.page.on(
            "console",
            lambda message: "Content Security" in message.text and self.troubles.append(message.text),
        )
        self.page.on(
            "request",
            lambda request: request.url.startswith(("file:", "blob:")) or self.troubles.append(request.url),
        )

    @property
    def text(self):
        return self.page.inner_text("body")

    def open(self, folder, name=NAME):
        self.page.goto((folder / "index.html").as_uri())
        self.page.fill("[name=name]", name)

    def begin(self, folder, gates=None, name=NAME, person=None):
        """`person` is "same" or "other", where the browser holds answers under another name."""
        self.open(folder, name)
        if person:
            self.page.check(f"[name=person][value={person}]")
        for box in self.page.locator("[name=gate]:enabled").all() if gates else ():
            box.set_checked(box.get_attribute("value") in gates)
        self.page.press("[name=name]", "Enter")
        self.page.wait_for_selector("[name=name]", state="detached")

    def press(self, *keys):
        """Each key once the picture is on show, as a person would."""
        for key in keys:
            self.page.wait_for_selector("fieldset.questions:not([disabled])")
            self.page.keyboard.press(key)

    def approve(self, questions=1, images=0):
        """So many questions here, or at each of so many images, going on after each."""
        for _ in range(images or 1):
            self.press(*[APPROVE] * questions, *[NEXT] if images else [])

    def reject(self, note):
        self.press(REJECT)
        self.page.keyboard.insert_text(note)
        self.press("Escape")

    @property
    def decisions(self):
        """For each question on show, the button that is down."""
        pressed = "cards => cards.map(card => card.querySelector('[aria-pressed=true]')?.className ?? null)"
        return self.page.locator(".question").evaluate_all(pressed)

    @property
    def notes(self):
        return [note.input_value() for note in self.page.locator("textarea").all()]

    @property
    def ticked(self):
        """On Start, whether each gate on offer is ticked."""
        return {
            box.get_attribute("value"): box.is_checked() for box in self.page.locator("[name=gate]").all()
        }

    def wait_for_zoom(self, label):
        for pane in self.page.locator(".pane").all():
            pane.locator(f".zoom-label:text-is('{label}')").wait_for()

    def screen(self, pane=0, within=".glass"):
        return load(io.BytesIO(self.page.locator(within).nth(pane).screenshot()))[..., :3]

    def sees(self, picture, pane=0, within=".glass"):
        """Whether a pane shows the middle of a picture, pixel for pixel."""
        screen, middle = self.screen(pane, within), picture[32:-32, 32:-32]
        height, width = middle.shape[:2]
        corners = np.argwhere((screen == middle[0, 0]).all(axis=2))
        return any(np.array_equal(screen[y : y + height, x : x + width], middle) for y, x in corners)

    def look_over_sheet(self, until=None):
        """Scroll down the sheet as slowly as a person who looks at it."""
        self.page.wait_for_selector(".tile")
        self.page.evaluate("scrollTo(0, 0)")
        seen = self.page.locator(
            f".confirm:has-text('{until}')" if until else ".confirm .primary:not(.waiting)"
        )
        for _ in range(100):
            self.page.wait_for_timeout(350)
            if seen.count():
                return
            self.page.evaluate(_PAGE_DOWN)
        raise TimeoutError(self.page.inner_text(".confirm"))

    def confirm_sheet(self):
        place = self.page.url
        self.page.click(".confirm .primary")
        self.page.wait_for_function("place => location.href !== place", arg=place)

    def go(self, step):
        self.page.click(f"#steps a:text-is('{step}')")
        self.page.wait_for_selector(f"#steps a[aria-current]:text-is('{step}')")

    def save(self, button):
        """Press a button, and return the file that it downloads."""
        self.page.get_by_role("button", name=button).click()
        for _ in range(600):
            self.page.wait_for_timeout(50)
            if whole := [
                file for file in self.downloads.glob("*.json") if file.read_bytes().endswith(b"\n}\n")
            ]:
                [file] = whole
                folder = self.files / str(len(list(self.files.glob("*"))))
                folder.mkdir(parents=True)
                return file.rename(folder / file.name)
        raise TimeoutError(f"'{button}' downloaded nothing:\n{self.text}")

    def make_key(self, passphrase=PASSPHRASE):
        self.page.fill("form:has([name=again]) [name=passphrase]", passphrase)
        self.page.fill("[name=again]", passphrase)
        file = self.save("Make my key")
        self.page.wait_for_selector("text=Your key is made")
        return file

    def use_key(self, file):
        self.page.set_input_files("[name=file]", file)
        self.page.click("text=Use this key")

    def fill_in(self, confirmation, passphrase=PASSPHRASE):
        self.page.fill("form:has([name=confirmation]) [name=passphrase]", passphrase)
        self.page.fill("[name=confirmation]", confirmation)

    def sign(self, count, passphrase=PASSPHRASE):
        self.fill_in(f"sign {count} answer{'s' if count > 1 else ''}", passphrase)
        file = self.save("Sign and save the file")
        self.page.wait_for_selector("text=Send one file to the author")
        return file
