"""`verify PACKAGE.zip`: checking a package alone, with its receipt, or against its project."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from sgh_build.base.errors import BadInput, CannotRun, CheckFailed
from sgh_build.base.files.checksums import compare_digests, digest_file
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.options import Options
from sgh_build.base.project import Project
from sgh_build.base.text import counted, listed
from sgh_build.base.values import Model, Sha256
from sgh_build.gates import GateReport, package_digests
from sgh_build.gates.result import Fault
from sgh_build.gates.signers import parse_signers
from sgh_build.gates.store import read_text
from sgh_build.package.examine import FoundPackage, examine
from sgh_build.package.receipt import read_receipt, receipt_path
from sgh_build.package.receipt_check import ReceiptReport, check_receipt
from sgh_build.study.records.check_report import CheckReport
from sgh_build.study.records.lock import Lock
from sgh_build.study.shipping.files import finals_by_name

if TYPE_CHECKING:
    from sgh_build.commands.verify.result import Audit, Depth

# What a check does not show, even when it passes.
_WITHOUT_SIGNATURES = (
    "Who approved it. A package holds no signatures: check it with --receipt for those.",
    "That it is unaltered. Whoever changes a file can change the sums too.",
)
_WITHOUT_PROJECT = "That it is free of the project's own identifiers, which only the project knows."
_WITHOUT_AUDIT = "That the searches and the audit found what the author says. That takes the project."
_WITHOUT_REJECTIONS = (
    "That nobody rejected an image, or withdrew an approval. A receipt holds approvals only."
)
_WITHOUT_SIGNERS = "Whose keys these are. The list is the author's: give your own with --signers."
_BY_DEPTH = {
    "quick": ["That the project's numbers come from its pixels: it was audited at the quick depth."],
    "default": ["That the losing candidates are as recorded: --full audits those too."],
}
_ALWAYS = "That nothing is hidden in the images' pixels."


class PackageCheck(Model):
    """The result of checking a package, which `verify PACKAGE.zip --json` prints.

    Attributes
    ----------
    passed : bool
        Whether every check ran and found no fault. A consistent forgery passes, unless `authenticated` holds.
    authenticated : bool
        Whether it passed, with every gate signed by keys of your own list.
    summary : str
        The result in a sentence or two.
    sha256 : str or None
        The zip's digest. None for a folder.
    faults : list of Fault
        Each problem, with the file that it is in.
    unchecked : list of str
        The checks that could not run: of the project, or of approvals that the receipt does not show.
    not_shown : list of str
        What this check leaves open, even when it passes.
    receipt : ReceiptReport or None
        Who approved what. None without a receipt, or if it does not fit the files.
    checks : CheckReport or None
        The checks on the project's finals. None without a project.
    gates : GateReport or None
        The state of the project's gates. None without a project.
    """

    format: Literal["sgh-build/package-check/1"] = Field("sgh-build/package-check/1", alias="schema")
    passed: bool = Field(description="No fault and nothing unchecked. It does not mean authenticated.")
    authenticated: bool = Field(description="Passed, with every gate signed by keys of your own list.")
    summary: str
    sha256: Sha256 | None = Field(description="Of the zip. Null for a folder.")
    faults: list[Fault]
    unchecked: list[str] = Field(description="Checks that could not run.")
    not_shown: list[str] = Field(description="What this check leaves open, even when it passes.")
    receipt: ReceiptReport | None = Field(description="Null without a receipt that fits the files.")
    checks: CheckReport | None = Field(description="Of the project's finals. Null without a project.")
    gates: GateReport | None = Field(description="Null without a project.")

    @property
    def exit_code(self) -> int:
        return CheckFailed.exit_code if self.faults else CannotRun.exit_code if self.unchecked else 0


def verify_package(
    zip_path: AnyPath,
    project: AnyPath | None = None,
    signers: AnyPath | None = None,
    options: Options | None = None,
    *,
    receipt: AnyPath | None = None,
    depth: "Depth" = "default",
    without_references: bool = False,
) -> PackageCheck:
    """Check a package's sums, schema, sizes and anonymity, and optionally its receipt or its project.

    Nothing is written or unpacked.

    Parameters
    ----------
    zip_path : str or os.PathLike
        The package, or a folder that it was unpacked into.
    project : str or os.PathLike, optional
        The path of a manifest. Its project is audited too, and the zip must be exactly the one that its
        signed build gives.
    signers : str or os.PathLike, optional
        Your own `allowed_signers` file, to trust in place of the author's. It needs `receipt` or `project`.
    options : Options, optional
        How many threads work, and how the project's audit runs.
    receipt : str or os.PathLike, optional
        The package's receipt. Every signature in it is checked, and must be for exactly these files.
    depth : {"quick", "default", "full"}, default "default"
        How much of the project is worked out again, as in `verify_project`.
    without_references : bool, default False
        Audit the project without its references, as in `verify_project`.

    Returns
    -------
    PackageCheck
        Every fault that was found. A package that fails raises nothing.

    Raises
    ------
    BadInput
        If the package is missing, is no whole zip or would unpack to too much, if the receipt or the list of
        keys cannot be read, or if `signers` is given alone.
    """
    if signers and not (receipt or project):
        raise BadInput("A package holds no signatures, so --signers needs --receipt or --project as well.")
    path, options, keys = Path(zip_path), options or Options(), Path(signers) if signers else None
    trusted = parse_signers(read_text(keys), str(keys), "", "") if keys and receipt else None
    signed = read_receipt(Path(receipt)) if receipt else None
    with ThreadPoolExecutor(1) as background:
        digest = None if path.is_dir() else background.submit(digest_file, path)
        found = examine(path, options.jobs)
    faults, report, audit = list(found.faults), None, None
    if signed:
        report, against_receipt = check_receipt(signed, found, trusted)
        # One line is enough for a file that fits neither its sum nor the release.
        named = {fault.path for fault in faults}
        faults += [fault for fault in against_receipt if fault.path not in named]
    if project:
        from sgh_build.commands.verify import verify_project  # A recipient's check starts without it.

        audit = verify_project(
            project, depth=depth, signers=keys, options=options, without_references=without_references
        )
        faults += [*audit.faults, *_against_project(path, found, Project(Path(project)), audit, keys)]
    packing = list(_packing_faults(path, found, is_signed=bool(signed or audit)))
    unchecked = audit.unchecked if audit else _unproven(report)
    passed = not (faults or packing or unchecked)
    return PackageCheck(
        passed=passed,
        authenticated=passed and keys is not None,
        summary=_failure(found, faults, packing, report, audit)
        if faults or packing
        else _success(found, report, audit),
        sha256=digest.result() if digest else None,
        faults=[*faults, *packing],
        unchecked=unchecked,
        not_shown=list(_not_shown(path, found, has_receipt=bool(signed), has_keys=bool(keys), audit=audit)),
        receipt=None if faults else report,
        checks=audit.checks if audit else None,
        gates=audit.gates if audit else None,
    )


def _unproven(report: ReceiptReport | None) -> list[str]:
    """Return a sentence on the approvals that the recipient's keys cannot confirm, if there are any."""
    if not (report and report.unproven and report.keys_from == "recipient"):
        return []
    return [
        f"The approval of {listed(report.unproven)}: the receipt has only the authority's word for it, or "
        "for the label. Ask the author for a receipt in which the signers have signed again."
    ]


