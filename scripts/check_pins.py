"""Check that requirements/core.txt has wheels for each supported system: `python -m scripts.check_pins`.

It downloads them to a temporary folder, and installs and runs nothing.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement

CORE = Path(__file__).resolve().parents[1] / "requirements" / "core.txt"

SYSTEMS = {
    ("darwin", "arm64"): ["macosx_14_0_arm64"],
    ("darwin", "x86_64"): ["macosx_14_0_x86_64"],
    ("win32", "AMD64"): ["win_amd64"],
    ("linux", "aarch64"): [f"manylinux_2_{glibc}_aarch64" for glibc in range(17, 29)],
}
"""The wheels' platform tags, by `sys_platform` and `platform_machine`."""


def pins(system: str, machine: str) -> Iterator[str]:
    """Yield the pins that apply to a system. pip would judge their markers by the one that it runs on."""
    environment = {"sys_platform": system, "platform_machine": machine}
    for line in CORE.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            pin = Requirement(line)
            if pin.marker is None or pin.marker.evaluate(environment):
                yield f"{pin.name}{pin.specifier}"


def main(pip_options: list[str]) -> int:
    """Return how many systems lack a wheel. `pip_options` may name a `--python-version`."""
    failures = 0
    with tempfile.TemporaryDirectory() as wheels:
        for (system, machine), tags in SYSTEMS.items():
            options = [
                "--quiet",
                "--only-binary=:all:",
                f"--dest={wheels}",
                *(f"--platform={tag}" for tag in tags),
            ]
            command = [
                sys.executable,
                "-m",
                "pip",
                "download",
                *options,
                *pip_options,
                *pins(system, machine),
            ]
            failed = subprocess.run(command, check=False).returncode != 0
            print(system, machine, "FAILED" if failed else "ok", flush=True)
            failures += failed
    return failures


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
