"""`build --dry-run`: the work that a manifest asks for, and what is missing for it."""

from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from sgh_build.base.errors import Problems, SghError
from sgh_build.base.files.reading import AnyPath
from sgh_build.base.options import Options
from sgh_build.base.values import Model
from sgh_build.commands.build.package_shape import check_shape
from sgh_build.generators import CartoonParameters, CommandParameters, DiffusionParameters
from sgh_build.generators.cartoon import preset_for
from sgh_build.generators.command import Command
from sgh_build.generators.drawings import drawing_for
from sgh_build.parts.declaration import MODEL_LIBRARIES, PairwisePart, Part, Setup, local_paths, missing_extra
from sgh_build.parts.models import is_downloaded, models_in
from sgh_build.study import catalog
from sgh_build.study.loading import Study, load_study
from sgh_build.study.manifest.reading import ManifestFile, read_manifest
from sgh_build.study.manifest.setups import Setups, read_setups
from sgh_build.study.manifest.tables import CandidateRow, generated_rows
from sgh_build.study.manifest.value_origins import uses


class PlannedTask(Model):
    """One piece of a build's work: its stage, what runs, and on how many images."""

    stage: str
    what: str
    images: int = Field(description="At most.")


class BuildPlan(Model):
    """What `build --dry-run --json` prints."""

    work: list[PlannedTask] = Field(
        description="For a build from nothing. Whatever is in the cache is not redone."
    )
    missing: list[str] = Field(description="The files, models and permissions that a build would lack.")

    rows_field: ClassVar[str] = "work"


def plan_build(manifest: AnyPath, options: Options | None = None) -> BuildPlan:
    """List the work that a build would do, and what is missing for it. Nothing is written or downloaded.

    Parameters
    ----------
    manifest : str or os.PathLike
        The study's manifest.
    options : Options, optional
        Only `allow_commands` counts.

    Returns
    -------
    BuildPlan
        Its `work` lists the tasks of a build from nothing, and its `missing` the files, models and
        permissions that a build would lack.

    Raises
    ------
    BadInput
        If the manifest itself cannot be used.
    CannotRun
        If it names an outside part that is not installed.
    """
    file, missing, study = read_manifest(Path(manifest)), Problems(), None
    setups = read_setups(file)
    with missing.gathered():
        study = load_study(file.path)
        missing += (
            f"{name}: no such file." for name in sorted(study.image_files()) if not study.path(name).is_file()
        )
        check_shape(study)
    named = dict.fromkeys(use.name for use in uses(file.manifest))
    declared = (
        (*study.origins.declared, *study.origins.declared_pairs, *study.origins.fields) if study else ()
    )
    parts = {
        name: found[0] for name in named if name not in declared and (found := catalog.find_metric(name))
    }
    in_use = [
        *setups.named.values(),
        *setups.screens,
        *map(setups.of, parts.values()),
        *(point.setup for grid in setups.grids.values() for point in grid),
    ]
    missing += (problem for setup in in_use for problem in _missing_models(setup))
    for arm, grid in setups.grids.items():
        if grid[0].setup.part.needs == "commands" and not (options and options.allow_commands):
            missing.append(f"Arm '{arm}' runs a program, which needs --allow-commands.")
        for row in generated_rows(file, arm, grid):
            missing += (f"Arm '{arm}': {problem}" for problem in _missing_to_generate(row, study))
    return BuildPlan(work=list(_work(file, setups, study, parts)), missing=list(dict.fromkeys(missing)))


def _work(
    file: ManifestFile, setups: Setups, study: Study | None, parts: dict[str, Part]
) -> Iterator[PlannedTask]:
    manifest = file.manifest
    generated = {arm: sum(1 for _ in generated_rows(file, arm, grid)) for arm, grid in setups.grids.items()}
    for arm, count in generated.items():
        yield PlannedTask(
            stage="generate", what=f"{arm} ({setups.grids[arm][0].setup.part.name})", images=count
        )
    references = sum(bool(row.file) for row in study.references.values()) if study else 0
    if references:
        yield PlannedTask(stage="read", what="references", images=references)
    pool = len(study.candidates) if study else sum(generated.values())
    for part in {part.name: part for part in parts.values() if not isinstance(part, PairwisePart)}.values():
        metrics = ", ".join(name for name, own in parts.items() if own is part)
        yield PlannedTask(stage="measure", what=f"{part.name} ({metrics})", images=pool)
    members = Counter(row.category for row in study.candidates.values()) if study else Counter()
    rule = manifest.rule
    finals = {name: rule.most_finals(name, members[name] if study else pool) for name in rule.counts}
    for name, overlay in manifest.overlays.items():
        yield PlannedTask(
            stage="draw",
            what=name,
            images=sum(finals[category] for category in overlay.categories),
        )
    images = sum(finals.values())
    for part in (setup.part for setup in setups.screens):
        if part.affords(images * references) or part in parts.values():
            yield PlannedTask(stage="screen finals", what=part.name, images=images)


def _missing_to_generate(row: CandidateRow, study: Study | None) -> Iterator[str]:
    """Yield what a generator lacks for one candidate. Without a study, references are not looked at."""
    assert row.generator is not None
    parameters = row.generator.local
    if isinstance(parameters, CommandParameters):
        yield from Command(parameters, row.generator.um_per_px).missing_inputs()
    try:
        if isinstance(parameters, CartoonParameters) and parameters.uses_cartoon:
            preset_for(row.category, parameters)
        if isinstance(parameters, DiffusionParameters) and parameters.drawings is not None:
            drawing_for(row.category, parameters)
    except SghError as refusal:
        yield from refusal.problems
    if study and row.generator.part.reads_references:
        fields = (
            reference
            for reference in study.references.values()
            if reference.file and reference.split == "train"
        )
        if not any(reference.category == row.category for reference in fields):
            yield f"'{row.category}' has no training field. Add references, or narrow the arm's `categories`."


def _missing_models(setup: Setup[Part]) -> Iterator[str]:
    if setup.part.distribution:
        # A name with no ending, such as `owner/model`, may be one that the part downloads.
        for name, path in local_paths(setup.local).items():
            if path and not Path(path).exists() and (Path(path).suffix[1:2].isalpha() or path[0] in "./"):
                yield f"{path}: no such file, and `{name}` of {setup.part.name} names it."
    refs = list(models_in(setup.local))
    if refs and not all(map(find_spec, MODEL_LIBRARIES)):
        yield str(missing_extra(setup.part.name, "models"))
        return
    for ref in refs:
        if is_downloaded(ref):
            continue
        if ref is getattr(setup.local, "adapter", None):
            way_out = "`train-adapter` writes it."
        elif ref.model.startswith(".") or Path(ref.model).is_absolute():
            way_out = "Put its files in that folder, or correct `model` and `subfolder`."
        else:
            way_out = "A build tries to download it from Hugging Face."
        yield f"The model {ref.model} is not on this machine. {way_out}"
