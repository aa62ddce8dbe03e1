"""Reading the sealed table of outcomes. No other module opens it."""

from dataclasses import dataclass
from decimal import Decimal

from sgh_build.base.errors import BadInput, Problems
from sgh_build.base.files.checksums import digest_file
from sgh_build.base.files.tables import read_table
from sgh_build.protocol import Pinned
from sgh_build.protocol.cohort import not_pinned
from sgh_build.protocol.loading import ProtocolFile, by_key


@dataclass(frozen=True, slots=True)
class PatientOutcome:
    time: Decimal
    event: bool


def check_seal(file: ProtocolFile, pinned: Pinned) -> None:
    """Raise `BadInput` unless the table of outcomes has the digest that the protocol states."""
    path = file.locate(pinned.file)
    if (found := digest_file(path)) != pinned.sha256:
        raise BadInput(not_pinned(path, found, pinned.sha256))


def read_outcomes(file: ProtocolFile, pinned: Pinned) -> dict[str, PatientOutcome]:
    """Return each patient's outcome, leaving out those with a blank.

    The opening must be on record before this is called, since its errors quote cells.
    """
    table = read_table(file.locate(pinned.file), required=("patient", "time", "event"))
    times, events = table.numbers("time"), table.numbers("event")
    outcomes, problems = {}, Problems()
    for patient, index in by_key(table, "patient").items():
        time, event = times[index], events[index]
        if (time or 0) < 0 or event not in (0, 1, None):
            problems.append(
                f"{table.where(index)}: a time is 0 or more, and an event is 1, or 0 if censored. Correct it."
            )
        elif time is not None and event is not None:
            outcomes[patient] = PatientOutcome(time, event == 1)
    problems.raise_any()
    return outcomes
