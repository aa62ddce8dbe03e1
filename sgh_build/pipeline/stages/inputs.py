"""Opening references and candidates, and turning away those that cannot be used."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from heapq import nsmallest

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.text import listed
from sgh_build.base.values import Model
from sgh_build.parts.declaration import InstrumentPart
from sgh_build.pipeline.context import BuildContext
from sgh_build.pipeline.images import ImageFile, StudyImage
from sgh_build.pipeline.steps import About, Step
from sgh_build.pipeline.steps.generate import Generate, for_category, generate
from sgh_build.pipeline.steps.measure import Inspect, Measure
from sgh_build.pipeline.steps.prepare import ReferenceLibrary
from sgh_build.pipeline.whole_slides import WholeSlide, inspect_images, library_of
from sgh_build.slides.whole import CELL_PX, may_be_slide
from sgh_build.study.manifest import tables
from sgh_build.study.records.step_results import ImageInfo, SlideInfo, UnreadableImage

SAMPLED = {"train": 1000, "heldout": 500}
"""The most references of one category that fits, bounds and comparisons rest on."""

_NO_FILE = UnreadableImage(problem="no such file, or it cannot be read. Check the path and its permissions.")

InstrumentsFor = Callable[[str], Iterable[InstrumentPart]]
"""By category, the instruments that will be wanted. They run while the image is decoded anyway."""


def measure_step(
    context: BuildContext, part: InstrumentPart, about: About, image: ImageFile, labels: ImageFile | None
) -> Measure:
    return Measure(
        about=about,
        configured=context.configured(part),
        image=image,
        label_map=labels if part.needs_label_map else None,
    )


@dataclass
class ImageSet:
    """The images of a study that have been opened so far."""

    context: BuildContext
    references: dict[str, StudyImage] = field(default_factory=dict)
    candidates: dict[str, StudyImage] = field(default_factory=dict)
    excluded: dict[str, str] = field(default_factory=dict)
    assumed_scales: int = 0
    """How many of the references state no scale, in their row or their file."""
    sampled: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)
    """By category and split, where only a sample was measured: its size, and that of all the fields."""
    _splits: dict[str, ReferenceLibrary] = field(default_factory=dict)
    slides: dict[str, WholeSlide] = field(default_factory=dict)
    """Those of the references that are whole slides. Under `references`, a piece of each stands for it."""

    def library(
        self, wanted: Iterable[tables.ReferenceRow], instruments_for: InstrumentsFor = lambda _: ()
    ) -> ReferenceLibrary:
        """Open those of some references that have a file. One that cannot be read raises `BadInput`."""
        return self._library_of(self._opened(wanted, instruments_for), None)

    def pieces(self, wanted: Iterable[tables.ReferenceRow]) -> list[StudyImage]:
        """Open some references, and return them with a few pieces of the canvas's size for each slide."""
        return [piece for name in self._opened(wanted) for piece in self.pieces_of(name)]

    def pieces_of(self, name: str) -> list[StudyImage]:
        """Return the pieces of an open reference that is a slide. Any other is its own only piece."""
        if name not in self.slides:
            return [self.references[name]]
        canvas = self.context.study.manifest.canvas
        pieces = self.slides[name].pieces(canvas.width, canvas.height)
        self.references |= {piece.id: piece for piece in pieces}
        return pieces

    def sample(
        self, wanted: Iterable[tables.ReferenceRow], instruments_for: InstrumentsFor = lambda _: ()
    ) -> list[StudyImage]:
        """Open the fields that are to be measured: of each category and split, at most `SAMPLED`.

        Those whose ids have the lowest digests are taken, so that a few more rows change few of them.
        """
        taken = self._sampled({row.id: row for row in wanted if row.file})
        names = self._opened(taken.values(), instruments_for)
        pieces = {piece.id: piece for name in names for piece in self.pieces_of(name)}
        study = self.context.study
        return [pieces[name] for name in self._sampled({name: study.row_of(name) for name in pieces})]

    def screening_library(self) -> ReferenceLibrary:
        """Every reference, and every readable image that lies among them without a row.

        The latter fail a check. They are searched all the same, since allowing that must not allow a copy.
        """
        study = self.context.study
        with_rows = self._opened(study.references.values())
        steps = [
            Inspect(about=About("reference", name, name), image=image)
            for name, image in self.context.files(self.context.unlisted_images()).items()
            if image and name not in study.references
        ]
        seen = inspect_images(self.context.driver, "Reading references", steps, self.context.files)
        without_rows = []
        for step in steps:
            image, found, _ = seen[step.about.name, step.action]
            if not isinstance(found, UnreadableImage):
                self._add_reference(step.about, self._on_canvas(image, found.um_per_px), found)
                without_rows.append(step.about.name)
        canvas = study.manifest.canvas
        return self._library_of([*with_rows, *without_rows], min(canvas.width, canvas.height))

    def library_of_split(self, split: str) -> ReferenceLibrary:
        """Return the training references of every category, or the held-out ones."""
        if split not in self._splits:
            rows = self.context.study.references.values()
            self._splits[split] = self.library(row for row in rows if row.split == split)
        return self._splits[split]

    def training_library(self, category: str) -> ReferenceLibrary:
        """Return what a generator may draw on. It is told no patient, so naming them changes no recipe."""
        references = self.context.study.references.values()
        names = self._opened(row for row in references if row.split == "train" and row.category == category)
        if slides := [name for name in names if name in self.slides]:
            raise BadInput(
                f"A generator draws on the training references of '{category}', and cannot draw on a whole "
                f"slide ({listed(slides)}). Cut fields with `sgh-build references extract`, and list those. "
                "Leave a slide's `category` blank, and it is still searched for copies."
            )
        return ReferenceLibrary(tuple(replace(self.references[name], patient="") for name in names))

    def open(
        self, wanted: Iterable[tables.CandidateRow], instruments_for: InstrumentsFor = lambda _: ()
    ) -> None:
        """Generate or read some candidates. One that cannot be used is excluded, with the reason."""
        new = [row for row in wanted if row.id not in self.candidates and row.id not in self.excluded]
        self._generate([row for row in new if row.generator])
        self._read([row for row in new if row.file], instruments_for)

    def _opened(
        self, wanted: Iterable[tables.ReferenceRow], instruments_for: InstrumentsFor = lambda _: ()
    ) -> list[str]:
        chosen = [row for row in wanted if row.file]
        self._open_references([row for row in chosen if row.id not in self.references], instruments_for)
        return [row.id for row in chosen]

    def _library_of(self, names: Iterable[str], canvas_side: int | None) -> ReferenceLibrary:
        return library_of((self.slides.get(name) or self.references[name] for name in names), canvas_side)

    def _sampled(self, rows: Mapping[str, tables.ReferenceRow]) -> dict[str, tables.ReferenceRow]:
        strata: dict[tuple[str, str], list[str]] = {}
        for name, row in rows.items():
            strata.setdefault((row.category, row.split), []).append(name)
        taken: set[str] = set()
        for (category, split), names in strata.items():
            taken.update(nsmallest(SAMPLED[split], names, key=lambda name: digest_bytes(name.encode())))
            if len(names) > SAMPLED[split]:
                self.sampled[category, split] = SAMPLED[split], len(names)
        return {name: row for name, row in rows.items() if name in taken}

    def _add_reference(
        self,
        about: About,
        image: ImageFile,
        found: ImageInfo | SlideInfo,
        row: tables.ReferenceRow | None = None,
    ) -> None:
        origin = {"slide": row.slide, "patient": row.patient} if row else {}
        reference = StudyImage.of(about, row.category if row else "", image, found, **origin)
        if isinstance(found, SlideInfo):
            self.slides[about.name] = WholeSlide(reference, found)
            example = next(iter(self.pieces_of(about.name)), None)
            box = example.image.box if example else (0, 0, CELL_PX, CELL_PX)
            reference = replace(reference, image=replace(image, box=box))
        self.references[about.name] = reference

    def _on_canvas(self, image: ImageFile, um_per_px: float | None) -> ImageFile:
        canvas = self.context.study.manifest.canvas
        if um_per_px is None or canvas.has_scale(um_per_px):
            return image
        return replace(image, rescaling=(um_per_px, canvas.um_per_px))

    def _open_references(self, new: Sequence[tables.ReferenceRow], instruments_for: InstrumentsFor) -> None:
        canvas, files = self.context.study.manifest.canvas, self.context.files(row.file for row in new)
        steps: list[Step[Model]] = []
        for row in new:
            if image := files[row.file]:
                image = self._on_canvas(image, row.um_per_px)
                parts = instruments_for(row.category)
                if parts and may_be_slide(row.file):
                    parts = ()  # A slide is measured in pieces, once it is known for one.
                steps += self._steps(About("reference", row.id, row.file), image, None, parts)
        seen = inspect_images(self.context.driver, "Reading references", steps, self.context.files)
        problems = Problems()
        for row in new:
            image, found, _ = seen.get((row.id, "pixels"), (None, _NO_FILE, ()))
            if isinstance(found, UnreadableImage):
                problems.append(f"{row.file}: {found.problem} Every reference must be screened against.")
            elif (
                isinstance(found, ImageInfo)
                and row.um_per_px is None
                and found.um_per_px
                and not canvas.has_scale(found.um_per_px)
            ):
                problems.append(
                    f"{row.file}: the file states {found.um_per_px:g} µm/px and the canvas is "
                    f"{canvas.um_per_px:g}. Put the true scale in its row, under `um_per_px`."
                )
            elif image:
                self.assumed_scales += row.um_per_px is None and found.um_per_px is None
                image = image if row.um_per_px else self._on_canvas(image, found.um_per_px)
                self._add_reference(About("reference", row.id, row.file), image, found, row)
        problems.raise_any()

    def _read(self, new: Sequence[tables.CandidateRow], instruments_for: InstrumentsFor) -> None:
        files = self.context.files(name for row in new for name in (row.file, row.label_map, row.overlaid))
        steps: list[Step[Model]] = []
        for row in new:
            if image := files[row.file]:
                about = About("candidate", row.id, row.file)
                steps += self._steps(about, image, files.get(row.label_map), instruments_for(row.category))
            if overlaid := files.get(row.overlaid):
                steps.append(
                    Inspect(about=About("candidate", row.id, row.overlaid), image=overlaid, role="overlaid")
                )
        seen = inspect_images(self.context.driver, "Measuring candidates", steps, self.context.files)
        for row in new:
            names = {"pixels": row.file} | ({"overlaid": row.overlaid} if row.overlaid else {})
            found = {role: seen[row.id, role].found if (row.id, role) in seen else _NO_FILE for role in names}
            faults = [
                f"{names[role]}: {why}"
                for role, info in found.items()
                if (why := self._why_unusable(row, info))
            ]
            if row.label_map and not files[row.label_map]:
                faults.append(f"{row.label_map}: {_NO_FILE.problem}")
            if faults:
                self.excluded[row.id] = " ".join(faults)
                continue
            by_role = {
                role: StudyImage.of(About("candidate", row.id, names[role]), row.category, image, info)
                for role, info in found.items()
                if isinstance(info, ImageInfo) and (image := files[names[role]])
            }
            self.candidates[row.id] = replace(
                by_role["pixels"],
                label_map=files.get(row.label_map),
                donors=row.donors,
                overlaid=by_role.get("overlaid"),
            )

    def _why_unusable(
        self, row: tables.CandidateRow, found: ImageInfo | SlideInfo | UnreadableImage
    ) -> str | None:
        canvas = self.context.study.manifest.canvas
        if isinstance(found, UnreadableImage):
            return found.problem
        if (found.width, found.height) != (canvas.width, canvas.height):
            return f"it is {found.width}×{found.height}, and the canvas is {canvas.width}×{canvas.height}."
        if row.um_per_px is None and found.um_per_px and not canvas.has_scale(found.um_per_px):
            return f"the file states {found.um_per_px:g} µm/px, and the canvas is {canvas.um_per_px:g}."
        return None

    def _generate(self, new: Sequence[tables.CandidateRow]) -> None:
        context, canvas = self.context, self.context.study.manifest.canvas
        drawing_on = {row.category for row in new if row.generator and row.generator.part.reads_references}
        libraries = {category: self.training_library(category) for category in sorted(drawing_on)}
        steps = [
            Generate(
                about=About("candidate", row.id),
                configured=for_category(context.generator(row.arm, row.generator), row.category),
                arm=row.arm,
                category=row.category,
                size=(canvas.width, canvas.height),
                library=libraries[row.category]
                if row.generator.part.reads_references
                else ReferenceLibrary(()),
            )
            for row in new
            if row.generator
        ]
        training = {row.id for row in context.study.references.values() if row.split == "train"}
        work = partial(generate, tables.reference_ids(context.study.references.values()))
        for step, made in zip(steps, context.driver.resolve("Generating", steps, work), strict=True):
            if step.command and (gone := sorted(made.donors - context.study.references.keys())):
                raise BadInput(
                    f"Arm '{step.arm}' made an image from {', '.join(gone)}, which the references' table no "
                    "longer lists. Restore those rows, or add the table to `inputs` to make its images again."
                )
            if seen := sorted(set(made.trained_on) - training):
                raise BadInput(
                    f"Arm '{step.arm}' uses a model that was trained on {', '.join(seen)}, which the table "
                    "no longer lists for training. Train it anew in an empty folder, or restore those rows."
                )
            self.candidates[step.about.name] = StudyImage(
                about=step.about,
                category=step.category,
                image=context.driver.image(made.image),
                pixel_sha256=made.image.pixel_sha256,
                label_map=context.driver.image(made.label_map) if made.label_map else None,
                donors=tuple(made.donors),
                made=made,
                generator=step.configured.record,
            )

    def _steps(
        self, about: About, image: ImageFile, labels: ImageFile | None, parts: Iterable[InstrumentPart]
    ) -> Iterator[Step[Model]]:
        yield Inspect(about=about, image=image)
        yield from (measure_step(self.context, part, about, image, labels) for part in parts)
