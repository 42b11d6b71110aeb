"""Progress on stderr: a live bar on a terminal, a line for each stage in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from unwaive.execution.progress import Progress
from unwaive.util.words import count

_SECONDS_BETWEEN_LINES = 20


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    """Gives the function to which a command reports its progress."""
    if sys.stderr.isatty():
        with _live_bar() as update:
            yield update
    else:
        yield _ProgressLog().update


@contextmanager
def _live_bar() -> Iterator[Callable[[Progress], None]]:
    from rich import progress as bars
    from rich.console import Console
    from rich.markup import escape

    bar = bars.Progress(
        bars.SpinnerColumn(),
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    task = bar.add_task("starting", total=None)

    def update(progress: Progress) -> None:
        bar.start()  # Only now, as a question may come first.
        stage = escape(progress.stage)
        bar.update(task, description=stage, completed=progress.done, total=progress.total)
        bar.tasks[0].finished_time = None  # The clock runs on from round to round.

    try:
        yield update
    finally:
        bar.stop()


class _ProgressLog:
    """Prints a line when a stage starts, and now and then while it lasts."""

    def __init__(self) -> None:
        self._last_printed: dict[str, float] = {}  # by stage

    def update(self, progress: Progress) -> None:
        stage = progress.stage
        if stage not in self._last_printed:
            size = f": {count(progress.total, 'test')}" if progress.total else ""
            self._print(stage, size)
        elif time.monotonic() - self._last_printed[stage] > _SECONDS_BETWEEN_LINES:
            self._print(stage, f": {progress.done} of {progress.total} done")

    def _print(self, stage: str, detail: str) -> None:
        self._last_printed[stage] = time.monotonic()
        print(stage + detail, file=sys.stderr)
