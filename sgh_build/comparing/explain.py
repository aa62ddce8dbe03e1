"""`explain`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from sgh_build.errors import BadInput
from sgh_build.manifest.load import unknown
from sgh_build.manifest.study import load_study
from sgh_build.options import Options
from sgh_build.pipeline.choosing import choose
from sgh_build.rule.alternatives import Alternatives, alternatives
from sgh_build.rule.explanation import Explanation, explain


class CandidateReport(Explanation):
    origins: dict[str, Literal["measured", "declared"]] = Field(
        description="Of each metric that the rule names."
    )


def explain_candidate(
    manifest: Path | str, candidate: str, options: Options | None = None
) -> CandidateReport:
    """Each filter's value and bound for one candidate, its rank, what stops it, and what would admit it."""
    study = load_study(Path(manifest))
    if candidate not in study.candidates:
        raise BadInput(f"{manifest}: {unknown('candidate', candidate, study.candidates)}")
    with choose(study, options or Options()) as choice:
        explanation = explain(study.manifest.rule, choice.pool, choice.selection, candidate)
    origins = {
        name: "declared" if name in study.origins.declared else "measured" for name in study.origins.metrics
    }
    return CandidateReport.model_validate(dict(explanation) | {"origins": origins})


def explain_slot(
    manifest: Path | str, slot: int, options: Options | None = None, *, most: int = 5
) -> Alternatives:
    """The next admissible candidates for a slot, each with its cost and its swap."""
    with choose(load_study(Path(manifest)), options or Options()) as choice:
        return alternatives(choice.study.manifest.rule, choice.pool, choice.selection, slot, most=most)
