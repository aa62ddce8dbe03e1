"""Small checkpoints with random weights, in the layouts of the real ones.

`write_tiny_models(folder)` returns the parameters that name them, ready for a manifest. They paint windows
of 64 px at a stride of 32, from 4×4 patches of 16 px. Their pictures are noise that depends on every input.
"""

import dataclasses
import inspect
import json

import numpy as np
import torch
from diffusers import AutoencoderKL, DPMSolverMultistepScheduler, PixArtTransformer2DModel
from safetensors.torch import save_file

from sgh_build.generators import DIFFUSION, DiffusionParameters
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.parts.interfaces import Reference

WINDOW, STRIDE, PATCH = 64, 32, 16
UM_PER_PX = 2.0
"""Coarse enough for a window to hold a gland."""

PIXCELL_1024 = {
    "_class_name": "PixCellTransformer2DModel",
    "activation_fn": "gelu-approximate",
    "attention_bias": True,
    "attention_head_dim": 72,
    "caption_channels": 1536,
    "caption_num_tokens": 16,
    "cross_attention_dim": 1152,
    "double_self_attention": False,
    "in_channels": 16,
    "interpolation_scale": 2,
    "norm_elementwise_affine": False,
    "norm_eps": 1e-6,
    "norm_type": "ada_norm_single",
    "num_attention_heads": 16,
    "num_embeds_ada_norm": 1000,
    "num_layers": 28,
    "num_vector_embeds": None,
    "only_cross_attention": False,
    "out_channels": 32,
    "patch_size": 2,
    "sample_size": 128,
    "use_additional_conditions": False,
    "use_linear_projection": False,
}
UNI2_H = {"width": 1536, "depth": 24, "patch": 14, "positions": 256}
TINY = {
    "attention_head_dim": 16,
    "caption_channels": 64,
    "cross_attention_dim": 32,
    "in_channels": 4,
    "num_attention_heads": 2,
    "num_layers": 2,
    "out_channels": 8,
    "sample_size": 8,
}


def write_tiny_models(folder):
    return {
        "transformer": write_transformer(folder / "transformer"),
        "scheduler": write_scheduler(folder / "scheduler"),
        "vae": write_vae(folder / "vae"),
        "encoder": write_uni(folder / "uni"),
        "device": "cpu",
        "steps": 3,
        "windows_per_batch": 32,
    }


def cartoon_fields(count, width=160, height=96):
    pictures = [
        draw_cartoon("gastritis", "across", 50 + n, width, height, UM_PER_PX)[0] for n in range(count)
    ]
    return [Reference(f"field-{n}", "", rgb.copy) for n, rgb in enumerate(pictures)]


def generate(arm, fields, width=128, height=64, category="gastritis", um_per_px=UM_PER_PX):
    """Make one candidate as the pipeline does, which hands prepared arrays back read-only."""
    generator = DIFFUSION.create(DiffusionParameters(**arm), um_per_px)
    described = [dataclasses.replace(one, description=generator.describe(one.pixels())) for one in fields]
    prepared = generator.prepare(described)
    for array in prepared.values():
        array.setflags(write=False)
    return generator.generate(category, width, height, described, prepared)


def stock_transformer(config):
    known = inspect.signature(PixArtTransformer2DModel).parameters
    return PixArtTransformer2DModel(**{key: value for key, value in config.items() if key in known})


def write_transformer(folder, seed=0, **changes):
    config = PIXCELL_1024 | TINY | changes
    torch.manual_seed(seed)
    tokens = config["caption_num_tokens"], config["caption_channels"]
    weights = stock_transformer(config).state_dict() | {
        "y_pos_embed.y_pos_embed": torch.randn(1, *tokens),
        "caption_projection.uncond_embedding": torch.randn(tokens),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "diffusion_pytorch_model.safetensors")
    return {"model": str(folder)}


def write_scheduler(folder, **config):
    DPMSolverMultistepScheduler(**config).save_pretrained(folder)
    return {"model": str(folder)}


def small_vae(widths, **config):
    """Shaped like Stable Diffusion 3.5's, with a shift and no quantising convolutions."""
    return AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * len(widths),
        up_block_types=["UpDecoderBlock2D"] * len(widths),
        block_out_channels=widths,
        use_quant_conv=False,
        use_post_quant_conv=False,
        **{"norm_num_groups": 1, "mid_block_add_attention": False}
        | {"shift_factor": 0.0609, "scaling_factor": 1.5305}
        | config,
    )


def full_size_vae():
    return small_vae(
        [128, 256, 512, 512],
        latent_channels=16,
        layers_per_block=2,
        norm_num_groups=32,
        mid_block_add_attention=True,
    )


def write_vae(folder, **config):
    torch.manual_seed(0)
    small_vae([4, 4, 8, 8], **config).save_pretrained(folder)
    return {"model": str(folder)}


def uni_shapes(width, depth, patch, positions):
    """The keys and shapes of timm's `VisionTransformer` with UNI2-h's settings."""
    hidden = (int(width * 8 / 3) + 7) // 8 * 8
    layers = {
        "norm1": (width,),
        "attn.qkv": (3 * width, width),
        "attn.proj": (width, width),
        "norm2": (width,),
        "mlp.fc1": (2 * hidden, width),
        "mlp.fc2": (width, hidden),
    }
    layers = {f"blocks.{index}.{name}": shape for index in range(depth) for name, shape in layers.items()}
    layers |= {"patch_embed.proj": (width, 3, patch, patch), "norm": (width,)}
    return {
        "cls_token": (1, 1, width),
        "reg_token": (1, 8, width),
        "pos_embed": (1, positions, width),
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
        **{f"blocks.{index}.ls{number}.gamma": (width,) for index in range(depth) for number in (1, 2)},
    }


def uni_weights(width=64, depth=1, patch=4, positions=16):
    chance = np.random.RandomState(0)
    weights = {}
    for key, shape in uni_shapes(width, depth, patch, positions).items():
        values = chance.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 100)
        is_gain = key.endswith("gamma") or (key.endswith("weight") and len(shape) == 1)
        weights[key] = torch.tensor(values + is_gain, dtype=torch.float32)
    return weights


def write_uni(folder, weights=None):
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(weights or uni_weights(), folder / "pytorch_model.bin")
    return {"model": str(folder), "preset": "uni2-h"}
