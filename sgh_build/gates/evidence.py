"""The evidence that a signer is shown, and the part of it that their signature binds."""

import re
from collections.abc import Iterator, Mapping

from sgh_build.base.files.checksums import digest_json
from sgh_build.base.text import counted, percent, show, slots
from sgh_build.gates.definition import AUTHORITY, DISEASE, LAYOUT, RIGHTS, Gate
from sgh_build.screens import PLAUSIBILITY
from sgh_build.study.manifest import Manifest, Source
from sgh_build.study.records.checks import LOOKED_FOR, CheckName, CheckResult
from sgh_build.study.records.history import History, head_topic
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.step_results import ImageInfo, ScreenRecord
from sgh_build.study.rule.bounds import Limit
from sgh_build.study.shipping import layout_percent

_VALUES_SHOWN = 8
"""Of dozens. A provenance lists those that the rule uses first."""
_SIDES = {"min": "at least", "max": "at most", "above": "above", "below": "below"}


def image_evidence(final: Provenance) -> Iterator[str]:
    yield f"Candidate {final.id}, of arm {final.arm}."
    if measured := _values(final, "measured"):
        more = len(measured) - _VALUES_SHOWN
        rest = f", and {more} more in its provenance" if more > 0 else ""
        yield f"Measured: {', '.join(measured[:_VALUES_SHOWN])}{rest}."
    for name, screen in final.screens.items():
        if name != PLAUSIBILITY.name:  # It searches nothing, and the cautions tell of all but its pass.
            yield f"Screen {name}: {screen_summary(screen)}"
    yield from image_cautions(final)


def screen_summary(screen: ScreenRecord) -> str:
    if screen.failure:
        return f"It fails, since {screen.failure}."
    if not screen.matches and all(value is None for value in screen.measured.values.values()):
        return f"Not measurable, since {screen.unmeasurable}."
    return (
        f"{counted(len(screen.matches), 'match', 'matches')} among "
        f"{counted(screen.references, 'real field')}, in a search of "
        f"{percent(screen.screened_share)} of the image."
    )


def image_cautions(final: Provenance) -> Iterator[str]:
    """The evidence that no signer should miss."""
    yield from (_check_caution(*check, "this image") for check in _not_passed(final))
    yield from _assumed_scale(final)
    if declared := _values(final, "declared"):
        yield f"Only declared, not measured: {', '.join(declared)}."
    if final.relaxation:
        made = final.relaxation.concession
        yield (
            f"It fails the author's own rule: {made.limit.metric} is {show(made.value)}, and should be "
            f"{bound_in_words(made.limit)}. It was let in because: {final.relaxation.reason}"
        )
    if final.swap:
        yield f"It replaces an earlier image, {final.swap.out}, because: {final.swap.reason}"


def _not_passed(final: Provenance) -> Iterator[tuple[CheckName, CheckResult]]:
    return ((name, result) for name, result in final.checks.items() if result.outcome != "passed")


def _check_caution(check: CheckName, result: CheckResult, images: str) -> str:
    if result.outcome == "not measurable":
        return f"Not measurable: nothing rules out {LOOKED_FOR[check]} in {images}, since {result.evidence}."
    failure = f"An automatic check fails {images}, since {result.evidence}."
    return f"{failure} The author allows that, because: {result.reason}" if result.reason else failure


def _assumed_scale(final: Provenance) -> Iterator[str]:
    if final.assumed_scales:
        yield (
            f"The scale of {counted(final.assumed_scales, 'real field')} is not on record. It was assumed to "
            f"be {final.image.um_per_px:g} µm/px, so sizes in them may mislead."
        )


def bound_in_words(limit: Limit) -> str:
    return f"{_SIDES[limit.bound]} {show(limit.value)}"


def package_evidence(lock: Lock) -> Iterator[str]:
    finals = lock.finals
    alike: dict[tuple[CheckName, CheckResult], list[int]] = {}
    for final in finals:
        for check in _not_passed(final):
            alike.setdefault(check, []).append(final.slot)
    yield from (_check_caution(*check, slots(numbers)) for check, numbers in alike.items())
    yield from _assumed_scale(finals[0]) if finals else ()
    declared = sorted(
        {name for it in finals for name, value in it.values.items() if value.origin == "declared"}
    )
    if declared:
        yield f"Only declared, not measured: {', '.join(declared)}."
    for final in finals:
        if final.relaxation:
            yield f"Slot {final.slot} rests on a relaxation: {final.relaxation.reason}"
        if final.swap:
            yield f"Slot {final.slot} was swapped: {final.swap.reason}"
    yield from _history_evidence(lock.history) if lock.history else ()
    screened = min((screen.references for it in finals for screen in it.screens.values()), default=0)
    yield f"Every image was screened against at least {counted(screened, 'reference')}."


