"""The review page of a data set: the time to write it and to open it in Chromium, and its folder's size.

A small study of real tiles is built, and its lock is then filled up with shifted copies of its finals, each
with closest places of its own. `--manifest` takes a study that is already built instead, and whose
samples are drawn.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from benchmarks import tiles
from benchmarks.timing import print_table, sgh
from sgh_build.base.files.checksums import digest_bytes
from sgh_build.base.files.images import decode_image
from sgh_build.base.files.png import encode_png, pixel_digest
from sgh_build.base.project import Project
from sgh_build.study.records.lock import lock_bytes, read_lock

IMAGE_GATES = ("clinical-review", "disease-truth", "target-scale-fidelity", "manual-layout-retention")


def shifted(rgb, number):
    return np.roll(rgb, divmod(number, rgb.shape[1]), (0, 1))


def fill_up(manifest, count, vary=shifted):
    """Give a build `count` finals, made by `vary` from its own. Only `review` and the gates can use them."""
    project = Project(manifest)
    lock, finals = read_lock(project), []
    outputs = dict(lock.outputs)
    pixels = [decode_image((project.build / final.image.file).read_bytes(), "").rgb for final in lock.finals]
    for number in range(count):
        own = number * len(pixels) // count
        final, rgb = lock.finals[own], vary(pixels[own], number)
        name, png = f"images/varied-{number + 1:05}.png", encode_png(rgb, None)
        (project.build / name).write_bytes(png)
        outputs[name] = digest_bytes(png)
        image = {"file": name, "file_sha256": outputs[name], "pixel_sha256": pixel_digest(rgb)}
        screens = {screen: _moved(record, number) for screen, record in final.screens.items()}
        changes = {"slot": number + 1, "image": final.image.model_copy(update=image), "screens": screens}
        finals.append(final.model_copy(update=changes))
    project.lock.write_bytes(lock_bytes(lock.model_copy(update={"finals": finals, "outputs": outputs})))


def _moved(record, number):
    """Move a screen's closest places, so that no two finals share a picture of one."""

    def moved(match):
        return match.model_copy(
            update={"reference_box": (*divmod(number % 10_000, 100), *match.reference_box[2:])}
        )

    return record.model_copy(update={"nearest": [moved(match) for match in record.nearest]})


def small_study(folder):
    manifest = tiles.write_study(folder, 16, 64, "tune")
    data = yaml.safe_load(manifest.read_text())
    data["sources"] = {"tiles": {"licence": "CC-BY-4.0", "references": True, "arms": list(data["arms"])}}
    # With no sample every final is on the page, and with no card the rights wait for no other gate.
    data |= {"gates": {}, "package": {"names": "images/{n:05}.png"}}
    manifest.write_text(yaml.safe_dump(data, sort_keys=False))
    sgh("build", manifest)
    return manifest


def seconds_to_open(browser, folder):
    """Return the time until Start shows, and then from Begin until the first pictures have loaded.

    The third value is the CPU time of the page's process for both, which other work disturbs less.
    """
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        tools = context.new_cdp_session(page)
        tools.send("Performance.enable")
        opened = time.perf_counter()
        page.goto((folder / "index.html").as_uri())
        page.wait_for_selector("[name=name]")
        to_start = time.perf_counter() - opened
        page.fill("[name=name]", "reader")
        begun = time.perf_counter()
        page.press("[name=name]", "Enter")
        page.wait_for_selector(".tile, .shipped")
        page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
        to_pictures = time.perf_counter() - begun
        metrics = {
            metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]
        }
        return to_start, to_pictures, metrics["ProcessTime"]


def megabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def measure(browser, manifest, folder, gates):
    project = Project(manifest)
    finals = read_lock(project).finals
    run = sgh("review", manifest, "-o", folder, *(word for gate in gates for word in ("--gate", gate)))
    if gates == IMAGE_GATES:  # With a sample, only some are under review.
        finals = [
            final for final in finals if (folder / f"images/{final.image.file_sha256[:24]}.png").exists()
        ]
    openings = [seconds_to_open(browser, folder) for _ in range(3)]
    images, size = (
        megabytes(project.build / final.image.file for final in finals),
        megabytes(folder.rglob("*")),
    )
    shutil.rmtree(folder)
    return [
        f"{len(finals):,}, {'four image gates' if gates == IMAGE_GATES else gates[0]}",
        *(f"{value:,.1f}" for value in (run.cpu_seconds, images, size)),
        f"{size / images:.2f}",
        *(f"{statistics.median(times):.2f}" for times in zip(*openings, strict=True)),
    ]


def main():
    from playwright.sync_api import sync_playwright

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", type=Path)
    parser.add_argument("--finals", type=int, nargs="*", default=[299, 5000])
    parser.add_argument("--package-finals", type=int, nargs="*", default=[20_000])
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        folder, rights = Path(scratch, "review"), ("submission-rights",)
        if arguments.manifest:
            rows.append(measure(browser, arguments.manifest, folder, IMAGE_GATES))
        else:
            small = small_study(Path(scratch, "small"))
            for gates, counts in ((IMAGE_GATES, arguments.finals), (rights, arguments.package_finals)):
                for count in counts:
                    manifest = shutil.copytree(small.parent, Path(scratch, "large")) / small.name
                    fill_up(manifest, count)
                    rows.append(measure(browser, manifest, folder, gates))
                    shutil.rmtree(manifest.parent)
    sizes = ["finals, MB", "folder, MB", "ratio"]
    print_table(
        ["finals and gates", "`review`, CPU s", *sizes, "to Start, s", "to pictures, s", "page, CPU s"], rows
    )


if __name__ == "__main__":
    main()
