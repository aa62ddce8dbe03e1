"""A real vision transformer with seeded random weights, small enough to make in a test."""

import json

import torch
from transformers import Dinov2Config, Dinov2Model

PREPROCESSOR = {"size": {"shortest_edge": 28}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}


def tiny_encoder(folder, **saving):
    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=28, initializer_range=0.1
    )
    Dinov2Model(config).save_pretrained(folder, **saving)
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSOR))
    return folder
