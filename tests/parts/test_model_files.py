import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sgh_build.base.errors import CannotRun
from sgh_build.parts.models import ModelRef

pytest.importorskip("huggingface_hub")

from sgh_build.parts import model_files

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


COMMIT = "a" * 40
REFUSALS = {
    "token": (403, {"X-Error-Message": "Please enable access to public gated repositories in your token."}),
    "review": (403, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Your request is awaiting a review."}),
    "absent": (404, {"X-Error-Code": "RepoNotFound"}),
    "revision": (404, {"X-Error-Code": "RevisionNotFound"}),
}
LOCATE = """
import sys
from sgh_build.base.errors import CannotRun
from sgh_build.parts.model_files import ModelRef, locate
for name in sys.argv[1:]:
    try:
        print(locate(ModelRef(model="lab/" + name)).digest)
    except CannotRun as error:
        print(error)
"""


class RefusingHub(BaseHTTPRequestHandler):
    """Refuses each model as `REFUSALS` says. It lists the files of `listed-NAME`, as the hub does a gated
    model's, and refuses only their download. As a proxy, it refuses everything."""

    def do_GET(self):
        if self.path.startswith("/api/models/lab/listed-"):
            files = [{"type": "file", "path": "model.safetensors", "size": 1, "oid": COMMIT}]
            body = files if "/tree/" in self.path else {"id": "lab/listed", "sha": COMMIT}
            self.answer(200, {}, json.dumps(body).encode())
        else:
            name = re.search(r"lab/(?:listed-)?(\w+)", self.path)
            self.answer(*REFUSALS[name[1] if name else "absent"])

    def do_HEAD(self):
        self.do_GET()

    def do_CONNECT(self):
        self.answer(407, {})

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), RefusingHub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def located(home, names, **settings):
    """A digest or a refusal for each name. The hub reads its settings on import, so this takes a process."""
    others = {name: value for name, value in os.environ.items() if not re.match("(?i)hf_|.*_proxy", name)}
    environment = others | {"HF_HOME": str(home), "HF_HUB_DISABLE_TELEMETRY": "1"} | settings
    return subprocess.check_output(
        [sys.executable, "-c", LOCATE, *names], env=environment, text=True
    ).splitlines()


def test_a_refusal_gives_the_hubs_own_reason_and_the_way_out(hub, tmp_path):
    expected = {
        "token": "403: Please enable access to public gated repositories in your token",
        "listed-token": "403: Please enable access to public gated repositories in your token",
        "listed-review": "is gated .*403: Your request is awaiting a review.*Accept its terms",
        "absent": "Correct `model`",
        "revision": "Correct `revision`",
    }
    messages = located(tmp_path, expected, HF_ENDPOINT=f"http://{hub}")
    for pattern, message in zip(expected.values(), messages, strict=True):
        assert re.search(pattern, message)


def test_a_refusing_proxy_is_named_and_does_not_bar_a_cached_model(hub, tmp_path):
    cached = tmp_path / "hub/models--lab--cached"
    for folder in ("snapshots", "refs"):
        (cached / folder).mkdir(parents=True)
    model_in(cached / "snapshots" / COMMIT)
    (cached / "refs/main").write_text(COMMIT)
    refusal, digest = located(
        tmp_path, ["model", "cached"], HF_ENDPOINT=f"https://{hub}", HTTPS_PROXY=f"http://{hub}"
    )
    assert "could not be downloaded (ProxyError: 407 Proxy Authentication Required)" in refusal
    assert digest == DIGEST


def test_naming_a_model_loads_no_heavy_library():
    code = "import sys, sgh_build.parts.models; sys.exit(bool({'numpy', 'torch'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
