"""The evidence that a signer is shown, as sentences. A signature binds none of it: see `findings`."""

import re
from collections.abc import Iterator

from sgh_build.base.text import counted, first_and_rest, listed, percent, show, slots
from sgh_build.gates.definition import Gate
from sgh_build.instruments import LABEL
from sgh_build.screens import LIKENESS, PATIENT_LIKENESS, PLAUSIBILITY, REGIONS
from sgh_build.study.catalog import ALWAYS_SCREENED
from sgh_build.study.manifest import Manifest
from sgh_build.study.records.checks import NOT_RULED_OUT, CheckName, CheckResult
from sgh_build.study.records.history import History
from sgh_build.study.records.lock import Lock
from sgh_build.study.records.provenance import Provenance
from sgh_build.study.records.realism import LabelAccuracy
from sgh_build.study.records.step_results import ScreenRecord, detail
from sgh_build.study.rule.bounds import Limit
from sgh_build.study.shipping.texts import exact_percent

_VALUES_SHOWN = 8  # A provenance has dozens, and lists first those that the rule uses.
_SIDES = {"min": "at least", "max": "at most", "above": "above", "below": "below"}
_OVERRIDES = {
    "relaxation": ("rests on a relaxation", "rest on a relaxation"),
    "swap": ("was swapped", "were swapped"),
}
"""What is said of one slot, and of several."""

_NON_COMMERCIAL = re.compile(r"\b(nc|non-?commercial|research|academic)\b")
_COMMON_AND_OPEN = re.compile(
    r"(mit|isc|0bsd|unlicense|public-domain|bsd-[23]-clause|apache(-license)?|cc0|cc-by(-sa)?|odc-by|pddl|odbl"
    r"|cdla-permissive)(-\d\.\d)?"
)


def image_evidence(final: Provenance) -> Iterator[str]:
    """Yield the sentences about one final that all of its gates share."""
    yield f"Candidate {final.id}, of arm {final.arm}."
    if measured := _shown_values(final, "measured"):
        shown, rest = first_and_rest(measured, _VALUES_SHOWN)
        yield f"Measured: {', '.join(shown)}" + (f" {rest} in its provenance." if rest else ".")
    for name, screen in final.screens.items():
        if name != PLAUSIBILITY.name:  # It searches nothing, and the cautions cover its failure.
            yield f"Screen {name}: {screen_summary(screen)}"
    yield from _screens_not_run(final)
    yield from image_cautions(final)


def _screens_not_run(final: Provenance) -> Iterator[str]:
    for part in ALWAYS_SCREENED:
        if part.most_pairs and part.name not in final.screens:
            yield part.too_many_pairs()


def image_cautions(final: Provenance) -> Iterator[str]:
    """Yield the evidence that no signer should miss, such as failed checks, relaxations and swaps."""
    yield from (_check_caution(*check, "this image") for check in _not_passed(final))
    yield from _assumed_scale(final)
    if final.masks:
        yield f"Your answer also covers the masks that ship with it: {listed(final.masks)}."
    if other := next_category(final):
        yield f"Check its label: by its features it is more like real {other} than {final.category}."
    if declared := _shown_values(final, "declared"):
        yield f"Only declared, not measured: {', '.join(declared)}."
    if final.relaxation:
        concession = final.relaxation.concession
        yield (
            f"It fails the author's own rule: {concession.limit.metric} is {show(concession.value)}, and "
            f"should be {bound_in_words(concession.limit)}. It was let in because: {final.relaxation.reason}"
        )
    if final.swap:
        yield f"It replaces an earlier image, {final.swap.out}, because: {final.swap.reason}"


def label_evidence(final: Provenance) -> Iterator[str]:
    """Yield what `label_margin` says of a final and how far to trust it, for the signer of its label."""
    margin, accuracy = final.values.get("label_margin"), label_accuracy(final)
    if margin and margin.missing:
        yield f"Whether it looks like its category is not measurable, since {margin.missing}."
    elif margin and margin.origin == "measured" and accuracy:
        yield (
            f"Its label_margin is {show(margin.value)}: below 0, it looks more like another category than "
            "like its own. That is no diagnosis."
        )
        yield (
            f"Of held-out real fields, that measure recognises {accuracy.heldout_recognised:,} of "
            f"{accuracy.heldout_fields:,} in this category, and flags {accuracy.other_heldout_flagged:,} of "
            f"{accuracy.other_heldout_fields:,} from the others when they are given this label."
            if accuracy.heldout_fields or accuracy.other_heldout_fields
            else "There is no held-out real field to show how far to trust that measure."
        )


def label_accuracy(final: Provenance) -> LabelAccuracy | None:
    """Return how a final's `label_margin` does on held-out references, or None if it has no such value."""
    return detail(final.details.get(LABEL.name, {}), "accuracy", LabelAccuracy)


def next_category(final: Provenance) -> str | None:
    """Return the category that a final looks more like than its own, if there is one."""
    margin = final.values.get("label_margin")
    is_flagged = margin and margin.origin == "measured" and margin.value is not None and margin.value < 0
    return detail(final.details.get(LABEL.name, {}), "next_category", str) if is_flagged else None