def _packing_faults(path: Path, found: FoundPackage, *, is_signed: bool) -> Iterator[Fault]:
    """Yield each way in which a zip is not the one that was written for its files.

    A folder has none, since Finder and Explorer add their clutter to any that they show.
    """
    if found.repacked:
        problem = (
            f"it was packed again: {found.repacked}. Get the original, or unpack it and check the folder."
        )
        yield Fault(path=path.name, problem=problem)
    elif is_signed and not path.is_dir():
        yield from (Fault(path=name, problem="it was added after packaging.") for name in found.clutter)


def _against_project(
    path: Path, found: FoundPackage, project: Project, audit: "Audit", keys: Path | None
) -> Iterator[Fault]:
    from sgh_build.package.identifiers import project_leaks

    if audit.lock and not audit.lock.finals:
        yield from _differences(found, audit.lock, {})
    elif audit.lock and audit.gates:
        yield from _differences(
            found, audit.lock, package_digests(project, audit.lock, keys, audit.gates.review)
        )
        yield from (Fault(path=path.name, problem=leak) for leak in project_leaks(project, audit.lock))
        yield from (Fault(path="gates", problem=line) for gate in audit.gates.gates for line in gate.refusals)


def _differences(found: FoundPackage, lock: Lock, expected: Mapping[str, str]) -> Iterator[Fault]:
    """Yield a fault for each file that differs from the signed build's."""
    if not expected:
        yield Fault(path="gates", problem="this build has no package that anyone signed for.")
        return
    finals = finals_by_name(lock)
    for name, problem in compare_digests(expected, found.digests) if found.contents else ():
        if name in finals and name in found.pixels:
            is_same = found.pixels[name] == finals[name].image.pixel_sha256
            problem = "the same pixels in another encoding" if is_same else "other pixels"
        yield Fault(path=name, problem=f"not what the signed build gives: {problem}.")


