import json

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks import planting
from benchmarks.real import index, pixels
from sgh_build.parts.interfaces import Reference
from sgh_build.screens.regions import REGIONS
from sgh_build.screens.windows import WINDOWS
from tests.screens.copies import cut, pasted, references_of, run, subjects_of, tissue, turned

FIELDS = {"first": tissue(1), "second": tissue(2, 300, 500), "crumb": tissue(3, 9, 700)}
HOST = tissue(4, 320, 400)


def assert_near(box, expected):
    """Boxes follow cells of 8 px."""
    corners = [np.array([x, y, x + width, y + height]) for x, y, width, height in (box, expected)]
    assert np.abs(corners[0] - corners[1]).max() <= 12


@settings(max_examples=40)
@given(
    source=st.tuples(st.integers(0, 500 - 128), st.integers(0, 300 - 128)),
    target=st.tuples(st.integers(0, 400 - 128), st.integers(0, 320 - 128)),
    turn=st.integers(0, 7),
    disguise=st.sampled_from(sorted(planting.DISGUISES)),
)
def test_a_disguised_patch_is_found_anywhere_with_its_place_and_turn(source, target, turn, disguise):
    patch = turned(cut(FIELDS["second"], (*source, 128, 128)), turn)
    for step in planting.DISGUISES[disguise]:
        patch = step(patch, np.random.default_rng(source))
    [result] = run(REGIONS, [pasted(HOST, patch, *target)], FIELDS)
    [match] = result.matches
    assert (match.reference, match.turn, match.copy, match.fails) == ("second", turn, True, True)
    assert result.values == {"copied_regions": 1}
    assert_near(match.candidate_box, (*target, 128, 128))
    assert_near(match.reference_box, (*source, 128, 128))


@settings(max_examples=25)
@given(angle=st.floats(0, 360), scale=st.floats(0.5, 2), turn=st.integers(0, 7))
def test_a_field_that_was_cropped_turned_and_rescaled_is_one_region(angle, scale, turn):
    side = round(260 * scale)
    transform = cv2.getRotationMatrix2D((192, 192), angle, scale)
    transform[:, 2] += side / 2 - 192
    [result] = run(REGIONS, [turned(cv2.warpAffine(FIELDS["first"], transform, (side, side)), turn)], FIELDS)
    [match] = result.matches
    assert (match.reference, result.values["copied_regions"]) == ("first", 1)
    assert min(match.candidate_box[2:]) >= side - 16


def test_regions_are_counted_once_however_many_references_hold_them():
    subject = pasted(pasted(HOST, FIELDS["first"][:128, :128], 0, 0), FIELDS["second"][:128, :128], 128, 30)
    [result] = run(REGIONS, [subject], {**FIELDS, "twin": turned(FIELDS["first"], 5)})
    assert result.values == {"copied_regions": 2}
    assert sorted(match.reference for match in result.matches) == ["first", "second", "twin"]


def test_an_unrelated_image_passes_with_its_nearest_places():
    [result] = run(REGIONS, [HOST], FIELDS)
    assert (result.values, result.matches) == ({"copied_regions": 0}, ())
    assert result.screened_share > 0.99
    assert 1 <= len(result.nearest) <= 3
    assert all(0 < match.score < 0.5 and not match.copy and not match.fails for match in result.nearest)
    json.dumps([result.values, result.screened_share, [vars(match) for match in result.nearest]])


