"""The manual: the tutorial runs as written, and links, paths and the table of packages are true."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from tests.projects import save, texture
from tests.signing import Key, sign_at_terminal

ROOT = Path(__file__).resolve().parents[1]
TUTORIAL = ROOT / "docs/tutorial/first-package.md"
ARCHITECTURE = ROOT / "docs/explanation/architecture.md"
PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/**/*.md"),
    *ROOT.glob("manifests/**/README.md"),
    ROOT / "benchmarks/README.md",
]


def _text(page):
    return page.read_text(encoding="utf-8")


def _blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", _text(TUTORIAL), re.DOTALL)


def _anchors(page):
    prose = re.sub(r"```.*?```", "", _text(page), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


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

    for block in _blocks("sh"):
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

    [notebook] = _blocks("python")
    shell(f"python -c {shlex.quote(notebook)}")


def test_every_link_in_the_docs_leads_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", _text(page)):
            path = page.parent / target if target else page
            if not (target or anchor) or not path.exists() or (anchor and anchor not in _anchors(path)):
                broken.append(f"{page.relative_to(ROOT)}: {target}#{anchor}")
    assert not broken


def test_every_source_path_in_the_docs_exists():
    folders = "sgh_build|tests|scripts|benchmarks|docs|manifests|schemas"
    named = {
        path.rstrip(".")
        for page in PAGES
        if page.name != "CHANGELOG.md"  # It also names what earlier releases had.
        for path in re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.-]*", _text(page))
    }
    assert "sgh_build/study/rule/" in named
    assert not [path for path in named if not (ROOT / path).exists()]


def test_the_architecture_page_lists_the_packages_in_the_order_of_their_layers():
    table = _text(ARCHITECTURE).split("## Packages")[1].split("\n## ")[0]
    rows = [re.findall(r"`(\w+)`", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)]
    contracts = tomllib.loads(_text(ROOT / "pyproject.toml"))["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract["type"] == "layers"]

    assert rows == [layer.split(" | ") for layer in layers if layer != "__main__"]
    folders = {init.parent.name for init in ROOT.glob("sgh_build/*/__init__.py")}
    assert {name for row in rows for name in row} == folders
