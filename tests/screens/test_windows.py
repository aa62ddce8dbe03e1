import json
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.real import index, pixels
from sgh_build.parts.interfaces import Missing
from sgh_build.screens import WINDOWS
from sgh_build.screens.windows.loops import sweep
from tests.screens.copies import (
    among_themselves,
    cut,
    noise,
    pasted,
    references_of,
    run,
    subjects_of,
    tissue,
    to_rgb,
)
from tests.screens.plain_windows import best_scores, grey


def assert_agrees_with_plain_search(subject, reference, size=64, stride=256, threshold=0.92):
    [result] = run(WINDOWS, [subject], {"field": reference}, size=size, stride=stride, threshold=threshold)
    plain = best_scores(subject, reference, size, stride)
    hits = {place: score for place, score in plain.items() if score >= threshold}
    assert {m.candidate_box[:2]: m.score for m in result.matches} == pytest.approx(hits, abs=1e-7)
    for match in (*result.matches, *result.nearest):
        window, place = grey(cut(subject, match.candidate_box)), grey(cut(reference, match.reference_box))
        direct = np.corrcoef(window.ravel(), place.ravel())[0, 1] if place.std() else 0
        assert match.score == pytest.approx(direct, abs=1e-7)
    if plain:
        assert -1 <= result.values["ncc_max"] <= min(max(plain.values()) + 1e-7, 1)
    return result


def texture(kind, rng, height, width):
    """Each kind leans on another part of the bound."""
    y, x = np.mgrid[:height, :width]
    match kind:
        case "smooth" | "grainy" | "white":
            return 128 + 30 * noise(rng, height, width, {"smooth": 8, "grainy": 1.5, "white": 0.3}[kind])
        case "glass":
            return 240 + 2.5 * noise(rng, height, width, 0.6)
        case "specks":
            return np.where(noise(rng, height, width, 2) > 2.6, 40, 250)
        case "stripes":
            return 128 + 90 * np.sin(x * rng.uniform(0.05, 3) + y * rng.uniform(0, 0.3))


def with_rim(window, rng):
    """Fade a window but for a strip along one side, which then lies outside some of its crops."""
    faded = window.mean() + (window - window.mean()) * rng.choice([0, 0.05, 0.2])
    faded[: rng.integers(1, 5), : rng.integers(3, len(window))] += rng.choice([-90, 90])
    return np.clip(np.rot90(faded, rng.integers(4)), 0, 255)


def at_correlation(window, wanted, disturbance):
    centred = window - window.mean()
    disturbance = disturbance - disturbance.mean()
    disturbance -= centred * (centred * disturbance).sum() / max((centred**2).sum(), 1e-9)
    gain = np.linalg.norm(centred) / max(np.linalg.norm(disturbance), 1e-9) * np.sqrt(1 / wanted**2 - 1)
    return 128 + 0.5 * (centred + gain * disturbance)


KINDS = st.sampled_from(["smooth", "grainy", "white", "glass", "specks", "stripes"])


