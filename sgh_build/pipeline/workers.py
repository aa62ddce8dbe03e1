"""Running tasks on threads, on processes or on a Dask cluster, with one core for each."""

import os
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import ThreadpoolController

from sgh_build.base.errors import CannotRun
from sgh_build.base.options import Options, Progress
from sgh_build.parts.declaration import Part, missing_extra
from sgh_build.pipeline.array_files import close_arrays

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

_CONNECT_SECONDS = 15
_WORKER_SECONDS = 30
"""How long a cluster may be without a worker. Restarting one takes a few seconds."""
_POLL_SECONDS = 1
_IMAGES_FOR_PROCESSES = 1000
_MOST_PROCESSES = 60
"""Windows can wait for no more."""
_QUIET_HELPER = "ignore:resource_tracker:UserWarning"
_GO_ON = "Finished work is kept: run the command again to go on."

if sys.platform == "darwin":
    # FAISS and torch each bring a libomp, and the second to start aborts the process unless this is set.
    # The two then crash in their threads, which `hold_to_one_core` does not let them start.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")


class Workers(ABC):
    """Runs tasks side by side."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress

    @property
    @abstractmethod
    def count(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def _executor(self, uses_gpu: bool, images: int) -> Executor:
        """Return the executor for such tasks. Raises `CannotRun` if nothing is left to run them."""

    def run(
        self, title: str, tasks: Sequence[Callable[[], T]], *, uses_gpu: bool = False, images: int = 0
    ) -> Iterator[tuple[int, T]]:
        """Run the tasks, and yield each one's index and result as it finishes.

        `images` is how many they work on in all. Leave it out for tasks that are too large to pickle.
        """
        if not tasks:
            return
        executor = self._executor(uses_gpu, images)
        futures = {executor.submit(task): place for place, task in enumerate(tasks)}
        finished: SimpleQueue[Future[T]] = SimpleQueue()
        try:
            for future in futures:
                future.add_done_callback(finished.put)
            self.report(title, 0, len(tasks))
            for done in range(1, len(tasks) + 1):
                future = self._next(finished, uses_gpu)
                yield futures.pop(future), future.result()
                self.report(title, done, len(tasks))
        finally:
            for future in futures:
                future.cancel()

    def _next(self, finished: SimpleQueue[Future[T]], uses_gpu: bool) -> Future[T]:
        """Wait for a task, for as long as there is a worker to run it."""
        while True:
            try:
                return finished.get(timeout=_POLL_SECONDS)
            except Empty:
                self._executor(uses_gpu, 0)

    def report(self, title: str, done: int, total: int) -> None:
        """Show how far some work has got."""
        if self._progress:
            self._progress(title, done, total)


class _Local(Workers):
    """Threads, or processes once there is enough work to repay their start.

    On small images most of the time goes to Python itself, which only one thread can run at a time.
    """

    def __init__(self, options: Options, stack: ExitStack) -> None:
        super().__init__(options.progress)
        self._count, self._stack = options.jobs, stack
        self._threads = stack.enter_context(ThreadPoolExecutor(options.jobs))
        self._processes: Executor | None = None

    @property
    def count(self) -> int:
        return self._count

    def run(
        self, title: str, tasks: Sequence[Callable[[], T]], *, uses_gpu: bool = False, images: int = 0
    ) -> Iterator[tuple[int, T]]:
        try:
            yield from super().run(title, tasks, uses_gpu=uses_gpu, images=images)
        except BrokenExecutor as error:
            raise CannotRun(
                f"{title}: a worker process died. Most often it ran out of memory: try fewer --jobs. {_GO_ON}"
            ) from error

    def _executor(self, uses_gpu: bool, images: int) -> Executor:
        if uses_gpu or self._count == 1 or images < (1 if self._processes else _IMAGES_FOR_PROCESSES):
            return self._threads
        self._processes = self._processes or self._stack.enter_context(_processes(self._count))
        return self._processes


def _processes(count: int) -> Executor:
    # Python's own ways to start a process either fork, which threads make unsafe, or run the caller's script
    # again.
    from loky.backend import get_context

    # If this process is killed, loky's helper frees its semaphores, and would warn that it had to.
    if _QUIET_HELPER not in sys.warnoptions:
        sys.warnoptions.append(_QUIET_HELPER)
    count = min(count, _MOST_PROCESSES)
    return ProcessPoolExecutor(count, get_context("loky"), _serve)


def _serve() -> None:
    """Leave Ctrl-C to the parent process, and end when that has ended, even if it was killed."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class _Cluster(Workers):
    """Dask's workers, which may join and leave at any time."""

    def __init__(self, client: "Client", options: Options) -> None:
        super().__init__(options.progress)
        self._client, self._address = client, options.scheduler
        self._has_gpus = False
        """Whether any worker has declared a GPU. If those leave, their tasks do not move to the others."""

    @property
    def count(self) -> int:
        return sum(worker["nthreads"] for worker in self._wait_for_workers(uses_gpu=False))

    def run(
        self, title: str, tasks: Sequence[Callable[[], T]], *, uses_gpu: bool = False, images: int = 0
    ) -> Iterator[tuple[int, T]]:
        from distributed import KilledWorker

        try:
            yield from super().run(title, tasks, uses_gpu=uses_gpu, images=images)
        except KilledWorker as error:
            raise CannotRun(
                f"{title}: every Dask worker that tried one task died, the last at "
                f"{error.last_worker.address}. Most often they ran out of memory: read their logs, and give "
                f"them more memory or fewer threads. {_GO_ON}"
            ) from error
        except CancelledError as error:
            raise self._lost() from error

    def _executor(self, uses_gpu: bool, images: int) -> Executor:
        self._wait_for_workers(uses_gpu=uses_gpu)
        resources = {"GPU": 1} if uses_gpu and self._has_gpus else None
        executor: Executor = self._client.get_executor(pure=False, resources=resources)
        return executor

    def _wait_for_workers(self, *, uses_gpu: bool) -> list[dict[str, Any]]:
        """Return the workers that can take such tasks, once there is one."""
        deadline, title = time.monotonic() + _WORKER_SECONDS, "Waiting for a Dask worker"
        while True:
            if self._client.status != "running":
                raise self._lost()
            workers = list(self._client.scheduler_info(n_workers=-1)["workers"].values())
            with_gpu = [worker for worker in workers if "GPU" in worker["resources"]]
            self._has_gpus |= bool(with_gpu)
            if able := with_gpu if uses_gpu and self._has_gpus else workers:
                return able
            if time.monotonic() > deadline:
                raise CannotRun(
                    f"The Dask scheduler at {self._address} has had no worker"
                    f"{' with a GPU' if workers else ''} for {_WORKER_SECONDS} seconds. Start one with "
                    f"`dask worker {self._address}`, or leave out --scheduler. {_GO_ON}"
                )
            self.report(title, 0, 1)
            time.sleep(_POLL_SECONDS)

    def _lost(self) -> CannotRun:
        return CannotRun(f"The Dask scheduler at {self._address} stopped, or dropped the tasks. {_GO_ON}")


