import json
import tracemalloc
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks import planting
from benchmarks.real import REAL, index, pixels
from sgh_build.base.errors import BadInput
from sgh_build.instruments.pixels import to_grey
from sgh_build.parts.interfaces import Missing, Reference
from sgh_build.screens import REGIONS, WINDOWS
from sgh_build.screens.copy_confirmation import compare
from sgh_build.screens.regions import index as landmark_index
from tests import projects
from tests.screens.copies import (
    among_themselves,
    cut,
    pasted,
    references_of,
    run,
    subjects_of,
    tissue,
    to_rgb,
    turned,
)

FIELDS = {"first": tissue(1), "second": tissue(2, 300, 500), "crumb": tissue(3, 9, 700)}
HOST = tissue(4, 320, 400)
LARGE = tissue(8, 900, 900)
BLANK = np.full((300, 300, 3), 244, np.uint8)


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


@settings(max_examples=20)
@given(factor=st.floats(-1, 1).map(lambda power: 5**power), turn=st.integers(0, 7))
@example(factor=1 / 5, turn=0)
@example(factor=5, turn=5)
def test_a_field_is_found_at_any_size_from_a_fifth_to_five_times(factor, turn):
    side = round(160 / min(factor, 1))
    copy = turned(planting.resize(cut(LARGE, (40, 60, side, side)), factor), turn)
    [result] = run(REGIONS, [copy], {"large": LARGE})
    [match] = result.matches
    assert (match.turn, result.values) == (turn, {"copied_regions": 1})
    assert match.reference_box == pytest.approx((40, 60, side, side), abs=side / 10)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "distort",
    [partial(planting.warped, smoothness=32), partial(planting.warped, smoothness=96), planting.lengthened],
    ids=["roughly warped", "smoothly warped", "stretched"],
)
def test_a_distorted_field_is_one_region(distort, seed):
    steps = distort, planting.recoloured, planting.compressed
    [result] = run(REGIONS, [planting.disguised(FIELDS["first"], steps, np.random.default_rng(seed))], FIELDS)
    [match] = result.matches
    assert (match.reference, result.values) == ("first", {"copied_regions": 1})
    assert min(match.candidate_box[2:]) >= 320


def test_one_picture_that_is_there_five_times_is_found_in_each_of_the_others():
    picture = cut(LARGE, (0, 0, 256, 256))
    twins = [picture, picture.copy(), cut(LARGE, (8, 8, 256, 256)), turned(picture, 4), turned(picture, 1)]
    images = dict(zip("abcde", twins, strict=True))
    *results, stranger = among_themselves(REGIONS, {**images, "stranger": HOST})
    for name, result in zip(images, results, strict=True):
        assert sorted(match.reference for match in result.matches) == sorted(images.keys() - {name})
    assert (stranger.values, stranger.matches) == ({"copied_regions": 0}, ())
    assert "stranger" not in {match.reference for match in stranger.nearest}


def test_an_image_alone_in_the_index_is_not_ranked_against_all_of_itself():
    """Looking on for another's landmarks took memory by the square of the image's area."""
    image = tissue(5, 768, 768)
    tracemalloc.start()
    try:
        [alone] = among_themselves(REGIONS, {"alone": image})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert alone.matches == alone.nearest == ()
    assert peak < 60 * image.nbytes


def test_an_image_that_repeats_itself_keeps_its_votes_for_others():
    piece = FIELDS["first"][:128, :128]
    noisy = planting.compressed(piece, np.random.default_rng(0), (50, 50))
    images = {"repeating": np.tile(piece, (4, 4, 1)), "other": pasted(HOST, noisy, 50, 50)}
    repeating, _ = among_themselves(REGIONS, images)
    assert {match.reference for match in repeating.matches} == {"other"}


