"""The files of shipped images and masks: writing them, checking them, and reading their pixels back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sgh_build.base.errors import BadInput
from sgh_build.base.files.canonical_tiff import encode_tiff, is_canonical_tiff
from sgh_build.base.files.png import (
    Raster,
    canonical_pixels,
    encode_png,
    pixel_digest,
    png_chunks,
    scale_chunk,
    xmp_chunk,
)
from sgh_build.study.manifest import Canvas, SourceType
from sgh_build.study.shipping import PackageContents
from sgh_build.study.shipping.marks import xmp_block


@dataclass(frozen=True)
class Encoding:
    """All that a file holds beside its pixels."""

    canvas: Canvas
    is_tiff: bool = False
    source_type: SourceType | None = None
    """The term of its mark. None for a file without one."""
    is_mask: bool = False

    @classmethod
    def for_name(
        cls, name: str, canvas: Canvas, source_type: SourceType | None = None, *, is_mask: bool = False
    ) -> "Encoding":
        """Return the encoding of a file, or of a pattern of names, whose ending gives the format."""
        return cls(canvas, not name.endswith(".png"), source_type, is_mask)

    @property
    def content(self) -> object:
        """What the encoded bytes depend on, as JSON."""
        return [self.canvas.um_per_px, self.is_tiff, xmp_block(self.source_type).decode()]

    def encode(self, pixels: NDArray[Any]) -> bytes:
        encode = encode_tiff if self.is_tiff else encode_png
        return encode(pixels, self.canvas.um_per_px, xmp_block(self.source_type))

    def problems(self, data: bytes) -> Iterator[str]:
        """Yield each way in which a file holds other than pixels of the canvas's size, its scale and mark."""
        return self._tiff_problems(data) if self.is_tiff else self._png_problems(png_chunks(data))

    def inspect(self, data: bytes) -> tuple[str | None, list[str]]:
        """Return the digest that image signatures bind, or None if the file is damaged, and its problems."""
        problems: list[str] = []
        try:
            chunks = [] if self.is_tiff else png_chunks(data)
            problems += self._png_problems(chunks) if chunks else self._tiff_problems(data)
            pixels = None if problems else canonical_pixels(chunks, self._rasters[0])
            return pixel_digest(self._decode(data) if pixels is None else pixels), problems
        except BadInput as error:
            return None, [*problems, *error.problems]

    def _decode(self, data: bytes) -> NDArray[Any]:
        from sgh_build.base.files.images import decode_image, decode_mask  # Most packages need neither.

        return decode_mask(data, "the mask") if self.is_mask else decode_image(data, "the image").rgb

    def _tiff_problems(self, data: bytes) -> Iterator[str]:
        scale, xmp = self.canvas.um_per_px, xmp_block(self.source_type)
        if not any(is_canonical_tiff(data, raster, scale, xmp) for raster in self._rasters):
            yield f"it is not a TIFF of {self._raster_in_words} with {self._metadata}, and no other metadata."

    def _png_problems(self, chunks: list[tuple[str, bytes]]) -> Iterator[str]:
        def bodies(kind: str) -> list[bytes]:
            return [body for name, body in chunks if name == kind]

        if bodies("IHDR") not in [[raster.png_header] for raster in self._rasters]:
            yield f"it is not {self._raster_in_words}."
        if bodies("pHYs") != [scale_chunk(self.canvas.um_per_px)]:
            yield f"it does not state the scale of {self.canvas.um_per_px:g} µm/px."
        if bodies("IEND") != [b""]:
            yield "its end holds data."
        others = [chunk for chunk in chunks if chunk[0] not in ("IHDR", "pHYs", "IDAT", "IEND")]
        if self.source_type:
            if (mark := ("iTXt", xmp_chunk(xmp_block(self.source_type)))) in others:
                others.remove(mark)
            else:
                yield f"it lacks the mark {self.source_type}."
        if others:
            kinds = ", ".join(sorted({kind for kind, _ in others}))
            yield f"it holds metadata other than {self._metadata}: {kinds}."

    @property
    def _rasters(self) -> list[Raster]:
        depths = [(1, 8), (1, 16)] if self.is_mask else [(3, 8)]
        return [Raster(self.canvas.width, self.canvas.height, channels, bits) for channels, bits in depths]

    @property
    def _raster_in_words(self) -> str:
        return f"{'grey' if self.is_mask else '8-bit RGB'} of {self.canvas.width}×{self.canvas.height} pixels"

    @property
    def _metadata(self) -> str:
        return "the scale and the mark" if self.source_type else "the scale"


def shipped_files(contents: PackageContents) -> dict[str, Encoding]:
    """Return the encoding of each image and mask of a package, by its name in the zip."""
    canvas, folder = contents.canvas, contents.folder
    return {
        folder + name: Encoding.for_name(name, canvas, contents.source_type or image.source_type)
        for name, image in contents.named_images.items()
    } | {folder + name: Encoding.for_name(name, canvas, is_mask=True) for name in contents.named_masks}
