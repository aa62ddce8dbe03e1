"""A real Dask scheduler and two workers, on loopback."""

import json
import shutil
import subprocess
import sys
import time

import pytest
from distributed import Client

import sgh_build
from tests.commands.verify.tampering import rich_project
from tests.projects import copy_of, run, snapshot


@pytest.fixture
def cluster(tmp_path):
    contact, processes = tmp_path / "scheduler.json", []

    def start(*arguments):
        common = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            contact,
        ]
        processes.append(
            subprocess.Popen(
                [sys.executable, "-m", *arguments, *common], cwd=tmp_path, stderr=subprocess.DEVNULL
            )
        )

    try:
        start("distributed.cli.dask_scheduler", "--port", "0")
        for _ in range(2):
            start(
                "distributed.cli.dask_worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path
            )
        deadline = time.monotonic() + 120
        while not (contact.exists() and contact.read_text().endswith("}")) and time.monotonic() < deadline:
            time.sleep(0.1)
        address = json.loads(contact.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed(cluster, tmp_path):
    address, workers = cluster
    local = rich_project(tmp_path / "local")
    manifest = copy_of(local, tmp_path / "shared")
    for made in (".sgh-cache", "build"):
        shutil.rmtree(manifest.with_name(made))
    manifest.with_suffix(".lock.json").unlink()

    def kill_one(title, done, total):
        if title == "Measuring candidates" and done == 3:
            workers[0].kill()

    sgh_build.build(manifest, sgh_build.Options(scheduler=address, progress=kill_one))
    assert workers[0].wait(5) != 0
    assert snapshot(manifest.parent) == snapshot(local.parent)
    assert run("verify", manifest, "--full", "--scheduler", address).code == 0