@pytest.mark.parametrize("stated", [0.025, 0.194, 0.5, 0.7, 3])
def test_screen_finds_a_copy_whatever_scale_is_stated(tmp_path, stated):
    projects.save(tmp_path / "real.png", FIELDS["first"])
    projects.save(tmp_path / "copy.png", pasted(HOST, cut(FIELDS["first"], (100, 200, 128, 128)), 30, 40))
    flags = "--um-per-px", 0.5, "--against-um-per-px", stated, "--only", "regions", "--json"
    found = projects.run("screen", tmp_path / "copy.png", "--against", tmp_path / "real.png", *flags).json
    [match] = found["matches"]
    [result] = [by_screen["regions"] for by_screen in found["results"].values()]
    assert (result["references"], result["measured"]["details"]["not_searched"]) == (1, [])
    factor = stated / 0.5
    expected = [factor * length for length in (100, 200, 128, 128)]
    assert match["reference_box"] == pytest.approx(expected, abs=16 * max(factor, 1))


def test_a_build_finds_the_stored_and_the_rescaled_pixels_of_a_reference(tmp_path):
    manifest = projects.small_project(tmp_path)
    field = projects.texture(7, 1600, 1600)
    projects.save(tmp_path / "real/calm-0.png", field)
    rows = projects.read_table(tmp_path / "references.csv")
    projects.write_table(tmp_path / "references.csv", [rows[0] | {"um_per_px": 0.08}, *rows[1:]])
    projects.save(tmp_path / "made/calm-3.png", cut(field, (800, 400, 256, 256)))
    projects.save(tmp_path / "made/calm-4.png", planting.resize(field, 0.16))
    rule = {"clean": {"metric": "copied_regions", "max": 0}}
    projects.edit_manifest(manifest, lambda study: study["selection"].update(filters=rule))
    assert projects.run("build", manifest).code == 0
    [table] = tmp_path.rglob("pool.csv")
    copies = {row["id"]: row["copied_regions"] for row in projects.read_table(table)}
    assert {name: count for name, count in copies.items() if count != "0"} == {"calm-3": "1", "calm-4": "1"}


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
    prepared = stored("index", dict(screen.prepare(references)))
    alone = [screen.search([subject], references, prepared)[0] for subject in subjects_of(images)]
    assert alone == run(REGIONS, images, FIELDS)


