"""Works out what a build gives away about the patients, from what the screens found."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from sgh_build.base.statistics import draws, ends
from sgh_build.base.text import counted
from sgh_build.base.values import Bootstrap
from sgh_build.pipeline.checks import Screenings
from sgh_build.pipeline.checks.control import screen_control
from sgh_build.pipeline.images import StudyImage
from sgh_build.pipeline.stages.run import BuildOutcome
from sgh_build.screens import LIKENESS, PATIENT_LIKENESS
from sgh_build.study.records.checks import COPY, INHERITED_LAYOUT, CheckName, Checks
from sgh_build.study.records.exposure import Exposure, Interval, Linkage, LinkedShare, Memorisation
from sgh_build.study.records.step_results import ScreenRecord, detail

LEAST_HELDOUT_PATIENTS = 3

Links = Mapping[str, Sequence[bool]]
"""By patient: whether each image is linked."""

_Screened = tuple[StudyImage, Checks, Screenings]

_FINALS_PLAN, _CONTROL_PLAN = Bootstrap(seed=0), Bootstrap(seed=1)


def exposure_of(outcome: BuildOutcome) -> Exposure:
    """Return a build's patient-level figures. This screens the control, if any final has a value."""
    decision = outcome.decision
    checker, rows = (
        decision.measurements.checker,
        [row for row in decision.study.references.values() if row.file],
    )
    training, heldout = ({row.group for row in rows if row.split == split} for split in ("train", "heldout"))
    finals: dict[str, _Screened] = {}
    for final in outcome.finals:
        screenings = [
            *checker.screenings(final.shipped_image(outcome.context)),
            *checker.screenings(final.source),
        ]
        finals[final.pick.id] = final.source, final.checks, screenings
    others = [
        (image, checker.checks(image), checker.screenings(image))
        for name, image in decision.image_set.candidates.items()
        if name not in finals
    ]
    return Exposure(
        training_patients=len(training),
        heldout_patients=len(heldout),
        without_patient=sum(not row.patient for row in rows),
        linkage=_linkage(outcome),
        finals=_memorisation(outcome, len(finals), list(finals.values()), training, heldout),
        pool=_memorisation(
            outcome, len(decision.pool.candidates), [*finals.values(), *others], training, heldout
        ),
    )


def _linkage(outcome: BuildOutcome) -> Linkage:
    study, image_set = outcome.decision.study, outcome.decision.image_set
    records = [final.screens[LIKENESS.name] for final in outcome.finals]
    measured = [record for record in records if not record.unmeasurable]
    if not measured:
        return Linkage(
            outcome="not measurable",
            why_not=next((each.unmeasurable for each in records), "there is no final"),
        )
    # Finals that are closest to one patient stand or fall together, so they are resampled together.
    finals = _by_patient(
        (study.references[(*record.matches, *record.nearest)[0].reference].group, record)
        for record in measured
    )
    pieces = [(step, record) for step, record in screen_control(image_set) if not record.unmeasurable]
    control = _by_patient((step.subject.group, record) for step, record in pieces)
    linkage = Linkage(
        outcome="not measurable",
        finals=linked_share(finals, _FINALS_PLAN),
        finals_without_value=len(records) - len(measured),
        patients_linked=sum(map(any, finals.values())),
        own_linked=_rounded(detail(measured[0].measured.details, "own_linked", float) or 0),
        sampled_from=detail(measured[0].measured.details, "sampled_from", int),
        is_chosen_on=PATIENT_LIKENESS in study.origins.measured,
    )
    if len(control) < LEAST_HELDOUT_PATIENTS:
        why = f"it needs the tissue of {LEAST_HELDOUT_PATIENTS} held-out patients, and has that of "
        return linkage.model_copy(update={"why_not": why + counted(len(control), "patient")})
    patients = detail(measured[0].measured.details, "patients", int) or len(finals)
    canvas, above = study.manifest.canvas, excess(finals, control)
    return linkage.model_copy(
        update={
            **_verdict(above, min(len(measured), patients), len(control)),
            "control": linked_share(control, _CONTROL_PLAN),
            "smaller_pieces": sum(step.box[2:] != (canvas.width, canvas.height) for step, _ in pieces),
            "excess": above,
        }
    )


def _verdict(found: Interval, most_linked: int, heldout: int) -> dict[str, str]:
    """Return the outcome, given how many patients the finals could be linked to and how many are held out."""
    if found.low > 0:
        return {"outcome": "above chance"}
    if could_show_excess(most_linked, heldout):
        return {"outcome": "within chance"}
    why = "no excess would show with so few finals and patients, even if every final were linked"
    return {"outcome": "not measurable", "why_not": why}


