"""The files that a package's reader reads.

Signatures bind these bytes, and a package is checked by writing them again. So the wording belongs to the
format `sgh-build/package/1`, and changes only with it.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath

from sgh_build.files.tables import table_bytes
from sgh_build.release.contents import Contents

SYNTHETIC = (
    "These images are synthetic. They were made by software and are not scans of any patient's tissue. "
    "Labels are the categories that the images were meant to show. They are not diagnoses, and the images "
    "must not be used to make one."
)
_LAYOUT = (
    "An image can keep the arrangement of a real field although its pixels are new. Each image was compared "
    "with the real fields that its makers listed, and with no others."
)


def metadata(contents: Contents) -> bytes:
    rows = []
    for name, image in contents.named_images.items():
        held = {"file": name, "id": PurePosixPath(name).stem} | dict(contents.canvas) | dict(image)
        rows.append({header: held[column] for header, column in contents.columns.items()})
    return table_bytes(list(contents.columns), rows)


def disclosure(contents: Contents) -> bytes:
    return _paragraphs("Disclosure", SYNTHETIC, *_overlays(contents), *_layouts(contents))


def attribution(contents: Contents) -> bytes:
    credits = [f"{credit.attribution}\nLicence: {credit.licence}" for credit in contents.credits]
    return _paragraphs("Attribution", *(credits or ["The makers declared no source that asks for credit."]))


def _overlays(contents: Contents) -> Iterator[str]:
    named = contents.named_images
    for place, sentence in enumerate(contents.overlays):
        if contents.is_blind:
            yield f"{sentence}\nThis applies to one or more images. Naming them would give labels away."
        else:
            names = [f"  {name}" for name, image in named.items() if place in image.overlays]
            yield "\n".join([sentence, "This applies to:", *names])


def _layouts(contents: Contents) -> Iterator[str]:
    shares = contents.layout_percents
    if not shares:
        yield "Whether these images keep the arrangement of any real field was not measured."
        return
    yield _LAYOUT
    if contents.is_blind:
        listed = ", ".join(f"{share}%" for share in shares)
        yield (
            f"The share of the arrangement that traces to them was measured for {len(shares)} of "
            f"{len(contents.images)} images. From the smallest to the largest: {listed}."
        )
    else:
        lines = [
            f"  {name}: " + ("not measured" if image.layout_percent is None else f"{image.layout_percent}%")
            for name, image in contents.named_images.items()
        ]
        yield "\n".join(["The share of the arrangement that traces to them:", *lines])


def _paragraphs(*paragraphs: str) -> bytes:
    return ("\n\n".join(paragraphs) + "\n").encode()
