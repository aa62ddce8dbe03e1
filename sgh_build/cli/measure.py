"""`measure` and `screen`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.errors import BadInput
from sgh_build.base.options import Options
from sgh_build.cli.common import heading, json_option, print_json, print_table, say, with_options

if TYPE_CHECKING:
    from sgh_build.commands.measure import Measurement
    from sgh_build.commands.screen import ScreenReport

_PATH = click.Path(path_type=Path)
_images_argument = click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=_PATH)
_HEADLINE = ("nuclei_per_mm2", "ring_fraction", "pale_fraction", "detail", "seam_ratio")
_IMAGES_SIDE_BY_SIDE = 3
_MATCHES_SHOWN = 40


@click.command()
@_images_argument
@click.option("--um-per-px", required=True, type=float, help="The scale in micrometres a pixel.")
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="Only this one. Repeat for more.")
@click.option("--label-map", type=_PATH, help="The layout that the images should follow, for layout_iou.")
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
    read = [it for it in found if not it.problem]
    if as_json:
        print_json(
            [
                {"file": it.file}
                | {name: None if value is None else json_number(value) for name, value in it.values.items()}
                | {"missing": it.missing}
                for it in read
            ]
        )
    elif read:
        _print_measurements(read, metrics)
        if overlay:
            say(f"\nWhat was counted is drawn in this folder: {overlay}")
    if problems := [f"{it.file}: {it.problem}" for it in found if it.problem]:
        raise BadInput(*problems)


def _print_measurements(found: Sequence["Measurement"], metrics: Sequence[str]) -> None:
    from sgh_build.base.text import show
    from sgh_build.study import catalog

    if len(found) > _IMAGES_SIDE_BY_SIDE:
        shown = metrics or _HEADLINE
        print_table(["file", *shown], [[it.file, *(show(it.values[name]) for name in shown)] for it in found])
        say(
            ""
            if metrics
            else f"\n--json gives all {len(found[0].values)} metrics, and --metric picks others."
        )
        return
    rows = [
        [metric[1].family, name, *(show(it.values[name]) for it in found), metric[1].unit]
        for name in found[0].values
        if (metric := catalog.find_metric(name))
    ]
    print_table(["family", "metric", *(Path(it.file).name for it in found), "unit"], rows)
    for it in found:
        for why in dict.fromkeys(it.missing.values()):
            say(f"Missing in {it.file}: {why}")


class _AgainstMany(click.Command):
    """Lets `--against` take several paths in a row, as a shell's wildcard gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            follows_path = spread[-2:-1] == ["--against"] and not word.startswith("-")
            spread += ["--against", word] if follows_path else [word]
        return super().parse_args(ctx, spread)


@click.command(cls=_AgainstMany)
@_images_argument
@click.option(
    "--against", multiple=True, required=True, type=_PATH, metavar="PATH...", help="Real files or folders."
)
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="windows, regions, layout, plausibility or embedding. Default: the first three.",
)
@click.option("--um-per-px", type=float, help="The images' scale. Default: what they state, or 0.25.")
@click.option(
    "--against-um-per-px", type=float, help="The references' scale. Default: what they state, or the same."
)
@click.option(
    "--set", "settings", multiple=True, metavar="SCREEN.KEY=VALUE", help="A parameter, as windows.stride=128."
)
@json_option
@with_options
@click.pass_context
def screen(
    context: click.Context,
    images: Sequence[Path],
    against: Sequence[Path],
    only: Sequence[str],
    um_per_px: float | None,
    against_um_per_px: float | None,
    settings: Sequence[str],
    as_json: bool,
    options: Options,
) -> None:
    """Search real images for what these took from them. A copy or a traced layout gives exit code 1."""
    from sgh_build.commands.screen import screen as screen_images

    by_screen: dict[str, dict[str, str]] = {}
    for setting in settings:
        place, equals, value = setting.partition("=")
        name, _, key = place.partition(".")
        if not (equals and key):
            raise click.UsageError(f"--set takes SCREEN.KEY=VALUE, and got '{setting}'.")
        by_screen.setdefault(name, {})[key] = value
    report = screen_images(
        images,
        against,
        options,
        only=only,
        um_per_px=um_per_px,
        against_um_per_px=against_um_per_px,
        settings=by_screen,
    )
    print_json(report) if as_json else _print_screened(report)
    if report.unreadable:
        click.echo("\n".join(f"{name}: {why}" for name, why in report.unreadable.items()), err=True)
    context.exit(report.exit_code)


def _print_screened(report: "ScreenReport") -> None:
    from sgh_build.base.text import counted, show

    say(f"Against {counted(report.references, 'reference')}, at {report.um_per_px:g} µm/px", "bold")
    print_table(
        ["image", "screen", "searched", "values"],
        [
            [
                name,
                screen_name,
                f"{it.screened_share:.0%}",
                ", ".join(
                    f"{key} {'not measurable' if value is None else show(value)}"
                    for key, value in it.measured.values.items()
                ),
            ]
            for name, results in report.results.items()
            for screen_name, it in results.items()
        ],
    )
    notes = (
        it.measured.details.get("note") for results in report.results.values() for it in results.values()
    )
    for note in dict.fromkeys(str(note) for note in notes if note):
        say(note)
    if report.matches:
        heading("Findings (boxes are x, y, width, height)")
        worst = sorted(report.matches, key=lambda it: not it.fails)[:_MATCHES_SHOWN]
        print_table(
            ["image", "screen", "reference", "score", "in the image", "in the reference", ""],
            [
                [
                    it.candidate,
                    it.screen,
                    it.reference,
                    it.score,
                    it.candidate_box,
                    it.reference_box,
                    "COPY" if it.is_copy else "FAILS" if it.fails else "",
                ]
                for it in worst
            ],
        )
        if len(report.matches) > len(worst):
            say(f"… and {len(report.matches) - len(worst):,} more, which --json lists.")
    for name in report.unscreenable:
        say(f"No screen gives a value for {name}.")
    unmeasured: dict[tuple[str, str], int] = Counter()
    for name, results in report.results.items():
        for screen_name, record in results.items():
            if record.failure:
                say(f"{name} fails {screen_name}: {record.failure}.")
            elif record.unmeasurable and not record.fails:
                unmeasured[screen_name, record.unmeasurable] += 1
    for (screen_name, why), count in unmeasured.items():
        say(f"Not measurable by {screen_name} for {counted(count, 'image')}, since {why}.")
    failing = len(report.failing)
    passed = "PASSED: nothing was found" + (", where it was measurable." if unmeasured else ".")
    verdict = (
        f"FAILED: {counted(failing, 'image')}." if failing else "INCOMPLETE: not every image was screened."
    )
    say(
        f"\n{passed if report.passed else verdict}",
        "bold green" if report.passed else "bold red",
    )
