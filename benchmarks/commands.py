"""Each command through the command line, and the same work through the API in a warm process."""

import csv
import random
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import sgh_build
from benchmarks import real
from benchmarks.timing import median_seconds, print_table, sgh
from tests.signing import sign_everything

MANIFESTS = Path(__file__).resolve().parents[1] / "manifests"
SGH = MANIFESTS / "sgh-2026"


def large_pool(folder, rows):
    """The SGH rule, but for its pairs, on a pool drawn anew around the SGH values."""
    shutil.copytree(SGH, folder)
    with (SGH / "pool.csv").open() as table:
        pool = list(csv.DictReader(table))
    draw = random.Random(0)
    with (folder / "large.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, pool[0])
        writer.writeheader()
        writer.writerows(pool)
        for n in range(rows - len(pool)):
            values = {"envelope_d": f"{draw.uniform(2, 9):.3f}", "ring_fraction": f"{draw.random():.3f}"}
            writer.writerow(
                draw.choice(pool) | values | {"id": f"c{n}", "cartoon_seed": n % 97, "sha256": f"{n:064x}"}
            )
    for name, count in (("large", 3), ("larger", 4)):
        (folder / f"{name}.yaml").write_text(
            "extends: selected.yaml\ncandidates: [large.csv]\nselection: {constraints: {repetition: null}}\n"
            f"categories: {{normal: {{count: {count}}}}}\n"
        )
    return folder / "large.yaml", folder / "larger.yaml"


def cases(folder):
    """A title, the command, the call, and the exit code."""
    small, large = (SGH / "selected.yaml", SGH / "swapped.yaml"), large_pool(folder / "large", 100_000)
    for title, (first, second) in (("244 rows", small), ("100,000 rows", large)):
        yield f"select, {title}", ["select", second], partial(sgh_build.select, second), 0
        yield (
            f"explain --slot, {title}",
            ["explain", first, "--slot", 10],
            partial(sgh_build.explain_slot, first, 10),
            0,
        )
        yield f"diff, {title}", ["diff", first, second], partial(sgh_build.diff, first, second), 0
        yield f"select --sensitivity, {title}", ["select", second, "--sensitivity"], None, 0
    demo = folder / "demo" / "study.yaml"
    yield "build, the demo unchanged", ["build", demo], partial(sgh_build.build, demo), 0
    for depth, flags in (("quick", ["--quick"]), ("default", []), ("full", ["--full"])):
        yield (
            f"verify, the demo, {depth} depth",
            ["verify", demo, *flags],
            partial(sgh_build.verify_project, demo, depth=depth),
            0,
        )
    yield "gates, the demo", ["gates", demo], None, 3
    yield (
        "review, the demo",
        ["review", demo, "-o", folder / "review"],
        partial(sgh_build.write_review, demo, folder / "review"),
        0,
    )
    yield "evaluate, the demo, first run", ["evaluate", demo, "-o", folder / "sweep"], None, 0
    for title, image, against in (
        ("512×512", real.index("diffinfinite")[0]["path"], real.index("monuseg")[0]["path"]),
        ("4096×4096", real.index("zoomldm")[0]["path"], real.REAL / "monuseg" / "images"),
    ):
        yield (
            f"measure, {title}",
            ["measure", image, "--um-per-px", 0.5],
            partial(sgh_build.measure, [image], 0.5),
            0,
        )
        searched = "24 fields" if against.is_dir() else "one field"
        yield (
            f"screen, {title} against {searched}",
            ["screen", image, "--against", against],
            partial(sgh_build.screen, [image], [against]),
            0,
        )


def first_runs(folder):
    """Commands that leave something behind, and so are timed once: a title, the command and the exit code."""
    frozen = shutil.copytree(SGH, folder / "frozen")
    yield "freeze, 244 rows", ["freeze", frozen / "selected.yaml"], 0
    yield "amend, 244 rows", ["amend", frozen / "swapped.yaml", "--reason", "Timing."], 0
    for example, file in (("biohub", "protocol.yaml"), ("surgen", "transport.yaml")):
        yield (
            f"protocol, {example}",
            ["protocol", shutil.copytree(MANIFESTS / example, folder / example) / file],
            1,
        )
    fields, others = (real.REAL / name / "images" for name in ("ocelot", "ocelot_stomach_wide"))
    yield (
        "init, 114 images",
        ["init", folder / "new", "--references", fields, "--candidates", others, "--um-per-px", 0.194],
        0,
    )
    slide, size = (
        real.index("openslide_cmu")[0]["path"],
        ["--width", 256, "--height", 256, "--um-per-px", 0.5],
    )
    yield (
        "references extract, 8 small fields",
        ["references", "extract", slide, "-o", folder / "cut", "--category", "skin", "--count", 8, *size],
        0,
    )
    signed = shutil.copytree(MANIFESTS.parent / "tests/released/0.1.0", folder / "signed")
    sgh_build.build(signed / "study.yaml")
    sign_everything(signed / "study.yaml", folder / "throwaway-keys")
    yield "package, two small finals", ["package", signed / "study.yaml", "-o", folder / "out.zip"], 0
    yield "cache, 114 images", ["cache", folder / "new" / "study.yaml"], 0


def warm_seconds(call):
    call()
    started = time.perf_counter()
    call()
    return f"{time.perf_counter() - started:.2f}"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [
            ["--help", f"{median_seconds(partial(sgh, '--help')):.2f}", ""],
            ["demo", f"{sgh('demo', folder / 'demo').seconds:.1f}", ""],
        ]
        for title, arguments, call, code in cases(folder):
            run = partial(sgh, *arguments, codes=(code,))
            first = run().seconds
            rows.append(
                [
                    title,
                    f"{median_seconds(run) if first < 2 else first:.2f}",
                    warm_seconds(call) if call else "",
                ]
            )
        rows += [
            [title, f"{sgh(*arguments, codes=(code,)).seconds:.2f}", ""]
            for title, arguments, code in first_runs(folder)
        ]
    print_table(["work", "command, s", "API, s"], rows)


if __name__ == "__main__":
    main()
