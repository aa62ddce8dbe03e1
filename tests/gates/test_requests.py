"""What each signature binds, and what it leaves free."""

from decimal import Decimal

import pytest

from sgh_build.base.errors import BadInput
from sgh_build.base.files.checksums import digest_json
from sgh_build.gates import requests_of
from sgh_build.gates.definition import BUILT_IN_GATES, gates_of
from sgh_build.gates.evidence import licence_concern, without_source
from sgh_build.study.records.provenance import MetricReading
from sgh_build.study.rule import Swap
from tests.gates.locks import CANVAS, final, lock_of, manifest_of

CLINICAL, DISEASE, SCALE, LAYOUT, RIGHTS, AUTHORITY = BUILT_IN_GATES


def request(lock, gate):
    return next(request for request in requests_of(lock) if request.gate.name == gate)


def changed(before, after):
    kept = {request.claim.digest for request in requests_of(before)}
    return {request.gate.name for request in requests_of(after) if request.claim.digest not in kept}


def test_each_image_has_four_questions_and_the_package_two():
    asked = [(request.gate.name, request.slot) for request in requests_of(lock_of(final(1), final(2)))]
    assert asked == [
        *((gate, slot) for gate in BUILT_IN_GATES[:4] for slot in (1, 2)),
        (RIGHTS, None),
        (AUTHORITY, None),
    ]


@pytest.mark.parametrize(
    ("after", "gates"),
    [
        (lock_of(final(7, "candidate-1", arm="other", notes="new")), set()),
        (lock_of(final(1, layout="0.004")), {LAYOUT, RIGHTS, AUTHORITY}),
        (lock_of(final(1, "other pixels")), set(BUILT_IN_GATES)),
        (lock_of(final(1, label="Other")), set(BUILT_IN_GATES)),
        (lock_of(name="other"), set(BUILT_IN_GATES)),
        (lock_of(canvas=CANVAS | {"um_per_px": 0.25}), set(BUILT_IN_GATES)),
        (lock_of(final(1, drawn="3 rods")), {DISEASE, RIGHTS, AUTHORITY}),
        (lock_of(final(1, layout="0.31")), {LAYOUT, RIGHTS, AUTHORITY}),
        (lock_of(final(1, provenance="mosaic")), {LAYOUT}),
        (lock_of(package={"names": "{n}.png"}), {RIGHTS, AUTHORITY}),
        (lock_of(sources={"scans": {"licence": "unknown"}}), {RIGHTS}),
        (lock_of(gates={CLINICAL: {"signers": 2}}), {AUTHORITY}),
        (lock_of(gates={RIGHTS: {"different_from": [CLINICAL]}}), {AUTHORITY}),
        (lock_of(final(1, donors=["a.png"])), {AUTHORITY}),
        (lock_of(allow={"twins": {"reason": "Serial sections."}}), {AUTHORITY}),
    ],
)
def test_a_change_reopens_only_the_gates_that_bind_it(after, gates):
    assert changed(lock_of(), after) == gates


def test_a_layout_share_is_bound_in_whole_percent():
    assert LAYOUT not in changed(*(lock_of(final(1, layout=share)) for share in ("0.31", "0.314")))


def test_another_encoding_leaves_the_image_signatures_valid():
    image = final(1).image.model_copy(update={"file_sha256": "0" * 64})
    assert changed(lock_of(), lock_of(final(1, image=image))) == {RIGHTS, AUTHORITY}


def test_a_drawn_layout_that_traces_to_a_real_field_is_pointed_out():
    traced = final(1, layout="0.374", traced=["b.png", "a.png"])
    findings = request(lock_of(traced), LAYOUT).claim.asked.findings
    assert findings["layout traced to real fields"] == "37%"
    assert findings["traced to"] == "a.png, b.png"
    assert "declared to be drawn" in findings["warning"]
    admitted = traced.model_copy(update={"provenance": "single-donor"})
    assert "warning" not in request(lock_of(admitted), LAYOUT).claim.asked.findings


def test_a_small_trace_is_not_signed_as_none_unless_the_first_release_built_it():
    lock = lock_of(final(1, layout="0.004", traced=["a.png"]))
    older = lock.model_copy(update={"format": "sgh-build/lock/1"})
    shares = [
        request(each, LAYOUT).claim.asked.findings["layout traced to real fields"] for each in (lock, older)
    ]
    assert shares == ["1%", "0%"]


