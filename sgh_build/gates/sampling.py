"""Which finals a signer must see at a gate with `sample`, and what the answers so far show of the rest.

The caller passes in the finals, the verdicts on them and the draws on record. It upholds these rules:

- A final belongs to the first draw that lists it, so no later draw replaces its sample.
- Every draw at the gate takes its own part of the 5%, whatever its project's name and whatever became of its
  images. So does a draw for the same question under another gate's name, and one whose key is revoked,
  though no final belongs to those.
- Rival draws were signed with one number, each without the other on record. Their randomness decides which is
  first. But one that was answered before its rival came to light keeps its finals, and counts as the later of
  the two, since the author could have chosen it.
- A sample is the start of a draw's order, and every image in it needs an answer. One that was removed without
  an answer counts as faulty, and so does every rejected image of the pool, removed or not.
- Whoever drew a sample must be among those who approve its images. Otherwise an author could draw it, or
  drop the answers of its signer and ask another.
- A final that needs a look of its own is kept out of a new pool, and is asked about wherever it lies.
- Finals that belong to no draw are all asked about, unless a draw would spare some. Then that draw is due,
  and no image is asked about until it is on record.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sgh_build.base.text import counted
from sgh_build.gates.bound import DrawProgress, Verdict, sample_sizes
from sgh_build.gates.definition import Gate
from sgh_build.gates.draws import ImageKey, drawn_order
from sgh_build.gates.ledger import CheckedStatement, Ledger
from sgh_build.gates.result import SampleState
from sgh_build.gates.statement import Draw, ReleasedSample, SampleTerms
from sgh_build.study.records.image_review import DrawReview, SampleReview
from sgh_build.study.shipping.texts import exact_percent, sample_sentences

DRAWN = "It was drawn at random."
_NOT_IN_A_POOL = "No sample stands for it."
_DUPLICATE = "Another final has the same pixels."


class _DrawRank(NamedTuple):
    """Sorts a gate's draws into the order in which they take their finals."""

    number: int
    """As it was signed."""
    known: int
    """How many draws with that number were on record when it was first answered, or are now."""
    random: str
    digest: str


@dataclass(frozen=True)
class RecordedDraw:
    """A draw on record, with the finals that belong to it."""

    statement: CheckedStatement
    secret: str
    members: Mapping[int, ImageKey]
    """By slot."""
    order: Sequence[str]
    slots: Sequence[int | None]
    """For each seal of `order`, the slot of its final, if it has one."""
    progress: DrawProgress

    @cached_property
    def pool(self) -> frozenset[str]:
        return frozenset(self.order)


