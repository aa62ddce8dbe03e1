"""`evaluate`: comparing the arms of a sweep, before anything is selected."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from sgh_build.base.files.writing import output_folder
from sgh_build.base.options import Options
from sgh_build.commands.evaluate.analysis import analyse
from sgh_build.commands.evaluate.measuring import gather
from sgh_build.commands.evaluate.records import SweepRecords, read_records
from sgh_build.commands.evaluate.result import Evaluation, declared_sweep
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.checks.known_copies import KnownCopies
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.study.loading import Study, load_study, load_without_candidates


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
        image_set = None
        if study.candidates and not any(it.file or it.generator for it in study.candidates.values()):
            sweep = declared_sweep(study)
        else:
            driver = stack.enter_context(caching_driver(project.cache, options or Options(), project))
            sweep = gather(image_set := ImageSet(BuildContext(study, driver, KnownCopies.of(study))))
        sweep.left_out[:0] = listed.left_out
        sweep.notes += listed.notes
        with threadpool_limits(1):  # The matrices are small, and more threads would change the rounding.
            evaluation = analyse(sweep, baseline)
        if folder is None:
            return evaluation

        from sgh_build.commands.evaluate.page import write_report

        page = write_report(evaluation, image_set, folder)
    return evaluation.model_copy(update={"report": str(target / page)})


def _load(manifest: Path, records: Sequence[Path | str]) -> tuple[Study, SweepRecords]:
    if not records:
        return load_study(manifest), SweepRecords()
    study = load_without_candidates(manifest)
    listed = read_records([Path(it) for it in records], study)
    return replace(study, candidates=listed.candidates), listed
