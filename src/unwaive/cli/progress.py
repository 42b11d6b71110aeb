"""Progress on stderr: a live bar on a terminal, a line for each stage in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from unwaive.words import count
from unwaive.workflows.sweep.rounds import Progress


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _logger()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.SpinnerColumn(), "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn()
    with bars.Progress(*columns, bars.TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def update(now: Progress) -> None:
            bar.update(task, description=now.stage, completed=now.done, total=now.total)
            bar.tasks[0].finished_time = None  # The clock runs on from round to round.

        yield update


def _logger() -> Callable[[Progress], None]:
    seen: set[str] = set()

    def log(now: Progress) -> None:
        if now.stage not in seen:
            seen.add(now.stage)
            print(now.stage + (f": {count(now.total, 'test')}" if now.total else ""), file=sys.stderr)

    return log
