"""A real Dask scheduler on loopback, whose workers are late, absent or dying."""

import os
import threading
import time
from functools import partial

import dask
import pytest
from distributed import LocalCluster, get_worker

from sgh_build.base.errors import CannotRun
from sgh_build.base.options import Options
from sgh_build.pipeline import workers as module
from sgh_build.pipeline.workers import start_workers
from tests.projects import run, save, texture


def local_cluster(folder, **settings):
    common = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(**common, threads_per_worker=1, local_directory=folder, **settings)


@pytest.fixture
def empty(tmp_path, monkeypatch):
    """A cluster with no worker, which is waited for only briefly."""
    monkeypatch.setattr(module, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(module, "_WORKER_SECONDS", 0.3)
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "1s"})  # to close with no scheduler
    with impatient, local_cluster(tmp_path, n_workers=0, processes=False) as cluster:
        yield cluster


def add_worker(cluster, name, **resources):
    spec = cluster.new_spec
    cluster.worker_spec[name] = spec | {"options": spec["options"] | {"resources": resources}}
    cluster.scale(len(cluster.worker_spec))
    cluster.wait_for_workers(len(cluster.worker_spec), timeout=60)


def worker_name():
    return get_worker().name


def test_a_command_without_a_worker_stops_and_says_so(empty, tmp_path):
    save(tmp_path / "a.png", texture(0))
    result = run("measure", tmp_path / "a.png", "--um-per-px", 0.5, "--scheduler", empty.scheduler_address)
    assert result.code == 4
    assert "has had no worker" in result.text


def test_models_go_to_a_gpu_worker_that_joins_late_and_to_no_other(empty):
    with start_workers(Options(scheduler=empty.scheduler_address)) as workers:
        add_worker(empty, "plain")
        add_worker(empty, "card", GPU=1)
        assert workers.count == 2
        assert {name for _, name in workers.run("Painting", [worker_name] * 8, uses_gpu=True)} == {"card"}
        empty.sync(empty.workers["card"].close)
        with pytest.raises(CannotRun, match="no worker with a GPU"):
            list(workers.run("Painting", [worker_name], uses_gpu=True))


@pytest.mark.parametrize(("leaves", "message"), [("worker", "has had no worker"), ("scheduler", "stopped")])
def test_a_cluster_that_goes_away_midway_is_not_waited_for(empty, leaves, message):
    add_worker(empty, "only")
    gone = empty.workers["only"] if leaves == "worker" else empty.scheduler
    with start_workers(Options(scheduler=empty.scheduler_address)) as workers:
        results = workers.run("Measuring", [partial(time.sleep, 0.1)] * 200)
        next(results)
        threading.Thread(target=empty.sync, args=[gone.close]).start()
        with pytest.raises(CannotRun, match=message):
            list(results)


def test_a_task_that_kills_its_workers_is_named(tmp_path):
    with (
        local_cluster(tmp_path, n_workers=1, scheduler_kwargs={"allowed_failures": 0}) as cluster,
        start_workers(Options(scheduler=cluster.scheduler_address)) as workers,
        pytest.raises(CannotRun, match=r"Measuring: every Dask worker .* memory"),
    ):
        list(workers.run("Measuring", [partial(os._exit, 1)]))
