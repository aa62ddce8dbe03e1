"""`measure`: measuring any images, without a manifest."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import BadInput
from sgh_build.base.options import Options
from sgh_build.base.text import show
from sgh_build.cli.common import json_option, print_json, print_table, say, with_options

if TYPE_CHECKING:
    from sgh_build.commands.measure import Measurement

_PATH = click.Path(path_type=Path)
_HEADLINE = ("nuclei_per_mm2", "ring_fraction", "pale_fraction", "detail", "seam_ratio")
_IMAGES_SIDE_BY_SIDE = 3


@click.command()
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=_PATH)
@click.option("--um-per-px", required=True, type=float, help="The scale in micrometres a pixel.")
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Only this one. Repeat for more.")
@click.option("--label-map", type=_PATH, help="The label map that the images should follow, for layout_iou.")
@click.option(
    "--overlay",
    type=_PATH,
    is_flag=False,
    flag_value="overlays",
    metavar="[DIR]",
    help="Draw what was counted.",
)
@json_option
@with_options
def measure(
    images: Sequence[Path],
    um_per_px: float,
    metrics: Sequence[str],
    label_map: Path | None,
    overlay: Path | None,
    as_json: bool,
    options: Options,
) -> None:
    """Measure image files, or the images below folders."""
    from sgh_build.base.values import json_number
    from sgh_build.commands.measure import measure as measure_images

    found = measure_images(images, um_per_px, options, metrics=metrics, label_map=label_map, overlays=overlay)
    read = [image for image in found if not image.problem]
    if as_json:
        print_json(
            [
                {"file": image.file}
                | {
                    name: None if value is None else json_number(value)
                    for name, value in image.values.items()
                }
                | {"missing": image.missing}
                for image in read
            ]
        )
    elif read:
        _print_measurements(read, metrics)
        if overlay:
            say(f"\nWhat was counted is drawn in this folder: {overlay}")
    if problems := [f"{image.file}: {image.problem}" for image in found if image.problem]:
        raise BadInput(*problems)


def _print_measurements(found: Sequence["Measurement"], metrics: Sequence[str]) -> None:
    from sgh_build.study import catalog

    if len(found) > _IMAGES_SIDE_BY_SIDE:
        shown = metrics or _HEADLINE
        print_table(
            ["file", *shown], [[image.file, *(show(image.values[name]) for name in shown)] for image in found]
        )
        if not metrics:
            say(f"\n--json gives all {len(found[0].values)} metrics, and --metric picks others.")
        return
    rows = [
        [metric[1].family, name, *(show(image.values[name]) for image in found), metric[1].unit]
        for name in found[0].values
        if (metric := catalog.find_metric(name))
    ]
    print_table(["family", "metric", *(Path(image.file).name for image in found), "unit"], rows)
    for image in found:
        for why in dict.fromkeys(image.missing.values()):
            say(f"Missing in {image.file}: {why}")