def test_a_result_does_not_depend_on_its_batch_and_survives_storage(tmp_path):
    screen = REGIONS.create(REGIONS.parameters(), 0.25)

    def stored(label, arrays):
        for name, array in arrays.items():
            np.save(tmp_path / f"{label}-{name}.npy", array, allow_pickle=False)
        return {name: np.load(tmp_path / f"{label}-{name}.npy", mmap_mode="r") for name in arrays}

    images = [HOST, FIELDS["second"][20:, 40:], tissue(5)]
    references = [
        Reference(r.name, "", r.pixels, stored(r.name, r.description)) for r in references_of(screen, FIELDS)
    ]
    prepared = stored("index", screen.prepare(references))
    alone = [screen.search([subject], references, prepared)[0] for subject in subjects_of(images)]
    assert alone == run(REGIONS, images, FIELDS)


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (45, 45), (47, 90), (60, 60)])
def test_tiny_images_are_handled_on_either_side(shape):
    tiny = tissue(6, *shape)
    for subject, reference in ((tiny, HOST), (HOST, tiny)):
        [result] = run(REGIONS, [subject], {"field": reference})
        assert result.matches == ()


def test_nothing_counts_as_screened_where_no_copy_could_be_found():
    blank = np.full((300, 300, 3), 244, np.uint8)
    half = np.hstack([blank, tissue(7, 300, 300)])
    shares = [result.screened_share for result in run(REGIONS, [blank, half, HOST[:40, :40]], FIELDS)]
    assert shares == [0, pytest.approx(0.5, abs=0.02), 0]


@settings(max_examples=40)
@given(height=st.integers(40, 100), width=st.integers(40, 140), corner=st.integers(0, 200))
@example(height=48, width=48, corner=0)
def test_a_small_exact_copy_is_found_or_else_not_screened(height, width, corner):
    [result] = run(REGIONS, [cut(FIELDS["first"], (corner, corner, width, height))], FIELDS)
    assert result.matches or result.screened_share == 0
    assert result.screened_share > 0.99 or min(height, width) < 80


def test_a_speck_alone_on_glass_is_not_screened():
    speck = pasted(np.full((200, 200, 3), 244, np.uint8), HOST[:24, :24], 90, 90)
    [result] = run(REGIONS, [speck], FIELDS)
    assert result.screened_share == 0


def test_two_drawings_that_share_a_few_shapes_by_chance_are_no_copies():
    [result] = run(REGIONS, [planting.drawing(27)], {"other": planting.drawing(69)})
    assert result.matches == ()


@pytest.mark.parametrize("part", [REGIONS, WINDOWS], ids=lambda part: part.name)
@pytest.mark.parametrize("draw", [planting.drawing, planting.glass])
def test_recurring_shapes_and_jpeg_blocks_are_no_copies(part, draw):
    results = run(part, [draw(n, 320) for n in range(6)], {str(n): draw(n, 320) for n in range(6, 18)})
    assert not any(match.copy for result in results for match in result.matches)


@pytest.mark.parametrize("seed", range(6))
def test_a_copied_drawing_is_a_copy(seed):
    drawings = {str(n): planting.drawing(n) for n in range(6)}
    [result] = run(REGIONS, [turned(drawings[str(seed)], 6)], drawings)
    assert [match.reference for match in result.matches] == [str(seed)]


def test_patches_of_real_fields_are_found_and_nothing_else(real):
    rng = np.random.default_rng(0)
    sources, hosts = planting.sources_and_hosts(1)
    fields = {str(number): pixels(path) for number, path in enumerate(sources[::5])}
    subjects = [pixels(path)[:512, :512].copy() for path in hosts[: len(fields)]]
    for subject, field in zip(subjects, fields.values(), strict=True):
        patch = planting.patch_of(field, rng)
        planting.paste(
            subject, planting.disguised(patch, [planting.recoloured, planting.compressed], rng), rng
        )
    named = [[match.reference for match in result.matches] for result in run(REGIONS, subjects, fields)]
    assert named == [[name] for name in fields]


def test_a_redrawn_field_is_no_pixel_copy_of_its_donor(real):
    rows = [row for row in index("pixcell_pairs") if row["width"] == "1024"][:8]
    donors = {row["file"]: pixels(row["path"]) for row in rows if row["kind"] == "real"}
    outputs = [pixels(row["path"]) for row in rows if row["kind"] == "synthetic"]
    assert [result.matches for result in run(REGIONS, outputs, donors)] == [()] * 4