def _values(final: Provenance, origin: str) -> list[str]:
    own = {name: it.value for name, it in final.values.items() if it.origin == origin}
    return [f"{name} {show(value)}" for name, value in own.items() if value is not None]


def _history_evidence(history: History) -> Iterator[str]:
    for owner, entries in (("rule", history.manifest), ("protocol", history.protocol)):
        yield from (f"The frozen {owner} was amended: {it.reason}" for it in entries if it.action == "amend")
    results = [it for it in history.protocol if it.action == "result"]
    yield from (f"Protocol, {line}." for it in results[-1:] for line in it.lines)


_NON_COMMERCIAL = re.compile(r"\b(nc|non-?commercial|research|academic)\b")
_COMMON_AND_OPEN = re.compile(
    r"(mit|isc|0bsd|unlicense|public-domain|bsd-[23]-clause|apache(-license)?|cc0|cc-by(-sa)?|odc-by|pddl|odbl"
    r"|cdla-permissive)(-\d\.\d)?"
)


def licence_concern(licence: str) -> str | None:
    """Why a licence is put in front of the rights signer. None for a common one that allows commercial use.

    This reads the licence's name, never its text, so every name that it does not know is a concern.
    """
    name = re.sub(r"[\s_]+", "-", licence.strip().lower())
    if _NON_COMMERCIAL.search(name):
        return "non-commercial"
    return None if _COMMON_AND_OPEN.fullmatch(name) else "unknown terms"


def without_source(manifest: Manifest) -> list[str]:
    """A sentence for the references and for each arm that no entry of `sources` accounts for."""
    sources = manifest.sources.values()
    covered = {arm for source in sources for arm in source.arms}
    lacking = []
    if manifest.references and not any(source.references for source in sources):
        lacking.append("The references have no source. Add one under 'sources', with 'references: true'.")
    if arms := [arm for arm in manifest.arms if arm not in covered]:
        lacking.append(f"These arms have no source: {', '.join(arms)}. List each in the 'arms' of a source.")
    return lacking


# JOINED: The findings that a signature binds.
#
# They are few and coarse, so that an upgrade leaves signatures valid. Rewording one makes them stale.

_GATE, _CHECKS_ALLOWED = "gate ", "checks allowed"
_DIGEST_DIGITS = 32


def is_public(topic: str) -> bool:
    """Whether a statement shows this finding to outsiders. All others go into its annex."""
    return topic.startswith(_GATE) or topic == _CHECKS_ALLOWED


def image_findings(gate: str, lock: Lock, final: Provenance) -> dict[str, str]:
    if gate == DISEASE:
        return {f"overlay {overlay.name}": overlay.summary for overlay in final.overlays} or {
            "overlays": "none"
        }
    return _layout_findings(lock, final) if gate == LAYOUT else {}


def package_findings(gate: str, lock: Lock, gates: Mapping[str, Gate]) -> dict[str, str]:
    if gate == RIGHTS:
        sources = sorted(
            lock.manifest.sources.items(), key=lambda entry: not licence_concern(entry[1].licence)
        )
        return {f"source {name}": _source(source) for name, source in sources}
    if gate != AUTHORITY:
        return {}
    # With the gates bound, none can be dropped or given fewer signers after the release.
    findings = {_GATE + each.name: signers_needed(each) for each in gates.values()}
    if not lock.is_outdated:
        findings |= dict(_basis(lock))
    if history := lock.history:
        chains = ((None, history.manifest), (lock.manifest.protocol, history.protocol))
        findings |= {head_topic(protocol): entries[-1].sha256 for protocol, entries in chains if entries}
    return findings


def signers_needed(gate: Gate) -> str:
    others = (
        f", who did not approve {' or '.join(sorted(gate.different_from))}" if gate.different_from else ""
    )
    return counted(gate.signers, "signer") + others


def _basis(lock: Lock) -> Iterator[tuple[str, str]]:
    """What the images were screened against and chosen under. No shipped file need show a change in it."""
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
    yield _CHECKS_ALLOWED, ", ".join(manifest.allow) or "none"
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
    traced = screen.measured.details.get("references") if screen and share is not None else None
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
