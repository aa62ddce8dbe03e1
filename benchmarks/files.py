"""Reading and writing files, each beside the library that one would otherwise call."""

import csv
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from benchmarks import real
from sgh_build.base.files.images import decode_image
from sgh_build.base.files.png import encode_png
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.tables import read_table

ROWS = 100_000


def cpu_seconds(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def pillow_png(rgb):
    Image.fromarray(rgb).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


TIFF_FORMS = {
    "uncompressed": {},
    "LZW": {"compression": "lzw", "predictor": True},
    "Deflate tiles": {"compression": "zlib", "tile": (256, 256)},
    "JPEG tiles": {"compression": "jpeg", "tile": (256, 256)},
}


def tiff_case(rgb, options):
    tifffile.imwrite(buffer := io.BytesIO(), rgb, maxworkers=1, **options)
    data = buffer.getvalue()
    return lambda: decode_image(data, "canvas"), lambda: np.array(Image.open(io.BytesIO(data)))


def write_pool(path):
    values = np.random.default_rng(0).random((ROWS, 6)).round(4).tolist()
    rows = [
        {"id": f"c{n}", "arm": "bag", "category": "normal", "file": f"pool/{n}.png"}
        | dict(zip("abcdef", row, strict=True))
        for n, row in enumerate(values)
    ]
    path.write_bytes(table_bytes(list(rows[0]), rows))


def main():
    rgb = real.canvas([row["path"] for row in real.index("ocelot")[:8]])
    ours, theirs = encode_png(rgb, 0.25), pillow_png(rgb)
    with tempfile.TemporaryDirectory() as folder:
        write_pool(table := Path(folder, "pool.csv"))
        cases = {
            "Decode a canvas that Pillow wrote | Pillow": (
                lambda: decode_image(theirs, "canvas"),
                lambda: np.array(Image.open(io.BytesIO(theirs))),
            ),
            "Decode a canonical canvas | Pillow": (
                lambda: decode_image(ours, "canvas"),
                lambda: np.array(Image.open(io.BytesIO(ours))),
            ),
            **{
                f"Decode a TIFF canvas, {form} | Pillow": tiff_case(rgb, options)
                for form, options in TIFF_FORMS.items()
            },
            "Encode a canvas | Pillow": (lambda: encode_png(rgb, 0.25), lambda: pillow_png(rgb)),
            f"Read {ROWS:,} rows of 10 columns | `csv.DictReader`": (
                lambda: read_table(table, required=["id"]),
                lambda: list(csv.DictReader(table.read_text().splitlines())),
            ),
        }
        print("| Work | Peer | Ours, CPU s | Peer, CPU s |\n|---|---|---|---|")
        for name, (own, peer) in cases.items():
            print(f"| {name} | {cpu_seconds(own):.2f} | {cpu_seconds(peer):.2f} |")
    print(f"\nThe canvas takes {len(ours) / 1e6:.1f} MB, and {len(theirs) / 1e6:.1f} MB from Pillow.")


if __name__ == "__main__":
    main()
