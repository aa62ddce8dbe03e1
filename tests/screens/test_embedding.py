import json
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from sgh_build.base.errors import BadInput, CannotRun
from sgh_build.parts.interfaces import Missing, Reference, Subject
from sgh_build.screens import EMBEDDING, EmbeddingParameters

transformers = pytest.importorskip("transformers")

from tests.parts.tiny import tiny_encoder  # noqa: E402

GLASS = np.full((64, 64, 3), 240, np.uint8)


def texture(seed, height=64, width=64):
    blobs = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(blobs, (width, height))


def create(**settings):
    return EMBEDDING.create(EmbeddingParameters(**settings), 0.25)


def references(screen, images, slides=None):
    return [
        Reference(name, (slides or {}).get(name, ""), lambda image=image: image, screen.describe(image))
        for name, image in images.items()
    ]


def screened(screen, image, against, donors=()):
    return screen.search([Subject(lambda: image, donors)], against, screen.prepare(against))[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(tiny_encoder(tmp_path_factory.mktemp("encoder")))


@pytest.fixture(scope="module")
def screen(folder):
    return create(model=folder, tile_px=64, line=0.999)


@pytest.fixture(scope="module")
def fields(screen):
    return references(screen, {"a": texture(1, 64, 128), "b": texture(2), "glass": GLASS})


def test_a_copied_tile_fails_and_is_located(screen, fields):
    image = np.hstack([texture(9), texture(1, 64, 128)[:, 64:], GLASS, texture(2)[::-1]])
    result = screened(screen, image, fields)
    (match,) = result.matches
    assert (match.reference, match.score, match.fails, match.copy) == ("a", 1, True, False)
    assert (match.candidate_box, match.reference_box) == ((64, 0, 64, 64), (64, 0, 64, 64))
    assert result.values["copy_margin"] == -0.001
    assert [tile["box"][0] for tile in result.details["tiles"]] == [0, 64, 192]
    assert result.screened_share == 0.75
    assert [near.fails for near in result.nearest] == [False, False]


def test_the_margin_is_the_line_minus_the_highest_cosine_and_the_line_itself_fails(folder, screen, fields):
    result = screened(screen, texture(9, 128, 128), fields)
    highest = max(tile["cosine"] for tile in result.details["tiles"])
    assert result.values["copy_margin"] == pytest.approx(0.999 - highest)
    assert not result.matches
    at_line = screened(create(model=folder, tile_px=64, line=highest), texture(9, 128, 128), fields)
    assert at_line.values["copy_margin"] == 0
    assert [match.score for match in at_line.matches] == [highest]


def test_own_source_is_the_share_of_tiles_nearest_to_a_donor(screen, fields):
    image = np.hstack([texture(1, 64, 128), texture(2), texture(1, 64, 128)[:, :64]])
    shares = [screened(screen, image, fields, donors).values["own_source"] for donors in (["a"], ["b"], [])]
    assert shares == [0.75, 0.25, Missing("the image names no donors")]


@pytest.mark.parametrize("shape", [(72, 200), (40, 104), (136, 64)])
def test_tiles_reach_every_border(screen, shape):
    against = references(screen, {"alike": texture(1, *shape)})
    assert screened(screen, texture(9, *shape), against).screened_share == 1


def test_tiles_of_another_size_give_no_margin_unless_one_fails(screen, fields):
    crop = texture(2)[:32, :32]
    small = references(screen, {"small": crop})
    for image, against, skipped in ((crop, fields, ["a", "b", "glass"]), (texture(2), small, ["small"])):
        result = screened(screen, image, against)
        assert "set `tile_px`" in result.values["copy_margin"].reason
        assert (result.screened_share, result.details["not_searched"]) == (0, skipped)
    assert screened(screen, crop, fields + small).values["copy_margin"] == -0.001


def test_a_few_references_of_another_size_leave_the_margin_unless_one_is_the_donor(screen):
    against = references(
        screen, {"small": texture(5, 32, 32)} | {str(seed): texture(seed) for seed in range(4)}
    )
    assert screened(screen, texture(9), against).values["copy_margin"] > 0
    assert isinstance(screened(screen, texture(9), against, ["small"]).values["copy_margin"], Missing)


def test_nothing_to_compare_is_never_a_pass(screen, fields):
    for image, against in (
        (GLASS, fields),
        (texture(1)[:4], fields),
        (texture(1), fields[2:]),
        (texture(1), []),
    ):
        result = screened(screen, image, against)
        assert all(isinstance(value, Missing) for value in result.values.values())
        assert result.screened_share == 0


def test_a_result_ignores_company_and_order(screen, fields):
    subjects = [Subject(lambda seed=seed: texture(seed, 64, 128)) for seed in (1, 8, 9)]
    apart = [screen.search([subject], fields[::-1], screen.prepare(fields[::-1]))[0] for subject in subjects]
    assert screen.search(subjects, fields, screen.prepare(fields)) == apart


def test_fields_of_one_slide_do_not_count_as_unrelated(folder):
    screen = create(model=folder, tile_px=64)
    images = {"a": texture(1), "twin": texture(1), "b": texture(2)}
    known = screened(screen, texture(9), references(screen, images, {"a": "s", "twin": "s"})).details
    unknown = screened(screen, texture(9), references(screen, images)).details
    assert (known["calibration"]["slides"], unknown["calibration"]["slides"]) == (2, 3)
    assert known["calibration"]["unrelated_highest"] < unknown["calibration"]["unrelated_highest"] == 1
    assert unknown["line"] <= unknown["calibration"]["copies_lowest"]
    assert "expect false alarms" in unknown["note"]


def test_a_line_cannot_be_derived_from_one_slide(folder):
    screen = create(model=folder, tile_px=64)
    with pytest.raises(BadInput, match=r"two slides or more.*set `line`"):
        screen.prepare(references(screen, {"a": texture(1), "b": texture(2)}, {"a": "s", "b": "s"}))


def test_the_published_line_holds_only_for_its_encoder_and_tile_size(folder):
    assert EmbeddingParameters().published_line() == 0.95
    assert EmbeddingParameters(model=folder, preset="phikon-v2").published_line() == 0.95
    for other in ({"tile_px": 512}, {"preset": "midnight"}, {"model": folder}):
        assert EmbeddingParameters(**other).published_line() is None
    assert EmbeddingParameters(preset="midnight").model == "kaiko-ai/midnight"


@pytest.mark.parametrize("setting", [{"line": 0}, {"line": 1.5}, {"preset": "uni"}, {"sha256": "abc"}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(ValidationError):
        EmbeddingParameters(**setting)


def test_the_model_is_reported_and_held_to_its_pin(folder, screen):
    digest = screen.models()["encoder"]
    assert create(model=folder, sha256=digest).models() == {"encoder": digest}
    with pytest.raises(CannotRun, match="not the pinned model"):
        create(model=folder, sha256="0" * 64).models()


def test_25_calls_on_8_threads_load_the_encoder_once(tmp_path, monkeypatch):
    folder = str(tiny_encoder(tmp_path))
    load = Mock(wraps=transformers.AutoModel.from_pretrained)
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", load)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda call: create(model=folder, tile_px=64 + call).describe(texture(1)), range(25)))
    assert load.call_count == 1


def test_the_digest_needs_no_torch_but_screening_asks_for_it(folder, screen, monkeypatch):
    digest = screen.models()
    monkeypatch.setitem(sys.modules, "torch", None)
    for module in ("sgh_build.parts.encoders", "sgh_build.screens.embedding"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    fresh = create(model=folder)
    assert fresh.models() == digest
    with pytest.raises(CannotRun, match="needs the 'models' extra"):
        fresh.describe(texture(1))


def test_dinov2_separates_a_recoloured_copy_from_another_patient(real):
    paths = sorted((real / "monuseg" / "images").glob("*.png"))[:5]
    *known, stranger = (np.asarray(Image.open(path).convert("RGB")) for path in paths)
    screen = create(preset="dinov2-small", device="cpu")
    against = references(screen, {f"field {index}": image for index, image in enumerate(known)})
    copy = (known[2] * (0.95, 0.88, 1.0) + 8).clip(0, 255).astype(np.uint8)
    subjects = [Subject(lambda: copy, ("field 2",)), Subject(lambda: stranger)]
    copied, clean = screen.search(subjects, against, screen.prepare(against))

    assert [(match.reference, match.fails) for match in copied.matches] == [("field 2", True)]
    assert copied.values["own_source"] == 1
    assert not clean.matches
    assert copied.values["copy_margin"] < 0 < clean.values["copy_margin"]
    calibration = json.loads(json.dumps(clean.details))["calibration"]
    assert calibration["unrelated_highest"] < calibration["line"] < calibration["copies_lowest"]
    assert f"Line {calibration['line']:.3f}" in clean.details["note"]
