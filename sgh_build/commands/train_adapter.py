"""`train-adapter`: training an arm's layout adapter on a study's training references."""

from pathlib import Path
from typing import TYPE_CHECKING

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.files.validation import validate
from sgh_build.base.options import Options
from sgh_build.generators import DiffusionParameters
from sgh_build.parts.declaration import missing_extra
from sgh_build.parts.interfaces import Reference
from sgh_build.pipeline.caching_driver import caching_driver
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.stages.inputs import ImageSet
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest.reading import read_manifest

if TYPE_CHECKING:
    from sgh_build.generators.diffusion.training import TrainingResult


def train_adapter(
    manifest: AnyPath,
    steps: int,
    options: Options | None = None,
    *,
    arm: str | None = None,
    **settings: float,
) -> tuple[Path, "TrainingResult"]:
    """Train the adapter that makes a diffusion arm follow a label map, resuming what its folder holds.

    Only the training fields of the manifest's categories are read: none that is held out, or that is only
    screened against.

    Parameters
    ----------
    manifest : str or os.PathLike
        The study's manifest.
    steps : int
        The step at which training stops.
    options : Options, optional
        The workers and the progress callback.
    arm : str, optional
        The arm whose `adapter` is trained. It is needed only if several arms name one.
    settings : float
        Any of `seed`, `batch`, `learning_rate` and `checkpoint_every`.

    Returns
    -------
    folder : Path
        Where the adapter lies.
    result : TrainingResult
        The steps done, the step that was resumed from, and the fields that were used.

    Raises
    ------
    BadInput
        If no arm names an adapter, or a setting or a field cannot be used.
    CannotRun
        If a model or the `models` extra is missing.
    """
    try:
        from sgh_build.generators.diffusion import training
    except ModuleNotFoundError as error:
        raise missing_extra("train-adapter", "models") from error

    options, study = options or Options(), load_study(Path(manifest))
    parameters, folder = _adapter_arm(study, arm)
    chosen = validate(training.TrainingSettings, settings, lambda keys: "train-adapter")
    with caching_driver(study.project.cache, options) as driver:
        image_set = ImageSet(BuildContext(study, driver))
        fields = [
            reference
            for name in study.manifest.categories
            for reference in image_set.training_library(name).references
        ]

    def report(step: int, loss: float) -> None:
        if options.progress:
            options.progress("Training", step, steps)

    references = [Reference(field.id, field.slide, field.image.pixels) for field in fields]
    return folder, training.train_adapter(
        parameters, study.setups.um_per_px, references, folder, steps, report, settings=chosen
    )


def _adapter_arm(study: Study, wanted: str | None) -> tuple[DiffusionParameters, Path]:
    layers = read_manifest(study.project.manifest).layers
    arms = {}
    for name, grid in study.setups.grids.items():
        written, local = grid[0].setup.parameters, grid[0].setup.local
        if (
            isinstance(written, DiffusionParameters)
            and isinstance(local, DiffusionParameters)
            and written.adapter
        ):
            keys = ("arms", name, "generator", "parameters", "adapter", "model")
            folder = study.path(layers.rebase(keys, written.adapter.model))
            arms[name] = local, folder / (written.adapter.subfolder or "")
    if wanted is None and len({folder for _, folder in arms.values()}) == 1:
        return next(iter(arms.values()))
    if wanted not in arms:
        choices = (
            f"Choose one with --arm: {', '.join(arms)}."
            if arms
            else "Give a diffusion arm an `adapter` folder."
        )
        raise BadInput(f"{study.project.manifest}: which arm's adapter is to be trained? {choices}")
    return arms[str(wanted)]
