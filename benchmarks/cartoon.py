"""The cartoon's speed, and its nuclei beside those that people marked in real fields."""

import time

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.segmentation import watershed

from benchmarks import real
from sgh_build.generators.cartoon.block import CUTS
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.generators.cartoon.presets import PRESETS
from sgh_build.instruments.segmentation import segment
from sgh_build.parts.interfaces import Tissue

SMALLEST_NUCLEUS_UM2 = 6
"""Slivers under this are left out on both sides: people do not mark them."""


def nuclei_of(label_map):
    return label_map >= Tissue.EPITHELIAL_NUCLEUS


def areas_um2(nuclei, um_per_px):
    """The area of each nucleus in a mask, with touching ones split at their necks."""
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(nuclei), 0.5 / um_per_px)
    peaks = peak_local_max(depth, min_distance=round(2 / um_per_px), threshold_abs=0.5, exclude_border=False)
    markers = np.zeros(nuclei.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    areas = np.bincount(watershed(-depth, markers, mask=nuclei).ravel())[1:] * um_per_px**2
    return areas[areas >= SMALLEST_NUCLEUS_UM2]


def size_and_density(nuclei, um_per_px):
    """The median area in µm², and the count per mm² of the field."""
    areas = areas_um2(nuclei, um_per_px)
    return np.median(areas) if len(areas) else np.nan, len(areas) / (nuclei.size * um_per_px**2 / 1e6)


def segmented(rgb, um_per_px):
    return size_and_density(nuclei_of(segment(rgb, um_per_px).label_map()), um_per_px)


def row(name, source, fields):
    spans = [
        ""
        if np.isnan(values).all()
        else "{1:,.0f} ({0:,.0f} to {2:,.0f})".format(*np.nanpercentile(values, (0, 50, 100)))
        for values in np.transpose(fields)
    ]
    print(f"| {name} | {source} | {len(fields)} | {' | '.join(spans)} |", flush=True)


def nuclei():
    print("| images | nuclei from | fields | median area, µm² | nuclei per mm² |\n|---|---|---|---|---|")
    stomach = [field for field in real.index("ocelot") if field["category"] == "stomach"]
    mm2 = [
        int(field["width"]) * int(field["height"]) * float(field["um_per_px"]) ** 2 / 1e6 for field in stomach
    ]
    row(
        "OCELOT stomach",
        "published points",
        [(np.nan, int(f["nuclei_count"]) / a) for f, a in zip(stomach, mm2, strict=True)],
    )
    outlined = [
        size_and_density(
            np.asarray(Image.open(real.REAL / "monuseg" / field["mask_file"])) > 0, float(field["um_per_px"])
        )
        for field in real.index("monuseg")
    ]
    row("MoNuSeg", "published outlines", outlined)
    row(
        "OCELOT stomach",
        "segmentation",
        [segmented(real.pixels(f["path"]), float(f["um_per_px"])) for f in stomach],
    )
    for preset in PRESETS:
        drawn = [draw_cartoon(preset, cut, seed, 1024, 1024, 0.25) for cut in CUTS for seed in (200, 201)]
        row(preset, "label map", [size_and_density(nuclei_of(labels), 0.25) for _, labels in drawn])
        row(preset, "segmentation", [segmented(rgb, 0.25) for rgb, _ in drawn])


def speed():
    print("\n| canvas | CPU seconds over the five presets and three cuts: median | slowest |\n|---|---|---|")
    for width, height, um_per_px in ((1024, 512, 0.5), (4096, 2048, 0.25)):
        seconds = []
        for preset in PRESETS:
            for cut in CUTS:
                start = time.process_time()
                draw_cartoon(preset, cut, 0, width, height, um_per_px)
                seconds.append(time.process_time() - start)
        print(f"| {width}×{height} at {um_per_px} µm/px | {np.median(seconds):.2f} | {max(seconds):.2f} |")


def main():
    cv2.setNumThreads(1)
    nuclei()
    speed()


if __name__ == "__main__":
    main()
