"""`package`: writing the anonymised zip."""

from pathlib import Path

import click

from sgh_build.base.options import Options
from sgh_build.base.text import counted
from sgh_build.cli.common import command_line, json_option, manifest_argument, print_json, say, with_options


@click.command()
@manifest_argument
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="The zip to write.")
@json_option
@with_options
def package(manifest: Path, output: Path, as_json: bool, options: Options) -> None:
    """Write the package and its receipt, once every gate is signed.

    The build is audited first. While any gate is open, stale or rejected, this exits 3 and writes nothing.
    """
    from sgh_build.cli.views import print_checks
    from sgh_build.package.writing import write_package

    written = write_package(manifest, output, options=options)
    if as_json:
        print_json(written)
        return
    print_checks(written.checks, title="Checks on the finals")
    say(f"\nWrote {written.file} with {counted(written.images, 'image')}: {written.gates}.", "bold")
    for notice in written.notices:
        say(notice)
    if written.texts:
        say(f"Its disclosure and other texts are in {written.texts}. Send that folder with it.")
    if written.protocol:
        say(f"Its protocol: {written.protocol}")
    say(f"SHA-256: {written.sha256}")
    if written.set_aside:
        say(f"Another package had this name. It is now {written.set_aside}.")
    say(f"Keep {written.name_map} to yourself. It says which image is which.")
    say(f"Send {written.receipt} with it. It names the signers, and the zip does not.")
    say(f"The recipient checks both with: {command_line('verify', output, '--receipt', written.receipt)}")
