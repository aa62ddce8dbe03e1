"""How near the organisms lie to tissue, judged by masks that the overlay never sees."""

import itertools
import time

import cv2
import numpy as np
from scipy import ndimage

from benchmarks import real
from sgh_build.generators.cartoon.draw import draw_cartoon
from sgh_build.overlays.organisms import ORGANISMS, OrganismParameters
from sgh_build.parts.interfaces import Tissue

DEFAULTS = OrganismParameters()
MUCUS_ABSORBS = np.array([0.12, 0.30, 0.17])


def tissue_of(label_map):
    return ~np.isin(label_map, (Tissue.BACKGROUND, Tissue.LUMEN))


def saturated(rgb, um_per_px):
    """The usual tissue mask of slide toolkits: a threshold on median-filtered saturation, less the specks."""
    saturation = cv2.medianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[..., 1], 2 * round(0.7 / um_per_px) + 1)
    pieces, _ = ndimage.label(saturation > np.percentile(saturation, 1) + 15)
    return (np.bincount(pieces.ravel()) * um_per_px**2 >= 300)[pieces] & (pieces > 0)


def with_wisps(rgb, tissue, um_per_px, seed):
    """Lay curved strands of mucus, 0.5 to 3 µm thick, over whatever is not tissue."""
    random = np.random.default_rng(seed)
    strands = np.zeros(tissue.shape, np.uint8)
    for _ in range(round(tissue.size * um_per_px**2 / 900)):
        heading = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.25, 25))
        steps = np.column_stack([np.cos(heading), np.sin(heading)]) * 2 / um_per_px
        path = random.uniform(0, tissue.shape[::-1]) + np.cumsum(steps, axis=0)
        thickness = max(1, round(random.uniform(0.5, 3) / um_per_px) - 1)
        cv2.polylines(strands, [path.astype(np.int32)], False, int(random.integers(130, 256)), thickness)
    amount = cv2.GaussianBlur(strands, (0, 0), 0.3 / um_per_px) / 255 * ~tissue
    return np.rint(rgb * (1 - amount[..., None] * MUCUS_ABSORBS)).astype(np.uint8)


def distances(tissue, um_per_px, points):
    """From each x and y to the edge of the tissue, in µm."""
    away = cv2.distanceTransform((~tissue).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    x, y = np.reshape(points, (-1, 2)).T
    return (ndimage.map_coordinates(away, [y, x], order=1).reshape(np.shape(points)[:-1]) - 0.5) * um_per_px


def in_band(distance_um):
    return (distance_um >= DEFAULTS.min_distance_um) & (distance_um <= DEFAULTS.max_distance_um)


def by_brightness_alone(rgb, um_per_px, count):
    """The peer: places in large bright spaces, within the band of anything that is not bright."""
    green = cv2.GaussianBlur(rgb[..., 1], (0, 0), 0.3 / um_per_px)
    bright = green >= 0.91 * np.percentile(green, 99.5)
    pieces, _ = ndimage.label(bright)
    large = (np.bincount(pieces.ravel()) * um_per_px**2 >= DEFAULTS.min_lumen_um2)[pieces] & bright
    away = cv2.distanceTransform(bright.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    places = np.argwhere(large & in_band((away - 0.5) * um_per_px))[:, ::-1]
    return np.random.default_rng(0).permutation(places)[:count]


def cartoons(um_per_px, extra_wisps):
    cuts = itertools.product(
        ("normal_antrum", "gastritis", "metaplasia", "mixed"), ("across", "oblique", "along")
    )
    for seed, (preset, cut) in enumerate(cuts, start=200):
        rgb, label_map = draw_cartoon(
            preset, cut, seed, round(512 / um_per_px), round(256 / um_per_px), um_per_px
        )
        tissue = tissue_of(label_map)
        yield with_wisps(rgb, tissue, um_per_px, seed) if extra_wisps else rgb, tissue, um_per_px


def fields(rows, extra_wisps):
    for seed, row in enumerate(rows):
        rgb, um_per_px = real.pixels(row["path"])[:2048], float(row["um_per_px"])
        tissue = saturated(rgb, um_per_px)
        yield with_wisps(rgb, tissue, um_per_px, seed) if extra_wisps else rgb, tissue, um_per_px


def score(cases):
    """A row of the table: images with rods, rods, and the shares of them within the band."""
    ours, peer, images = [], [], 0
    for rgb, tissue, um_per_px in cases:
        images += 1
        rods = ORGANISMS.create(DEFAULTS, um_per_px).draw(rgb, images).details["rods"]
        if rods:
            ours.append(distances(tissue, um_per_px, [rod["axis"] for rod in rods]))
            peer.append(distances(tissue, um_per_px, by_brightness_alone(rgb, um_per_px, len(rods))))
    axes = np.concatenate(ours)
    middles, peers = axes[:, axes.shape[1] // 2], np.concatenate(peer)
    far = DEFAULTS.max_distance_um
    shares = in_band(middles), in_band(axes).all(axis=1), middles > far, in_band(peers), peers > far
    return f"{len(ours)} of {images} | {len(axes)} | " + " | ".join(f"{share.mean():.1%}" for share in shares)


def main():
    cv2.setNumThreads(1)
    ocelot = real.index("ocelot")
    tuning = ocelot[::2] + [row for row in ocelot[1::2] if row["category"] == "stomach"]
    unseen = [row for row in ocelot if row not in tuning] + real.index("monuseg")
    synthetic = [
        row for row in real.index("pixcell_pairs") if row["kind"] == "synthetic" and row["width"] == "4096"
    ]
    print("| images | truth | with rods | rods | middle in band | whole axis in band | too far ", end="")
    print("| peer in band | peer too far |\n" + "|---" * 9 + "|")
    for name, truth, cases in (
        ("cartoons, 0.25 µm/px", "exact labels", cartoons(0.25, False)),
        ("cartoons, 0.5 µm/px", "exact labels", cartoons(0.5, False)),
        ("cartoons, 0.25 µm/px, more wisps", "exact labels", cartoons(0.25, True)),
        ("real fields used in tuning", "saturation", fields(tuning, False)),
        ("the same, wisps added", "saturation before wisps", fields(tuning, True)),
        ("other real fields", "saturation", fields(unseen, False)),
        ("the same, wisps added", "saturation before wisps", fields(unseen, True)),
        ("PixCell outputs", "saturation", fields(synthetic, False)),
        ("the same, wisps added", "saturation before wisps", fields(synthetic, True)),
    ):
        print(f"| {name} | {truth} | {score(cases)} |", flush=True)

    rgb, _ = draw_cartoon("gastritis", "oblique", 0, 4096, 2048, 0.25)
    start = time.process_time()
    drawn = ORGANISMS.create(DEFAULTS, 0.25).draw(rgb, 0)
    print(f"\n4096×2048 takes {time.process_time() - start:.2f} s of CPU. {drawn.summary}")


if __name__ == "__main__":
    main()
