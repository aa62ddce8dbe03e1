"""Disguised copies of real fields, for the trials of the copy screens."""

import io

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.color import hed2rgb, hed_from_rgb, rgb2hed, rgb_from_hed

from benchmarks.real import index

PATCH = 128
FLAT = 2
"""A patch whose grey levels deviate by less than this is glass, and is not planted."""


def patient(row):
    """TCGA barcodes name the patient in their first 12 characters, in whichever data set they appear."""
    slide = row["file"] if row.get("kind") == "synthetic" else row["slide"]
    return slide[:12] if slide.startswith("TCGA") else slide


def sources_and_hosts(seed):
    """The real fields of about 1024 px, split by patient into those copied from and those pasted into."""
    rows = [row for name in ("ocelot", "monuseg", "pixcell_pairs") for row in index(name)]
    rows = [row for row in rows if row.get("kind") != "synthetic" and int(row["width"]) <= 1024]
    patients = np.random.default_rng(seed).permutation(sorted({patient(row) for row in rows}))
    copied = set(patients[::2])
    return [[row["path"] for row in rows if (patient(row) in copied) == side] for side in (True, False)]


def recoloured(rgb, rng):
    """Up to 30% more or less of each stain, then another gamma and white balance."""
    density = -np.log(np.maximum(rgb, 1) / 255) @ (hed_from_rgb * rng.uniform(0.7, 1.3, 3)) @ rgb_from_hed
    return to_bytes(np.exp(-density * rng.uniform(0.8, 1.25)) * rng.uniform(0.85, 1, 3))


def restained(rgb, rng):
    """scikit-image's stain separation, which also discards whatever its three stains cannot explain."""
    return to_bytes(hed2rgb(rgb2hed(rgb) * rng.uniform(0.7, 1.3, 3)))


def to_bytes(rgb):
    return np.clip(np.rint(255 * rgb), 0, 255).astype(np.uint8)


def blurred(rgb, rng):
    return cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.5, 1.5))


def compressed(rgb, rng, qualities=(50, 90)):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "JPEG", quality=int(rng.integers(*qualities, endpoint=True)))
    return np.asarray(Image.open(file))


DISGUISES = {
    "none": (),
    "recoloured": (recoloured,),
    "restained": (restained,),
    "JPEG 50 to 90": (compressed,),
    "blur 0.5 to 1.5 px": (blurred,),
    "recoloured, blurred and JPEG": (recoloured, blurred, compressed),
}


def disguised(rgb, steps, rng):
    """In one of the eight flips and quarter turns, after each step."""
    rgb = np.ascontiguousarray(np.rot90(rgb, rng.integers(4))[:, :: rng.choice([1, -1])])
    for step in steps:
        rgb = step(rgb, rng)
    return rgb


def patch_of(field, rng):
    while True:
        y, x = rng.integers(0, np.array(field.shape[:2]) - PATCH + 1)
        patch = field[y : y + PATCH, x : x + PATCH]
        if cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).std() >= FLAT:
            return patch


def paste(host, patch, rng):
    """Paste a patch anywhere into the host, in place, and return the x and y of its centre."""
    y, x = rng.integers(0, np.array(host.shape[:2]) - len(patch) + 1)
    host[y : y + len(patch), x : x + len(patch)] = patch
    return np.array([x, y]) + len(patch) / 2


def resize(rgb, across, down=None):
    method = cv2.INTER_AREA if across < 1 else cv2.INTER_CUBIC
    return cv2.resize(rgb, None, fx=across, fy=down or across, interpolation=method)


def resized(rgb, rng, factors=(1 / 4, 4)):
    """By any factor in a range, evenly on a log scale. At most 1024 px of the middle are kept."""
    factor = np.exp(rng.uniform(*np.log(factors)))
    return resize(middle(rgb, round(1024 / factor)), factor)


def resized_by_one_of(rgb, rng, factors):
    return resized(rgb, rng, [rng.choice(factors)] * 2)


def faded(rgb, rng, contrast):
    return to_bytes(1 - (1 - rgb / 255) * contrast)


