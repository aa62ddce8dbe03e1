"""TIFF files as other programs write them. Each writer takes 8-bit RGB, and stores the same picture."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import Image

TILE = 32
RED, GREEN, BLUE = -16776961, 16711935, 65535  # as OME-XML writes them


def stained(height=72, width=100):
    """Smooth purple and pink, which lossy codecs keep. Its sides are no multiples of a tile's."""
    noise = np.random.default_rng(0).integers(0, 256, (height // 12, width // 12), np.uint8)
    ink = (
        np.asarray(Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC))[..., None] / 255
    )
    return ((240, 190, 215) * (1 - ink) + (90, 40, 140) * ink).astype(np.uint8)


def tiff(pixels, **options):
    tifffile.imwrite(buffer := io.BytesIO(), pixels, **options)
    return buffer.getvalue()


def tiled(pixels, **options):
    return tiff(pixels, **{"photometric": "rgb", "tile": (TILE, TILE)} | options)


def by_pillow(rgb, mode="RGB", kind="TIFF", **options):
    Image.fromarray(rgb).convert(mode).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def retagged(data, **tags):
    with tifffile.TiffFile(buffer := io.BytesIO(data)) as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)
    return buffer.getvalue()


def ycbcr(rgb):
    return np.array(Image.fromarray(rgb).convert("YCbCr"))


def planes(rgb):
    return np.moveaxis(rgb, 2, 0)


def with_tiles(rgb, encode, compression, photometric, **options):
    """Tiles that are encoded apart from the tags, which may then say something else."""
    padded = np.pad(rgb, ((0, TILE), (0, TILE), (0, 0)), "edge")
    tiles = (
        bytes(encode(np.ascontiguousarray(padded[y : y + TILE, x : x + TILE])))
        for y in range(0, rgb.shape[0], TILE)
        for x in range(0, rgb.shape[1], TILE)
    )
    data = tiled(tiles, shape=rgb.shape, dtype="uint8", compression="zlib", metadata=None, **options)
    return retagged(data, Compression=compression, PhotometricInterpretation=photometric)


def jpeg(rgb, subsampling=0, jfif=True, **options):
    data = by_pillow(rgb, kind="JPEG", quality=98, subsampling=subsampling, **options)
    return data if jfif else data[:2] + data[20:]


def codestream(pixels):
    return imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True, mct=False)


def old_jpeg(rgb):
    data = jpeg(rgb, 2)
    pointers = [(513, "I", 1, 0), (514, "I", 1, len(data))]
    options = {"compression": "zlib", "rowsperstrip": len(rgb), "extratags": pointers}
    stored = tiff(iter([data]), shape=rgb.shape, dtype="uint8", **options)
    start = stored.index(data)
    return retagged(stored, Compression=6, PhotometricInterpretation=6, JPEGInterchangeFormat=start)


