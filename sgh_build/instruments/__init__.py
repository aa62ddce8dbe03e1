"""Instruments: numbers from pixels. Each sub-package declares one part, and parts are split by cost."""

from sgh_build.instruments.seams import SEAMS
from sgh_build.instruments.similarity import SIMILARITY
from sgh_build.instruments.tone import TONE
from sgh_build.parts.declaration import FittedPart, InstrumentPart, PairwisePart

INSTRUMENTS: tuple[InstrumentPart | FittedPart | PairwisePart, ...] = (TONE, SEAMS, SIMILARITY)
