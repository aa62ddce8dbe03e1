"""The findings that a signature binds.

They are few and coarse, so that an upgrade leaves signatures valid. Rewording one makes them stale.
"""

from collections.abc import Mapping

from sgh_build.gates.gate import AUTHORITY, DISEASE, LAYOUT, RIGHTS, Gate
from sgh_build.gates.licences import licence_concern
from sgh_build.manifest.model import Source
from sgh_build.records.history import head_topic
from sgh_build.records.lock import Lock
from sgh_build.records.provenance import Provenance
from sgh_build.release.contents import layout_percent
from sgh_build.values import counted


def image_findings(gate: str, final: Provenance) -> dict[str, str]:
    if gate == DISEASE:
        return {f"overlay {it.name}": it.summary for it in final.overlays} or {"overlays": "none"}
    return _layout_findings(final) if gate == LAYOUT else {}


def package_findings(gate: str, lock: Lock, gates: Mapping[str, Gate]) -> dict[str, str]:
    if gate == RIGHTS:
        sources = sorted(lock.manifest.sources.items(), key=lambda it: not licence_concern(it[1].licence))
        return {f"source {name}": _source(source) for name, source in sources}
    if gate != AUTHORITY:
        return {}
    # With the gates bound, none can be dropped or given fewer signers after the release.
    findings = {f"gate {it.name}": counted(it.signers, "signer") for it in gates.values()}
    if history := lock.history:
        chains = ((None, history.manifest), (lock.manifest.protocol, history.protocol))
        findings |= {head_topic(protocol): entries[-1].sha256 for protocol, entries in chains if entries}
    return findings


def _layout_findings(final: Provenance) -> dict[str, str]:
    share = layout_percent(final)
    findings = {
        "declared class": final.provenance,
        "layout traced to real fields": "not measured" if share is None else f"{share}%",
    }
    traced = final.screens["layout"].measured.details.get("references") if share is not None else None
    if isinstance(traced, dict) and traced:
        findings["traced to"] = ", ".join(sorted(traced))
        if final.provenance == "procedural-layout":
            findings["warning"] = "Its layout is declared to be drawn, yet it traces to a real field."
    return findings


def _source(source: Source) -> str:
    concern = licence_concern(source.licence)
    uses = [*(["references"] if source.references else []), *(f"arm {arm}" for arm in sorted(source.arms))]
    return "; ".join(
        [
            f"CHECK ({concern}): {source.licence}" if concern else source.licence,
            *([f"used by {', '.join(uses)}"] if uses else []),
            "credited" if source.attribution else "not credited",
        ]
    )
