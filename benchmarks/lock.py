"""The size of a data set's lock, and the time and memory to read it.

The lock of a smaller built study is multiplied, with new names, digests and values, so no image is measured.
"""

import argparse
import hashlib
import random
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.tiles import write_study
from sgh_build import build
from sgh_build.base.project import Project
from sgh_build.study.records.lock import lock_bytes, read_lock

MEASURED_REFERENCES = 5_000
READ = """
import re, sys, time
from pathlib import Path
from sgh_build.study.records.lock import read_lock_file
start = time.process_time()
read_lock_file(Path(sys.argv[1]))
peak = int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1])
print(f"read in {time.process_time() - start:.1f} CPU s, with a peak of {peak / 1000:.0f} MB")
"""


def varied(record, number):
    """Return a record with other digests, and with each fraction moved by up to a tenth."""

    def moved(match):
        factor = random.Random(f"{match[0]} {number}").uniform(0.9, 1.1) if number else 1
        return f"{float(match[0]) * factor:.{len(match[1])}f}"

    text = re.sub(r"[0-9a-f]{64}", lambda match: digest(f"{match[0]} {number}"), record.model_dump_json())
    if record.model_dump().get("kind") != "inspected":
        text = re.sub(r"(?<=[:-])\d+\.(\d+)(?=[,}])", moved, text)
    return type(record).model_validate_json(text)


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def multiplied(lock, finals, references):
    """Return a lock with this many finals, as many candidates, and this many references."""
    own = {}
    for label, result in lock.steps.items():
        about, name, action = re.fullmatch(r"(\S+) (.*): (.*)", label).groups()
        own.setdefault(name, []).append((about, action, result))
    steps, files, outputs, records = {}, {}, {}, []
    for slot in range(1, finals + 1):
        number, model = slot // len(lock.finals), lock.finals[slot % len(lock.finals)]
        name = f"tumour/seed-{slot:06}.png"
        steps |= {
            f"{about} {name}: {action}": varied(result, number) for about, action, result in own[model.id]
        }
        records.append(varied(model, number).model_copy(update={"slot": slot, "id": name}))
        files[f"candidates/{name}"] = digest(name)
        outputs |= {
            file: digest(file) for file in (f"images/slot-{slot}.png", f"provenance/slot-{slot}.json")
        }
    real = [results for results in own.values() if results[0][0] == "reference"]
    for number in range(references):
        name = f"tumour/p{number // 500:03}/{number:06}.png"
        files[f"references/{name}"] = digest(name)
        for about, action, result in real[number % len(real)]:
            if action == "pixels" or number < MEASURED_REFERENCES:
                steps[f"{about} {name}: {action}"] = varied(result, number // len(real))
    picks = [lock.selection.finals[0].model_copy(update={"slot": f.slot, "id": f.id}) for f in records]
    walk = [lock.selection.walk[0].model_copy(update={"id": final.id}) for final in records]
    return lock.model_copy(
        update={
            "inputs": lock.inputs.model_copy(update={"files": files}),
            "selection": lock.selection.model_copy(
                update={"finals": picks, "before_swaps": picks, "walk": walk}
            ),
            "outputs": outputs,
            "finals": records,
            "steps": dict(sorted(steps.items())),
        }
    )


def small_lock():
    """Build a study with just too many pairs for `windows`, which a data set does not run either."""
    with TemporaryDirectory() as folder:
        write_study(Path(folder), 100, 400)
        return build(Path(folder, "study.yaml")).lock


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", type=Path, help="of a built study of tiles, in place of a new one")
    parser.add_argument("--finals", type=int, default=5_000)
    parser.add_argument("--references", type=int, default=100_000)
    arguments = parser.parse_args()
    small = read_lock(Project(arguments.manifest)) if arguments.manifest else small_lock()
    lock = multiplied(small, arguments.finals, arguments.references)
    start = time.process_time()
    data = lock_bytes(lock)
    print(f"{len(data) / 1e6:.1f} MB, written in {time.process_time() - start:.1f} CPU s")
    with TemporaryDirectory() as folder:
        Path(folder, "study.lock.json").write_bytes(data)
        subprocess.run([sys.executable, "-c", READ, Path(folder, "study.lock.json")], check=True)


if __name__ == "__main__":
    main()
