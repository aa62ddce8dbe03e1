"""`diff`."""

from pathlib import Path

import click

from sgh_build.cli.common import heading, json_option, print_json, print_table, say, with_options
from sgh_build.options import Options


@click.command()
@click.argument("before", metavar="A", type=click.Path(path_type=Path))
@click.argument("after", metavar="[B]", type=click.Path(path_type=Path), required=False)
@click.option(
    "--rev", metavar="REVISION", help="Read A as it was at this git revision. B defaults to A today."
)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@json_option
@with_options
def diff(
    before: Path, after: Path | None, rev: str | None, markdown: bool, as_json: bool, options: Options
) -> None:
    """Say what differs between two manifests or locks, and what follows for slots, files and signatures.

    The exit code is 0 whether or not they differ.
    """
    from sgh_build.comparing.reading import diff as compare
    from sgh_build.comparing.sections import as_markdown, sections

    found = compare(before, after, options, rev=rev)
    if as_json:
        print_json(found)
    elif markdown:
        click.echo(as_markdown(found), nl=False)
    else:
        for section in sections(found):
            heading(section.title)
            if section.rows:
                print_table(section.headers, section.rows)
            for line in section.lines:
                say(line)
