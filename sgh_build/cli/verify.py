"""`verify`: auditing a build or a package."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sgh_build.base.options import Options
from sgh_build.base.text import from_each_group, listed
from sgh_build.cli.common import (
    command_line,
    heading,
    json_option,
    print_json,
    print_list,
    print_table,
    say,
    with_options,
)

if TYPE_CHECKING:
    from sgh_build.commands.verify.result import Audit, Depth
    from sgh_build.gates.result import Fault, GateReport
    from sgh_build.package.check import PackageCheck
    from sgh_build.package.receipt_check import ReceiptReport
    from sgh_build.study.records.check_report import CheckReport

_FILE = click.Path(path_type=Path)
_NAMES_SHOWN = 20
_LINES_SHOWN = 40


@click.command()
@click.argument("target", metavar="MANIFEST|PACKAGE.zip|FOLDER", type=_FILE)
@click.option("--quick", is_flag=True, help="Only check the checksums, schemas and signatures.")
@click.option("--full", is_flag=True, help="Also regenerate and re-measure every candidate.")
@click.option("--receipt", type=_FILE, help="Check the package against the signatures in its receipt.")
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
    receipt: Path | None,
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

    A package is a zip, or the folder that it was unpacked into. Alone it can only be found consistent.
    With --receipt and your own --signers, it is authenticated.
    """
    if quick and full:
        raise click.UsageError("Choose one of --quick and --full.")
    depth: Depth = "quick" if quick else "full" if full else "default"
    if target.name.endswith(".receipt.json"):
        raise click.UsageError(
            f"Name the package first: {command_line('verify', 'PACKAGE.zip', '--receipt', target)}"
        )
    if target.suffix.lower() == ".zip" or target.is_dir():
        if without_references and not project:
            raise click.UsageError("--without-references goes with a manifest, or with --project.")
        from sgh_build.package.check import verify_package

        check = verify_package(
            target,
            project,
            signers,
            options,
            receipt=receipt,
            depth=depth,
            without_references=without_references,
        )
        if as_json:
            print_json(check)
        else:
            _print_package_check(check)
        context.exit(check.exit_code)
    if project or receipt:
        raise click.UsageError("--receipt and --project go with a package: sgh-build verify PACKAGE.zip …")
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
    if check.sha256:
        say(f"SHA-256 of the zip: {check.sha256}")
    if check.receipt:
        _print_receipt(check.receipt)
    _print_outcome(
        check.checks,
        check.gates,
        [f"Not shown: {claim}" for claim in check.not_shown],
        check.unchecked,
        check.faults,
    )
    is_vouched = check.authenticated or check.gates is not None
    say(
        f"\n{check.summary}",
        "bold red" if not check.passed else "bold green" if is_vouched else "bold yellow",
    )


def _print_receipt(report: "ReceiptReport") -> None:
    def which(images: Sequence[str]) -> str:
        if len(images) == report.images > 1:
            return f"all {report.images:,} images"
        if len(images) > _NAMES_SHOWN:
            return f"{len(images):,} of {report.images:,} images, which --json lists"
        return listed(images, most=_NAMES_SHOWN) or "these files"

    heading("Approved")
    for gate in report.gates:
        say(f"  {gate.name}: {gate.question}")
        for approver in gate.approvers:
            say(f"    {approver.signer.name}, for {which(approver.images)}")
        for line in gate.sample.lines if gate.sample else ():
            say(f"    {line}")
        if gate.vouched_for:
            say(f"    Only the authority vouches for an approval of {which(gate.vouched_for)}")
    if report.labels_vouched_for:
        say(f"  Only the authority vouches for the label of {which(report.labels_vouched_for)}")
    print_list(
        "Reservations",
        [
            f"{note.signer or 'A signer'} at {note.gate}, for {which(note.images)}: {note.text}"
            for note in report.reservations
        ],
    )
    whose = "your" if report.keys_from == "recipient" else "the author's own"
    heading(f"Signers, by {whose} list of keys")
    numbers = {approver.signer: approver.check_number for gate in report.gates for approver in gate.approvers}
    for signer, number in numbers.items():
        say(f"  {signer.name}  {signer.fingerprint}")
        if report.keys_from == "author":
            say(f"    check number {number}")
    print_list(
        "Signed with the release",
        [f"Checks allowed to fail: {report.checks_allowed}. DISCLOSURE.txt says what each check found."],
    )
    audit = report.audit
    print_list(
        "The author's claim, which nobody signed",
        [
            f"An audit by sgh-build {audit.version} found no fault at the {audit.depth} depth.",
            *(f"In its signer's absence, {line}." for line in audit.lifted_by_others),
        ],
    )


def _print_outcome(
    checks: "CheckReport | None",
    gates: "GateReport | None",
    notes: Sequence[str],
    unchecked: Sequence[str],
    faults: "Sequence[Fault]",
) -> None:
    if checks:
        from sgh_build.cli.views import print_checks

        print_checks(checks, title="Checks on the finals", with_failures=False)
    if gates and gates.signers:
        heading(f"Signers, by the {gates.keys_from}'s list of keys")
        print_table(["name", "fingerprint"], [[signer.name, signer.fingerprint] for signer in gates.signers])
    for title, lines in (("Notes", notes), ("Could not be checked", unchecked), ("Faults", faults)):
        if lines:
            heading(title)
            shown = from_each_group(list(lines), _LINES_SHOWN, _kind_of)[: 2 * _LINES_SHOWN]
            for line in shown:
                say(f"- {line}")
            if rest := len(lines) - len(shown):
                say(f"… and {rest:,} more. --json lists them all.")
    for remedy in checks.remedies if checks else ():
        say(remedy)


def _kind_of(line: object) -> tuple[str, str]:
    """Return what a line shares with its like, so that thousands of one kind hide no other."""
    place, _, problem = str(line).partition(" ")
    return place.partition("/")[0], problem.partition(" ")[0]
