import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from sgh_build.protocol.cohort import LogisticLayer
from tests.projects import edit_manifest, run, save, texture, write_table
from tests.protocol.protocols import frozen, result, sealed_protocol, sha256

ENCODER = {"model": "encoder", "sha256": "0" * 64}


def study(folder, cells, bound, **keys):
    """A field for each of `cells`, each of another patient, accepted by one bound."""
    path = sealed_protocol(folder, accept={"wanted": bound}, **keys)
    rows = [{"field": f"f{at}", "patient": f"p{at:02}", **own} for at, own in enumerate(cells)]
    write_table(folder / "fields.csv", rows)
    return path


def fitted_study(folder, cells, **layer):
    file = folder / "layer.json"
    file.write_text(json.dumps({"encoder": ENCODER, "weights": [1, -1], "bias": 0} | layer))
    fitted = {"tumour": {"file": file.name, "sha256": sha256(file)}}
    return study(folder, cells, {"metric": "tumour", "min": 0.5}, fitted=fitted)


def accepted(path):
    return result(path)["study"]["coverage"]["accepted_fields"]


def images(folder, pales):
    for at, pale in enumerate(pales):
        save(folder / f"{at}.png", texture(at, 64, 64, pale))
    return [{"file": f"{at}.png"} for at in range(len(pales))]


@pytest.mark.parametrize("unit_length", [False, True])
def test_a_layer_gives_the_probabilities_of_scikit_learn(tmp_path, unit_length):
    embeddings = np.random.default_rng(0).normal(size=(30, 1100))  # More numbers than a table has columns.
    seen = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True) if unit_length else embeddings
    fit = LogisticRegression().fit(seen[:20], np.arange(20) % 2)
    stated = {"weights": fit.coef_[0].tolist(), "bias": fit.intercept_[0], "unit_length": unit_length}
    layer = LogisticLayer(encoder=ENCODER, **stated)
    assert [float(layer.probability(embedding)) for embedding in embeddings] == pytest.approx(
        fit.predict_proba(seen)[:, 1], abs=5e-5
    )
    cells = [{"embedding": " ".join(map(str, embedding))} for embedding in embeddings]
    assert accepted(fitted_study(tmp_path, cells, **stated)) == fit.predict(seen).sum()


def test_a_layer_is_held_to_its_digest(tmp_path):
    path = fitted_study(tmp_path, [{"embedding": "1 0"}])
    (tmp_path / "layer.json").write_text("{}")
    assert "layer.json: this is not the pinned file" in run("protocol", path).err


def test_the_encoder_must_be_pinned_too(tmp_path):
    path = fitted_study(tmp_path, [{"embedding": "1 0"}], encoder={"model": "any"})
    assert "the encoder needs its `sha256`" in run("protocol", path).err


def test_every_bad_embedding_is_named(tmp_path):
    path = fitted_study(
        tmp_path, [{"embedding": embedding} for embedding in ("1 0", "1 2 3", "one two", "nan 1", "inf inf")]
    )
    refused = run("protocol", path)
    assert refused.code == 2
    assert [line.split(":")[1] for line in refused.err.splitlines()] == ["3", "4", "5", "6"]


def test_one_metric_has_one_source(tmp_path):
    path = fitted_study(tmp_path, [{"embedding": "1 0", "tumour": 1}])
    assert "keep one source" in run("protocol", path).err


def test_an_instrument_measures_the_files_and_they_are_frozen(tmp_path):
    cells = images(tmp_path, [0.05, 0.1, 0.7])
    path = study(tmp_path, cells, {"metric": "pale_fraction", "max": 0.4})
    assert "Add `um_per_px`" in run("protocol", path).err
    edit_manifest(path, lambda keys: keys["sealed"].update(um_per_px=0.5))
    assert accepted(frozen(path)) == 2
    images(tmp_path, [0.05, 0.1, 0.1])
    assert "the fields' images" in run("protocol", path).err


def test_one_image_cannot_count_as_two_fields(tmp_path):
    [cell] = images(tmp_path, [0.05])
    refused = run(
        "protocol", study(tmp_path, [cell, cell], {"metric": "pale_fraction", "max": 0.4}, um_per_px=0.5)
    )
    assert refused.code == 2
    assert "is the same image as" in refused.err


def test_a_layer_on_image_files_uses_the_pinned_encoder(tmp_path):
    transformers = pytest.importorskip("transformers")
    import torch

    from sgh_build.parts.encoders import Encoder
    from sgh_build.parts.models import ModelRef

    torch.manual_seed(0)
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.ViTModel(transformers.ViTConfig(**shape)).save_pretrained(tmp_path / "encoder")
    encoder = Encoder(ModelRef(model=str(tmp_path / "encoder")), preset="dinov2-small")
    pales = [0.05, 0.06, 0.07, 0.8, 0.85]
    embeddings = encoder.embed([texture(at, 64, 64, pale) for at, pale in enumerate(pales)]).astype(float)
    weights = embeddings[0] - embeddings[-1]
    logits = np.sort(embeddings @ weights)
    layer = {"preset": "dinov2-small", "weights": (1e4 * weights).tolist(), "bias": -1e4 * logits[1:3].mean()}
    cells = images(tmp_path, pales)
    assert accepted(fitted_study(tmp_path, cells, encoder=ENCODER | {"sha256": encoder.digest}, **layer)) == 3
    refused = run("protocol", fitted_study(tmp_path, cells, **layer))
    assert refused.code == 4
    assert "is not the pinned model" in refused.err
