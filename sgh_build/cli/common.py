"""The options and the printing that commands share. Users' text is never read as markup."""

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

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[+\-−]?[0-9][0-9,.]*%?|–|")
_PIPED_WIDTH = 200
_COLUMN_GAP = 3
_PROBLEMS_SHOWN = 200

manifest_argument = click.argument("manifest", type=click.Path(path_type=Path))
_OWES_JSON = "sgh-build.owes-json"


def _promise_json(context: click.Context, _: click.Parameter, wanted: bool) -> bool:
    context.meta[_OWES_JSON] = wanted
    return wanted


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_promise_json, help="Print JSON alone on standard output."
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
    """One bar at a time with the time left, on standard error and on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from sgh_build.cli.progress import ProgressBar

    bar = ProgressBar()
    try:
        yield bar.show
    finally:
        bar.close()


def printable(text: str) -> str:
    """Text that cannot move the cursor or recolour a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@cache
def console() -> "Console":
    from rich.console import Console

    # A table that is piped or pasted should not be folded to fit a terminal that is not there.
    return Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH
    )


def say(text: str = "", style: str | None = None) -> None:
    console().print(printable(text), style=style, soft_wrap=True)


def heading(text: str) -> None:
    say(f"\n{text}", "bold")


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, optional: Sequence[int] = ()
) -> None:
    """Numbers are set to the right, and empty columns are left out.

    In a narrow terminal sentences wrap before names do, and `optional` columns are dropped in their order.
    """
    from rich import box
    from rich.table import Table

    cells = [[printable("" if cell is None else str(cell)) for cell in row] for row in rows]
    columns = {index: [row[index] for row in cells] for index in range(len(headers))}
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
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    console().print(table)


def fits_terminal(columns: Iterable[Iterable[object]]) -> bool:
    """Whether a table can be shown without breaking a word."""
    widths = (max(map(len, " ".join(map(str, column)).split()), default=0) for column in columns)
    return sum(width + _COLUMN_GAP for width in widths) - _COLUMN_GAP <= console().width


def print_json(value: "BaseModel | dict[str, Any] | list[Any]") -> None:
    data = value if isinstance(value, dict | list) else value.model_dump(mode="json")
    click.echo(json.dumps(data, indent=2, allow_nan=False))
    click.get_current_context().meta[_OWES_JSON] = False


def print_refusal(error: SghError) -> None:
    """On standard error. A command that was asked for JSON, and has given none, gives this as JSON too."""
    if click.get_current_context().meta.get(_OWES_JSON):
        print_json({"passed": False, "exit_code": error.exit_code, "problems": list(error.problems)})
    for problem in error.problems[:_PROBLEMS_SHOWN]:
        click.echo(printable(problem), err=True)
    if len(error.problems) > _PROBLEMS_SHOWN:
        click.echo(f"… and {len(error.problems) - _PROBLEMS_SHOWN:,} more.", err=True)


def command_line(*words: object) -> str:
    """A command to paste, quoted for a shell."""
    return shlex.join(["sgh-build", *map(str, words)])
