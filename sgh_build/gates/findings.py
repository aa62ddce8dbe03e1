"""The findings that a signature binds, beside the pixels or files and the question.

Their exact words are signed, so rewording one makes signatures stale. They are few and coarse, so that an
upgrade leaves signatures valid.
"""

from collections.abc import Iterator, Mapping

from sgh_build.base.files.checksums import digest_json
from sgh_build.base.text import counted
from sgh_build.gates.definition import AUTHORITY, DISEASE, LAYOUT, RIGHTS, Gate
from sgh_build.gates.evidence import licence_concern, signers_needed
from sgh_build.study.manifest import Source
from sgh_build.study.records.checks import INHERITED_LAYOUT
from sgh_build.study.records.history import head_topic
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import ImageInfo
from sgh_build.study.shipping import layout_percent

_GATE_PREFIX = "gate "
CHECKS_ALLOWED = "checks allowed"
_DIGEST_DIGITS = 32


def is_public(topic: str) -> bool:
    """Return whether a finding goes into the statement, which outsiders may read, or into its annex."""
    return topic.startswith(_GATE_PREFIX) or topic == CHECKS_ALLOWED


def image_findings(gate: str, lock: Lock, final: Provenance) -> dict[str, str]:
    """Return by topic the findings about one final that a signature for `gate` binds."""
    if gate == DISEASE:
        return {f"overlay {overlay.name}": overlay.summary for overlay in final.overlays} or {
            "overlays": "none"
        }
    return _layout_findings(lock, final) if gate == LAYOUT else {}


def package_findings(gate: str, lock: Lock, gates: Mapping[str, Gate]) -> dict[str, str]:
    """Return by topic the findings about the package that a signature for `gate` binds."""
    if gate == RIGHTS:
        sources = sorted(
            lock.manifest.sources.items(), key=lambda entry: not licence_concern(entry[1].licence)
        )
        return {f"source {name}": _source_finding(source) for name, source in sources}
    if gate != AUTHORITY:
        return {}
    # With the gates bound, none can be dropped or given fewer signers after the release.
    findings = {_GATE_PREFIX + other.name: signers_needed(other) for other in gates.values()}
    if not lock.is_outdated:
        findings |= dict(_selection_findings(lock))
    if history := lock.history:
        chains = ((None, history.manifest), (lock.manifest.protocol, history.protocol))
        findings |= {head_topic(protocol): entries[-1].sha256 for protocol, entries in chains if entries}
    return findings


def _selection_findings(lock: Lock) -> Iterator[tuple[str, str]]:
    """Yield what the images were screened against and chosen under.

    These can change while every shipped file stays the same, so the files' digests do not bind them.
    """
    manifest = lock.manifest
    references = {
        label: step.pixel_sha256
        for label, step in lock.steps.items()
        if label.startswith("reference ") and label.endswith(": pixels") and isinstance(step, ImageInfo)
    }
    table = lock.inputs.tables.get(manifest.references or "")
    yield "references screened", _with_digest(counted(len(references), "real field"), [references, table])
    finals = {final.image.pixel_sha256: final for final in lock.finals}
    by_topic: dict[str, dict[str, object]] = {
        "donors": {key: sorted(final.donors) for key, final in finals.items() if final.donors},
        "relaxations": {
            key: [final.relaxation.concession.limit.model_dump(mode="json"), final.relaxation.reason]
            for key, final in finals.items()
            if final.relaxation
        },
        "swaps": {key: [final.swap.out, final.swap.reason] for key, final in finals.items() if final.swap},
    }
    for topic, facts in by_topic.items():
        extent = f"for {len(facts)} of {counted(len(lock.finals), 'image')}"
        yield topic, _with_digest(extent, facts) if facts else "none"
    yield CHECKS_ALLOWED, ", ".join(manifest.allow) or "none"
    for check, allowance in manifest.allow.items():
        arms = f"arm {', arm '.join(sorted(allowance.arms))}" if allowance.arms else "every arm"
        yield f"{check} allowed", f"for {arms}: {allowance.reason}"


def _with_digest(summary: str, facts: object) -> str:
    return f"{summary} (digest {digest_json(facts)[:_DIGEST_DIGITS]})"


def _layout_findings(lock: Lock, final: Provenance) -> dict[str, str]:
    screen = final.screens.get("layout")
    unknown = "not measurable" if screen and screen.measured.details.get("places") else "not measured"
    share = screen.measured.values.get("layout_inheritance") if screen else None
    # The first release rounded a small trace down to 0%, and its builds were signed so.
    percent = round(share * 100) if lock.is_outdated and share else layout_percent(final)
    findings = {
        "declared class": final.provenance,
        "layout traced to real fields": unknown if percent is None else f"{percent}%",
    }
    if final.masks:
        findings["image and masks"] = final.checks[INHERITED_LAYOUT].outcome
    traced = screen.measured.details.get("references") if screen and share is not None else None
    if isinstance(traced, dict) and traced:
        findings["traced to"] = ", ".join(sorted(traced))
        if final.provenance == "procedural-layout":
            findings["warning"] = "Its layout is declared to be drawn, yet it traces to a real field."
    return findings


def _source_finding(source: Source) -> str:
    concern = licence_concern(source.licence)
    uses = [*(["references"] if source.references else []), *(f"arm {arm}" for arm in sorted(source.arms))]
    return "; ".join(
        [
            f"CHECK ({concern}): {source.licence}" if concern else source.licence,
            *([f"used by {', '.join(uses)}"] if uses else []),
            "credited" if source.attribution else "not credited",
        ]
    )
