"""Runs every benchmark, or those named, each in a process of its own so that none warms another's caches."""

import subprocess
import sys
from pathlib import Path


def main():
    here = Path(__file__).parent
    known = sorted(path.stem for path in here.glob("[a-z]*.py") if "\ndef main(" in path.read_text())
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. There are: {', '.join(known)}.")
    failed = []
    for name in sys.argv[1:] or known:
        print(f"\n# {name}\n", flush=True)
        if subprocess.run(
            [sys.executable, "-m", f"benchmarks.{name}"], cwd=here.parent, check=False
        ).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


main()