def package_evidence(lock: Lock) -> Iterator[str]:
    """Yield the sentences about the whole build that a package's signers are shown."""
    finals = lock.finals
    slots_by_check: dict[tuple[CheckName, CheckResult], list[int]] = {}
    for final in finals:
        for check in _not_passed(final):
            slots_by_check.setdefault(check, []).append(final.slot)
    yield from (_check_caution(*check, slots(numbers)) for check, numbers in slots_by_check.items())
    yield from _assumed_scale(finals[0]) if finals else ()
    declared = sorted(
        {name for final in finals for name, value in final.values.items() if value.origin == "declared"}
    )
    if declared:
        yield f"Only declared, not measured: {', '.join(declared)}."
    slots_by_reason: dict[tuple[str, str], list[int]] = {}
    for final in finals:
        if final.relaxation:
            slots_by_reason.setdefault(("relaxation", final.relaxation.reason), []).append(final.slot)
        if final.swap:
            slots_by_reason.setdefault(("swap", final.swap.reason), []).append(final.slot)
    for (kind, reason), numbers in slots_by_reason.items():
        yield f"{slots(numbers).capitalize()} {_OVERRIDES[kind][len(numbers) > 1]}: {reason}"
    yield from _history_evidence(lock.history) if lock.history else ()
    if lock.exposure:
        yield from lock.exposure.sentences()
        yield from lock.exposure.caveats()
    searches = [screen for final in finals for name, screen in final.screens.items() if name != LIKENESS.name]
    screened = min((screen.references for screen in searches), default=0)
    yield f"Every image was screened against at least {counted(screened, 'reference')}."
    copy_searches = [final.screens[REGIONS.name] for final in finals if REGIONS.name in final.screens]
    if unsearched := max((each.references - each.searched_references for each in copy_searches), default=0):
        yield f"Too small or too flat to be searched for copies: {counted(unsearched, 'reference')}."
    yield from _screens_not_run(finals[0]) if finals else ()


def screen_summary(screen: ScreenRecord) -> str:
    """Say in one sentence what a screen found in an image, and how much it searched."""
    if screen.failure:
        return f"It fails, since {screen.failure}."
    if not screen.matches and all(value is None for value in screen.measured.values.values()):
        return f"Not measurable, since {screen.unmeasurable}."
    if PATIENT_LIKENESS in screen.measured.values:
        if not screen.matches:
            return "It is linked to no training patient."
        return (
            "It is linked to one training patient, whose slides it resembles more than other patients' "
            f"tissue does. The closest field is {screen.matches[0].reference}. That shows no copying."
        )
    return (
        f"{counted(len(screen.matches), 'match', 'matches')} among "
        f"{counted(screen.searched_references, 'real field')}, in a search of "
        f"{percent(screen.screened_share)} of the image."
    )


def bound_in_words(limit: Limit) -> str:
    return f"{_SIDES[limit.bound]} {show(limit.value)}"


def signers_needed(gate: Gate) -> str:
    """Say how many people must approve a gate. `package-authority` signs these exact words."""
    others = (
        f", who did not approve {' or '.join(sorted(gate.different_from))}" if gate.different_from else ""
    )
    sample = ""
    if gate.sample and gate.faulty_at_most:
        share = exact_percent(gate.faulty_at_most)
        sample = f", on a sample of {gate.sample:,} or more that shows at most {share} faulty"
    return counted(gate.signers, "signer") + others + sample


def licence_concern(licence: str) -> str | None:
    """Return why the rights signer should check a licence, or None for a common, open one.

    Only the licence's name is read, never its text, so every unknown name is a concern.
    """
    name = re.sub(r"[\s_]+", "-", licence.strip().lower())
    if _NON_COMMERCIAL.search(name):
        return "non-commercial"
    return None if _COMMON_AND_OPEN.fullmatch(name) else "unknown terms"


def without_source(manifest: Manifest) -> list[str]:
    """Return a sentence for the references, and one for the arms, if `sources` does not cover them."""
    sources = manifest.sources.values()
    covered = {arm for source in sources for arm in source.arms}
    problems = []
    if manifest.references and not any(source.references for source in sources):
        problems.append("The references have no source. Add one under 'sources', with 'references: true'.")
    if arms := [arm for arm in manifest.arms if arm not in covered]:
        problems.append(f"These arms have no source: {', '.join(arms)}. List each in the 'arms' of a source.")
    return problems


def _not_passed(final: Provenance) -> Iterator[tuple[CheckName, CheckResult]]:
    return ((name, result) for name, result in final.checks.items() if result.outcome != "passed")


def _check_caution(check: CheckName, result: CheckResult, images: str) -> str:
    if result.outcome == "not measurable":
        return (
            f"Not measurable: nothing rules out {NOT_RULED_OUT[check]} in {images}, since {result.evidence}."
        )
    failure = f"An automatic check fails {images}, since {result.evidence}."
    return f"{failure} The author allows that, because: {result.reason}" if result.reason else failure


def _assumed_scale(final: Provenance) -> Iterator[str]:
    if final.assumed_scales:
        yield (
            f"The scale of {counted(final.assumed_scales, 'real field')} is not on record. It was assumed to "
            f"be {final.image.um_per_px:g} µm/px, so sizes in them may mislead."
        )


def _shown_values(final: Provenance, origin: str) -> list[str]:
    own = {name: metric.value for name, metric in final.values.items() if metric.origin == origin}
    return [f"{name} {show(value)}" for name, value in own.items() if value is not None]


def _history_evidence(history: History) -> Iterator[str]:
    for owner, entries in (("rule", history.manifest), ("protocol", history.protocol)):
        yield from (
            f"The frozen {owner} was amended: {entry.reason}" for entry in entries if entry.action == "amend"
        )
    results = [entry for entry in history.protocol if entry.action == "result"]
    yield from (f"Protocol, {line}." for entry in results[-1:] for line in entry.lines)
