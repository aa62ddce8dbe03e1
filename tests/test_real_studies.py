"""From real images to a signed package."""

import hashlib
import io
import re
import shutil
import zipfile
from collections import Counter
from itertools import product

import numpy as np
from PIL import Image
from scipy.stats import hypergeom

from sgh_build.gates.definition import BUILT_IN_GATES
from tests.projects import edit_manifest, load, read_table, run, save, write_table, write_yaml
from tests.signing import make_key, sign_at_terminal

TILE_PX = 128


def test_pixcell_against_its_real_fields(real, tmp_path):
    source = real / "pixcell_pairs"
    rows = [row for row in read_table(source / "index.csv") if row["width"] == "1024"]
    fields = [row for row in rows if row["kind"] == "real"]
    references = [
        {
            "id": row["file"],
            "file": source / row["file"],
            "category": "mixed",
            "slide": row["slide"],
            "split": "train" if n % 4 else "heldout",
        }
        for n, row in enumerate(fields)
    ]
    candidates = [
        {
            "id": row["slide"],
            "file": source / row["file"],
            "arm": "pixcell",
            "category": "mixed",
            "donors": row["paired_file"],
            "priority": 1,
        }
        for row in rows
        if row["kind"] == "synthetic"
    ]
    recoloured = (load(source / fields[2]["file"]) / 255) ** np.array([0.8, 1.15, 0.9]) * 245
    save(tmp_path / "slipped-in.jpg", recoloured.astype(np.uint8), quality=90)
    candidates.append(
        {"id": "slipped-in", "file": "slipped-in.jpg", "arm": "pixcell", "category": "mixed", "priority": 0}
    )
    write_table(tmp_path / "references.csv", references)
    write_table(tmp_path / "candidates.csv", candidates)
    manifest = write_yaml(
        tmp_path / "study.yaml",
        {
            "schema": "sgh-build/1",
            "name": "pixcell",
            "canvas": {"width": 1024, "height": 1024, "um_per_px": 0.5},
            "categories": {"mixed": {"count": 3, "label": "Tumour tissue"}},
            "references": "references.csv",
            "candidates": ["candidates.csv"],
            "arms": {"pixcell": {"provenance": "single-donor"}},
            "selection": {
                "filters": {"copies": {"metric": "copied_regions", "max": 0}},
                "constraints": {"varied": {"pairwise": "ssim", "below": 0.75}},
                "rank": [{"by": "priority", "order": "ascending"}, {"by": "detail", "order": "descending"}],
            },
            "allow": {"inherited-layout": {"reason": "The authors published the real fields too."}},
            "sources": {
                "samples": {
                    "licence": "unknown",
                    "attribution": "Yellapragada et al. 2025",
                    "references": True,
                    "arms": ["pixcell"],
                }
            },
        },
    )

    assert run("build", manifest).code == 0
    pool = read_table(tmp_path / "build/study/selection/pool.csv")
    assert [row["id"] for row in pool if row["outcome"] == "fails: copies"] == ["slipped-in"]
    refusal = run("package", manifest, "-o", tmp_path / "early.zip")
    assert (refusal.code, (tmp_path / "early.zip").exists()) == (3, False)
    assert all(gate in refusal.err for gate in BUILT_IN_GATES)

    key = make_key(tmp_path / "keys")
    flags = [word for gate in BUILT_IN_GATES for word in ("--gate", gate)]
    assert run("gates", "add-signer", manifest, "--name", key.name, "--key", key.public, *flags).code == 0
    for gate in BUILT_IN_GATES:
        code, shown = sign_at_terminal(manifest, gate, key)
        assert code == 0, shown
    for name in ("first.zip", "second.zip"):
        assert run("package", manifest, "-o", tmp_path / name).code == 0
    assert (tmp_path / "first.zip").read_bytes() == (tmp_path / "second.zip").read_bytes()
    assert run("verify", tmp_path / "first.zip").code == 0

    with zipfile.ZipFile(tmp_path / "first.zip") as package:
        shipped = [
            Image.open(io.BytesIO(package.read(name))) for name in package.namelist() if name.endswith(".png")
        ]
        chosen = [load(tmp_path / row["file"]) for row in pool if row["slot"]]
        assert sorted(hashlib.sha256(pixels.tobytes()).digest() for pixels in shipped) == sorted(
            hashlib.sha256(pixels.tobytes()).digest() for pixels in chosen
        )
        assert not any(
            row["slide"].encode() in package.read(name) for row in fields for name in package.namelist()
        )