def middle(rgb, side):
    top, left = (max(0, length - side) // 2 for length in rgb.shape[:2])
    return rgb[top : top + side, left : left + side]


def cropped(rgb, rng, side=256):
    y, x = rng.integers(0, np.maximum(np.array(rgb.shape[:2]) - side, 0) + 1)
    return rgb[y : y + side, x : x + side]


def warped(rgb, rng, smoothness=32, rms=8):
    """Each pixel moved by white noise under a Gaussian of `smoothness` px, by `rms` px in all."""
    height, width = rgb.shape[:2]
    noise = gaussian_filter(
        rng.normal(size=(height // 4, width // 4, 2)), smoothness / 4, mode="wrap", axes=(0, 1)
    )
    moves = cv2.resize(noise - noise.mean(axis=(0, 1)), (width, height), interpolation=cv2.INTER_CUBIC)
    moves *= rms / np.sqrt((moves**2).sum(axis=2).mean())
    places = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + moves
    return cv2.remap(rgb, places.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def lengthened(rgb, rng):
    """Stretched by 20% along one axis."""
    return resize(rgb, *rng.permutation([1, 1.2]))


def whole_copy(field, rng, *, turn, rescale):
    """A crop of 40 to 70% of the field's side, which has no empty corner at any angle."""
    scale = 2 ** rng.uniform(-1, 1) if rescale else 1
    resized = resize(field, scale)
    side = round(len(resized) * rng.uniform(0.4, 0.7))
    centre = len(resized) / 2 + rng.uniform(-1, 1, 2) * max(0, len(resized) - side * 2**0.5) / 2
    transform = cv2.getRotationMatrix2D(centre, rng.uniform(0, 360) if turn else 0, 1)
    transform[:, 2] += side / 2 - centre
    return cv2.warpAffine(resized, transform, (side, side))


def stretched(field, rng):
    """A 1024-px field of real texture that is no copy: turned, stretched one way and squeezed the other."""
    transform = np.diag([rng.uniform(1.15, 1.5), rng.uniform(0.7, 0.85)]) @ cv2.getRotationMatrix2D(
        (512, 512), rng.uniform(0, 360), 1
    )
    return cv2.warpAffine(field, transform, (1024, 1024), borderMode=cv2.BORDER_WRAP)


def drawing(seed, side=512):
    """Ellipses in flat colours, some with noise or JPEG. The same few shapes recur in every such image."""
    rng = np.random.default_rng(seed)
    image = np.full((side, side, 3), (235, 180, 210), np.uint8)
    line = cv2.LINE_AA if seed % 2 else cv2.LINE_8
    for count, least, most, colour in (
        (8, 40, 44, (250, 245, 250)),
        (rng.integers(30, 500), 7, 11, (80, 50, 140)),
    ):
        for _ in range(count * side**2 // 512**2):
            centre, axes = rng.integers(side, size=2).tolist(), rng.integers(least, most, 2).tolist()
            cv2.ellipse(image, centre, axes, int(rng.integers(4)) * 45, 0, 360, colour, -1, line)
    if seed % 5 < 2:
        image = to_bytes((image + rng.normal(0, 3, image.shape)) / 255)
    return compressed(image, rng) if seed % 3 == 0 else image


def glass(seed, side=512):
    """An empty slide under uneven light, with dust and heavy JPEG blocks."""
    rng = np.random.default_rng(seed)
    light = cv2.resize(rng.normal(235, 6, (4, 4)), (side, side), interpolation=cv2.INTER_CUBIC)
    light += rng.normal(0, rng.uniform(0, 4), (side, side))
    for centre in rng.integers(side, size=(5, 2)).tolist():
        cv2.circle(light, centre, 4, 150, -1)
    return compressed(to_bytes(np.dstack([light] * 3) / 255), rng, qualities=(10, 60))


def tiled(fields):
    """A 4096×2048 canvas of eight fields. Smaller ones are filled up with white."""
    result = np.full((2048, 4096, 3), 255, np.uint8)
    for number, field in enumerate(fields):
        y, x = number // 4 * 1024, number % 4 * 1024
        result[y : y + len(field), x : x + len(field)] = field
    return result
