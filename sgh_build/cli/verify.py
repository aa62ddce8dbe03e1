"""`verify`: auditing a build or a package."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.options import Options
from sgh_build.cli.common import heading, json_option, print_json, print_table, say, with_options

if TYPE_CHECKING:
    from sgh_build.commands.verify.result import Audit, Depth
    from sgh_build.gates.result import Fault, GateReport
    from sgh_build.package.check import PackageCheck
    from sgh_build.study.records.check_report import CheckReport

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("target", metavar="MANIFEST|PACKAGE.zip", type=_FILE)
@click.option("--quick", is_flag=True, help="Only check the checksums, schemas and signatures.")
@click.option("--full", is_flag=True, help="Also regenerate and re-measure every candidate.")
@click.option(
    "--project", type=_FILE, metavar="MANIFEST", help="Prove that the zip is the one this build gives."
)
@click.option(
    "--signers", type=_FILE, help="Your own allowed_signers file, trusted in place of the author's."
)
@click.option(
    "--without-references", is_flag=True, help="Audit all that needs no patient's image. Exits 4 at best."
)
@json_option
@with_options
@click.pass_context
def verify(
    context: click.Context,
    target: Path,
    quick: bool,
    full: bool,
    project: Path | None,
    signers: Path | None,
    without_references: bool,
    as_json: bool,
    options: Options,
) -> None:
    """Audit a build or a package.

    By default it checks every sum, schema and signature, replays the rule, works out again from the pixels
    all that is recorded for the finals and the references, and compares the reports with the data.
    It reads no cache and writes nothing into the project.
    """
    if quick and full:
        raise click.UsageError("Choose one of --quick and --full.")
    depth: Depth = "quick" if quick else "full" if full else "default"
    if target.suffix.lower() == ".zip":
        from sgh_build.package.check import verify_package

        check = verify_package(target, project, signers, options, depth=depth)
        if as_json:
            print_json(check)
        else:
            _print_package_check(check)
        context.exit(check.exit_code)
    if project:
        raise click.UsageError(
            "--project goes with a package: sgh-build verify PACKAGE.zip --project MANIFEST"
        )
    from sgh_build.commands.verify import verify_project

    audit = verify_project(
        target, depth=depth, signers=signers, options=options, without_references=without_references
    )
    if as_json:
        print_json(audit)
    else:
        print_audit(audit)
    context.exit(audit.exit_code)


def print_audit(audit: "Audit") -> None:
    """Print what an audit checked, what it found, and its verdict."""
    heading("Checked")
    print_table(
        ["", "regenerated", "recomputed", "only hashed", "only declared"],
        [
            [kind, *(f"{count:,}" if count else "–" for _, count in tally)]
            for kind, tally in audit.checked.items()
        ],
    )
    _print_outcome(audit.checks, audit.gates, audit.notes, audit.unchecked, audit.faults)
    say(f"\n{audit.verdict}", "bold green" if audit.passed else "bold red")


def _print_package_check(check: "PackageCheck") -> None:
    say(f"SHA-256 of the zip: {check.sha256}")
    _print_outcome(
        check.checks,
        check.gates,
        [f"Not shown: {claim}" for claim in check.not_shown],
        check.unchecked,
        check.faults,
    )
    say(f"\n{check.summary}", "bold green" if check.passed else "bold red")


def _print_outcome(
    checks: "CheckReport | None",
    gates: "GateReport | None",
    notes: Sequence[str],
    unchecked: Sequence[str],
    faults: "Sequence[Fault]",
) -> None:
    from sgh_build.cli.views import print_checks

    if checks:
        print_checks(checks, title="Checks on the finals", with_failures=False)
    if gates and gates.signers:
        heading(f"Signers, by the {gates.keys_from}'s list of keys")
        print_table(["name", "fingerprint"], [[signer.name, signer.fingerprint] for signer in gates.signers])
    for title, lines in (("Notes", notes), ("Could not be checked", unchecked), ("Faults", faults)):
        if lines:
            heading(title)
            for line in lines:
                say(f"- {line}")
    for remedy in checks.remedies if checks else ():
        say(remedy)
