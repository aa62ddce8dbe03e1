"""Checking a package: alone, or against the project that it is said to come from."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.audit.result import Depth
from sgh_build.audit.verify import verify_project
from sgh_build.errors import BadInput, CannotRun, CheckFailed
from sgh_build.files.digests import digest_file
from sgh_build.files.sums import compare_digests
from sgh_build.gates import GateReport, package_digests
from sgh_build.gates.report import Fault
from sgh_build.options import Options
from sgh_build.package.entries import Opened, examine
from sgh_build.package.identifiers import project_leaks
from sgh_build.project import Project
from sgh_build.records.check_report import CheckReport
from sgh_build.records.lock import Lock
from sgh_build.release.shipment import finals_by_name
from sgh_build.values import Model, Sha256, counted

_ALONE = (
    "Who approved it. A package holds no signatures: check it with --project for those.",
    "That it is unaltered. Whoever changes a file can change the sums too.",
    "That it is free of the project's own identifiers, which only the project knows.",
)
_ALWAYS = "That nothing is hidden in the images' pixels."
_SHALLOW = {
    "quick": ["That the project's numbers come from its pixels: it was audited at the quick depth."],
    "default": ["That the losing candidates are as recorded: --full audits those too."],
}
_AUTHORS_KEYS = "Whose keys these are. The list is the author's: give your own with --signers."


class PackageCheck(Model):
    """What `verify PACKAGE.zip --json` prints."""

    format: Literal["sgh-build/package-check/1"] = Field("sgh-build/package-check/1", alias="schema")
    passed: bool
    summary: str
    sha256: Sha256 = Field(description="Of the zip.")
    faults: list[Fault]
    unchecked: list[str] = Field(description="Checks of the project that could not run.")
    not_shown: list[str] = Field(description="What this check leaves open, even when it passes.")
    checks: CheckReport | None = Field(description="Of the project's finals. Null without a project.")
    gates: GateReport | None = Field(description="Null without a project.")

    @property
    def exit_code(self) -> int:
        return CheckFailed.exit_code if self.faults else CannotRun.exit_code if self.unchecked else 0


def verify_package(
    zip_path: Path | str,
    project: Path | str | None = None,
    signers: Path | None = None,
    options: Options | None = None,
    *,
    depth: Depth = "default",
) -> PackageCheck:
    """Check a zip's sums, schema, sizes and anonymity. Nothing is unpacked to disk under its own name.

    With `project`, a manifest's path, that project is audited too, at `depth`, and the zip must be exactly
    the one that its signed build gives. `signers` is then the auditor's own list of keys.
    """
    if signers and not project:
        raise BadInput("A package holds no signatures, so --signers needs --project as well.")
    zip_path = Path(zip_path)
    opened = examine(zip_path)
    faults, unchecked, gates, checks = list(opened.faults), [], None, None
    not_shown = [*(() if project else _ALONE), *([_AUTHORS_KEYS] if project and not signers else []), _ALWAYS]
    if project:
        audit = verify_project(project, depth=depth, signers=signers, options=options)
        not_shown += _SHALLOW.get(depth, [])
        faults, unchecked, gates = [*faults, *audit.faults], audit.unchecked, audit.gates
        checks = audit.checks
        if audit.lock and audit.lock.finals and gates:
            faults += _differences(
                opened, audit.lock, package_digests(Project(Path(project)), audit.lock, signers)
            )
            faults += [
                Fault(path=zip_path.name, problem=it)
                for it in project_leaks(Project(Path(project)), audit.lock)
            ]
            faults += [Fault(path="gates", problem=line) for gate in gates.gates for line in gate.refusals]
    elif opened.clutter:
        not_shown.append(f"What was added to it and passed over: {', '.join(opened.clutter[:5])}.")
    return PackageCheck(
        passed=not faults and not unchecked,
        summary=_summary(opened, len(faults), len(unchecked), gates),
        sha256=digest_file(zip_path),
        faults=faults,
        unchecked=unchecked,
        not_shown=not_shown,
        checks=checks,
        gates=gates,
    )


def _differences(opened: Opened, lock: Lock, expected: Mapping[str, str]) -> Iterator[Fault]:
    """With none, and a zip that was written the one way, its bytes are those that `package` writes."""
    if not expected:
        yield Fault(path="gates", problem="this build has no package that anyone signed for.")
        return
    finals = finals_by_name(lock)
    for name, problem in compare_digests(expected, opened.digests):
        if name in finals and name in opened.pixels:
            is_same = opened.pixels[name] == finals[name].image.pixel_sha256
            problem = "the same pixels in another encoding" if is_same else "other pixels"
        yield Fault(path=name, problem=f"not what the signed build gives: {problem}.")
    yield from (Fault(path=name, problem="it was added after packaging.") for name in opened.clutter)


def _summary(opened: Opened, faults: int, unchecked: int, gates: GateReport | None) -> str:
    if faults:
        return f"Failed, with {counted(faults, 'fault')}." + (f" {gates.summary}." if gates else "")
    held = (
        f"{counted(len(opened.pixels), 'image')} and {len(opened.digests) - len(opened.pixels)} other files"
    )
    if gates is None:
        return (
            f"Passed: {held} agree with their sums, schema and sizes. This does not show who approved them."
        )
    verdict = f"Incomplete, with {counted(unchecked, 'check')} not run" if unchecked else "Passed"
    return f"{verdict}: {held} are exactly what the signed build gives. {gates.summary}."
