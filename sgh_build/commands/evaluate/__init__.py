"""`evaluate`: comparing the arms of a sweep, before anything is selected."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

from threadpoolctl import threadpool_limits

from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.writing import output_folder
from sgh_build.base.options import Options
from sgh_build.commands.evaluate.analysis import analyse
from sgh_build.commands.evaluate.measuring import measure_sweep
from sgh_build.commands.evaluate.records import SweepRecords, read_records
from sgh_build.commands.evaluate.result import Evaluation
from sgh_build.commands.evaluate.sweep import declared_sweep
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.study.loading import Study, load_study, load_without_candidates


def evaluate(
    manifest: AnyPath,
    options: Options | None = None,
    *,
    records: AnyPath | Sequence[AnyPath] = (),
    baseline: str | None = None,
    output: AnyPath | None = None,
    report: bool = True,
) -> Evaluation:
    """Compare the arms of a sweep, before anything is selected.

    Parameters
    ----------
    manifest : str or path-like
        The study's manifest.
    options : Options, optional
        Workers, progress, and permission to run the manifest's commands.
    records : str, path-like or a sequence of them, optional
        Files of JSON lines, whose images are evaluated in place of the manifest's candidates.
    baseline : str, optional
        The arm that the others are set against. By default one called "baseline", "base" or "control", or
        else the largest that has no parent.
    output : str or path-like, optional
        The report's folder. By default `evaluation/<manifest's name>`, beside the manifest.
    report : bool, optional
        Whether to write the report.

    Returns
    -------
    Evaluation
        The ranked arms and every figure. An image or a record that cannot be used raises nothing, and is
        listed under `left_out`. An arm or a screen that cannot run is listed under `could_not_run`.

    Raises
    ------
    BadInput
        If the manifest or a file of records cannot be read, or `output` may not be replaced.
    """
    study, sweep_records = _load(
        Path(manifest), [records] if isinstance(records, str | PathLike) else records
    )
    project = study.project
    target = Path(output or project.folder / "evaluation" / project.manifest.stem)
    with ExitStack() as stack:
        # Entered first, so that a folder that may not be replaced is refused before the work.
        folder = stack.enter_context(output_folder(project, target, "evaluation")) if report else None
        image_set = None
        if study.candidates and not any(row.file or row.generator for row in study.candidates.values()):
            sweep = declared_sweep(study)
        else:
            driver = stack.enter_context(caching_driver(project.cache, options or Options(), project))
            image_set = ImageSet(BuildContext(study, driver, KnownCopies.of(study)))
            sweep = measure_sweep(image_set)
        sweep.left_out[:0] = sweep_records.left_out
        sweep.notes += sweep_records.notes
        with threadpool_limits(1):  # The matrices are small, and more threads would change the rounding.
            evaluation = analyse(sweep, baseline)
        if folder is None:
            return evaluation

        from sgh_build.commands.evaluate.writing import write_report  # It is slow to import.

        page = write_report(evaluation, image_set, folder)
    return evaluation.model_copy(update={"report": str(target / page)})


def _load(manifest: Path, records: Sequence[AnyPath]) -> tuple[Study, SweepRecords]:
    if not records:
        return load_study(manifest), SweepRecords()
    study = load_without_candidates(manifest)
    sweep_records = read_records([Path(path) for path in records], study)
    return replace(study, candidates=sweep_records.candidates), sweep_records