def could_show_excess(linked: int, heldout: int) -> bool:
    """Say whether links to this many patients, against none among so many held-out ones, are above chance."""
    finals = {str(number): [True] for number in range(linked)}
    return excess(finals, {str(number): [False] for number in range(heldout)}).low > 0


def _by_patient(records: Iterable[tuple[str, ScreenRecord]]) -> Links:
    links: dict[str, list[bool]] = {}
    for patient, record in records:
        links.setdefault(patient, []).append(bool(record.matches))
    return links


def linked_share(links: Links, plan: Bootstrap = _FINALS_PLAN) -> LinkedShare:
    """Return the share of images that are linked, with its interval."""
    return LinkedShare(
        images=sum(map(len, links.values())),
        linked=sum(map(sum, links.values())),
        patients=len(links),
        share=_interval(_share(links), *_resampled(links, plan)),
    )


def excess(finals: Links, control: Links) -> Interval:
    """Return by how much the finals' share exceeds the control's, with its interval."""
    (low, high), (chance_low, chance_high) = (
        _resampled(finals, _FINALS_PLAN),
        _resampled(control, _CONTROL_PLAN),
    )
    return _interval(_share(finals) - _share(control), low - chance_high, high - chance_low)


def _share(links: Links) -> float:
    return sum(map(sum, links.values())) / sum(map(len, links.values()))


def _resampled(links: Links, plan: Bootstrap) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the share in each resample of the patients: once for the lower end, and once for the upper.

    Patients who all agree would give an interval of no width. So one more patient of the mean size is drawn
    with them, who has no link for the lower end, and only links for the upper. Clopper and Pearson's
    interval does the same for single images.
    """
    # By their counts and not their names, so that renaming patients changes no figure.
    counts = np.array(sorted((sum(own), len(own)) for own in links.values()))
    # All is multiplied by the number of patients, so that the mean size is a whole number.
    linked, sizes = np.vstack([counts * len(counts), [0, counts[:, 1].sum()]]).T
    lows, highs = [], []
    for drawn in draws(len(sizes), plan):
        found, total = linked[drawn].sum(axis=1), sizes[drawn].sum(axis=1)
        lows.append(found / total)
        highs.append((found + sizes[-1] * (drawn == len(counts)).sum(axis=1)) / total)
    return np.concatenate(lows), np.concatenate(highs)


def _interval(value: float, lows: NDArray[np.float64], highs: NDArray[np.float64]) -> Interval:
    first, last = ends(len(lows), _FINALS_PLAN)
    return Interval(
        value=_rounded(value), low=_rounded(np.sort(lows)[first]), high=_rounded(np.sort(highs)[last])
    )


def _rounded(share: float) -> Decimal:
    """To six places, so that one image in a large set is still more than none."""
    return Decimal(f"{share:z.6f}")


def _memorisation(
    outcome: BuildOutcome, images: int, screened: Sequence[_Screened], training: set[str], heldout: set[str]
) -> Memorisation:
    def having(check: CheckName, *outcomes: str) -> set[str]:
        return {
            image.id for image, checks, _ in screened if check in checks and checks[check].outcome in outcomes
        }

    kinds: tuple[CheckName, ...] = (COPY, INHERITED_LAYOUT)
    copies, redrawings = (having(check, "failed", "allowed") for check in kinds)
    for_copies, for_redrawings = (having(check, "passed", "failed", "allowed") for check in kinds)
    rows, known = outcome.decision.study.references, outcome.context.known_copies.references
    sources = {known.get(image.pixel_sha256) for image, _, _ in screened} | {
        match.reference
        for _, _, screenings in screened
        for part, record in screenings
        for match in record.matches
        if part.check in kinds and match.fails
    }
    patients = {row.group for name, row in rows.items() if name in sources}
    searched = len(for_copies | for_redrawings)
    return Memorisation(
        images=images,
        screened=searched,
        searched_for_copies=len(for_copies),
        searched_for_redrawings=len(for_redrawings),
        copies=len(copies),
        redrawings=len(redrawings - copies),
        image_rate=_rounded(len(copies | redrawings) / searched) if searched else None,
        patients=len(patients & training),
        patient_rate=_rounded(len(patients & training) / len(training)) if searched and training else None,
        heldout_patients=len(patients & heldout),
    )
