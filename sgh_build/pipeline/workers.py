"""Running tasks on threads or on a Dask cluster, with one core for each."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TypeVar

from threadpoolctl import threadpool_limits

from sgh_build.base.errors import CannotRun
from sgh_build.base.options import Options, Progress
from sgh_build.parts.declaration import Part, missing_extra

T = TypeVar("T")

_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Workers:
    count: int
    executor: Executor
    gpu_executor: Executor
    """On a cluster with GPUs, the workers that have one. Otherwise any worker."""
    progress: Progress | None

    def run(
        self, title: str, tasks: Sequence[Callable[[], T]], *, uses_gpu: bool = False
    ) -> Iterator[tuple[int, T]]:
        """Run the tasks, and yield each one's index and result as it finishes."""
        executor = self.gpu_executor if uses_gpu else self.executor
        futures = {executor.submit(task): place for place, task in enumerate(tasks)}
        try:
            self._report(title, 0, len(tasks))
            for done, future in enumerate(as_completed(futures), 1):
                yield futures[future], future.result()
                self._report(title, done, len(tasks))
        finally:
            for future in futures:
                future.cancel()

    def _report(self, title: str, done: int, total: int) -> None:
        if self.progress and total:
            self.progress(title, done, total)


@contextmanager
def start_workers(options: Options) -> Iterator[Workers]:
    """Start threads, or connect to the cluster that the options name."""
    if options.scheduler:
        with _cluster(options.scheduler, options.progress) as workers:
            yield workers
    else:
        with ThreadPoolExecutor(options.jobs) as threads:
            yield Workers(options.jobs, threads, threads, options.progress)


@contextmanager
def _cluster(address: str, progress: Progress | None) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise missing_extra("--scheduler", "cluster") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CannotRun(
            f"No Dask scheduler answers at {address}. Check the address, and that it runs."
        ) from error
    with client:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        has_gpus = any("GPU" in worker["resources"] for worker in workers)
        yield Workers(
            count=max(1, sum(worker["nthreads"] for worker in workers)),
            executor=client.get_executor(pure=False),
            gpu_executor=client.get_executor(pure=False, resources={"GPU": 1} if has_gpus else None),
            progress=progress,
        )


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.starts: Counter[str] = Counter()
        """How often this thread has started each part, by name."""


_THREAD = _ThreadState()


def hold_to_one_core(part: Part) -> None:
    """Stop the libraries that a part has loaded from running threads of their own beside this one.

    Those would only contend with the other workers, and change the rounding. OpenMP keeps a limit for each
    thread, and finding the loaded libraries takes milliseconds. So each thread does it twice for a part:
    for what its import loaded, and for what its first call loaded.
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
    threadpool_limits(1)
