"""A project as a newcomer makes it: two folders of images, `init` with its defaults, and no edits."""

import subprocess
import sys
import zipfile

import cv2
import numpy as np
from PIL import Image

from tests.projects import edit_manifest, load, read_table, run, save, texture, write_table
from tests.signing import sign_everything


def start(folder, references, candidates, *options, category="tissue"):
    """Save both sets of images by name, and return the manifest. Without a rank, the first names win."""
    for side, images in (("real", references), ("made", candidates)):
        for name, pixels in images.items():
            save(folder / side / category / (name if "." in name else f"{name}.png"), pixels)
    return init(folder, *options)


def init(folder, *options):
    folders = ("--references", folder / "real", "--candidates", folder / "made")
    result = run("init", folder / "study", *folders, "--um-per-px", 0.5, *options)
    assert result.code == 0, result.text
    return folder / "study" / "study.yaml"


def textures(prefix, seeds, side=256):
    return {f"{prefix}-{seed}": texture(seed, side, side) for seed in seeds}


def built(manifest, *options, code=0):
    result = run("build", manifest, "--json", *options)
    assert result.code == code, result.text
    return result.json


def stems(records):
    return [record["id"].rpartition("/")[2].rpartition(".")[0] for record in records]


def kept_out(result):
    """The checks that each such candidate fails, by its file's stem."""
    candidates = result["checks"]["kept_out"]
    return dict(zip(stems(candidates), (list(candidate["failed"]) for candidate in candidates), strict=True))


def outcomes(result, check):
    return [final["checks"][check]["outcome"] for final in result["checks"]["finals"]]


def without_rule(manifest):
    edit_manifest(manifest, lambda data: data.pop("selection"))
    return manifest


def edit_references(manifest, change):
    table = manifest.with_name("references.csv")
    write_table(table, change(read_table(table)))


def resized(pixels, side):
    return np.array(Image.fromarray(pixels).resize((side, side), Image.Resampling.LANCZOS))


def warped(pixels, rms, seed):
    """Moved by a smooth random field of this root-mean-square length."""
    random, (height, width) = np.random.default_rng(seed), pixels.shape[:2]
    field = cv2.GaussianBlur(random.normal(size=(height, width, 2)), (0, 0), 64)
    field *= rms / np.sqrt(np.square(field).sum(axis=-1).mean())
    places = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + field
    return cv2.remap(pixels, places.astype("f4"), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def fields_of_patients(real, count, organ="stomach"):
    """One OCELOT field of 1024 px at 0.194 µm/px from each of some patients."""
    rows = {
        row["slide"][:12]: row for row in read_table(real / "ocelot/index.csv") if row["category"] == organ
    }
    assert len(rows) >= count
    return [load(real / "ocelot" / row["file"]) for row in list(rows.values())[:count]]


def packaged(manifest):
    """Declare a source, build, sign with a throwaway key, and run `package`."""
    source = {"licence": "CC0-1.0", "references": True, "arms": ["generated"]}
    edit_manifest(manifest, lambda data: data.update(sources={"own": source}))
    built(manifest)
    sign_everything(manifest, manifest.parent.with_name("keys"))
    return run("package", manifest, "-o", manifest.with_name("out.zip"))


def disclosure(manifest):
    result = packaged(manifest)
    assert result.code == 0, result.text
    with zipfile.ZipFile(manifest.with_name("out.zip")) as package:
        return package.read("DISCLOSURE.txt").decode()


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.test")
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    """Stage as a newcomer would, and return the pictures that git then holds."""
    git(folder, "init", "--quiet")
    git(folder, "add", "-A")
    git(folder, "commit", "--quiet", "--allow-empty", "-m", "All")
    return {
        name: load(folder / name) for name in git(folder, "ls-files").splitlines() if name.endswith(".png")
    }


def verify_clone(project, *flags):
    """Audit a git clone in a process of its own, which has decoded none of the images yet."""
    clone = project.with_name("clone")
    if not clone.exists():
        git(project.parent, "clone", "--quiet", project, clone)
    command = [sys.executable, "-m", "sgh_build", "verify", clone / "study.yaml", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def shows(picture, field):
    """Whether a picture holds the middle of a field, in any flip, at 1:1 or doubled."""
    middle = field[96:160, 96:160]
    views = [
        view
        for size in (middle, middle.repeat(2, 0).repeat(2, 1))
        for view in (size, size[:, ::-1], size[::-1])
    ]
    return picture.ndim == 3 and any(
        cv2.matchTemplate(picture, view.copy(), cv2.TM_CCOEFF_NORMED).max() > 0.95
        for view in views
        if min(picture.shape[:2]) >= len(view)
    )
