"""`embedding` with dinov2-small, its threshold derived from half the patients of OCELOT and MoNuSeg.

The peer is a perceptual hash, at the threshold that flags none of the other patients' fields.
"""

import io
import time
from functools import partial

import cv2
import numpy as np
from PIL import Image

from benchmarks.layout import count, fields, halves, pairs, perceptual_hash, table
from sgh_build.parts.interfaces import Reference, Subject
from sgh_build.screens import EMBEDDING, EmbeddingParameters


def compressed(image, quality):
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "JPEG", quality=quality)
    return np.asarray(Image.open(encoded))


DISGUISES = {
    "recoloured by gain and offset": lambda image: (image * (0.85, 0.95, 0.8) + 25).clip(0, 255).astype("u1"),
    "JPEG at quality 40": partial(compressed, quality=40),
    "blurred by 2 px": lambda image: cv2.GaussianBlur(image, (0, 0), 2),
    "cropped by 64 px": lambda image: image[64:, 64:],
    "turned by 90°": lambda image: np.ascontiguousarray(np.rot90(image)),
}


def main():
    screen = EMBEDDING.create(EmbeddingParameters(preset="dinov2-small", device="cpu"), 0.25)
    redrawn = {name: output for name, _, output in pairs(1024)}
    known, strangers = halves()
    known += [(name, image) for name, image in strangers if name in redrawn]
    strangers = [(name, image) for name, image in strangers if name not in redrawn]
    patients = {name: patient for name, patient, _ in fields()}

    screen.models()
    start = time.process_time()
    references = [
        Reference(name, patients.get(name, name), partial(np.asarray, image), screen.describe(image))
        for name, image in known
    ]
    seconds = (time.process_time() - start) / len(references)
    prepared = screen.prepare(references)
    hashes = np.array([perceptual_hash(image) for _, image in known])
    hash_line = max((hashes @ perceptual_hash(image)).max() for _, image in strangers)

    trials = {"other patients' fields": strangers}
    trials |= {
        label: [(name, change(image)) for name, image in known[::3]] for label, change in DISGUISES.items()
    }
    trials["redrawn by PixCell"] = list(redrawn.items())
    rows = []
    for label, images in trials.items():
        subjects = [Subject(partial(np.asarray, image), (name,)) for name, image in images]
        results = screen.search(subjects, references, prepared)
        margins = [result.values["copy_margin"] for result in results]
        rows.append(
            [
                label,
                count(bool(result.matches) for result in results),
                count(result.values["own_source"] == 1 for result in results),
                f"{min(margins):+.3f} to {max(margins):+.3f}",
                count((hashes @ perceptual_hash(image)).max() > hash_line for _, image in images),
            ]
        )
    table("Tiles", ["images", "fail", "source is nearest", "`copy_margin`", "pHash flags"], rows)
    print(f"\n{results[0].details['note']}\n\nOne tile takes {seconds:.2f} CPU seconds.")


if __name__ == "__main__":
    main()
