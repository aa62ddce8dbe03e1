"""A set against real tissue: time and memory beside prdc and torch-fidelity, and how often intervals hold."""

import resource
import subprocess
import sys
import time

import numpy as np

from benchmarks.realism_peers import by_prdc, by_torch_fidelity, fidelity_modules
from benchmarks.timing import print_table
from sgh_build.instruments import FEATURES
from sgh_build.instruments.realism import Figure, RealTissue

SIZES = (
    (2_000, 10_000, len(FEATURES), ("sgh-build", "prdc", "torch-fidelity")),
    (2_000, 6_000, 384, ("sgh-build", "prdc", "torch-fidelity")),
    (5_000, 100_000, len(FEATURES), ("sgh-build",)),
)
TRIALS = 200


def by_sgh_build(own, real, per_patient=1):
    own_labels, real_labels = (
        [("x", f"{side} {number // per_patient}") for number in range(len(vectors))]
        for side, vectors in enumerate((own, real))
    )
    return RealTissue(real, real_labels).compare(own, own_labels)[1]


def run_alone(tool, images, references, features):
    """Print the CPU seconds of the work, without imports, and the peak megabytes of the whole process."""
    random = np.random.default_rng(0)
    own, real = (random.standard_normal((count, features), np.float32) for count in (images, references))
    work, load = {
        "sgh-build": (by_sgh_build, list),
        "prdc": (by_prdc, lambda: by_prdc(own[:9], real[:9])),
        "torch-fidelity": (by_torch_fidelity, fidelity_modules),
    }[tool]
    load()
    started = time.process_time()
    work(own + 0.1, real)
    print(f"{time.process_time() - started:.1f} {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}")


def speed():
    rows = []
    for *size, tools in SIZES:
        for tool in tools:
            code = f"from benchmarks.realism import run_alone; run_alone({tool!r}, *{size})"
            rows.append(
                [*size, tool, *subprocess.check_output([sys.executable, "-c", code], text=True).split()]
            )
    print_table(["images", "references", "features", "tool", "CPU s", "peak MB"], rows)


def intervals():
    """How often an interval holds the figure's mean over all trials. Patients vary as their tiles do."""
    random, rows = np.random.default_rng(0), []

    def side(patients, per_patient, shift):
        centres = random.normal(shift, 1, (patients, 1, 8))
        return (centres + random.normal(size=(patients, per_patient, 8))).reshape(-1, 8) / 2**0.5

    for patients, per_patient in ((5, 4), (10, 1), (10, 4), (40, 4)):
        trials = [
            by_sgh_build(side(patients, per_patient, 0.5), side(patients, per_patient, 0), per_patient)
            for _ in range(TRIALS)
        ]
        held = []
        for name in trials[0]:
            figures = [trial[name] for trial in trials if isinstance(trial[name], Figure)]
            mean = np.mean([figure.value for figure in figures])
            held.append(f"{np.mean([figure.low <= mean <= figure.high for figure in figures]):.0%}")
        rows.append([patients, per_patient, *held])
    print_table(["patients a side", "images each", *trials[0]], rows)


def main():
    speed()
    intervals()


if __name__ == "__main__":
    main()