def subsampled_ycbcr(rgb):
    """Uncompressed blocks of four brightnesses and two colour differences."""
    height, width = rgb.shape[:2]
    blocks = ycbcr(rgb).reshape(height // 2, 2, width // 2, 2, 3).swapaxes(1, 2).reshape(-1, 4, 3)
    data = np.hstack([blocks[..., 0], blocks[..., 1:].mean(axis=1).round().astype(np.uint8)]).tobytes()
    options = {"photometric": "ycbcr", "subsampling": (1, 1), "compression": "zlib", "rowsperstrip": height}
    stored = tiff(iter([data]), shape=rgb.shape, dtype="uint8", **options)
    return retagged(stored, Compression=1, YCbCrSubSampling=(2, 2))


def without_extra_samples_tag(data):
    return data.replace(struct.pack("<HH", 338, 3), struct.pack("<HH", 65000, 3), 1)


def ome_channels(pixels, **channel):
    metadata = {"axes": "CYX", "Channel": channel}
    return tiled(planes(pixels), photometric="minisblack", ome=True, metadata=metadata)


def imagej_channels(pixels, **metadata):
    return tiff(planes(pixels), imagej=True, metadata={"axes": "CYX", "mode": "composite"} | metadata)


def lookup_tables(*colours):
    return [np.outer(colour, np.arange(256)).astype(np.uint8) for colour in colours]


def opaque(rgb, alpha=255):
    return np.dstack([rgb, np.full(rgb.shape[:2], alpha, rgb.dtype)])


def wide(rgb, bits):
    return rgb.astype(np.uint16) << (bits - 8)


LOSSLESS = {
    **{
        codec: lambda rgb, codec=codec: tiled(rgb, compression=codec)
        for codec in ("lzw", "zlib", "zstd", "lzma", "packbits", "png")
    },
    "one raw strip": tiff,
    "raw planes, big-endian": lambda rgb: tiff(planes(wide(rgb, 16)), photometric="rgb", byteorder=">"),
    "strips with a predictor": lambda rgb: tiff(rgb, compression="lzw", predictor=True, rowsperstrip=7),
    "big-endian BigTIFF": lambda rgb: tiled(wide(rgb, 16), bigtiff=True, byteorder=">", compression="zlib"),
    "planes": lambda rgb: tiled(planes(rgb), planarconfig="separate"),
    "WebP": lambda rgb: tiled(rgb, compression="webp", compressionargs={"lossless": True}),
    "JPEG XL": lambda rgb: tiled(rgb, compression="jpegxl", compressionargs={"lossless": True, "effort": 1}),
    "Bio-Formats' JPEG 2000": lambda rgb: with_tiles(rgb, codestream, 33003, 2),
    "OpenCV": lambda rgb: cv2.imencode(".tif", rgb[..., ::-1])[1].tobytes(),
    "OpenCV with alpha": lambda rgb: cv2.imencode(".tif", opaque(rgb[..., ::-1]))[1].tobytes(),
    "alpha with no tag": lambda rgb: without_extra_samples_tag(tiled(opaque(rgb))),
    "an unspecified sample": lambda rgb: tiled(opaque(rgb, 0), extrasamples=["unspecified"]),
    "12 bits, packed": lambda rgb: tiff(wide(rgb, 12), photometric="rgb", bitspersample=12),
    "12 bits by OME-XML": lambda rgb: tiled(wide(rgb, 12), ome=True, metadata={"SignificantBits": 12}),
    "16 bits, though OME-XML says 12": lambda rgb: tiled(
        wide(rgb, 16), ome=True, metadata={"SignificantBits": 12}
    ),
    "8 bits, though OME-XML says 12": lambda rgb: tiled(
        wide(rgb, 8), ome=True, metadata={"SignificantBits": 12}
    ),
    "14 bits by a tag": lambda rgb: tiled(wide(rgb, 14), extratags=[(281, "H", 3, [16383] * 3)]),
    "32 bits": lambda rgb: tiled(rgb.astype(np.uint32) * 0x01010101),
    **{
        f"8 bits in {dtype}": lambda rgb, dtype=dtype: tiled(rgb.astype(dtype))
        for dtype in ("uint16", "int16", "int32", "int64", "float32")
    },
    **{
        f"0 to 1 in {dtype}": lambda rgb, dtype=dtype: tiled((rgb / 255).astype(dtype))
        for dtype in ("float16", "float32", "float64")
    },
    "OME channels": ome_channels,
    "OME channels by colour": lambda rgb: ome_channels(rgb[..., ::-1], Color=[BLUE, GREEN, RED]),
    "OME channels by name": lambda rgb: ome_channels(rgb[..., [1, 2, 0]], Name=["Green", "B", "red"]),
    "ImageJ channels": imagej_channels,
    "ImageJ channels by colour": lambda rgb: imagej_channels(
        rgb[..., ::-1], LUTs=lookup_tables((0, 0, 1), (0, 1, 0), (1, 0, 0))
    ),
}

APERIO = "Aperio Image Library v12\n100x72|AppMag = 40|MPP = 0.25"
LOSSY = {
    "JPEG": lambda rgb: tiled(rgb, compression="jpeg", compressionargs={"level": 98}),
    "JPEG with shared tables": lambda rgb: by_pillow(rgb, compression="jpeg", quality=98),
    "QuPath's JPEG": lambda rgb: with_tiles(rgb, lambda tile: jpeg(tile, 2), 7, 2),
    "QuPath's JPEG, not subsampled": lambda rgb: with_tiles(rgb, jpeg, 7, 2),
    "subsampled JPEG with no marker": lambda rgb: with_tiles(rgb, lambda tile: jpeg(tile, 2, False), 7, 2),
    "RGB JPEG tagged YCbCr": lambda rgb: with_tiles(rgb, lambda tile: jpeg(tile, keep_rgb=True), 7, 6),
    "YCbCr JPEG in Aperio's form": lambda rgb: with_tiles(rgb, jpeg, 7, 2, description=APERIO),
    "JPEG planes": lambda rgb: tiled(
        planes(rgb), planarconfig="separate", compression="jpeg", compressionargs={"level": 98}
    ),
    "old JPEG": old_jpeg,
    "YCbCr": lambda rgb: by_pillow(rgb, "YCbCr"),
    "YCbCr with LZW": lambda rgb: by_pillow(rgb, "YCbCr", compression="tiff_lzw"),
    "subsampled YCbCr": subsampled_ycbcr,
    "JPEG 2000 of YCbCr": lambda rgb: with_tiles(ycbcr(rgb), codestream, 33004, 6),
    "Aperio's JPEG 2000 of YCbCr": lambda rgb: with_tiles(
        ycbcr(rgb), codestream, 33003, 2, description=APERIO
    ),
}
