"""Which of the surveyed fields are taken, and the row that describes each."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice, zip_longest

from sgh_build.slides.settings import Settings
from sgh_build.slides.slide import Box
from sgh_build.slides.split import Split, seeded_rank, split_by_slide
from sgh_build.slides.survey import Survey


@dataclass(frozen=True)
class Field:
    survey: Survey
    category: str
    box: Box
    split: Split

    @property
    def file(self) -> str:
        return f"{self.category}/{self.survey.source.slide}_x{self.box.x}_y{self.box.y}.png"

    def row(self, settings: Settings) -> dict[str, object]:
        source, scale = self.survey.source, self.survey.scale
        return {
            "file": self.file,
            "category": self.category,
            "split": self.split,
            "slide": source.slide,
            "um_per_px": settings.um_per_px,
            "patient": source.patient,
            "slide_um_per_px": scale.um_per_px,
            "scale_source": scale.source,
            **{f"slide_{key}": value for key, value in asdict(self.box).items()},
            "colour_profile": "not applied" if self.survey.has_colour_profile else "absent",
        }


def choose_fields(surveys: Sequence[Survey], settings: Settings) -> list[Field]:
    """Up to `count` fields of each category, taken from its slides in turn, and split by slide."""
    taken = [
        (survey, category, box)
        for category in sorted({category for survey in surveys for category in survey.boxes})
        for survey, box in islice(_in_turn(surveys, category, settings.seed), settings.count)
    ]
    splits = split_by_slide(
        ((_unit(survey), category) for survey, category, _ in taken),
        heldout_share=settings.heldout,
        seed=settings.seed,
    )
    fields = [Field(survey, category, box, splits[_unit(survey)]) for survey, category, box in taken]
    return sorted(fields, key=lambda f: (f.category, f.survey.source.slide, f.box.y, f.box.x))


def _in_turn(surveys: Sequence[Survey], category: str, seed: int) -> Iterator[tuple[Survey, Box]]:
    order = sorted(surveys, key=lambda survey: seeded_rank(seed, category, survey.source.slide))
    for turn in zip_longest(*(survey.boxes.get(category, []) for survey in order)):
        yield from ((survey, box) for survey, box in zip(order, turn, strict=True) if box)


def _unit(survey: Survey) -> str:
    """What must stay within one split."""
    return f"patient {survey.source.patient}" if survey.source.patient else f"slide {survey.source.slide}"


def shortfalls(fields: Sequence[Field], categories: Sequence[str], settings: Settings) -> Iterator[str]:
    for category in categories:
        splits = [field.split for field in fields if field.category == category]
        if len(splits) < settings.count:
            yield f"'{category}': {len(splits)} of {settings.count} fields fit. Add slides or shrink fields."
        if splits and settings.heldout and "heldout" not in splits:
            yield f"'{category}': nothing is held out, as no slide is divided. Add another patient's slide."
