"""Writes the tables in generated/, then plays out the two protocols' histories. Run it with Python."""

import math
import shutil
from decimal import Decimal
from pathlib import Path
from random import Random

from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import write_atomic
from sgh_build.protocol.cohort import LogisticLayer
from sgh_build.protocol.concordance import Patient, harrell_c
from sgh_build.protocol.freezing import amend, freeze
from sgh_build.protocol.run import run_protocol
from sgh_build.study.records.lock import record_bytes

HERE = Path(__file__).parent
COVERED = {"fields.csv": 76, "top-up-1.csv": 113, "top-up-2.csv": 127}
NEEDED, HORIZON = 4, 60
LAYER = LogisticLayer(
    encoder={"model": "none: the embeddings are generated", "sha256": digest_bytes(b"")},
    weights=[1.5, -1.0, 0.5, 1.0],
    bias=-0.2,
)
random = Random(8)


def between(low, high, places=2):
    return round(Decimal(low + (high - low) * random.random()), places)


def write(name, rows):
    write_atomic(HERE / "generated" / name, table_bytes(list(rows[0]), rows))


def enrol(prefix, count):
    """Patients with a stage, and outcomes that follow the stage and nothing else."""
    patients = [{"patient": f"{prefix}{at:03}", "stage": 1 + int(4 * random.random())} for at in range(count)]
    outcomes = []
    for row in patients:
        event, followed = -math.log(random.random()) * 400 / 2.1 ** row["stage"], 30 + 60 * random.random()
        time = round(Decimal(min(event, followed)), 1)
        outcomes.append({"patient": row["patient"], "time": time, "event": int(event <= followed)})
    return patients, outcomes


def field(*, is_accepted):
    while True:
        tissue, embedding = between(0.55, 1), [between(-1, 1) for _ in LAYER.weights]
        if is_accepted == (
            tissue >= Decimal("0.7") and LAYER.probability(list(map(float, embedding))) >= 0.5
        ):
            cells = " ".join(map(str, embedding))
            return {"tissue_fraction": tissue, "embedding": cells, "field_score": between(0, 1)}


def write_first_study():
    patients, outcomes = enrol("P", 168)
    write("patients.csv", patients)
    write("outcomes.csv", outcomes)
    write_atomic(HERE / "generated" / "tumour-layer.json", record_bytes(LAYER))
    accepted = {row["patient"]: 0 for row in sorted(patients, key=lambda _: random.random())}
    for turn, (name, covered) in enumerate(COVERED.items()):
        rows = []
        for place, (patient, so_far) in enumerate(accepted.items()):
            if so_far < NEEDED:  # Each turn cuts six fields for every patient who is still short.
                luck = int((3 if place < covered else NEEDED - so_far) * random.random())
                good = NEEDED - so_far + luck if place < covered else luck
                accepted[patient] += good
                cut = sorted(
                    (field(is_accepted=nth < good) for nth in range(6)), key=lambda _: random.random()
                )
                rows += [
                    {"field": f"{patient}-{6 * turn + at:02}", "patient": patient, **cells}
                    for at, cells in enumerate(cut)
                ]
        write(name, sorted(rows, key=lambda row: row["field"]))


def write_second_study():
    patients, outcomes = enrol("Q", 84)
    followed = [(min(row["time"], HORIZON), row["event"] == 1 and row["time"] <= HORIZON) for row in outcomes]
    while True:  # Scores are noise, drawn again until they give the published C.
        scores = [between(0, 1, 4) for _ in patients]
        if (
            abs(harrell_c([Patient(risk, *end) for risk, end in zip(scores, followed, strict=True)]) - 0.46)
            < 0.001
        ):
            break
    write(
        "second-patients.csv",
        [row | {"risk_score": score} for row, score in zip(patients, scores, strict=True)],
    )
    write("second-outcomes.csv", outcomes)


def play_histories():
    coverage, transport = HERE / "coverage.yaml", HERE / "transport.yaml"
    for old in HERE.glob("*.history.json"):
        old.unlink()
    final = coverage.read_bytes()
    second = final.replace(b"    - generated/top-up-2.csv", b"")
    first = second.replace(b"    - generated/top-up-1.csv", b"")
    for text, step, reason in (
        (first, freeze, "The design, before any field is judged."),
        (second, amend, "Six more fields for each patient who is short."),
        (final, amend, "A last top-up, of six more."),
    ):
        coverage.write_bytes(text)
        step(coverage, reason)
        run_protocol(coverage)
    freeze(transport, "Other patients, and no coverage condition.")
    run_protocol(transport)
    shutil.rmtree(HERE / ".sgh-cache")


if __name__ == "__main__":
    write_first_study()
    write_second_study()
    play_histories()
