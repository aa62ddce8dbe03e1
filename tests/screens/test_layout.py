import csv
import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError

from sgh_build.parts.field_names import field_name
from sgh_build.parts.interfaces import Missing, Reference, Subject
from sgh_build.screens import LAYOUT, LayoutParameters
from tests.projects import run, save, texture

SCREEN = LAYOUT.create(LayoutParameters(), 0.25)
GLASS = np.full((1024, 1024, 3), 240, np.uint8)


@cache
def tissue(layout, drawing=0, height=1024, width=1024):
    """Specks on a tinted ground. `layout` decides where they crowd, and `drawing` where each one falls."""
    plan = np.random.default_rng(layout).normal(size=(height // 64, width // 64, 3)).astype("f4")
    plan = cv2.resize(plan, (width // 4, height // 4), interpolation=cv2.INTER_CUBIC)
    chance = np.random.default_rng([layout, drawing]).normal(size=plan.shape).astype("f4")
    nuclei = chance[..., :1] + 0.6 * plan[..., :1] > 1
    gaps = chance[..., 1:2] + 0.6 * plan[..., 1:2] > 1
    ground = (225, 150, 190) + 8 * (plan[..., 2:] + chance[..., 2:]) * (0, 1, -1)
    small = np.where(nuclei, (80, 40, 130), np.where(gaps, 240, ground)).clip(0, 255).astype(np.uint8)
    image = cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR)
    image.flags.writeable = False
    return image


def turned(image, turn):
    image = np.rot90(image, turn % 4)
    return np.fliplr(image) if turn >= 4 else image


def reference(name, image, screen=SCREEN):
    description = screen.describe(image)
    for array in description.values():
        array.flags.writeable = False
    return Reference(name, "", lambda: image, description)


_PREPARED = {}


def search(images, references, screen=SCREEN, **about):
    """Prepares once for each list of references, which it keeps so that their ids stay unique."""
    key = (id(screen), *map(id, references))
    if key not in _PREPARED:
        _PREPARED[key] = screen.prepare(references), screen, references
    subjects = [Subject(lambda image=image: image, **about) for image in images]
    return screen.search(subjects, references, _PREPARED[key][0])


def share(result):
    return result.values["layout_inheritance"]


@pytest.fixture(scope="module")
def fields():
    return [reference(f"field {layout}", tissue(layout)) for layout in range(8)]


@pytest.fixture(scope="module")
def wide():
    return reference("wide", tissue(20, 0, 1536, 2560))


@pytest.mark.parametrize("turn", range(8))
def test_a_redrawn_field_is_traced_in_every_orientation(fields, turn):
    (result,) = search([turned(tissue(3, drawing=1), turn)], fields)
    (match,) = result.matches
    assert (match.reference, match.turn, match.copy, match.fails) == ("field 3", turn, False, True)
    assert match.score >= result.details["line"]
    assert result.details["references"] == {"field 3": share(result)}
    assert share(result) > 0.95
    assert "field 3" not in {near.reference for near in result.nearest}


@settings(max_examples=12)
@given(
    x=st.integers(0, 1200),
    y=st.integers(0, 400),
    width=st.integers(640, 1360),
    height=st.integers(640, 1136),
    turn=st.integers(0, 7),
)
def test_any_crop_is_placed_where_it_came_from(wide, x, y, width, height, turn):
    crop = tissue(20, 1, 1536, 2560)[y : y + height, x : x + width]
    (result,) = search([turned(crop, turn)], [wide])
    (match,) = result.matches
    assert match.turn == turn
    assert match.reference_box == pytest.approx((x, y, width, height), abs=64)
    assert match.candidate_box == pytest.approx((0, 0, *turned(crop, turn).shape[1::-1]), abs=64)


def test_a_mosaic_names_each_donor_with_its_share(fields):
    pieces = [turned(tissue(1, 1), 5), tissue(30), tissue(4, 1), turned(tissue(1, 2), 2)]
    (result,) = search([np.hstack(pieces)], fields)
    assert result.details["references"] == pytest.approx({"field 1": 0.5, "field 4": 0.25}, abs=0.03)
    assert share(result) == pytest.approx(0.75, abs=0.04)
    assert sorted(match.turn for match in result.matches) == [0, 2, 5]


def test_a_piece_of_a_larger_reference_is_outlined(wide):
    canvas = tissue(31, 0, 2048, 2048).copy()
    canvas[333:1357, 555:1579] = tissue(20, 1, 1536, 2560)[250:1274, 700:1724]
    (result,) = search([canvas], [wide])
    (match,) = result.matches
    assert share(result) == pytest.approx(0.25, abs=0.04)
    assert match.candidate_box == pytest.approx((555, 333, 1024, 1024), abs=160)
    assert match.reference_box == pytest.approx((700, 250, 1024, 1024), abs=160)


def test_a_reference_smaller_than_a_window_is_found_in_a_corner():
    small = reference("small", tissue(40, 0, 1024, 2048)[-448:, -448:])
    (result,) = search([tissue(40, 1, 1024, 2048)], [small])
    assert result.matches[0].candidate_box == pytest.approx((1600, 576, 448, 448), abs=32)


def test_searching_in_blocks_changes_nothing(wide, monkeypatch):
    image = np.hstack([tissue(42), tissue(43), tissue(20, 1, 1536, 2560)[-1024:, -1024:]])
    (whole,) = search([image], [wide])
    monkeypatch.setattr("sgh_build.screens.layout.search._BLOCK", 4)
    (in_blocks,) = search([image], [wide])
    assert whole.matches[0].reference_box[0] == pytest.approx(1536, abs=160)
    assert (in_blocks.matches, in_blocks.details) == (whole.matches, whole.details)


def test_smaller_cells_trace_a_smaller_image():
    def small(image):
        return cv2.resize(image, (128, 128), interpolation=cv2.INTER_AREA)

    screen = LAYOUT.create(LayoutParameters(cell_px=16), 0.25)
    references = [reference("donor", small(tissue(3)[:512, :512]), screen)]
    (result,) = search([small(tissue(3, 1)[:512, :512])], references, screen)
    assert result.matches[0].candidate_box == (0, 0, 128, 128)


def test_an_enlarged_faint_likeness_is_traced():
    def enlarged(image):
        return cv2.resize(image, None, fx=2, fy=2)

    faint = cv2.addWeighted(tissue(3, 1), 0.4, tissue(50), 0.6, 0)
    (result,) = search([enlarged(faint)], [reference("donor", enlarged(tissue(3)))])
    assert share(result) > 0.8


def resized(image, factor):
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_redrawing_is_traced_at_half_and_twice_its_size(wide, factor):
    (result,) = search([resized(tissue(20, 1, 1536, 2560)[256:1280, 512:1536], factor)], [wide])
    (match,) = result.matches
    assert match.reference_box == pytest.approx((512, 256, 1024, 1024), abs=64)
    assert match.candidate_box == pytest.approx((0, 0, 1024 * factor, 1024 * factor), abs=64)


def test_a_match_with_a_reference_as_stored_has_its_box_at_the_scale_of_the_canvas():
    rescaled = reference("field", resized(tissue(3), 0.375))
    stored = replace(reference("field", tissue(3)), to_canvas=0.375)
    (result,) = search([tissue(3, 1)], [rescaled, stored])
    (match,) = result.matches
    assert match.reference_box == pytest.approx((0, 0, 384, 384), abs=24)


def test_the_command_fails_a_redrawing(tmp_path):
    save(tmp_path / "real" / "field.png", tissue(3))
    for name, image, code in (("redrawn.png", tissue(3, 1), 1), ("new.png", tissue(60), 0)):
        save(tmp_path / name, image)
        assert run("screen", tmp_path / name, "--against", tmp_path / "real", "--only", "layout").code == code


def test_recolouring_hides_nothing(fields):
    paler = (255 * (tissue(2, 1) / 255) ** (0.6, 0.8, 1.2)).astype(np.uint8)
    grey = cv2.cvtColor(cv2.cvtColor(tissue(2, 1), cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    assert [list(each.details["references"]) for each in search([paler, grey], fields)] == [["field 2"]] * 2


def test_both_of_two_overlapping_references_are_named():
    twins = [reference("left", tissue(5)[:, :768]), reference("right", tissue(5)[:, 256:])]
    (result,) = search([tissue(5, 1)], twins)
    assert result.details["references"] == pytest.approx({"left": 0.75, "right": 0.75}, abs=0.03)
    assert share(result) > 0.95


def test_unrelated_images_get_only_their_nearest_references(fields):
    for result in search([tissue(layout) for layout in range(60, 70)], fields):
        assert (share(result), result.matches, result.details["references"]) == (0, (), {})
        scores = [near.score for near in result.nearest]
        assert scores == sorted(scores, reverse=True)
        assert scores[0] < result.details["line"]
        assert len({near.reference for near in result.nearest}) == 3


def test_shared_seams_and_borders_are_no_inheritance():
    def patchwork(first):
        gains = [(1, 1, 1), (0.6, 0.5, 0.8), (0.8, 1, 0.7), (1, 0.7, 1)]
        tiles = [(tissue(first + i)[:512, :512] * gain).astype(np.uint8) for i, gain in enumerate(gains)]
        return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])

    def border(layout):
        return np.hstack([GLASS[:, :600], tissue(layout)[:, 600:]])

    references = [reference("patchwork", patchwork(0)), reference("border", border(4))]
    assert [result.matches for result in search([patchwork(60), border(64)], references)] == [(), ()]


def test_the_line_rises_with_the_places_searched_and_with_a_stricter_rate(fields):
    strict = LAYOUT.create(LayoutParameters(false_alarm_rate=1e-6), 0.25)
    one, eight, stricter = (
        search([tissue(60)], references, screen)[0].details
        for references, screen in ((fields[:1], SCREEN), (fields, SCREEN), (fields, strict))
    )
    assert eight["places"] == 8 * one["places"]
    assert one["line"] < eight["line"] < stricter["line"]


def test_references_that_resemble_each_other_raise_the_line_unless_they_are_related(fields):
    def alike(layout):
        return cv2.addWeighted(tissue(70, layout), 0.33, tissue(layout), 0.67, 0)

    regular = [reference(f"regular {layout}", alike(layout)) for layout in range(71, 81)]
    stranger, redrawn = search([alike(81), tissue(3, 1)], regular + fields)
    assert stranger.details["spread"] > 1.2
    assert not stranger.matches
    assert list(redrawn.details["references"]) == ["field 3"]

    one_slide = [replace(each, slide="one") for each in regular]
    twins = [replace(each, name=f"twin of {each.name}") for each in fields]
    for references in (fields, one_slide + fields, twins + fields):
        assert 1 <= SCREEN.prepare(references)["spread"][0] < 1.1


@pytest.mark.parametrize("image", [GLASS, tissue(1)[:191], tissue(1)[:1, :1]], ids=["flat", "thin", "dot"])
def test_what_cannot_be_searched_is_never_a_pass(fields, image):
    (as_subject,) = search([image], fields)
    assert share(as_subject) == Missing("the image is flat or has a side under 192 px")
    assert as_subject.screened_share == 0
    (alone,) = search([tissue(1)], [reference("useless", image)])
    assert share(alone) == Missing("every reference is flat or has a side under 192 px")
    (among_others,) = search([tissue(1, 1)], [reference("useless", image), *fields])
    assert among_others.details["not_searched"] == ["useless"]
    assert list(among_others.details["references"]) == ["field 1"]


def too_little(culprit):
    return Missing(
        f"{culprit} too little tissue to find four in five redrawn fields, "
        "which takes at least 512×512 px in one piece"
    )


@pytest.fixture(scope="module")
def tiles():
    return [reference(f"tile {layout}", tissue(layout)[:512, :512]) for layout in range(4)]


def test_finding_nothing_in_a_small_image_is_no_zero(tiles, fields):
    small, enough = search([tissue(60)[:448, :448], tissue(60)[:512, :512]], tiles)
    assert (share(small), small.screened_share) == (too_little("the image holds"), 0)
    assert (share(enough), enough.screened_share) == (0, 1)
    small, enough = search([tissue(60)[:512, :512], tissue(60)[:768, :768]], fields[:4])
    assert (type(share(small)), share(enough)) == (Missing, 0)


def test_finding_nothing_in_a_speck_or_a_strip_of_tissue_is_no_zero(fields):
    speck = GLASS.copy()
    speck[400:656, 400:656] = tissue(60)[:256, :256]
    for result in search([speck, tissue(60, 0, 256, 4096)], fields[:4]):
        assert share(result).reason.startswith("the image holds too little")
        assert result.screened_share == 0


def test_a_trace_in_a_small_image_counts(fields):
    (result,) = search([tissue(3, 1)[320:704, 128:512]], fields)
    assert [(match.reference, match.fails) for match in result.matches] == [("field 3", True)]
    assert share(result) > 0.9


def test_a_zero_needs_four_in_five_references_and_every_donor_to_be_large_enough(tiles):
    small, image = reference("small", tissue(61)[:256, :256]), tissue(60)[:512, :512]
    (one_in_five,) = search([image], [small, *tiles])
    assert (share(one_in_five), one_in_five.details["not_searched"]) == (0, ["small"])
    (as_donor,) = search([image], [small, *tiles], donors=("small",))
    assert share(as_donor) == too_little("its donor holds")
    (one_in_four,) = search([image], [small, *tiles[:3]])
    assert share(one_in_four) == too_little("over a fifth of the references hold")
    (as_margin,) = search([image], [replace(small, name=field_name("slide", (0, 0, 256, 256))), *tiles[:3]])
    assert share(as_margin) == 0
    (alone,) = search([image], [small])
    assert (share(alone), alone.screened_share) == (too_little("every reference holds"), 0)


@pytest.mark.parametrize(
    ("setting", "side"), [({"cell_px": 16}, 256), ({"cell_px": 64}, 512), ({"false_alarm_rate": 1e-6}, 512)]
)
def test_no_setting_buys_a_zero_without_the_power(setting, side):
    screen = LAYOUT.create(LayoutParameters(**setting), 0.25)
    small, large = search(
        [tissue(60)[:side, :side], tissue(60, 0, 1536, 1536)],
        [reference("field", tissue(1, 0, 1536, 1536), screen)],
        screen,
    )
    assert share(small).reason.startswith("the image holds too little")
    assert share(large) == 0


def test_a_line_that_no_redrawing_would_reach_gives_no_zero(fields):
    regular = SCREEN.prepare(fields[:4]) | {"spread": np.array([2.0])}
    (result,) = SCREEN.search([Subject(lambda: tissue(60, 0, 2048, 2048))], fields[:4], regular)
    assert share(result) == Missing("its line is too high to find four in five redrawn fields")


class Counted(Sequence):
    """References that remember which of them were read."""

    def __init__(self, references):
        self.references, self.read = references, set()

    def __len__(self):
        return len(self.references)

    def __getitem__(self, place):
        self.read.add(place)
        return self.references[place]


@pytest.fixture(scope="module")
def many(fields):
    """A library too large to sweep, or to compare with every patch of: 600 others, and field 3."""
    others = [*fields[:3], *fields[4:]]
    references = [replace(others[n % 7], name=f"other {n:03}", slide="one") for n in range(600)]
    references.insert(200, fields[3])
    return references, SCREEN.prepare(references)


def test_a_large_library_is_searched_without_reading_it(many):
    references, prepared = Counted(many[0]), many[1]
    images = [turned(tissue(3, 1), 6), tissue(60), tissue(60)[:256, :256]]
    subjects = [Subject(lambda image=image: image) for image in images]
    redrawn, new, tile = results = SCREEN.search(subjects, references, prepared)
    assert [(match.reference, match.turn) for match in redrawn.matches] == [("field 3", 6)]
    assert share(new) == 0
    assert share(tile).reason.startswith("the image holds too little")
    assert tile.nearest
    assert len(references.read) < len(references) / 4
    assert results == [SCREEN.search([subject], references, prepared)[0] for subject in subjects]
    itself = replace(subjects[0], itself="field 3")
    assert not SCREEN.search([itself], references, prepared)[0].matches


def test_a_record_names_few_of_many_small_references(tiles):
    references = [replace(tiles[0], name=f"tile {number:02}") for number in range(30)]
    (result,) = search([tissue(60)], references)
    assert result.details["not_searched"] == [f"tile {number:02}" for number in range(8)]
    assert result.details["more_not_searched"] == 22


def test_look_alikes_that_crowd_the_shortlist_take_the_zero_but_no_trace(many, monkeypatch):
    subjects = [Subject(lambda: tissue(60)[:768, :768]), Subject(lambda: tissue(3, 1))]
    for patches_per_rank, reason in (
        (100, "the image holds too little"),
        (10, "the references hold too much"),
    ):
        monkeypatch.setattr("sgh_build.screens.layout.library._PATCHES_PER_RANK", patches_per_rank)
        new, redrawn = SCREEN.search(subjects, *many)
        assert share(new).reason.startswith(reason)
        assert share(redrawn) > 0.9


def test_an_image_is_not_traced_to_itself(fields):
    (result,) = search([tissue(3)], fields, itself="field 3")
    assert share(result) == 0


def test_seeded_textures_are_not_traced_to_one_another():
    references = [reference(str(seed), texture(seed)) for seed in range(12)]
    assert not any(each.matches for each in search([texture(seed) for seed in range(12, 60)], references))


def test_glass_is_neither_screened_nor_inherited(fields):
    (result,) = search([np.hstack([GLASS, GLASS, tissue(6, 1), GLASS])], fields)
    assert result.screened_share == pytest.approx(0.25, abs=0.05)
    assert share(result) == pytest.approx(0.25, abs=0.02)


def test_a_result_ignores_company_order_and_threads(fields):
    images = [tissue(3, 1), GLASS, tissue(60), np.hstack([tissue(1, 1), tissue(61)])]
    with ThreadPoolExecutor(2) as pool:
        apart = [result for (result,) in pool.map(lambda image: search([image], fields[::-1]), images)]
    assert search(images, fields) == apart
    assert all(json.loads(json.dumps(each.details, allow_nan=False)) == each.details for each in apart)


@pytest.mark.parametrize("setting", [{"cell_px": 20}, {"cell_px": 0}, {"false_alarm_rate": 0}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(ValidationError):
        LayoutParameters(**setting)


def test_the_screen_needs_no_torch():
    code = "import sys, sgh_build.screens.layout; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def pixcell(real):
    """By width: each pair's name, its real field as a reference, and PixCell's redrawing."""
    folder, pairs = real / "pixcell_pairs", {1024: [], 4096: []}
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        if row["kind"] == "real":
            donor, output = (np.asarray(Image.open(folder / row[key])) for key in ("file", "paired_file"))
            pairs[len(donor)].append((row["slide"], reference(row["slide"], donor), output))
    return pairs


def test_pixcell_canvases_are_traced_to_their_donors(pixcell):
    names, references, outputs = zip(*pixcell[4096], strict=True)
    crops = [turned(output[700:2748], turn) for output, turn in zip(outputs, (1, 4, 7), strict=True)]
    for name, result in zip(names, search(crops, references), strict=True):
        assert list(result.details["references"]) == [name]
        assert share(result) > 0.9


def test_pixcell_tiles_are_traced_and_real_fields_are_not(pixcell, real):
    names, references, outputs = zip(*pixcell[1024], strict=True)
    results = search(outputs, references)
    assert [list(result.details["references"]) for result in results] == [[name] for name in names]
    paths = sorted((real / "ocelot" / "images").glob("*/*.jpg"))[::6]
    assert not any(each.matches for each in search([np.asarray(Image.open(p)) for p in paths], references))


def test_four_in_five_pixcell_crops_of_512_px_are_traced(pixcell):
    names, references, outputs = zip(*pixcell[1024], strict=True)
    results = search([output[256:768, 256:768] for output in outputs], references)
    assert all(
        result.details["references"].keys() <= {name} for name, result in zip(names, results, strict=True)
    )
    assert sum(bool(result.matches) for result in results) >= 12
    assert all(
        each.matches or isinstance(share(each), Missing)
        for each in search([output[:256, :256] for output in outputs], references)
    )


def test_two_breast_fields_with_like_borders_of_fat_are_not_traced(pixcell):
    (_, _, output), (_, other, _), _ = pixcell[4096]
    (result,) = search([output], [other])
    assert share(result) == 0
