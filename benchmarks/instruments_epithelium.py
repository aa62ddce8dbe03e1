"""Epithelium against people's masks, on the half of the slides that was not tuned on. Spaces are left out."""

import numpy as np
from PIL import Image

from benchmarks import instruments_tables as table
from benchmarks.nuclei_truth import half
from benchmarks.real import REAL, pixels
from sgh_build.instruments.segmentation import segment
from sgh_build.parts.interfaces import Tissue

GUESSED_UM_PER_PX = 1.0
"""EBHI-Seg publishes no scale. At this one its nuclei have their usual size."""
MASKS = {
    "ebhi_seg": (lambda mask: mask >= 128, lambda mask: mask < 128),
    "ocelot_stomach_wide": (lambda mask: mask == 2, lambda mask: mask == 1),
}
"""What is epithelium and what is not. OCELOT marks cancer, so its normal glands count against us."""


def main():
    table.header("masks", "fields", "epithelium found", "other tissue read as stroma")
    for dataset, classes in MASKS.items():
        rows = [row for row in half(dataset, "judge") if row["category"] != "little_or_no_cancer"]
        counts = np.zeros((2, len(Tissue)))
        for row in rows:
            field = segment(pixels(row["path"]), float(row["um_per_px"] or GUESSED_UM_PER_PX))
            found = field.full_size(field.compartments)
            with Image.open(REAL / dataset / row["mask_file"]) as image:
                mask = np.asarray(image.convert("L"))
            counts += [np.bincount(found[marked(mask)], minlength=len(Tissue)) for marked in classes]
        tissue = counts[:, [Tissue.EPITHELIUM, Tissue.STROMA]]
        table.row(dataset, len(rows), *(f"{share:.0%}" for share in tissue.diagonal() / tissue.sum(axis=1)))


if __name__ == "__main__":
    main()
