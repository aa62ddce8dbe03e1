"""Instruments: numbers from pixels. Each part is a sub-package, with metrics of like cost."""

from sgh_build.instruments.envelope import ENVELOPE
from sgh_build.instruments.layout import LUMEN_LAYOUT
from sgh_build.instruments.light import LIGHT
from sgh_build.instruments.seams import SEAMS
from sgh_build.instruments.similarity import SIMILARITY
from sgh_build.instruments.tissue import TISSUE
from sgh_build.instruments.tone import TONE
from sgh_build.parts.declaration import FittedPart, InstrumentPart, PairwisePart

INSTRUMENTS: tuple[InstrumentPart | FittedPart | PairwisePart, ...] = (
    TONE,
    SEAMS,
    LIGHT,
    TISSUE,
    LUMEN_LAYOUT,
    ENVELOPE,
    SIMILARITY,
)
