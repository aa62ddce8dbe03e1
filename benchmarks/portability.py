"""Whether builds made here pass `verify --full` under other library versions, processor features and workers.

It installs the checkout, from its git URL, into a new environment with old releases of the libraries.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import sgh_build
from benchmarks import real
from benchmarks.timing import print_table

CHECKOUT = Path(__file__).resolve().parents[1]
OLD = [
    "numpy==2.0.2",
    "opencv-python-headless==4.10.0.84",
    "pillow==11.0.0",
    "scipy==1.13.1",
    "numba==0.61.2",
    "faiss-cpu==1.11.0",
    "imagecodecs==2024.9.22",
]
WITHOUT_AVX_512 = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "OPENCV_IPP": "disabled",
    "FAISS_OPT_LEVEL": "avx2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def real_study(folder):
    """PixCell's 1024-px outputs against their real fields."""
    for row in real.index("pixcell_pairs"):
        if row["width"] == "1024":
            link = folder / row["kind"] / "mixed" / row["path"].name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(row["path"])
    manifest = sgh_build.init_project(folder, folder / "real", folder / "synthetic", 0.5, count=4).manifest
    with manifest.open("a") as file:
        file.write("allow: {inherited-layout: {reason: Every output redraws its field.}}\n")
    return manifest


def verdict(python, manifest, jobs, variables):
    command = [python, "-m", "sgh_build", "verify", manifest, "--full", "--json", "--jobs", str(jobs)]
    done = subprocess.run(
        command, env=os.environ | variables, cwd=manifest.parent, stdout=subprocess.PIPE, check=False
    )
    audit = json.loads(done.stdout)
    return " ".join(
        [
            audit["verdict"].partition(" at the")[0] + ".",
            *audit["notes"],
            *(fault["problem"] for fault in audit["faults"][:3]),
        ]
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        manifests = [sgh_build.make_demo(folder / "demo"), real_study(folder / "real")]
        for manifest in manifests:
            sgh_build.build(manifest, sgh_build.Options(jobs=2))
        old = folder / "old" / "bin" / "python"
        subprocess.run([sys.executable, "-m", "venv", folder / "old"], check=True)
        subprocess.run([old, "-m", "pip", "install", "--quiet", f"git+{CHECKOUT.as_uri()}", *OLD], check=True)
        rows = [
            [title, *(verdict(python, manifest, jobs, variables) for manifest in manifests)]
            for title, python, jobs, variables in (
                ("five workers, AVX-512 and IPP off", sys.executable, 5, WITHOUT_AVX_512),
                (", ".join(OLD).replace("==", " "), old, 2, {}),
            )
        ]
    print_table(["audited with", "the demo", "PixCell's outputs against real fields"], rows)


if __name__ == "__main__":
    main()
