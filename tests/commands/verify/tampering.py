"""A project with every kind of artefact, and the tools of someone who covers their tracks."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from sgh_build.base.files.png import encode_png, pixel_digest
from sgh_build.pipeline.cache_store import Store
from sgh_build.study.loading import load_study
from tests.projects import SIDE, edit_manifest, load, read_table, run, small_project, snapshot, write_table


def rich_project(folder):
    """Slots 1 and 2 are calm, the second swapped in under a relaxation. Slot 5 is generated and overlaid."""
    manifest = small_project(folder)
    rows = read_table(folder / "candidates.csv")
    write_table(folder / "candidates.csv", [row | {"score": 5} for row in rows])

    def enrich(data):
        data["categories"]["gastritis"] = {"count": 1, "label": "Drawn gastritis"}
        generator = {
            "kind": "cartoon",
            "grid": {"seed": [1, 2]},
            "parameters": {"cut": "across"},
            "categories": ["gastritis"],
        }
        data["arms"]["drawn"] = {"provenance": "procedural-layout", "generator": generator}
        data["allow"] = {"unlike-tissue": {"arms": ["drawn"], "reason": "The references are only textures."}}
        data["overlays"] = {"organisms": {"categories": ["gastritis"], "parameters": {"min_lumen_um2": 100}}}
        data["selection"]["filters"]["pale"]["categories"] = ["calm", "inflamed"]
        data["selection"]["filters"]["scored"] = {"metric": "score", "min": 3, "categories": ["calm"]}
        data["relaxations"] = {
            "paler": {
                "category": "calm",
                "filter": "pale",
                "bound": "max",
                "by": 0.2,
                "reason": "Few fields.",
            }
        }
        data["swaps"] = [{"slot": 2, "out": "calm-1", "in": "calm-4", "under": "paler", "reason": "Better."}]

    edit_manifest(manifest, enrich)
    result = run("build", manifest)
    assert result.code == 0, result.text
    return manifest


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@dataclass
class Forger:
    manifest: Path

    @property
    def root(self):
        return self.manifest.parent

    @property
    def build(self):
        return self.root / "build" / "study"

    @property
    def lock(self):
        return self.root / "study.lock.json"

    def read_lock(self):
        return json.loads(self.lock.read_text())

    def edit_json(self, path, change):
        data = json.loads(path.read_text())
        change(data)
        path.write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n")

    def edit_lock(self, change):
        self.edit_json(self.lock, change)

    def edit_final(self, slot, change):
        """In its provenance file and in the lock alike."""
        self.edit_json(self.build / f"provenance/slot-{slot:02}.json", change)
        self.edit_lock(lambda lock: change(lock["finals"][slot - 1]))

    def edit_rows(self, name, change):
        rows = read_table(self.root / name)
        change(rows)
        write_table(self.root / name, rows)

    def replace(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    def replace_everywhere(self, old, new):
        for path in (self.lock, *self.build.rglob("*")):
            if path.suffix in (".json", ".csv", ".md", ".html") or path.name == "SHA256SUMS":
                path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))

    def repaint(self, name, *, cover=False, pixels=None):
        """Change one pixel. To `cover`, both digests of the image are replaced wherever they are recorded."""
        path = self.root / name
        old_file, old = path.read_bytes(), load(path)
        if pixels is None:
            pixels = old.copy()
            pixels[SIDE // 8, SIDE // 8] ^= 1
        path.write_bytes(encode_png(pixels, 0.5))
        if cover:
            self.replace_everywhere(sha256(old_file), sha256(path.read_bytes()))
            self.replace_everywhere(pixel_digest(old), pixel_digest(pixels))

    def exchange(self, first, second):
        one, other = (self.build / first).read_bytes(), (self.build / second).read_bytes()
        (self.build / first).write_bytes(other)
        (self.build / second).write_bytes(one)

    def reseal(self):
        """Make every sum, and the lock's digest of every input and output, match the files as they are."""
        study = load_study(self.manifest)
        outputs = {name: sha256(data) for name, data in snapshot(self.build).items() if name != "SHA256SUMS"}
        (self.build / "SHA256SUMS").write_text(
            "".join(f"{digest}  {name}\n" for name, digest in outputs.items() if not name.startswith("real/"))
        )

        def update(lock):
            lock["outputs"], lock["manifest"] = outputs, study.manifest.model_dump(mode="json")
            files = {name: sha256((self.root / name).read_bytes()) for name in sorted(study.image_files())}
            lock["inputs"] = {"tables": study.table_digests, "files": files}

        self.edit_lock(update)

    def build_with_doctored_cache(self, label, metric, value):
        self.build_on_a_lying_cache(label, lambda result: result["values"].update({metric: value}))

    def build_on_a_lying_cache(self, label, change):
        """The strongest forgery: an honest build on a lying cache, so that all its files agree."""
        honest = self.read_lock()["steps"][label]
        store = Store(self.root / ".sgh-cache")
        for key, results in list(store.bundles()):
            for name, data in results.items():
                if (result := json.loads(data)) == honest:
                    change(result)
                    results[name] = json.dumps(result).encode()
            store.entry(key).unlink()
            store.add_bundle(results)
        (self.root / ".sgh-cache" / "study.yaml.built").unlink(missing_ok=True)
        assert run("build", self.manifest).code == 0
        assert self.read_lock()["steps"][label] != honest
