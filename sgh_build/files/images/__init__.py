"""Images: any usual file in, 8-bit RGB arrays inside, one canonical PNG out."""

from sgh_build.files.images.decoding import COLOUR_POLICY, Image, decode_image, read_image, read_label_map
from sgh_build.files.images.pixels import MAX_PIXELS, pixel_digest, rescale
from sgh_build.files.images.png import encode_png, png_chunks

__all__ = [
    "COLOUR_POLICY",
    "MAX_PIXELS",
    "Image",
    "decode_image",
    "encode_png",
    "pixel_digest",
    "png_chunks",
    "read_image",
    "read_label_map",
    "rescale",
]
