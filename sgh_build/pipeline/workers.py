"""Running tasks on threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from sgh_build.base.errors import CannotRun
from sgh_build.base.options import Options, Progress
from sgh_build.parts.declaration import missing_extra

T = TypeVar("T")

_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Workers:
    count: int
    executor: Executor
    model_executor: Executor
    """Takes the tasks that load a model: on a cluster, the workers that have a GPU."""
    progress: Progress | None

    def run(
        self, title: str, tasks: Sequence[Callable[[], T]], *, models: bool = False
    ) -> Iterator[tuple[int, T]]:
        """Each task's place in `tasks` and its result, as it finishes."""
        executor = self.model_executor if models else self.executor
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
            model_executor=client.get_executor(pure=False, resources={"GPU": 1} if has_gpus else None),
            progress=progress,
        )
