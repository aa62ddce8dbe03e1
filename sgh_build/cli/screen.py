"""`screen`: searching real images for what any images took from them, without a manifest."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.options import Options
from sgh_build.base.text import counted, first_and_rest, listed, show
from sgh_build.cli.common import heading, json_option, print_json, print_table, printable, say, with_options

if TYPE_CHECKING:
    from sgh_build.commands.screen import ScreenMatch, ScreenReport

_PATH = click.Path(path_type=Path)
_IMAGES_SHOWN = 20
_MATCHES_SHOWN = 40


class _AgainstMany(click.Command):
    """Lets `--against` take several paths in a row, as a shell's wildcard gives them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            follows_path = spread[-2:-1] == ["--against"] and not word.startswith("-")
            spread += ["--against", word] if follows_path else [word]
        return super().parse_args(ctx, spread)


@click.command(cls=_AgainstMany)
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--against",
    multiple=True,
    required=True,
    type=_PATH,
    metavar="PATH...",
    help="Real images, whole slides, or folders of them. Each sub-folder is one patient.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="windows, regions, layout, likeness, plausibility or embedding. Default: the first four.",
)
@click.option("--um-per-px", type=float, help="The images' scale. Default: what they state, or 0.25.")
@click.option(
    "--against-um-per-px", type=float, help="The references' scale. Default: what they state, or the same."
)
@click.option(
    "--set", "settings", multiple=True, metavar="SCREEN.KEY=VALUE", help="A parameter, as windows.stride=128."
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Keep the references' index here, for later runs to reuse and add to. It holds patients' data.",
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
    cache: Path | None,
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
        cache=cache,
    )
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    for name, why in report.unreadable.items():
        click.echo(printable(f"{name}: {why}"), err=True)
    context.exit(report.exit_code)


def _print_report(report: "ScreenReport") -> None:
    from sgh_build.screens import LIKENESS

    _print_values(report)
    if findings := [match for match in report.matches if match.screen != LIKENESS.name]:
        _print_matches(findings)
    if report.links:
        _print_links(report.links, len(report.results))
    _print_verdict(report)


def _print_values(report: "ScreenReport") -> None:
    say(f"Against {counted(report.references, 'reference')}, at {report.um_per_px:g} µm/px", "bold")
    failing = set(report.failing)
    names = list(report.results)
    if len(names) > _IMAGES_SHOWN:
        names.sort(key=lambda name: name not in failing)
    shown, rest = first_and_rest(names, _IMAGES_SHOWN)
    print_table(
        ["image", "screen", "searched", "values"],
        [
            [
                name,
                screen_name,
                f"{record.screened_share:.0%}",
                ", ".join(
                    f"{key} {'not measurable' if value is None else show(value)}"
                    for key, value in record.measured.values.items()
                ),
            ]
            for name in shown
            for screen_name, record in report.results[name].items()
        ],
    )
    if rest:
        say(f"{rest}, which --json lists.")
    notes = (
        record.measured.details.get("note")
        for results in report.results.values()
        for record in results.values()
    )
    for note in dict.fromkeys(str(note) for note in notes if note):
        say(note)


def _print_matches(matches: Sequence["ScreenMatch"]) -> None:
    heading("Findings (boxes are x, y, width, height)")
    shown, rest = first_and_rest(sorted(matches, key=lambda match: not match.fails), _MATCHES_SHOWN)
    print_table(
        ["image", "screen", "reference", "score", "in the image", "in the reference", ""],
        [
            [
                match.candidate,
                match.screen,
                match.reference,
                match.score,
                match.candidate_box,
                match.slide_box or match.reference_box,
                "COPY" if match.is_copy else "FAILS" if match.fails else "",
            ]
            for match in shown
        ],
    )
    if rest:
        say(f"{rest}, which --json lists.")


def _print_links(links: Sequence["ScreenMatch"], images: int) -> None:
    heading(f"Linked to a patient: {len(links):,} of {counted(images, 'image')}")
    shown, rest = first_and_rest(links, _MATCHES_SHOWN)
    print_table(
        ["image", "closest field of its patient", "over the threshold"],
        [[link.candidate, link.reference, f"{link.score:.3f}"] for link in shown],
    )
    if rest:
        say(f"{rest}, which --json lists.")
    say("Such an image looks like that patient's slides. That shows no copying, and fails nothing.")


def _print_verdict(report: "ScreenReport") -> None:
    from sgh_build.parts.declaration import ScreenPart
    from sgh_build.study import catalog

    for part in catalog.parts(ScreenPart):
        if part.name in report.not_run:
            say(f"{part.too_many_pairs()} `--only {part.name}` runs it.")
    if report.unscreenable:
        say(f"No screen gives a value for {listed(report.unscreenable)}.")
    unmeasured: dict[tuple[str, str], int] = Counter()
    for name, results in report.results.items():
        for screen_name, record in results.items():
            if record.failure:
                say(f"{name} fails {screen_name}: {record.failure}.")
            elif record.unmeasurable and not record.fails:
                unmeasured[screen_name, record.unmeasurable] += 1
    for (screen_name, why), count in unmeasured.items():
        say(f"Not measurable by {screen_name} for {counted(count, 'image')}, since {why}.")
    if report.passed:
        found = "nothing but links" if report.links else "nothing"
        say(
            f"\nPASSED: {found} was found" + (", where it was measurable." if unmeasured else "."),
            "bold green",
        )
    elif report.failing:
        say(f"\nFAILED: {counted(len(report.failing), 'image')}.", "bold red")
    else:
        say("\nINCOMPLETE: not every image was screened.", "bold red")