@dataclass(frozen=True)
class SamplePlan:
    """The state of one gate's sample."""

    gate: Gate
    terms: SampleTerms
    finals: Mapping[int, ImageKey]
    """By slot."""
    verdicts: Mapping[ImageKey, Verdict]
    """Of the images that are approved or rejected at the gate, whether or not they are still finals."""
    approvers: Mapping[ImageKey, Collection[str]]
    """The people who approved each of those."""
    reasons: Mapping[int, str]
    """By slot, why a final needs a look of its own."""
    ledger: Ledger

    @cached_property
    def attempts(self) -> list[tuple[int, CheckedStatement]]:
        """Every draw that takes a part of the gate's 5%, with its number. No two have the same."""
        numbered, last = [], 0
        for rank in sorted(self._ranks, key=lambda rank: rank._replace(known=-rank.known)):
            last = max(rank.number, last + 1)
            numbered.append((last, self._ranks[rank]))
        return numbered

    @property
    def next_number(self) -> int:
        return self.attempts[-1][0] + 1 if self.attempts else 1

    @cached_property
    def draws(self) -> list[RecordedDraw]:
        """The draws that finals can belong to."""
        found, free = [], dict(self.finals)
        numbers = {checked.digest: number for number, checked in self.attempts}
        for checked in map(self._ranks.__getitem__, sorted(self._ranks)):
            asked, draw = checked.answer.claim.asked, checked.answer.draw
            is_own = (asked.gate, asked.question) == (self.gate.name, self.gate.question)
            if draw and is_own and not self.ledger.as_signed(checked).doubt:
                found.append(self._recorded(checked, draw, numbers[checked.digest], free))
                free = {slot: image for slot, image in free.items() if slot not in found[-1].members}
        return sorted(found, key=lambda draw: draw.progress.number)

    @cached_property
    def newcomers(self) -> dict[int, ImageKey]:
        """By slot, the finals that belong to no draw."""
        members = {slot for draw in self.draws for slot in draw.members}
        return {slot: image for slot, image in self.finals.items() if slot not in members}

    @cached_property
    def next_pool(self) -> list[ImageKey]:
        """The finals that a new draw would be made from."""
        return [
            image
            for slot, image in self.newcomers.items()
            if slot not in self._own_reasons and image not in self.verdicts
        ]

    @cached_property
    def next_size(self) -> int:
        """How many of `next_pool` a signer would see after a new draw, if they rejected none."""
        images = len(self.next_pool)
        new = DrawProgress(self.next_number, self.terms.size, ["unanswered"] * images, [True] * images)
        return self._sizes_with(new)[-1]

    @property
    def draw_is_due(self) -> bool:
        return self.next_size < len(self.next_pool)

    @cached_property
    def sizes(self) -> list[int]:
        """How far each of `draws` must be answered."""
        return self._sizes_with()

    @cached_property
    def drawn(self) -> dict[int, CheckedStatement]:
        """By slot, the draw of each final that is in a sample."""
        pairs = zip(self.draws, self.sizes, strict=True)
        return {
            slot: draw.statement for draw, size in pairs for slot in draw.slots[:size] if slot is not None
        }

    @cached_property
    def shown(self) -> dict[int, str]:
        """By slot, why each final that a signer must see is shown."""
        if self.draw_is_due:
            return {}
        pooled = {slot for draw in self.draws for slot in draw.slots}
        alone = {slot: _NOT_IN_A_POOL for slot in self.finals if slot not in pooled}
        return alone | self._own_reasons | dict.fromkeys(self.drawn, DRAWN)

    @cached_property
    def relied_on(self) -> list[tuple[RecordedDraw, int]]:
        """The draws that stand for a final beyond their sample, each with its sample's size."""
        pairs = zip(self.draws, self.sizes, strict=True)
        return [(draw, size) for draw, size in pairs if draw.progress.unseen(size)]

    @cached_property
    def untold(self) -> set[int]:
        """The slots whose approvals a receipt leaves out, since they would point to the closest calls."""
        return {slot for draw, _ in self.relied_on for slot in draw.members} - self.drawn.keys()

    @cached_property
    def review(self) -> SampleReview | None:
        """What the sample shows. None until it is complete, and if every final was seen."""
        if (
            self.draw_is_due
            or not self.relied_on
            or any(self._verdict(slot) != "approved" for slot in self.shown)
        ):
            return None
        return SampleReview(
            gate=self.gate.name,
            images=len(self.finals),
            faulty_at_most=self.terms.faulty_at_most,
            most_faulty=sum(draw.progress.bound(size) for draw, size in self.relied_on),
            attempts=self.next_number - 1,
            draws=[
                DrawReview(
                    number=draw.progress.number,
                    images=len(draw.order),
                    seen=size,
                    faults=draw.progress.faults(size),
                    unseen=draw.progress.unseen(size),
                )
                for draw, size in self.relied_on
            ],
        )

    def has_drawn_from(self, image: ImageKey) -> bool:
        """Return whether an image is in a draw's pool, so that its answer counts even once it is removed."""
        return any(image.sealed(draw.secret, "pool") in draw.pool for draw in self.draws)

    def released(self) -> ReleasedSample | None:
        """Return what a release states of the sample, or None if there is no `review`."""
        if self.review is None:
            return None
        removed = (
            sealed
            for draw, size in self.relied_on
            for sealed, slot, verdict in zip(
                draw.order[:size], draw.slots, draw.progress.verdicts, strict=False
            )
            if slot is None and verdict == "approved"
        )
        statements = [draw.statement.digest for draw, _ in self.relied_on]
        return ReleasedSample(review=self.review, statements=statements, approved_and_removed=sorted(removed))

    def state(self) -> SampleState:
        """Return it as the gates' report gives it."""
        waiting = sum(self._verdict(slot) == "unanswered" for slot in self.shown)
        return SampleState(
            draw_is_due=self.draw_is_due,
            more_needed=self.next_size if self.draw_is_due else waiting,
            awaited=sorted(slot for slot in self.drawn if self._verdict(slot) == "unanswered"),
            lines=[*(self.draw_words() if self.draw_is_due else self._progress(waiting))],
        )

    def draw_words(self) -> Iterator[str]:
        """Yield what the draw that is due will ask of a signer."""
        share, others = exact_percent(self.terms.faulty_at_most), len(self.newcomers) - len(self.next_pool)
        yield (
            f"The sample will be {self.next_size:,} of {counted(len(self.next_pool), 'image')}, at random. "
            f"If none is rejected, it shows with 95% confidence that at most {share} of all are faulty."
        )
        if self.next_size > self.terms.size:
            yield f"The manifest's sample of {self.terms.size:,} is too small to show that."
        if self.attempts:
            yield f"This is draw {self.next_number}. Those on record stand, and later ones need more images."
        if others:
            yield f"Beside the sample, {counted(others, 'image')} must be seen one by one."

    def _progress(self, waiting: int) -> Iterator[str]:
        for draw, size in zip(self.draws, self.sizes, strict=True):
            progress, name = draw.progress, draw.statement.signer.name
            if not draw.members:
                yield f"Draw {progress.number}, by {name}, stands for no final, but stays on record."
                continue
            rejected = progress.verdicts.count("rejected")
            yield (
                f"Draw {progress.number}, by {name}, takes {size:,} of {counted(len(draw.order), 'image')}: "
                f"{progress.verdicts[:size].count('approved'):,} approved, {rejected:,} rejected."
            )
            if skipped := progress.faults(size) - rejected:
                yield (
                    f"{counted(skipped, 'drawn image')} left the finals without an answer. Each counts as "
                    "faulty, until you import its answer or put it back to have it answered."
                )
        if others := len(self.shown) - len(self.drawn):
            yield f"Beside any sample, the review covers {counted(others, 'image')} one by one."
        if waiting:
            yield f"{counted(waiting, 'more image')} must be answered, and more if any is rejected."
        if self.review:
            yield from sample_sentences(self.review)

    def _recorded(
        self, checked: CheckedStatement, draw: Draw, number: int, free: Mapping[int, ImageKey]
    ) -> RecordedDraw:
        secret, listed, order = checked.answer.secret, set(draw.members), drawn_order(draw)
        members = {slot: image for slot, image in free.items() if image.sealed(secret, "members") in listed}
        slot_of = {image.sealed(secret, "pool"): slot for slot, image in members.items()}
        verdict_of = {
            image.sealed(secret, "pool"): self._verdict_for(image, checked) for image in self.verdicts
        }
        slots = [slot_of.get(sealed) for sealed in order]
        verdicts = [verdict_of.get(sealed, "unanswered") for sealed in order]
        remains = [
            slot is not None and verdict != "rejected" for slot, verdict in zip(slots, verdicts, strict=True)
        ]
        # The manifest can raise the size that a draw was signed with, and cannot lower it.
        least = max(self.terms.size, checked.answer.sample.size if checked.answer.sample else 0)
        return RecordedDraw(
            checked, secret, members, order, slots, DrawProgress(number, least, verdicts, remains)
        )

    def _sizes_with(self, *more: DrawProgress) -> list[int]:
        remaining = sum(self.verdicts.get(image) != "rejected" for image in self.finals.values())
        progress = [*(draw.progress for draw in self.draws), *more]
        return sample_sizes(progress, self.terms.faulty_at_most, remaining)

    def _verdict(self, slot: int) -> Verdict:
        return self._verdict_for(self.finals[slot], self.drawn.get(slot))

    def _verdict_for(self, image: ImageKey, draw: CheckedStatement | None) -> Verdict:
        verdict = self.verdicts.get(image, "unanswered")
        lacks_drawer = draw is not None and draw.person not in self.approvers.get(image, ())
        return "unanswered" if verdict == "approved" and lacks_drawer else verdict

    @cached_property
    def _ranks(self) -> dict[_DrawRank, CheckedStatement]:
        """The draws at this gate, and those for its question under another gate's name."""
        own = {
            checked: draw
            for checked in self.ledger.draws
            if (draw := checked.answer.draw)
            and (
                checked.answer.gate == self.gate.name
                or checked.answer.claim.asked.question == self.gate.question
            )
        }
        followed = {
            checked.answer.after
            for checked in self.ledger.statements
            if checked.answer.gate == self.gate.name
        }
        ranks = {}
        for checked, draw in own.items():
            rivals = {other.digest for other in own if own[other].number == draw.number}
            known = min(
                (len(rivals & after) for after in followed if checked.digest in after), default=len(rivals)
            )
            ranks[_DrawRank(draw.number, known, draw.random, checked.digest)] = checked
        return ranks

    @cached_property
    def _own_reasons(self) -> dict[int, str]:
        """A seal stands for one image, so finals that share their pixels are seen too."""
        counts = Counter(image.subjects for image in self.finals.values())
        shared = {slot: _DUPLICATE for slot, image in self.finals.items() if counts[image.subjects] > 1}
        return shared | dict(self.reasons)
