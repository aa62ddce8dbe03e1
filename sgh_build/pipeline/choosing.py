"""The rule's result for a study, without loading an imaging library where the tables settle it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sgh_build.errors import BadInput, CannotRun
from sgh_build.manifest.pool import declared_pool
from sgh_build.manifest.study import Study, load_study
from sgh_build.options import Options
from sgh_build.rule.pool import Pool
from sgh_build.rule.result import Selection
from sgh_build.rule.select import apply_rule

if TYPE_CHECKING:
    from sgh_build.pipeline.deciding import Decision


@dataclass(frozen=True)
class Choice:
    study: Study
    pool: Pool
    selection: Selection
    decision: "Decision | None" = None
    """None where the tables settled it, and no image was opened."""

    def would_fail(self, name: str, beside: Iterable[str] = ()) -> bool:
        """As `Decision.would_fail`. Where the screens cannot run here, the build will tell."""
        with suppress(BadInput, CannotRun):
            return self.decision is not None and self.decision.would_fail(name, beside)
        return False


@contextmanager
def choose(study: Study, options: Options) -> Iterator[Choice]:
    """Within the block, the pool can still measure further pairs."""
    if not (study.origins.measured or study.origins.measured_pairs or study.setups.grids):
        pool = declared_pool(study)
        selection = apply_rule(study.manifest.rule, pool)
        # A final's file that is at hand is opened as a build would open it, since it may be unusable.
        files = [study.candidates[pick.id].file for pick in selection.finals]
        if not any(file and study.path(file).exists() for file in files):
            yield Choice(study, pool, selection)
            return

    from sgh_build.pipeline.bench import Bench
    from sgh_build.pipeline.caching import caching_driver
    from sgh_build.pipeline.deciding import decide
    from sgh_build.pipeline.known_copies import KnownCopies

    with caching_driver(study.project.cache, options, study.project) as driver:
        decision = decide(Bench(study, driver, KnownCopies.of(study)), shipping=False)
        yield Choice(study, decision.pool, decision.selection, decision)


def select(manifest: Path | str, options: Options | None = None) -> Selection:
    """Apply a manifest's rule, measuring what it needs. The result's `faults` says if it is not filled."""
    with choose(load_study(Path(manifest)), options or Options()) as choice:
        return choice.selection
