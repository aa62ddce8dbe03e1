"""The progress bar."""

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

# Tasks can take minutes each, so the rate is taken over the whole stage.
_RATE_WINDOW_SECONDS = 24 * 3600


class ProgressBar:
    """Shows the progress of the current stage on stderr, and erases itself when the stage ends."""

    def __init__(self) -> None:
        self._progress: Progress | None = None

    def show(self, title: str, done: int, total: int) -> None:
        if done == 0 or self._progress is None or self._progress.tasks[0].description != title:
            self.close()
            self._progress = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                MofNCompleteColumn(),
                TimeElapsedColumn(),
                TimeRemainingColumn(),
                TextColumn("left"),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=4,
                speed_estimate_period=_RATE_WINDOW_SECONDS,
            )
            self._progress.add_task(title, total=total)
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], completed=done, total=total)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
            self._progress = None
