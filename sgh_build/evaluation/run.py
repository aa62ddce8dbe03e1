"""`evaluate`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from sgh_build.evaluation.analysis import analyse
from sgh_build.evaluation.gathering import gather
from sgh_build.evaluation.records import Records, read_records
from sgh_build.evaluation.result import Evaluation
from sgh_build.evaluation.sweep import declared_sweep
from sgh_build.manifest.study import Study, load_study, load_without_candidates
from sgh_build.options import Options
from sgh_build.output import output_folder
from sgh_build.pipeline.bench import Bench
from sgh_build.pipeline.caching import caching_driver
from sgh_build.pipeline.known_copies import KnownCopies
from sgh_build.pipeline.opening import Shelf


def evaluate(
    manifest: Path | str,
    options: Options | None = None,
    *,
    records: Path | str | Sequence[Path | str] = (),
    baseline: str | None = None,
    output: Path | str | None = None,
    report: bool = True,
) -> Evaluation:
    """Compare the arms of a sweep: the manifest's candidates, or in their place those of `records`.

    The report goes to `output`, by default `evaluation/<manifest's name>` beside the manifest. An image or
    a record that cannot be used is listed under `left_out`, and raises nothing.
    """
    study, listed = _load(Path(manifest), [records] if isinstance(records, Path | str) else records)
    project = study.project
    target = Path(output or project.folder / "evaluation" / project.manifest.stem)
    with ExitStack() as stack:
        # Entered first, so that a folder that may not be replaced is refused before the work.
        folder = stack.enter_context(output_folder(project, target, "evaluation")) if report else None
        shelf = None
        if study.candidates and not any(it.file or it.generator for it in study.candidates.values()):
            sweep = declared_sweep(study)
        else:
            driver = stack.enter_context(caching_driver(project.cache, options or Options(), project))
            sweep = gather(shelf := Shelf(Bench(study, driver, KnownCopies.of(study))))
        sweep.left_out[:0] = listed.left_out
        sweep.notes += listed.notes
        with threadpool_limits(1):  # The matrices are small, and more threads would change the rounding.
            evaluation = analyse(sweep, baseline)
        if folder is None:
            return evaluation

        from sgh_build.evaluation.writing import write_report

        page = write_report(evaluation, shelf, folder)
    return evaluation.model_copy(update={"report": str(target / page)})


def _load(manifest: Path, records: Sequence[Path | str]) -> tuple[Study, Records]:
    if not records:
        return load_study(manifest), Records()
    study = load_without_candidates(manifest)
    listed = read_records([Path(it) for it in records], study)
    return replace(study, candidates=listed.candidates), listed
