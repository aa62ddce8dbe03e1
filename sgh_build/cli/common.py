"""The options and the printing that commands share. Users' text is never read as markup."""

import io
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgh_build.base.errors import SghError
from sgh_build.base.options import Options, Progress, usable_cores
from sgh_build.base.text import first_and_rest

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[+\-−]?[0-9][0-9,.]*%?|–|")
_PIPED_WIDTH = 200
_COLUMN_GAP = 3
_PROBLEMS_SHOWN = 200
_JSON_PENDING = "sgh-build.json-pending"
"""The key in click's context that is true while `--json` was given and nothing has been printed."""


def _note_json_wanted(context: click.Context, _: click.Parameter, wanted: bool) -> bool:
    context.meta[_JSON_PENDING] = wanted
    return wanted


manifest_argument = click.argument("manifest", type=click.Path(path_type=Path))
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_note_json_wanted, help="Print JSON alone on standard output."
)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --jobs, --scheduler and --allow-commands, and pass them on as `options`."""

    @click.option(
        "--jobs", "-j", type=click.IntRange(1, 1024), metavar="N", help="Workers. Default: one a core."
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    @click.option("--allow-commands", is_flag=True, help="Run the programs that the manifest names.")
    @wraps(command)
    def run(jobs: int | None, scheduler: str | None, allow_commands: bool, **others: Any) -> None:
        with progress_bar() as progress:
            jobs = jobs or usable_cores()
            command(
                options=Options(
                    jobs=jobs, scheduler=scheduler, allow_commands=allow_commands, progress=progress
                ),
                **others,
            )

    return run


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """Yield a callback that draws a progress bar on standard error, or None if that is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from sgh_build.cli.progress import ProgressBar

    bar = ProgressBar()
    try:
        yield bar.show
    finally:
        bar.close()


def set_output_encoding() -> None:
    """Write UTF-8 to files and pipes whatever the locale, and escape what a terminal cannot show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def printable(text: str) -> str:
    """Escape control characters, so that the text cannot move the cursor or recolour a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@cache
def console() -> "Console":
    from rich.console import Console

    # A table that is piped or pasted should not be folded to fit a terminal that is not there.
    return Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH
    )


def say(text: str = "", style: str | None = None) -> None:
    """Print a line of plain text, in one of rich's styles if given."""
    console().print(printable(text), style=style, soft_wrap=True)


def heading(text: str) -> None:
    say(f"\n{text}", "bold")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, optional: Sequence[int] = ()
) -> None:
    """Print a table, with numbers aligned to the right and without its empty columns.

    In a narrow terminal, sentences wrap before names do, and the `optional` columns are dropped in their
    order. A cell that is rich's `Text` keeps its style, and must be `printable` already.
    """
    from rich import box
    from rich.table import Table
    from rich.text import Text

    def styled(cell: object) -> Text:
        return cell if isinstance(cell, Text) else Text(printable("" if cell is None else str(cell)))

    cells = [list(map(styled, row)) for row in rows]
    columns = {index: [row[index].plain for row in cells] for index in range(len(headers))}
    columns = {index: column for index, column in columns.items() if any(column)}

    def fits() -> bool:
        return fits_terminal([headers[index], *column] for index, column in columns.items())

    for index in optional:
        if not fits():
            columns.pop(index, None)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for index, column in columns.items():
        table.add_column(
            printable(headers[index]),
            justify="right" if all(map(_NUMBER.fullmatch, column)) else "left",
            overflow="fold",
            no_wrap=fits() and not any(" " in cell for cell in (headers[index], *column)),
        )
    for row in cells if columns else ():
        table.add_row(*(row[index] for index in columns))
    console().print(table)


def fits_terminal(columns: Iterable[Iterable[object]]) -> bool:
    """Say whether a table can be shown without breaking a word."""
    widths = (max(map(len, " ".join(map(str, column)).split()), default=0) for column in columns)
    return sum(width + _COLUMN_GAP for width in widths) - _COLUMN_GAP <= console().width


def print_json(value: "BaseModel | dict[str, Any] | list[Any]") -> None:
    data = value if isinstance(value, dict | list) else value.model_dump(mode="json")
    click.echo(json.dumps(data, indent=2, allow_nan=False))
    click.get_current_context().meta[_JSON_PENDING] = False


def print_refusal(error: SghError) -> None:
    """Print an error's problems on standard error, and as JSON too if `--json` has had no answer yet."""
    if click.get_current_context().meta.get(_JSON_PENDING):
        print_json({"passed": False, "exit_code": error.exit_code, "problems": list(error.problems)})
    problems, rest = first_and_rest(error.problems, _PROBLEMS_SHOWN)
    for problem in problems:
        click.echo(printable(problem), err=True)
    if rest:
        click.echo(f"{rest}.", err=True)


def command_line(*words: object) -> str:
    """Return an sgh-build command to paste, quoted for a shell."""
    return shlex.join(["sgh-build", *map(str, words)])


class DefaultCommandGroup(click.Group):
    """A group that runs its `show` command if the first argument names no command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bare = (
            args and args[0] not in (*self.commands, *ctx.help_option_names) and not ctx.resilient_parsing
        )
        return super().parse_args(ctx, ["show", *args] if is_bare else args)


def print_list(title: str, lines: Sequence[object]) -> None:
    """Print indented lines under a heading, or nothing if there are none."""
    if lines:
        heading(title)
    for line in lines:
        say(f"  {line}")
