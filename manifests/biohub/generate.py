"""Plays out the protocol's history, and writes generated/ on the way. Run it with Python."""

import shutil
from decimal import Decimal
from pathlib import Path
from random import Random

from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.writing import write_atomic
from sgh_build.protocol.freezing import amend, freeze
from sgh_build.protocol.run import run_protocol

HERE = Path(__file__).parent
EMBRYOS = {f"movie-{number:03}": "embryo-a" if number <= 71 else "embryo-b" for number in range(1, 200)}
STEP = Decimal("0.00001")  # Scores are whole numbers of these, so that a mean can be met exactly.
random = Random(8)


def noise(spread):
    return round(spread * (random.random() + random.random() - 1))


def improved(parent, *, pooled, embryo_a, spread):
    """Scores whose mean gains on the parent's, over all movies and over the first embryo, are as given."""
    scores = {}
    for embryo, total in (("embryo-a", 71 * embryo_a), ("embryo-b", 199 * pooled - 71 * embryo_a)):
        gains = {movie: noise(spread) for movie in EMBRYOS if EMBRYOS[movie] == embryo}
        each, left_over = divmod(total - sum(gains.values()), len(gains))
        scores |= {
            unit: parent[unit] + gains[unit] + each + (place < left_over) for place, unit in enumerate(gains)
        }
    return scores


def write(name, rows):
    write_atomic(HERE / "generated" / name, table_bytes(list(rows[0]), rows))


def write_scores(name, versions):
    divisions = {movie: 3 + noise(3) for movie in EMBRYOS}
    rows = [
        {
            "unit": movie,
            "candidate": version,
            "score": score * STEP,
            "divisions_found": divisions[movie] + (random.random() < 0.03 * place),
        }
        for place, (version, scores) in enumerate(versions.items())
        for movie, score in scores.items()
    ]
    write(name, rows)


def write_results():
    v90 = {movie: 82_000 + noise(9_000) for movie in EMBRYOS}
    v92 = improved(v90, pooled=650, embryo_a=520, spread=2_500)
    v93 = improved(v92, pooled=1_030, embryo_a=1_240, spread=3_000)
    v94 = improved(v93, pooled=70, embryo_a=40, spread=1_000)
    write_scores("embryo-out.csv", {"v90": v90, "v92": v92, "v93": v93, "v94": v94})
    other = {movie: 88_000 + noise(7_000) for movie in EMBRYOS}
    write_scores(
        "other-regime.csv", {"v92": other, "v93": improved(other, pooled=3, embryo_a=-41, spread=800)}
    )
    shared = "two-embryos|detector"
    rows = [
        ("v90", 90, "", shared, "0.912"),
        ("v91", 91, "v90", shared, "0.908"),
        ("v92", 92, "v90", shared, "0.915"),
        ("v93", 93, "v92", f"{shared}|regime", "0.916"),
        ("v94", 94, "v93", f"{shared}|regime", "0.921"),
    ]
    columns = ("id", "version", "parent", "risks", "public_score")
    write("candidates.csv", [dict(zip(columns, row, strict=True)) for row in rows])


def play_history():
    protocol = HERE / "protocol.yaml"
    final = protocol.read_bytes()
    for old in (*HERE.glob("*.history.json"), *HERE.glob("generated/*.csv")):
        old.unlink()
    write("movies.csv", [{"unit": movie, "stratum": embryo} for movie, embryo in EMBRYOS.items()])
    try:
        protocol.write_bytes(final.replace(b"- {candidate: v93}", b"- {}"))
        freeze(protocol, "The bars, before any version is scored.")
        write_results()
        run_protocol(protocol)
    finally:
        protocol.write_bytes(final)
    amend(protocol, "Put v93 forward for its embryo-out gain. It needs an exception for the other regime.")
    shutil.rmtree(HERE / ".sgh-cache")


if __name__ == "__main__":
    play_history()