@st.composite
def near_misses(draw):
    """A window, a reference that holds a place just over the threshold, and that threshold."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(st.sampled_from([64, 64, 64, 8, 17, 31, 38, 50, 97]))
    threshold = draw(st.sampled_from([0.92, 0.92, 0.5, 0.8, 0.99]))
    window = texture(draw(KINDS), rng, size, size)
    window = with_rim(window, rng) if draw(st.booleans()) else window
    reference = texture(draw(KINDS), rng, *(size + rng.integers(0, 70, 2))).astype(float)
    x, y = (rng.choice([0, rng.integers(n - size + 1), n - size]) for n in reference.shape[::-1])
    twin = at_correlation(window, threshold + rng.uniform(0, 0.004), texture(draw(KINDS), rng, size, size))
    return to_rgb(window), to_rgb(pasted(reference, twin, x, y)), threshold


@settings(max_examples=200)
@given(near_misses())
def test_a_place_just_at_the_threshold_is_found_as_by_the_plain_search(case):
    window, reference, threshold = case
    assert_agrees_with_plain_search(window, reference, len(window), threshold=threshold)


@settings(max_examples=400)
@given(near_misses())
def test_the_bound_alone_lets_every_hit_through(case):
    """The likeliest place is always scored, which would hide a bound that is too tight. Here it is not."""
    window, reference, threshold = case

    def without_the_likeliest(windows, groups, tile, best, highest, *rest):
        sweep(windows, groups, tile, best, np.full_like(highest, 2**30), *rest)

    with mock.patch("sgh_build.screens.windows.sweep", without_the_likeliest):
        [result] = run(WINDOWS, [window], {"field": reference}, size=len(window), threshold=threshold)
    hits = [
        score for score in best_scores(window, reference, len(window), 256).values() if score >= threshold
    ]
    assert [match.score for match in result.matches] == pytest.approx(hits, abs=1e-7)


@pytest.mark.parametrize("offset", range(500, 512))
def test_no_place_falls_between_two_tiles(offset):
    subject, reference = tissue(1, 64, 64), tissue(2, 575, 575)
    [result] = run(WINDOWS, [subject], {"field": pasted(reference, subject, offset, 1011 - offset)})
    assert [(m.score, m.reference_box) for m in result.matches] == [(1, (offset, 1011 - offset, 64, 64))]


def test_the_largest_window_does_not_overflow():
    bright = to_rgb(np.where(noise(np.random.default_rng(0), 270, 270, 2) > 2, 200, 255))
    result = assert_agrees_with_plain_search(bright[7:, 9:], bright, size=256)
    assert result.values["ncc_max"] == 1


def test_real_fields_give_the_hits_of_the_plain_search(real):
    first, second = (pixels(index("ocelot")[n]["path"]) for n in (3, 60))
    result = assert_agrees_with_plain_search(first, second[:600, :600], stride=128, threshold=0.7)
    assert len(result.matches) >= 3
    assert not any(match.copy for match in result.matches)


def test_results_do_not_depend_on_batches_or_groups():
    fields = {f"field {n}": tissue(n, 200, 300) for n in range(5)}
    subjects = [pasted(tissue(10 + n, 200, 200), fields["field 3"][:90, :90], 0, 0) for n in range(2)]
    subjects += [to_rgb(texture(kind, np.random.default_rng(0), 150, 150)) for kind in ("specks", "smooth")]
    screen = WINDOWS.create(WINDOWS.parameters(stride=40, threshold=0.8), 0.25)
    references = references_of(screen, {**fields, "crumb": tissue(9, 30, 30)})
    together = screen.search(subjects_of(subjects), references, {})
    for subject, expected in zip(subjects_of(subjects), together, strict=True):
        groups = references[5:], references[2:5][::-1], references[:2]
        assert screen.merge([screen.search([subject], group, {})[0] for group in groups]) == expected


@pytest.mark.parametrize("side", [64, 190])
def test_a_recoloured_patch_over_a_window_is_a_copy_that_fails(side):
    field = tissue(1)
    patch = (field[33 : 33 + side, 71 : 71 + side] * (0.8, 0.7, 0.9) + 20).astype(np.uint8)
    [result] = run(WINDOWS, [pasted(tissue(2, 512, 512), patch, 256, 256)], {"field": field})
    [match] = result.matches
    assert (match.copy, match.fails, match.reference_box) == (True, True, (71, 33, 64, 64))


def test_a_lone_edge_is_a_hit_but_no_copy():
    edge = np.where(np.arange(160) < 32, 60, 200)
    subject, field = (to_rgb(edge + 3 * noise(np.random.default_rng(n), 160, 160, 1)) for n in range(2))
    [result] = run(WINDOWS, [subject], {"field": field})
    assert [(m.score > 0.99, m.copy, m.fails) for m in result.matches] == [(True, False, False)]


def test_flat_windows_are_reported_and_never_matched():
    glass = to_rgb(240 + noise(np.random.default_rng(0), 384, 384, 0.5))
    partly = pasted(glass, tissue(1, 100, 100), 0, 0)
    flat, mixed = run(WINDOWS, [glass, partly], {"glass": glass})
    assert isinstance(flat.values["ncc_max"], Missing)
    assert (flat.matches, flat.screened_share) == ((), 0)
    assert flat.details == {"windows": 4, "flat_windows": 4, "not_searched": []}
    assert (mixed.matches, mixed.screened_share) == ((), pytest.approx(64**2 / 384**2, abs=1e-4))
    json.dumps([mixed.values, mixed.details, mixed.screened_share, [vars(m) for m in mixed.nearest]])


@pytest.mark.parametrize("specks", [1, 40])
def test_scores_on_a_nearly_blank_reference_are_the_direct_ones(specks):
    rng = np.random.default_rng(specks)
    blank, subject = np.full((150, 150), 255.0), np.full((64, 64), 255.0)
    blank[rng.integers(40, 110, specks), rng.integers(40, 110, specks)] = 254
    subject[30, 30] = 0
    result = assert_agrees_with_plain_search(to_rgb(subject), to_rgb(blank))
    assert (result.values["ncc_max"] > 0.999) == (specks == 1)


def test_a_constant_place_scores_nothing():
    field = pasted(np.full((64, 300, 3), 255, np.uint8), np.zeros((64, 1, 3), np.uint8), 299, 0)
    subject = pasted(np.zeros((64, 64, 3), np.uint8), np.full((64, 1, 3), 255, np.uint8), 63, 0)
    assert assert_agrees_with_plain_search(subject, field).values["ncc_max"] <= 0


def test_an_image_is_no_match_of_itself():
    results = among_themselves(WINDOWS, {"one": tissue(1), "twin": tissue(1), "other": tissue(2)})
    assert [{match.reference for match in result.matches} for result in results] == [{"twin"}, {"one"}, set()]


def test_what_cannot_be_searched_gives_no_value_and_says_why():
    useless = {"crumb": tissue(3, 500, 63), "blank": np.full((99, 99, 3), 255, np.uint8)}
    small, large = run(WINDOWS, [tissue(1, 63, 500), tissue(2)], useless)
    assert small.values["ncc_max"] == Missing("the image is smaller than a window")
    assert large.values["ncc_max"] == Missing("every reference is blank or smaller than a window")
    assert large.details["not_searched"] == ["blank", "crumb"]
    assert large.screened_share == 0


@pytest.mark.parametrize("first", [0, 5, 12])
def test_only_the_first_few_unsearched_references_are_named_however_they_are_shared_out(first):
    screen = WINDOWS.create(WINDOWS.parameters(), 0.25)
    crumb, subjects = tissue(9, 30, 30), subjects_of([tissue(1, 64, 64)])
    references = references_of(screen, {f"crumb {n:02}": crumb for n in reversed(range(20))})
    merged = screen.merge(
        [screen.search(subjects, share, {})[0] for share in (references[:first], references[first:])]
    )
    assert merged.details["not_searched"] == [f"crumb {n:02}" for n in range(8)]
    assert merged.details["more_not_searched"] == 12