@contextmanager
def start_workers(options: Options) -> Iterator[Workers]:
    """Start this machine's workers, or connect to the cluster that the options name."""
    with ExitStack() as stack:
        stack.callback(close_arrays)
        if options.scheduler:
            yield _Cluster(stack.enter_context(_connect(options.scheduler)), options)
        else:
            yield _Local(options, stack)


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise missing_extra("--scheduler", "cluster") from error
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CannotRun(
            f"No Dask scheduler answers at {address}. Check the address, and that it runs."
        ) from error


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.starts: Counter[str] = Counter()
        """How often this thread has started each part, by name."""


_THREAD = _ThreadState()


def hold_to_one_core(part: Part) -> None:
    """Stop the libraries that a part has loaded from running threads of their own beside this one.

    Those would only contend with the other workers, and change the rounding. OpenMP keeps a limit for each
    thread. So each thread sets it twice for a part: for what its import loaded, and for what its first call
    loaded.
    """
    _THREAD.starts[part.name] += 1
    if _THREAD.starts[part.name] > 2:
        return
    # Loaded any later, torch would replace this thread's limit with its own.
    if "torch" in part.libraries and find_spec("torch"):
        import_module("torch")
    for module, setter in (("torch", "set_num_threads"), ("cv2", "setNumThreads")):
        if set_threads := getattr(sys.modules.get(module), setter, None):
            set_threads(1)
    _thread_pools(part.name, _THREAD.starts[part.name], len(sys.modules)).limit(limits=1)


@cache
def _thread_pools(part: str, start: int, modules_imported: int) -> ThreadpoolController:
    """Find the loaded libraries. It takes milliseconds, so threads at the same stage share the answer."""
    return ThreadpoolController()
