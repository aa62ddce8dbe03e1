"""`demo`: a project from nothing. Its references are cartoons that stand in for real fields."""

from functools import partial
from pathlib import Path

import numpy as np

from sgh_build.base.errors import BadInput
from sgh_build.base.files.images import read_image
from sgh_build.base.files.png import encode_png
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import write_atomic
from sgh_build.base.options import Options
from sgh_build.commands.init import MANIFEST, refuse_to_replace, write_project
from sgh_build.generators import Cut, PresetName
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.pipeline.workers import start_workers
from sgh_build.study.manifest import Canvas
from sgh_build.study.manifest.reading import read_manifest

_NAME = "sgh-demo"
_CANVAS = Canvas(width=768, height=512, um_per_px=0.5)
_PRESETS: dict[str, PresetName] = {
    "normal": "normal_antrum",
    "gastritis": "gastritis",
    "metaplasia": "metaplasia",
    "mixed": "mixed",
}
_CUTS: tuple[Cut, ...] = ("across", "oblique")
_TRAINING, _HELDOUT = 6, 3
_FIRST_SEED = 1000  # Far from the arm's seeds, so that no candidate is a stand-in.
_SMUGGLED = "stand-ins/smuggled.png"
_TINT = (0.97, 0.9, 1.0)


def make_demo(folder: AnyPath, options: Options | None = None) -> Path:
    """Write the demonstration project, unless the folder holds it already. It is not built.

    Parameters
    ----------
    folder : path
        Where the project goes.
    options : Options, optional
        How to run.

    Returns
    -------
    Path
        The project's manifest, for `build`.

    Raises
    ------
    BadInput
        If the folder holds another project.
    """
    folder = Path(folder)
    if (folder / MANIFEST).exists():
        if read_manifest(folder / MANIFEST).manifest.name != _NAME:
            raise BadInput(f"{folder}: this holds another project. Name a new folder for the demo.")
        return folder / MANIFEST
    refuse_to_replace(folder, ("references.csv", "candidates.csv"))
    references = _draw_stand_ins(folder, options or Options())
    copy = read_image(folder / references[0]["file"]).rgb[:, ::-1] * _TINT
    write_atomic(folder / _SMUGGLED, encode_png(copy.astype(np.uint8), _CANVAS.um_per_px))
    candidates = [
        {"id": "smuggled.copy", "file": _SMUGGLED, "arm": "smuggled", "category": references[0]["category"]}
    ]
    tables = {"references.csv": references, "candidates.csv": candidates}
    return write_project(
        folder,
        "demo.yaml.j2",
        {name: table_bytes(list(rows[0]), rows) for name, rows in tables.items()},
        name=_NAME,
        canvas=_CANVAS,
        presets=_PRESETS,
        heldout=_HELDOUT,
    )


def _draw_stand_ins(folder: Path, options: Options) -> list[dict[str, str]]:
    rows: list[dict[str, str]] = []
    tasks = []
    for category, preset in _PRESETS.items():
        for number in range(_TRAINING + _HELDOUT):
            seed, split = _FIRST_SEED + len(rows), "train" if number < _TRAINING else "heldout"
            file = f"stand-ins/{category}-{number + 1}.png"
            rows.append({"file": file, "category": category, "split": split, "slide": f"stand-in-{seed}"})
            tasks.append(partial(_stand_in, preset, _CUTS[number % len(_CUTS)], seed))
    with start_workers(options) as workers:
        for place, png in workers.run("Drawing stand-in references", tasks):
            write_atomic(folder / rows[place]["file"], png)
    return rows


def _stand_in(preset: PresetName, cut: Cut, seed: int) -> bytes:
    rgb, _ = draw_cartoon(preset, cut, seed, _CANVAS.width, _CANVAS.height, _CANVAS.um_per_px)
    return encode_png(rgb, _CANVAS.um_per_px)
