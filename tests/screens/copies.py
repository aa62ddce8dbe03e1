"""Images, disguises and a driver for the tests of the two pixel screens."""

import cv2
import numpy as np

from sgh_build.parts.interfaces import Reference, Subject


def references_of(screen, images):
    return [Reference(name, "", lambda rgb=rgb: rgb, screen.describe(rgb)) for name, rgb in images.items()]


def subjects_of(images):
    return [Subject(lambda rgb=rgb: rgb) for rgb in images]


def run(part, subjects, references, **parameters):
    """Screen a list of images against named ones, as the pipeline would."""
    screen = part.create(part.parameters(**parameters), 0.25)
    described = references_of(screen, references)
    return screen.search(subjects_of(subjects), described, dict(screen.prepare(described)))


def among_themselves(part, images):
    """Screen named images against one another."""
    screen = part.create(part.parameters(), 0.25)
    described = references_of(screen, images)
    subjects = [Subject(reference.pixels, itself=reference.name) for reference in described]
    return screen.search(subjects, described, dict(screen.prepare(described)))


def to_rgb(grey):
    return np.repeat(np.clip(np.rint(grey), 0, 255).astype(np.uint8)[..., None], 3, axis=2)


def noise(rng, height, width, sigma):
    plane = cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), sigma)
    return plane / max(plane.std(), 1e-9)


def tissue(seed, height=384, width=384):
    """A pink texture with detail at several scales."""
    rng = np.random.default_rng(seed)
    grey = sum(weight * noise(rng, height, width, sigma) for sigma, weight in ((1, 6), (3, 16), (9, 20)))
    return np.clip((205, 150, 190) + grey[..., None] * (0.9, 1.1, 0.7), 0, 255).astype(np.uint8)


def turned(rgb, turn):
    rotated = np.rot90(rgb, turn % 4)
    return np.ascontiguousarray(np.fliplr(rotated) if turn >= 4 else rotated)


def pasted(background, patch, x, y):
    result = background.copy()
    result[y : y + patch.shape[0], x : x + patch.shape[1]] = patch
    return result


def cut(rgb, box):
    x, y, width, height = box
    return rgb[y : y + height, x : x + width]
