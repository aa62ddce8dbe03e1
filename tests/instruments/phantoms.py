"""Drawn fields whose contents are known, and a way to measure them."""

import cv2
import numpy as np

from sgh_build.parts.interfaces import Tissue

UM_PER_PX = 0.5
GLASS, STROMA, CYTOPLASM, NUCLEUS = (245, 244, 246), (226, 150, 186), (208, 150, 200), (80, 50, 130)
NUCLEUS_RADIUS_PX = 7
LUMEN_RADIUS_PX = 26
GLAND_CENTRES = ((110, 100), (290, 110), (120, 280), (300, 290))
NUCLEI_PER_GLAND = 20


def measure(part, rgb, um_per_px=UM_PER_PX, label_map=None, **parameters):
    return part.create(part.parameters(**parameters), um_per_px).measure(rgb, label_map)


def photographed(rgb, seed=0):
    noise = np.random.default_rng(seed).normal(0, 2, rgb.shape)
    return np.clip(cv2.GaussianBlur(rgb, (0, 0), 0.8) + noise, 0, 255).astype(np.uint8)


def scattered(columns=8, rows=6, axes=(NUCLEUS_RADIUS_PX,) * 2, angle=0, colour=NUCLEUS):
    """Nuclei on a grid of 40 px, in stroma."""
    rgb = np.full((40 * rows, 40 * columns, 3), STROMA, np.uint8)
    for row, column in np.ndindex(rows, columns):
        cv2.ellipse(rgb, (40 * column + 20, 40 * row + 20), axes, angle, 0, 360, colour, -1)
    return photographed(rgb)


def glands(open_lumina=4, nuclear_axes=(7, 7)):
    """Four rings of nuclei, some around a lumen, and the label map. The first axis is along the wall."""
    rgb, labels = np.full((400, 420, 3), STROMA, np.uint8), np.full((400, 420), Tissue.STROMA, np.uint8)
    for number, centre in enumerate(GLAND_CENTRES):
        cv2.circle(rgb, centre, 66, CYTOPLASM, -1)
        cv2.circle(labels, centre, 66, Tissue.EPITHELIUM, -1)
        if number < open_lumina:
            cv2.circle(rgb, centre, LUMEN_RADIUS_PX, GLASS, -1)
            cv2.circle(labels, centre, LUMEN_RADIUS_PX, Tissue.LUMEN, -1)
        for angle in np.arange(NUCLEI_PER_GLAND) * 2 * np.pi / NUCLEI_PER_GLAND:
            place = round(centre[0] + 56 * np.cos(angle)), round(centre[1] + 56 * np.sin(angle))
            for image, colour in ((rgb, NUCLEUS), (labels, Tissue.EPITHELIAL_NUCLEUS)):
                cv2.ellipse(image, place, nuclear_axes, np.degrees(angle) + 90, 0, 360, colour, -1)
    return photographed(rgb), labels


def fibres(degrees):
    """Stroma whose fibres run at an angle clockwise from horizontal."""
    y, x = np.mgrid[:200, :300]
    across = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    return photographed((np.array(STROMA) + 20 * np.sin(across / 2)[..., None]).astype(np.uint8))
