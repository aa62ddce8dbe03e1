"""PENDING_HUMAN_GATES.md: who must still sign what. It holds no time and no absolute path."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from sgh_build.base import markdown
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.writing import set_aside, write_atomic
from sgh_build.base.project import Project
from sgh_build.base.text import counted, first_and_rest
from sgh_build.gates.evidence import signers_needed
from sgh_build.gates.rejected_images import keep_rejections
from sgh_build.gates.result import GateReport, GateState
from sgh_build.gates.state import judge_gates
from sgh_build.gates.verification import ledger_for, read_ledger
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.lock import Lock
from sgh_build.study.rule import ALL

_CHECKSUM_START = b"\n<!-- generated: "
_LINES_SHOWN = 12


def write_pending(project: Project, manifest: Manifest, lock: Lock | None) -> GateReport:
    """Bring the project's PENDING_HUMAN_GATES.md up to date, and return the state that it shows.

    Any rejection that this working copy has not seen before is kept, with its pixels.
    """
    now = datetime.now(UTC)
    ledger = ledger_for(project, lock, now) if lock else read_ledger(project, manifest, None, now)
    keep_rejections(project, lock, ledger)
    report = judge_gates(manifest, lock, ledger, now)
    text = pending_markdown(report, manifest, project.manifest.name).encode()
    if _read_page(project) != _with_checksum(text):
        keep_edited_page(project)
        write_atomic(project.pending_gates, _with_checksum(text))
    return report


def keep_edited_page(project: Project) -> list[Path]:
    """Set the page aside unless its checksum shows it to be as written. Version 0.1.0 wrote no checksum.

    Returns the copy's path, or an empty list.
    """
    page = _read_page(project)
    if page in (b"", _with_checksum(page.rpartition(_CHECKSUM_START)[0])):
        return []
    return [set_aside(project, project.pending_gates, project.pending_gates.name)]


def _read_page(project: Project) -> bytes:
    """Return the page on disk, without the carriage returns that git may have added."""
    path = project.pending_gates
    return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""


def _with_checksum(text: bytes) -> bytes:
    """Add a last line by which an edited page can be told from one that is only out of date."""
    return text + _CHECKSUM_START + digest_bytes(text)[:12].encode() + b" -->\n"


def pending_markdown(report: GateReport, manifest: Manifest, manifest_file: str) -> str:
    """Return the page's Markdown. Its commands name the manifest as `manifest_file`."""
    file = shlex.quote(manifest_file)
    numbers = [count for count in manifest.rule.counts.values() if count != ALL]
    images = counted(sum(numbers), "image") if len(numbers) == len(manifest.categories) else "the images"
    blocks = [
        f"# Pending human gates: {markdown.escape(manifest.name)}",
        f"{report.summary}. Only people sign gates, and no package is written until they all have.",
        "This page is generated. For the present state, run:",
        _command(f"gates {file}"),
    ]
    if not report.built:
        blocks += [
            "There is no current build, so nothing can be signed yet. First run:",
            _command(f"build {file}"),
        ]
    rows = [
        [f"`{state.gate.name}`", images if state.gate.signed_for == "image" else "the package", state.state]
        for state in report.gates
    ]
    blocks.append(markdown.table(["gate", "signed for", "state"], rows))
    if report.faults:
        blocks += [
            "## Faults",
            "\n".join(f"- {markdown.escape(fault)}" for fault in _first_few([*map(str, report.faults)])),
        ]
    for gate in report.gates:
        if gate.state != "signed":
            blocks += _open_gate(gate, file)
    if report.all_signed:
        blocks += ["Nothing is pending. Write the package with:", _command(f"package {file} -o package.zip")]
    return "\n\n".join(blocks) + "\n"


def _open_gate(state: GateState, file: str) -> Iterator[str]:
    gate = state.gate
    signers = ", ".join(dict.fromkeys(signer.name for signer in state.may_sign)) or "nobody yet"
    yield f"## {gate.name}"
    yield f"**{markdown.escape(gate.question)}**"
    facts = [
        f"Who: {gate.who}",
        f"Look at: {gate.look_at}",
        *state.evidence,
        f"Listed for it: {signers}."
        if gate.dropped
        else f"It takes {signers_needed(gate)}. Listed for it: {signers}.",
        *_first_few([line[0].upper() + line[1:] for line in state.unsigned]),
        *(state.sample.lines if state.sample else ()),
        *state.ways_out,
        *_first_few(state.notes),
    ]
    yield "\n".join(f"- {markdown.escape(fact)}" for fact in facts)
    add = [] if state.may_sign else [f"gates add-signer {file} --name NAME --key KEY.pub --gate {gate.name}"]
    yield _command(*add, f"sign {file} {gate.name} --key KEY")


def _first_few(lines: list[str]) -> list[str]:
    shown, rest = first_and_rest(lines, _LINES_SHOWN)
    return [*shown, f"{rest}. `gates --json` lists them all."] if rest else lines


def _command(*commands: str) -> str:
    return "\n".join(f"    sgh-build {command}".replace("\n", " ") for command in commands)