def test_four_organs_with_other_patients_standing_in_as_candidates(real, tmp_path):
    rows = read_table(real / "ocelot/index.csv")
    patients = {}
    for row in rows:
        patients.setdefault(row["category"], {}).setdefault(row["slide"][:12], row)
    for organ, own in patients.items():
        for place, row in enumerate(list(own.values())[:8]):
            target = tmp_path / ("real" if place < 5 else "others") / organ
            target.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(real / "ocelot" / row["file"], target / row["file"].rpartition("/")[2])
    folders = ("--references", tmp_path / "real", "--candidates", tmp_path / "others")
    assert (
        run(
            "init",
            tmp_path,
            *folders,
            "--um-per-px",
            0.194,
            "--slides",
            real / "ocelot/index.csv",
            "--count",
            1,
        ).code
        == 0
    )

    built = run("build", tmp_path / "study.yaml", "--json")
    assert built.code == 0, built.text
    assert Counter(pick["category"] for pick in built.json["finals"]) == dict.fromkeys(patients, 1)
    pool = read_table(tmp_path / "build/study/selection/pool.csv")
    assert {row["copied_regions"] for row in pool} == {"0"}
    for organ in patients:
        distances = {
            row["outcome"] == "final": float(row["envelope_d"])
            for row in sorted(pool, key=lambda row: -float(row["envelope_d"]))
            if row["category"] == organ
        }
        assert distances[True] <= distances[False]
    assert run("verify", tmp_path / "study.yaml").code == 0


def test_a_few_hundred_real_tiles_from_init_to_a_sampled_package_and_its_receipt(real, tmp_path):
    fields = list({row["slide"][:12]: row for row in read_table(real / "ocelot/index.csv")}.values())
    corners = list(product(range(0, 1024, 256), repeat=2))
    for number, row in enumerate(fields[:21]):
        pixels, is_reference = load(real / "ocelot" / row["file"]), number < 6
        folder = tmp_path / (f"real/tumour/patient-{number}" if is_reference else "made/tumour")
        for y, x in corners[:2] if is_reference else corners:
            save(folder / f"tile-{number}-{y}-{x}.png", pixels[y : y + TILE_PX, x : x + TILE_PX])
    folders = ("--references", tmp_path / "real", "--candidates", tmp_path / "made")
    assert run("init", tmp_path, *folders, "--um-per-px", 0.194, "--count", "all").code == 0
    manifest, image_gates = tmp_path / "study.yaml", BUILT_IN_GATES[:4]
    terms = {
        "gates": {gate: {"sample": 29, "faulty_at_most": 0.1} for gate in image_gates},
        "sources": {"fields": {"licence": "CC-BY-4.0", "references": True, "arms": ["generated"]}},
    }
    edit_manifest(manifest, lambda keys: keys.update(terms))
    built = run("build", manifest, "--json")
    finals = len(built.json["finals"])
    assert (built.code, finals >= 200) == (0, True)

    key = make_key(tmp_path / "keys")
    flags = [word for gate in BUILT_IN_GATES for word in ("--gate", gate)]
    assert run("gates", "add-signer", manifest, "--name", key.name, "--key", key.public, *flags).code == 0
    assert run("review", manifest, "-o", tmp_path / "review", "--json").json["images"] == 0
    slots = []
    for gate in BUILT_IN_GATES:
        code, shown = sign_at_terminal(manifest, gate, key)
        assert code == 0, shown
        slots.append(re.findall(r"Slot (\d+): .*\n.*drawn at random", shown))
        if gate == image_gates[0]:
            assert shown.index("is on record") < shown.index("Slot ")
    assert len(slots[0]) == 29
    assert all(own == slots[0] for own in slots[:4])
    # A draw and a sitting at each gate for images, and a statement at each of the others.
    assert len(list(tmp_path.glob("gates/signed/*/*/*.sig"))) == 10

    assert run("package", manifest, "-o", tmp_path / "tiles.zip").code == 0
    (tmp_path / "signers").write_text(f"{key.name} {key.public.read_text()}")
    receipt = ("--receipt", tmp_path / "tiles.receipt.json", "--signers", tmp_path / "signers")
    checked = run("verify", tmp_path / "tiles.zip", *receipt, "--json")
    assert checked.code == 0, checked.text
    review = checked.json["receipt"]["gates"][0]["sample"]["review"]
    bound, pool = review["most_faulty"], review["draws"][0]["images"]
    assert hypergeom.pmf(0, pool, bound + 1, 29) < 0.05
    assert bound <= finals / 10
    with zipfile.ZipFile(tmp_path / "tiles.zip") as package:
        assert sum(name.endswith(".png") for name in package.namelist()) == finals
        assert f"at most {bound} of the {finals} images" in package.read("DISCLOSURE.txt").decode()
