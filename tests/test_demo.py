"""The demo, through the installed command. `INSTALLED_WHEEL` names another environment to take it from."""

import os
import subprocess
import sys
from pathlib import Path

from tests.projects import read_table

COMMAND = Path(os.environ.get("INSTALLED_WHEEL", sys.prefix), "bin", "sgh-build")


def test_the_demo_builds_verifies_and_stops_at_the_gates(tmp_path):
    def sgh_build(*arguments):
        done = subprocess.run(
            [COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    printed = sgh_build("demo")
    for words in ("stand-ins, not real tissue", "PASSED", "No package was written", "sgh-build review"):
        assert words in printed
    assert not list(tmp_path.rglob("*.zip")) + list(tmp_path.rglob("*.sig"))
    pool = {row["id"]: row for row in read_table(tmp_path / "demo/build/study/selection/pool.csv")}
    assert [name for name, row in pool.items() if row["copied_regions"] != "0"] == ["smuggled.copy"]
    assert "safe" in pool["smuggled.copy"]["outcome"]

    sgh_build("review", "demo/study.yaml", "-o", "review")
    assert (tmp_path / "review/index.html").is_file()
