"""Real fields in two halves by patient, and what the `plausibility` screen should make of altered ones."""

import hashlib
import io

import cv2
import numpy as np
from PIL import Image
from skimage.color import rgb_from_bro, rgb_from_hed

from benchmarks.real import index
from sgh_build.base.files.png import resize

PINK = np.array([215, 150, 190])
HAEMATOXYLIN, EOSIN, DAB = rgb_from_hed
METHYL_BLUE = rgb_from_bro[0]
COUNTERSTAIN = 0.6 * HAEMATOXYLIN, 0.1 * HAEMATOXYLIN
STAINS = {
    "cytoplasmic DAB": ((0.6 * HAEMATOXYLIN, 2 * DAB), COUNTERSTAIN),
    "nuclear DAB": ((1.5 * DAB, 0.1 * HAEMATOXYLIN), COUNTERSTAIN),
    "haematoxylin alone": (COUNTERSTAIN, COUNTERSTAIN),
    "trichrome": ((HAEMATOXYLIN, 2 * METHYL_BLUE), (HAEMATOXYLIN, EOSIN + DAB / 2)),
}
"""The colours that haematoxylin and eosin take in a stain's positive places, and in its negative ones."""


def patient(row):
    """A TCGA slide's name starts with its patient's."""
    return row["slide"][:12] if row["slide"].startswith("TCGA") else row["slide"]


def half(dataset, name):
    """The real fields of the `tune` or the `judge` half. A patient is in one half in every data set."""
    odd = {"tune": 0, "judge": 1}[name]
    rows = (row for row in index(dataset) if row.get("kind", "real") == "real")
    return [row for row in rows if hashlib.sha256(patient(row).encode()).digest()[0] % 2 == odd]


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def compressed(rgb, quality):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG", quality=int(quality))
    return np.asarray(Image.open(file))


def greyscale(rgb):
    return np.asarray(Image.fromarray(rgb).convert("L").convert("RGB"))


def faded(rgb, left=0.35):
    return as_bytes(255 - left * (255 - rgb.astype(np.float32)))


def restained(rgb, stain):
    """An H&E field as it might look in one of `STAINS`: its two densities are given other colours."""
    density = -np.log(np.maximum(rgb, 1) / np.float32(255))
    amounts = np.maximum(density @ np.linalg.pinv(np.float32([HAEMATOXYLIN, EOSIN])), 0)
    positive, negative = (amounts @ np.float32(colours) for colours in STAINS[stain])
    # A marker stains some places and not others.
    places = np.random.default_rng(0).random((rgb.shape[0] // 48 + 2, rgb.shape[1] // 48 + 2), np.float32)
    share = np.clip(8 * cv2.resize(places, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC) - 4, 0, 1)[
        ..., None
    ]
    return as_bytes(255 * np.exp(-(share * positive + (1 - share) * negative)))


def blanks(side, random):
    """Images that show nothing, by name."""
    shape = side, side, 3
    glass = as_bytes(random.normal((241, 239, 243), 3, shape))
    dusty = glass.copy()
    for x, y, radius in random.integers((0, 0, 1), (side, side, 5), (side**2 // 6000, 3)).tolist():
        cv2.circle(dusty, (x, y), radius, (70, 60, 60), -1)
    corner = glass.copy()
    corner[: side // 6, : side // 6] = random.integers(0, 256, (side // 6, side // 6, 1))
    return {
        "black": np.zeros(shape, np.uint8),
        "white": np.full(shape, 255, np.uint8),
        "one colour": np.full(shape, random.integers(0, 256, 3), np.uint8),
        "glass": glass,
        "compressed glass": compressed(glass, 20),
        "dusty glass": dusty,
        "a gradient": as_bytes(glass - np.linspace(0, 200, side)[:, None]),
        "a compressed gradient": compressed(as_bytes(glass - np.linspace(0, 60, side)[:, None]), 10),
        "one small corner": corner,
    }


def noises(side, random):
    """Random images that no stain could give, by name."""
    shape = side, side, 3
    uniform, pink = random.integers(0, 256, shape, np.uint8), as_bytes(random.normal(PINK, 30, shape))
    return {
        "uniform": uniform,
        "uniform grey": uniform[..., [0, 0, 0]],
        "Gaussian": as_bytes(random.normal(128, 50, shape)),
        "pink": pink,
        "pink in one channel": as_bytes(PINK + random.normal(0, 30, (side, side, 1))),
        "salt and pepper": as_bytes(255 * (random.random((side, side, 1)) > 0.1) * np.ones(3)),
        "compressed uniform": compressed(uniform, 30),
        "compressed pink": compressed(pink, 50),
        "grey, enlarged 2×": enlarged(uniform[..., [0, 0, 0]], 2),
        "colour, enlarged 4×": enlarged(uniform, 4),
        "colour, blurred": blurred_noise(side, 3, 3, random),
    }


def smooth_noises(side, random):
    """Random images that only references can tell from tissue, by name."""
    grey = random.integers(0, 256, (side, side, 1), np.uint8).repeat(3, axis=2)
    return {
        **{f"grey, enlarged {factor}×": enlarged(grey, factor) for factor in (4, 8)},
        **{f"pink, blurred by {sigma} px": blurred_noise(side, sigma, 1, random) for sigma in (1, 2, 4)},
    }


def enlarged(rgb, factor):
    """The top left corner, at the size of the whole."""
    return resize(rgb[: rgb.shape[0] // factor, : rgb.shape[1] // factor], *rgb.shape[1::-1])


def blurred_noise(side, sigma, channels, random):
    noise = np.atleast_3d(cv2.GaussianBlur(random.normal(size=(side, side, channels)), (0, 0), sigma))
    return as_bytes(PINK + 20 * noise / noise.std())
