"""The tutorial's commands, as they stand on its page."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.projects import save, texture
from tests.signing import Key, sign_at_terminal

ROOT = Path(__file__).resolve().parents[1]


def test_the_tutorial_ends_in_a_package_that_verifies(tmp_path):
    for offset, category in enumerate(("normal", "gastritis")):
        for number in range(6):
            save(tmp_path / f"real/{category}/S{offset}{number}_a.png", texture(100 + 10 * offset + number))
        for number in range(2):
            save(tmp_path / f"synthetic/{category}/{number}.png", texture(10 * offset + number))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    folder = tmp_path

    def shell(script):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        # Two commands ask a person: for a passphrase, and for their answers.
        block = block.replace("ssh-keygen ", "ssh-keygen -N '' ")
        for line in re.findall(r"^sgh-build sign .*\n", block, re.MULTILINE):
            _, _, manifest, gate, _, key = shlex.split(line)
            code, shown = sign_at_terminal(folder / manifest, gate, Key("", folder / key))
            assert code == 0, shown
            block = block.replace(line, "")
        printed = shell(block)
        folder = tmp_path / "study"

    assert "exactly what the signed build gives" in printed
    with zipfile.ZipFile(folder / "submission.zip") as package:
        assert sum(name.endswith(".png") for name in package.namelist()) == 2


def test_every_link_in_the_docs_leads_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("manifests/**/README.md")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            headings = (
                re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor and path.is_file() else []
            )
            anchors = {re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in headings}
            if not path.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.relative_to(ROOT)}: {target}#{anchor}")
    assert not broken
