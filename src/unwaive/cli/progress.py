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
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress as bars
    from rich.console import Console
    from rich.markup import escape

    columns = (
        bars.SpinnerColumn(),
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
    )
    bar = bars.Progress(
        *columns, bars.TimeElapsedColumn(), console=Console(stderr=True), transient=True
    )
    task = bar.add_task("starting", total=None)

    def update(now: Progress) -> None:
        bar.start()  # Only now, as a question may come first.
        bar.update(task, description=escape(now.stage), completed=now.done, total=now.total)
        bar.tasks[0].finished_time = None  # The clock runs on from round to round.

    try:
        yield update
    finally:
        bar.stop()


def _logger() -> Callable[[Progress], None]:
    seen: dict[str, float] = {}

    def log(now: Progress) -> None:
        if now.stage not in seen:
            seen[now.stage] = time.monotonic()
            print(
                now.stage + (f": {count(now.total, 'test')}" if now.total else ""), file=sys.stderr
            )
        elif time.monotonic() - seen[now.stage] > _SECONDS_BETWEEN_LINES:
            seen[now.stage] = time.monotonic()
            print(f"{now.stage}: {now.done} of {now.total} done", file=sys.stderr)

    return log
