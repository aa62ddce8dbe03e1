"""The command line: a thin layer that parses, calls the library and prints.

`COMMANDS` lists each command with the module of this package that defines it. Those modules import the
library inside their functions, so that `--help` stays quick.
"""

import atexit
import gc
import os
import pkgutil
from typing import Any, NamedTuple

import click

from sgh_build.base.errors import BadInput, SghError
from sgh_build.base.version import __version__
from sgh_build.cli.common import print_refusal, set_output_encoding

_INTERRUPTED = 130
# Imports and tables make many objects and no garbage, so Python's default of 700 wastes a fifth of the time.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


class _Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "Start": {
        "demo": _Command("demo", "Make and build a small project from nothing."),
        "init": _Command("init", "Write a manifest and tables from folders of images."),
        "references": _Command("init", "Cut reference fields from whole slides."),
    },
    "Choose and build": {
        "select": _Command("select", "Apply the rule and show the finals."),
        "explain": _Command("select", "Say why a candidate is in or out, or what could take a slot."),
        "build": _Command("build", "Make or reuse everything, and write the lock and build/."),
        "diff": _Command("select", "Compare two manifests or locks, and say what follows."),
    },
    "Audit and release": {
        "verify": _Command("verify", "Audit a build or a package."),
        "review": _Command("review", "Write the page that a signer opens in a browser."),
        "gates": _Command("gates", "Show who must still sign, and manage signers."),
        "sign": _Command("sign", "Approve or reject, at a terminal."),
        "package": _Command("package", "Write the package, once every gate is signed."),
    },
    "Decide beforehand": {
        "freeze": _Command("freeze", "Fix the rule before the results are seen."),
        "amend": _Command("freeze", "Put a change to a frozen rule on record."),
        "protocol": _Command("protocol", "Run a protocol's evidence gates and sealed outcomes."),
    },
    "Tools": {
        "measure": _Command("measure", "Measure any images."),
        "screen": _Command("screen", "Screen any images against real ones."),
        "evaluate": _Command("evaluate", "Compare the arms of a sweep."),
        "train-adapter": _Command("build", "Train the adapter that makes diffusion follow a label map."),
        "cache": _Command("build", "Show or trim a project's cache."),
    },
}
_ENTRIES = {name: entry for section in COMMANDS.values() for name, entry in section.items()}


class _LazyGroup(click.Group):
    """Loads only the command that runs, and turns expected failures into messages and exit codes."""

    def main(self, *args: Any, **options: Any) -> Any:
        set_output_encoding()
        return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_ENTRIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _ENTRIES:
            return None
        command: click.Command = pkgutil.resolve_name(
            f"sgh_build.cli.{_ENTRIES[cmd_name].module}:{cmd_name.replace('-', '_')}"
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:14}", entry.summary) for name, entry in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        # Python's last collections go over all that was imported, which takes up to a quarter of a second.
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)
        # No step uses OpenBLAS's threads, and starting them takes time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            return super().invoke(ctx)
        except SghError as error:
            print_refusal(error)
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise
        except OSError as error:
            problem = f"{error.filename or 'A file'}: {error.strerror or error}"
            print_refusal(BadInput(f"{problem}. Mend that and run it again."))
            ctx.exit(BadInput.exit_code)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished work is kept: run the command again to go on.", err=True)
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="sgh-build")
def main() -> None:
    """Select, audit, sign and package synthetic histology images from one manifest.

    Exit codes: 0 fine, 1 a check failed, 2 bad input, 3 a human gate is open, 4 a check could not run.
    """