def test_an_index_in_several_segments_finds_each_copy_and_opens_only_references_with_a_lead(monkeypatch):
    monkeypatch.setattr(landmark_index, "_SEGMENT_LANDMARKS", 1000)
    screen = REGIONS.create(REGIONS.parameters(), 0.25)
    fields = {f"r{n}": cut(LARGE, (n % 6 * 150, n // 6 * 150, 128 + n // 2, 128)) for n in range(36)}
    fields |= {f"small{n:02}": BLANK[:8, :8] for n in range(12)}
    references = references_of(screen, fields)
    prepared = dict(screen.prepare(references))
    assert "segment_1" in prepared
    opened = []

    class Watched:
        def __getitem__(self, number):
            opened.append(number)
            return references[number]

    for name in ("r0", "r20", "r35"):
        opened.clear()
        [result] = screen.search(subjects_of([pasted(HOST, fields[name], 30, 50)]), Watched(), prepared)
        [match] = result.matches
        assert match.reference == name
        assert_near(match.reference_box, (0, 0, *fields[name].shape[1::-1]))
        assert len(opened) <= 7
    assert result.details == {"not_searched": [f"small{n:02}" for n in range(8)], "more_not_searched": 4}


def test_a_place_that_many_references_hold_is_named_in_a_few():
    rng = np.random.default_rng(0)
    picture = cut(LARGE, (0, 0, 160, 160))
    [result] = run(
        REGIONS, [picture], {str(n): planting.compressed(picture, rng, (70, 70 + n)) for n in range(20)}
    )
    assert (result.values, len(result.matches)) == ({"copied_regions": 1}, 4)


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (45, 45), (47, 90), (60, 60)])
def test_tiny_images_are_handled_on_either_side(shape):
    tiny = tissue(6, *shape)
    for subject, reference in ((tiny, HOST), (HOST, tiny)):
        [result] = run(REGIONS, [subject], {"field": reference})
        assert result.matches == ()


def test_an_image_in_which_no_copy_could_be_found_gets_no_value():
    blank, small, half = run(REGIONS, [BLANK, HOST[:71], np.hstack([BLANK, tissue(7, 300, 300)])], FIELDS)
    assert blank.values["copied_regions"] == Missing("it has too little detail to search")
    assert small.values["copied_regions"] == Missing("it is too small to search, with a side under 72 px")
    assert (blank.screened_share, small.screened_share) == (0, 0)
    assert (half.values["copied_regions"], half.screened_share) == (0, pytest.approx(0.5, abs=0.02))
    assert half.details == {"not_searched": ["crumb"]}


def test_no_value_comes_from_references_in_which_no_copy_could_be_found():
    [result] = run(REGIONS, [HOST], {"blank": BLANK, "small": FIELDS["first"][:60]})
    [alone] = among_themselves(REGIONS, {"host": HOST})
    nothing = {"copied_regions": Missing("no reference is large and detailed enough to search")}
    assert (result.values, alone.values, result.screened_share) == (nothing, nothing, 0)
    assert result.details == {"not_searched": ["blank", "small"]}


def test_a_copy_that_is_found_counts_however_small_the_image():
    [result] = run(REGIONS, [FIELDS["first"][:70]], FIELDS)
    assert result.values == {"copied_regions": 1}


@settings(max_examples=40)
@given(height=st.integers(40, 100), width=st.integers(40, 140), corner=st.integers(0, 200))
@example(height=48, width=48, corner=0)
def test_a_small_exact_copy_is_found_or_else_not_screened(height, width, corner):
    [result] = run(REGIONS, [cut(FIELDS["first"], (corner, corner, width, height))], FIELDS)
    assert result.matches or isinstance(result.values["copied_regions"], Missing)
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


def at_the_edge_of_a_slide(seed, padding):
    """A tile of tissue and glass, padded on the right and below."""
    glass = to_rgb(np.random.default_rng(seed).normal(238, 1, (256, 146)))
    tile = pasted(tissue(seed, 256, 256), glass, 110, 0)
    tile[:, 200 + seed :] = tile[210 + seed :] = padding
    return tile


@pytest.mark.parametrize("padding", [0, 255])
def test_padding_is_no_copy_and_hides_none(padding):
    tiles = {str(seed): at_the_edge_of_a_slide(seed, padding) for seed in (10, 13)}
    unrelated = at_the_edge_of_a_slide(18, padding)
    assert not compare(to_grey(unrelated)[8:, 8:], to_grey(tiles["10"])[:-8, :-8]).copy
    results = run(REGIONS, [unrelated, turned(tiles["13"], 5)], tiles)
    assert [[match.reference for match in result.matches] for result in results] == [[], ["13"]]


def test_a_straight_edge_gives_no_lead():
    edge = to_rgb(np.where(np.arange(256) < 120, 240, 0) + np.zeros((256, 1)))
    [result] = run(REGIONS, [edge], {"edge": turned(edge, 1)})
    assert result.matches == result.nearest == ()


def test_an_image_that_is_too_long_is_refused():
    longest = np.tile(HOST[:40], (1, 138, 1))[:, :55_000]
    assert run(REGIONS, [longest], {"blank": BLANK})[0].matches == ()
    with pytest.raises(BadInput, match="no side over 55,000 px"):
        run(REGIONS, [HOST], {"strip": np.hstack([longest, longest])})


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


def test_real_fields_and_the_wide_views_around_them_are_found_in_one_another(real):
    names = ["338.jpg", "364.jpg", "352.jpg"]
    fields = {name: pixels(REAL / "ocelot/images/stomach" / name) for name in names}
    views = {name: pixels(REAL / "ocelot_stomach_wide/images" / name) for name in names}
    for images, references in ((fields, views), (views, fields)):
        results = run(REGIONS, list(images.values()), references)
        assert [[match.reference for match in result.matches] for result in results] == [[n] for n in names]


def test_a_redrawn_field_is_no_pixel_copy_of_its_donor(real):
    rows = [row for row in index("pixcell_pairs") if row["width"] == "1024"][:8]
    donors = {row["file"]: pixels(row["path"]) for row in rows if row["kind"] == "real"}
    outputs = [pixels(row["path"]) for row in rows if row["kind"] == "synthetic"]
    assert [result.matches for result in run(REGIONS, outputs, donors)] == [()] * 4
