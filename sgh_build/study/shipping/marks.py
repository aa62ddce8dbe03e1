"""The mark that says how a shipped image was made: a term of IPTC's Digital Source Type vocabulary."""

from collections.abc import Iterable
from typing import Final

from sgh_build.study.manifest import SourceType

VOCABULARY = "http://cv.iptc.org/newscodes/digitalsourcetype/"

TRAINED: Final = "trainedAlgorithmicMedia"
ALGORITHMIC: Final = "algorithmicMedia"
COMPOSITE: Final = "compositeSynthetic"

MEANINGS: dict[SourceType, str] = {
    TRAINED: "made by a trained generative model",
    ALGORITHMIC: "made by a program, without a trained model",
    COMPOSITE: "put together from parts, at least one of which a trained generative model made",
    "compositeWithTrainedAlgorithmicMedia": "edited with a trained generative model",
}

_PACKET = """\
<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/">
<Iptc4xmpExt:DigitalSourceType>{uri}</Iptc4xmpExt:DigitalSourceType>
</rdf:Description>
</rdf:RDF>
</x:xmpmeta>
<?xpacket end="r"?>"""


def xmp_block(source_type: SourceType | None) -> bytes:
    """Return the XMP block that states a term and nothing else, or no bytes for no term."""
    return _PACKET.format(uri=VOCABULARY + source_type).encode() if source_type else b""


def with_overlay(source_type: SourceType, *, overlay_has_models: bool) -> SourceType:
    """Return the term for an image after something was drawn on it."""
    return ALGORITHMIC if source_type == ALGORITHMIC and not overlay_has_models else COMPOSITE


def common_source_type(source_types: Iterable[SourceType]) -> SourceType:
    """Return the one term for a blind package's images. Where they differ, a model had a part in some."""
    first, *others = set(source_types)
    return TRAINED if others else first
