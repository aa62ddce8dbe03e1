"""Which sources need a closer look, and what has no source at all."""

import re

from sgh_build.manifest.model import Manifest

_NON_COMMERCIAL = re.compile(r"\b(nc|non-?commercial|research|academic)\b")
_COMMON_AND_OPEN = re.compile(
    r"(mit|isc|0bsd|unlicense|public-domain|bsd-[23]-clause|apache(-license)?|cc0|cc-by(-sa)?|odc-by|pddl|odbl"
    r"|cdla-permissive)(-\d\.\d)?"
)


def licence_concern(licence: str) -> str | None:
    """Why a licence is put in front of the rights signer. None for a common one that allows commercial use.

    This reads the licence's name, never its text, so every name that it does not know is a concern.
    """
    name = re.sub(r"[\s_]+", "-", licence.strip().lower())
    if _NON_COMMERCIAL.search(name):
        return "non-commercial"
    return None if _COMMON_AND_OPEN.fullmatch(name) else "unknown terms"


def without_source(manifest: Manifest) -> list[str]:
    """A sentence for the references and for each arm that no entry of `sources` accounts for."""
    sources = manifest.sources.values()
    covered = {arm for source in sources for arm in source.arms}
    lacking = []
    if manifest.references and not any(source.references for source in sources):
        lacking.append("The references have no source. Add one under 'sources', with 'references: true'.")
    if arms := [arm for arm in manifest.arms if arm not in covered]:
        lacking.append(f"These arms have no source: {', '.join(arms)}. List each in the 'arms' of a source.")
    return lacking
