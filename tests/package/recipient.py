"""A program that runs sgh-build as the core install has it: any other library fails to import.

It reads a folder and a command line as JSON from each line of its input, and prints the exit code and output.
"""

import json
import os
import re
import sys
from importlib.metadata import packages_distributions
from pathlib import Path


def normalised(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def main():
    root = Path(__file__).resolve().parents[2]
    pins = (root / "requirements" / "core.txt").read_text()
    core = {normalised(name) for name in re.findall(r"^([\w.-]+)==", pins, re.MULTILINE)} | {"sgh-build"}
    for module, distributions in packages_distributions().items():
        if core.isdisjoint(map(normalised, distributions)) and module not in sys.stdlib_module_names:
            sys.modules.setdefault(module, None)
    assert sys.modules["pytest"] is None
    sys.path[0] = str(root)

    from click.testing import CliRunner

    from sgh_build.cli import main as command

    for line in sys.stdin:
        folder, arguments = json.loads(line)
        os.chdir(folder)
        result = CliRunner().invoke(command, arguments, catch_exceptions=False)
        print(json.dumps([result.exit_code, result.stdout, result.stderr]), flush=True)


if __name__ == "__main__":
    main()
