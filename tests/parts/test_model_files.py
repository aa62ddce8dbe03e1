import hashlib
import subprocess
import sys

import pytest

from sgh_build.base.errors import CannotRun
from sgh_build.parts.models import ModelRef

errors = pytest.importorskip("huggingface_hub.errors")

from sgh_build.parts import model_files  # noqa: E402

CONTENT = {"config.json": b"{}", "model.safetensors": b"weights"}
LISTING = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in CONTENT.items())
DIGEST = hashlib.sha256(LISTING.encode()).hexdigest()


def model_in(folder):
    folder.mkdir(exist_ok=True)
    for name, data in {**CONTENT, "README.md": b"", "modeling.py": b"", "._model.safetensors": b""}.items():
        (folder / name).write_bytes(data)
    return folder


def test_the_digest_covers_configs_and_weights_wherever_they_lie(tmp_path):
    folder = model_in(tmp_path / "vae")
    expected = model_files.ModelFiles(folder, DIGEST)
    assert model_files.locate(ModelRef(model=str(folder), sha256=DIGEST)) == expected
    assert model_files.locate(ModelRef(model=str(tmp_path), subfolder="vae")) == expected


@pytest.mark.parametrize("name", [*CONTENT, "preprocessor_config.json"])
def test_a_changed_file_breaks_the_pin(tmp_path, name):
    (model_in(tmp_path) / name).write_bytes(b"other")
    with pytest.raises(CannotRun, match=f"not the pinned model.*{DIGEST}"):
        model_files.locate(ModelRef(model=str(tmp_path), sha256=DIGEST))


def test_a_folder_without_weights_is_refused(tmp_path):
    (model_in(tmp_path) / "model.safetensors").unlink()
    with pytest.raises(CannotRun, match=r"holds none of model\.safetensors"):
        model_files.locate(ModelRef(model=str(tmp_path)))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(CannotRun, match="absent is neither a folder nor"):
        model_files.locate(ModelRef(model=str(tmp_path / "absent")))


def test_only_configs_and_weights_of_the_revision_are_requested(tmp_path, monkeypatch):
    def download(name, *, revision, allow_patterns, **_):
        assert (name, revision) == ("lab/model", "v2")
        assert all(
            each.startswith("vae/") and each.endswith((".json", ".safetensors")) for each in allow_patterns
        )
        return str(model_in(tmp_path / "vae").parent)

    monkeypatch.setattr(model_files, "snapshot_download", download)
    assert model_files.locate(ModelRef(model="lab/model", subfolder="vae", revision="v2")).digest == DIGEST


@pytest.mark.parametrize(
    ("error", "way_out"),
    [
        (errors.GatedRepoError, "Accept its terms"),
        (errors.RepositoryNotFoundError, "Correct `model`"),
        (errors.RevisionNotFoundError, "Correct `revision`"),
        (errors.LocalEntryNotFoundError, "Check the name and the connection"),
    ],
)
def test_a_hub_failure_gives_the_way_out(monkeypatch, error, way_out):
    def download(*_, **__):
        raise error.__new__(error)  # without the HTTP response that its constructor wants

    monkeypatch.setattr(model_files, "snapshot_download", download)
    with pytest.raises(CannotRun, match=way_out):
        model_files.locate(ModelRef(model="lab/model"))


def test_naming_a_model_loads_no_heavy_library():
    code = "import sys, sgh_build.parts.models; sys.exit(bool({'numpy', 'torch'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