def test_a_search_that_could_not_have_found_a_layout_is_not_shown_as_none():
    searched = final(1, layout=None)
    searched.screens["layout"].measured.details["places"] = 900
    findings = request(lock_of(searched), LAYOUT).claim.asked.findings
    assert findings["layout traced to real fields"] == "not measurable"


def test_an_unmeasured_layout_is_not_shown_as_none():
    findings = request(lock_of(final(1, layout=None)), LAYOUT).claim.asked.findings
    assert findings["layout traced to real fields"] == "not measured"


def test_the_signer_is_shown_what_is_only_declared_without_being_bound_to_it():
    values = {
        "detail": MetricReading(value=Decimal("4.5"), origin="measured"),
        **{f"feature_{n}": MetricReading(value=Decimal(n), origin="measured") for n in range(10)},
        "envelope_d": MetricReading(value=Decimal("3.01"), origin="declared"),
    }
    swap = Swap.model_validate({"slot": 1, "out": "old", "in": "new", "reason": "No lumen."})
    lock = lock_of(final(1, values=values, swap=swap))
    evidence = "\n".join(request(lock, CLINICAL).evidence)
    for expected in (
        "Measured: detail 4.5, feature_0 0",
        "feature_6 6 … and 3 more in its provenance.",
        "Only declared, not measured: envelope_d 3.01",
        "No lumen.",
        "4 real fields",
    ):
        assert expected in evidence
    assert "envelope_d" in "\n".join(request(lock, AUTHORITY).evidence)
    assert changed(lock_of(final(1, swap=swap)), lock) == set()


def test_doubtful_licences_come_first_for_the_rights_signer():
    sources = {"a": {"licence": "MIT"}, "b": {"licence": "CC-BY-NC-4.0"}}
    findings = request(lock_of(sources=sources), RIGHTS).claim.asked.findings
    assert list(findings) == ["source b", "source a"]
    assert findings["source b"].startswith("CHECK (non-commercial)")


@pytest.mark.parametrize(
    ("concern", "licences"),
    [
        (None, ["MIT", "Apache-2.0", "CC BY 4.0", "cc0-1.0", "BSD-3-Clause", "CC-BY-SA-4.0"]),
        ("non-commercial", ["CC-BY-NC-ND-4.0", "CC BY-NC 4.0", "Non commercial", "Research use only"]),
        ("unknown terms", ["unknown", "OpenRAIL-M", "CC-BY-ND-4.0", "MIT, with conditions", "Acme Inc"]),
    ],
)
def test_licences(concern, licences):
    assert [licence_concern(licence) for licence in licences] == [concern] * len(licences)


def test_references_and_arms_need_a_source():
    assert without_source(manifest_of()) == []
    references, arms = without_source(manifest_of(sources={}))
    assert "references" in references
    assert "tuned-v2" in arms


def test_a_gate_of_ones_own_comes_before_the_release():
    own = {"z-ethics": {"question": "Covered?", "signed_for": "package"}, "stain": {"question": "Even?"}}
    assert list(gates_of(manifest_of(gates=own))) == [
        *BUILT_IN_GATES[:4],
        "stain",
        RIGHTS,
        "z-ethics",
        AUTHORITY,
    ]


def test_every_slip_in_the_gates_is_named_at_once():
    slips = {CLINICAL: {"question": "Fine?"}, "clinical-reveiw": {"signers": 2}, "../up": {"question": "?"}}
    slips[RIGHTS] = {"different_from": [RIGHTS, "nothing"]}
    with pytest.raises(BadInput) as refusal:
        gates_of(manifest_of(gates=slips))
    assert len(refusal.value.problems) == 5
    assert "Did you mean 'clinical-review'?" in str(refusal.value)


def test_this_release_asks_what_earlier_ones_did():
    """If a question or a finding differs, signatures go stale in every project."""
    marked = final(1, drawn="3 rods", layout="0.42", traced=["a.png"])
    lock = lock_of(marked, final(2), final(3))
    # The package's texts are those of this release, so its files are left out.
    claims = digest_json([request.claim.digest for request in requests_of(lock) if request.slot])
    assert claims == "82531cff8d74687cb8d016844d5cb63017bf9140cac6d44351934ad07ba66101"