def _not_shown(
    path: Path, found: FoundPackage, *, has_receipt: bool, has_keys: bool, audit: "Audit | None"
) -> Iterator[str]:
    is_signed = has_receipt or audit is not None
    if not is_signed:
        yield from _WITHOUT_SIGNATURES
        if (beside := receipt_path(path.resolve())).is_file():
            yield f"What {beside.name} says. It lies beside the package, and was not read."
    elif not has_keys:
        yield _WITHOUT_SIGNERS
    if audit is None:
        yield from [_WITHOUT_REJECTIONS] if has_receipt else ()
        yield from (_WITHOUT_AUDIT, _WITHOUT_PROJECT)
    yield _ALWAYS
    if audit:
        yield from _BY_DEPTH.get(audit.depth, [])
    if found.clutter and (path.is_dir() or found.repacked or not is_signed):
        yield f"What was added to it and passed over: {listed(found.clutter)}."


def _held(found: FoundPackage) -> str:
    images = len(found.contents.images) if found.contents else 0
    return f"{counted(images, 'image')} and {len(found.digests) - images:,} other files"


def _failure(
    found: FoundPackage,
    faults: list[Fault],
    packing: list[Fault],
    report: ReceiptReport | None,
    audit: "Audit | None",
) -> str:
    if found.repacked and not faults:
        how = "are those that were signed" if report or audit else "agree with their sums"
        return f"Failed, since the zip was packed again. Its files are intact: {_held(found)} {how}."
    sentences = [f"Failed, with {counted(len(faults) + len(packing), 'fault')}."]
    if found.repacked and found.faults:
        sentences.append("The zip was packed again, and its files are not intact.")
    return " ".join([*sentences, *([f"{audit.gates.summary}."] if audit and audit.gates else [])])


def _success(found: FoundPackage, report: ReceiptReport | None, audit: "Audit | None") -> str:
    held = _held(found)
    if audit:
        verdict = f"Incomplete, with {counted(len(audit.unchecked), 'check')} not run"
        if audit.gates is None:
            return f"{verdict}: {held} agree with their sums, schema and sizes."
        verdict = verdict if audit.unchecked else "Passed"
        return f"{verdict}: {held} are exactly what the signed build gives. {audit.gates.summary}."
    if report is None:
        return (
            f"The package is consistent, and not authenticated: {held} agree with their sums, schema and "
            "sizes. This does not show who approved them."
        )
    released = (
        f"{held} are exactly those that {listed(signer.name for signer in report.released_by)} released"
    )
    if report.unproven:
        shown = f"{released}. The approval of {counted(len(report.unproven), 'image')} rests on their word."
    else:
        shown = f"{released}, and all {len(report.gates)} gates are signed."
    if report.keys_from == "recipient":
        return f"{'Incomplete' if report.unproven else 'Passed'}, by your list of keys: {shown}"
    return f"Not authenticated, since the keys are the author's own claim. If they are genuine, {shown}"
