"""The `likeness` screen, on seeded textures that each patient has stained in a way of their own."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sgh_build
from sgh_build.parts.declaration import Parameters
from sgh_build.parts.interfaces import Missing, Reference, Subject
from sgh_build.screens import LIKENESS, PATIENT_LIKENESS
from sgh_build.screens.likeness import index
from sgh_build.study import catalog
from tests.projects import run, save, texture

SCREEN = LIKENESS.create(Parameters(), 0.5)
PATIENTS = range(8)


def stained(patient, seed, width=256, height=256):
    gain = np.random.default_rng(patient).uniform(0.75, 1, 3)
    return (texture(1000 * patient + seed, width, height) * gain).astype(np.uint8)


def reference(name, pixels, patient=""):
    return Reference(name, "", partial(np.asarray, pixels), SCREEN.describe(pixels), patient=patient)


def searcher(references):
    prepared = SCREEN.prepare(references)
    return lambda *images: SCREEN.search(
        [Subject(partial(np.asarray, image)) for image in images], references, prepared
    )


@pytest.fixture(scope="module")
def references():
    return [
        reference(f"{patient}-{seed}", stained(patient, seed, 384, 256), f"p{patient}")
        for patient in PATIENTS
        for seed in range(2)
    ]


@pytest.fixture(scope="module")
def search(references):
    return searcher(references)


@settings(max_examples=12)
@given(st.sampled_from(PATIENTS), st.integers(128, 600), st.integers(128, 400))
def test_new_tissue_of_any_size_is_closest_to_its_patient(search, patient, width, height):
    [result] = search(stained(patient, 9, width, height))
    [match] = result.matches + result.nearest
    x, y, wide, high = match.candidate_box
    assert match.reference.startswith(f"{patient}-")
    assert bool(result.matches) == (result.values[PATIENT_LIKENESS] > 0)
    assert 0 <= x <= width - wide
    assert 0 <= y <= height - high
    assert (match.copy, match.fails, result.failure) == (False, False, "")


def test_patients_are_linked_and_few_strangers(search):
    assert all(result.matches for result in search(*(stained(patient, 9) for patient in PATIENTS)))
    # A slide of one even stain is linked whole, if it and a patient are the closest pair of them all.
    strangers = search(*(stained(other, 9) for other in range(20, 40)))
    assert np.mean([bool(result.matches) for result in strangers]) <= 2 / (len(PATIENTS) + 1)


def test_one_tile_of_a_patient_does_not_link_a_large_image(search):
    large = stained(20, 9, 768, 512)
    assert not search(large)[0].matches
    large[:256, :256] = stained(0, 9)
    assert search(large[:256, :256])[0].matches
    assert not search(large)[0].matches


def test_a_result_depends_on_neither_the_batch_nor_the_blocks_nor_the_order(references, search, monkeypatch):
    images = [stained(patient, 9, 512) for patient in (0, 1, 20)]
    together = search(*images)
    assert together == [search(image)[0] for image in images]
    monkeypatch.setattr(index, "_DISTANCES_AT_ONCE", 1)
    assert together == searcher(references[::-1])(*images)


def test_beyond_the_limit_only_the_patients_with_most_tiles_are_sampled(references, monkeypatch):
    more = [reference(f"0-{seed}", stained(0, seed, 512, 512), "p0") for seed in range(2, 5)]
    monkeypatch.setattr(index, "_MOST_TILES", 40)
    prepared = SCREEN.prepare(references + more)
    assert list(np.diff(prepared["2/starts"])) == [12] + [4] * 7
    [result] = SCREEN.search([Subject(partial(np.asarray, stained(0, 9)))], references + more, prepared)
    assert result.matches[0].reference.startswith("0-")
    assert "a sample of 40 of the 59 training tiles" in result.details["note"]


def test_a_patients_small_slide_is_not_sampled_away_beside_a_large_one(references, search, monkeypatch):
    large = [reference(f"0-{seed}", stained(0, seed, 512, 512), "p0") for seed in range(2, 6)]
    small = replace(reference("restained", stained(30, 0), "p0"), slide="small")
    monkeypatch.setattr(index, "_MOST_TILES", 40)
    [result] = searcher([*references, *large, small])(stained(30, 9))
    assert [match.reference for match in result.matches] == ["restained"]
    assert result.details["patients"] == len(PATIENTS)
    assert "sample" not in search(stained(0, 9))[0].details["note"]


def why_not(references, image=None):
    [result] = searcher(references)(stained(0, 9) if image is None else image)
    assert isinstance(result.values[PATIENT_LIKENESS], Missing)
    assert not result.matches
    return result.values[PATIENT_LIKENESS].reason


def test_a_search_that_could_find_nothing_gives_no_value(references):
    assert "5 patients" in why_not(references[:8])
    assert "30 tiles" in why_not(references[::2])
    assert "under 128 px" in why_not(references, stained(0, 9, 127))
    assert "too little tissue" in why_not(references, np.full((256, 256, 3), 120, np.uint8))
    unnamed = [reference(str(seed), stained(seed % 4, seed)) for seed in range(32)]
    assert "more than one tile" in why_not(unnamed)
    # The same slides under two names each, so that a stranger is as near as a patient's own tissue.
    twice = [
        reference(each.name + name, each.pixels(), name + each.patient)
        for each in references
        for name in "ab"
    ]
    assert "does not tell them apart" in why_not(twice)


def test_the_command_lists_links_and_passes(references, tmp_path):
    for each in references:
        save(tmp_path / "real" / each.patient / f"{each.name}.png", each.pixels())
    save(tmp_path / "made" / "own.png", stained(3, 9))
    save(tmp_path / "made" / "stranger.png", stained(20, 9))
    save(tmp_path / "made" / "glass.png", np.full((256, 256, 3), 245, np.uint8))
    command = ("screen", tmp_path / "made", "--against", tmp_path / "real", "--only", "likeness")
    result = run(*command, "--json")
    [link] = result.json["matches"]
    assert (result.code, result.json["passed"], link["copy"], link["fails"]) == (0, True, False, False)
    assert link["candidate"].endswith("own.png")
    assert "p3/" in link["reference"]
    text = run(*command).text
    assert "Linked to a patient: 1 of 3 images" in text
    assert "Findings" not in text
    assert run("screen", tmp_path / "made" / "glass.png", *command[2:]).code == 4
    assert result.json["links"] == [link]


def test_a_link_that_nobody_asked_for_leaves_the_matches_empty(references, tmp_path, monkeypatch):
    # The searches for copies play no part here, and are slow.
    monkeypatch.setattr(catalog, "ALWAYS_SCREENED", [LIKENESS])
    for each in references:
        save(tmp_path / each.patient / f"{each.name}.png", each.pixels())
    report = sgh_build.screen(stained(3, 9), tmp_path)
    assert (report.passed, report.matches, len(report.links)) == (True, [], 1)
