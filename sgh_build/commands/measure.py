"""`measure`: the instruments on any images, without a manifest."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.display import Displayable, ResultList
from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.images import image_bytes, read_image
from sgh_build.base.files.png import encode_png, is_canonical_png
from sgh_build.base.files.reading import AnyPath, portable_name
from sgh_build.base.files.writing import keep_out_of_git, write_atomic
from sgh_build.base.options import Options
from sgh_build.base.values import Model
from sgh_build.commands.standalone_images import Images, check_scale, locate_images, scratch_driver
from sgh_build.parts.declaration import InstrumentPart, Setup
from sgh_build.pipeline.context import configure
from sgh_build.pipeline.driver import Driver
from sgh_build.pipeline.images import ImageFile
from sgh_build.pipeline.stages.measurements import instruments_for
from sgh_build.pipeline.steps import About, Step
from sgh_build.pipeline.steps.measure import Inspect, Measure
from sgh_build.study import catalog
from sgh_build.study.manifest.reading import unknown_name_message
from sgh_build.study.records.step_results import MeasuredValues, UnreadableImage


@dataclass(repr=False)
class Measurement(Displayable):
    """The values of one image.

    Attributes
    ----------
    file : str
        The image's path, or `array N` for the Nth image given.
    values : dict of str to Decimal or None
        By metric. A value that the image does not have is None.
    missing : dict of str to str
        Why each None is missing.
    problem : str or None
        Why the file could not be read, in which case it has no values.
    overlay : Path or None
        The picture of what was counted, if one was asked for.
    """

    file: str
    values: dict[str, Decimal | None] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    overlay: Path | None = None

    def as_rows(self) -> Sequence[Mapping[str, object]]:
        """Return one row, with a column of floats for each metric."""
        numbers = {name: None if value is None else float(value) for name, value in self.values.items()}
        return [{"file": self.file, **({"problem": self.problem} if self.problem else numbers)}]


def measure(
    images: Images,
    um_per_px: float,
    options: Options | None = None,
    *,
    metrics: str | Sequence[str] = (),
    label_map: AnyPath | NDArray[np.uint8] | None = None,
    overlays: AnyPath | None = None,
) -> ResultList[Measurement]:
    """Measure images with the instruments, as `sgh-build measure` does.

    Parameters
    ----------
    images : path, array, or a list of them
        Image files, folders that are searched for images, or uint8 arrays of H×W×3 (RGB) or N×H×W×3.
    um_per_px : float
        The images' scale, in micrometres a pixel.
    options : Options, optional
        How to run.
    metrics : str or list of str, optional
        The metrics wanted. By default, every one that needs only a single image.
    label_map : path or H×W uint8 array, optional
        The label map that the images should follow, for `layout_iou`.
    overlays : path, optional
        A folder that gets a picture of what was counted in each image. Git is told to pass over them.

    Returns
    -------
    list of Measurement
        One for each array and each distinct file, in the order given, also if it could not be read.

    Raises
    ------
    BadInput
        If a path does not exist, an array is no image, or a metric is unknown.

    Examples
    --------
    >>> [image] = measure("field.png", 0.5, metrics="nuclei_per_mm2")
    >>> image.values["nuclei_per_mm2"]
    """
    metrics = [metrics] if isinstance(metrics, str) else metrics
    check_scale(um_per_px, required=True)
    parts = _instruments(metrics, label_map is not None)
    with scratch_driver(options) as driver:
        files = locate_images(driver, images, hidden=False)
        labels = _label_map(driver, label_map) if label_map is not None else None
        configured_parts = [configure(driver, [Setup.of(part, um_per_px)]) for part in parts]
        found = {
            name: Measurement(name, problem=file if isinstance(file, str) else None)
            for name, file in files.items()
        }
        located = {name: file for name, file in files.items() if isinstance(file, ImageFile)}
        steps: list[Step[Model]] = []
        for name, image in located.items():
            about = About("candidate", name)
            steps.append(Inspect(about=about, image=image))
            steps += [
                Measure(about=about, configured=configured, image=image, label_map=labels)
                for configured in configured_parts
            ]
        for step, result in zip(steps, driver.resolve("Measuring", steps), strict=True):
            _add_result(found[step.about.name], result, metrics)
        if overlays:
            readable = {name: image for name, image in located.items() if not found[name].problem}
            _draw_overlays(driver, readable, um_per_px, Path(overlays), found)
    return ResultList(found.values())


def _label_map(driver: Driver, label_map: Images) -> ImageFile:
    name, file = next(iter(locate_images(driver, label_map, array_name="label map").items()))
    if isinstance(file, str):
        raise BadInput(f"{name}: {file}")
    return file


def _instruments(metrics: Sequence[str], has_label_map: bool) -> list[InstrumentPart]:
    """Return the instruments that give these metrics, or by default all that can run without a manifest."""
    parts = [
        part
        for part in catalog.parts(InstrumentPart)
        if has_label_map or not part.needs_label_map
        if not any(setting.is_required() for setting in part.parameters.model_fields.values())
    ]
    known = [metric.name for part in parts for metric in part.metrics]
    problems = Problems()
    for name in metrics:
        if name not in known:
            needs = (
                f"'{name}' needs references, a second image, a label map or settings. Use it in a manifest."
            )
            problems.append(
                needs if catalog.find_metric(name) else unknown_name_message("metric", name, known)
            )
    problems.raise_any()
    return instruments_for(metrics) if metrics else parts


def _add_result(measurement: Measurement, result: Model, wanted: Sequence[str]) -> None:
    if isinstance(result, UnreadableImage):
        measurement.problem = result.problem
    elif isinstance(result, MeasuredValues) and not measurement.problem:
        measurement.values |= {
            name: value for name, value in result.values.items() if not wanted or name in wanted
        }
        measurement.missing |= {
            name: why for name, why in result.missing.items() if name in measurement.values
        }


def _draw_overlays(
    driver: Driver,
    images: Mapping[str, ImageFile],
    um_per_px: float,
    folder: Path,
    found: Mapping[str, Measurement],
) -> None:
    stems = [Path(name).stem for name in images]
    unique = len({stem.casefold() for stem in stems}) == len(stems)
    targets = [
        folder / f"{stem if unique else portable_name(name)}.overlay.png"
        for name, stem in zip(images, stems, strict=True)
    ]
    measured = {image.path.resolve() for image in images.values()}
    Problems(
        f"{target}: an overlay would replace this file. Move it, or choose another folder."
        for target in targets
        if target.resolve() in measured or (os.path.lexists(target) and not _is_earlier_overlay(target))
    ).raise_any()
    if targets:
        keep_out_of_git(folder, [target.name for target in targets])
    tasks = [partial(_overlay_png, image, um_per_px) for image in images.values()]
    names = list(images)
    for place, png in driver.workers.run("Drawing overlays", tasks):
        write_atomic(targets[place], png)
        found[names[place]].overlay = targets[place]


def _is_earlier_overlay(path: Path) -> bool:
    """Whether sgh-build wrote a file, which is known since no editor saves a PNG with the very same bytes."""
    try:
        return is_canonical_png(image_bytes(path), read_image(path).rgb)
    except BadInput:
        return False


def _overlay_png(image: ImageFile, um_per_px: float) -> bytes:
    from sgh_build.instruments.segmentation import segment
    from sgh_build.instruments.segmentation.drawing import draw_segmentation

    rgb = image.pixels()
    return encode_png(draw_segmentation(rgb, segment(rgb, um_per_px)), um_per_px)
