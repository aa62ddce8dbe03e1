import os
import subprocess
import sys

import pytest
from PIL import Image

import sgh_build
from sgh_build.cli import COMMANDS
from tests.projects import SGH, run, tables_project


def python(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=True,
    )


@pytest.mark.parametrize("name", [name for section in COMMANDS.values() for name in section])
def test_every_command_has_help(name):
    assert name in run("--help").out
    assert run(name, "--help").out.startswith("Usage:")


def test_help_loads_no_imaging_library():
    script = (
        "import sys; from sgh_build.cli import main\n"
        "for name in main.list_commands(None): main([name, '--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    loaded = set(python("-c", script).stderr.split())
    assert "sgh_build.cli.screen" in loaded
    assert not loaded & {"numpy", "PIL", "cv2", "torch"}


def test_every_public_name_loads_and_is_documented():
    for name in set(sgh_build.__all__) - {"__version__"}:
        assert getattr(sgh_build, name).__doc__, name
    assert sgh_build.__version__ in run("--version").out


def test_select_on_tables_loads_no_imaging_library():
    imports = python("-X", "importtime", "-m", "sgh_build", "select", SGH / "swapped.yaml").stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "pydantic" in loaded
    assert not loaded & {"numpy", "PIL", "cv2", "torch"}


def test_the_shell_completes_commands():
    request = {"_SGH_BUILD_COMPLETE": "bash_complete", "COMP_WORDS": "sgh-build ver", "COMP_CWORD": "1"}
    assert python("-m", "sgh_build", **request).stdout.split() == ["plain,verify"]


def test_users_text_cannot_steer_the_terminal(tmp_path):
    result = run("select", tables_project(tmp_path, [{"id": "[bold]a\x1b[2Jb"}]))
    assert "[bold]a\\x1b[2Jb" in result.out


def test_the_name_of_an_unreadable_image_cannot_steer_the_terminal(tmp_path):
    Image.new("RGB", (256, 256), "pink").save(tmp_path / "real.png")
    (tmp_path / "a\x1b]0;b.png").write_text("not an image")
    result = run(
        "screen", tmp_path / "a\x1b]0;b.png", "--against", tmp_path / "real.png", "--only", "windows"
    )
    assert "a\\x1b]0;b.png" in result.err
    assert "\x1b" not in result.out + result.err
