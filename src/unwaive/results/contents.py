"""What reports hold, a piece at a time.

When there is much XML, a second process reads it while the first one stores it.
"""

import hashlib
import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from unwaive.results import export, junit, report_files
from unwaive.results.run_digest import RunDigest
from unwaive.util.errors import UnwaiveError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

MIN_BYTES_FOR_A_PROCESS = 4 << 20


class Piece(NamedTuple):
    """A batch of a report's cases, or a whole export, and where it came from."""

    bundle: int  # the number of its folder or archive
    report: report_files.Report
    digest: str  # of the whole report
    content: junit.Batch | bytes  # an export comes whole
    run_digest: str = ""  # of the batch's run, up to the end of the batch


def pieces(paths: Iterable[Path]) -> Generator[Piece]:
    """The contents of all reports at `paths`. Closing the generator ends any second process."""
    report_paths = report_files.files_at(paths)
    with report_files.reading("a report"):
        size = sum(path.stat().st_size for path in report_paths)
    if size >= MIN_BYTES_FOR_A_PROCESS:
        yield from _read_in_second_process(report_paths)
    else:
        yield from _read(report_paths)


def _read(paths: list[Path]) -> Iterator[Piece]:
    for number, bundle in enumerate(report_files.bundles(paths)):
        for source in bundle:
            with report_files.reading(source.report.name):
                yield from _read_source(source, number)


def _read_source(source: report_files.Source, bundle: int) -> Iterator[Piece]:
    report = source.report
    with source.open() as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    with source.open() as stream:
        if report.is_export:
            yield Piece(bundle, report, digest, content=stream.read(export.MAX_BYTES))
            return
        reader = junit.Reader(report.name, is_one_run=report.holds_retries)
        for _, batches in groupby(reader.batches(stream), attrgetter("suite.number")):
            run_digest = None
            for batch in batches:
                run_digest = run_digest or RunDigest(batch.suite.stamp)
                run_digest.add(batch)
                yield Piece(bundle, report, digest, batch, str(run_digest))


def _read_in_second_process(paths: list[Path]) -> Iterator[Piece]:
    import multiprocessing

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=_send, args=(paths, receiver, sender), daemon=True)
    with receiver:
        # Each process closes the end that it does not use, or it would miss the other's death.
        with sender:
            process.start()
        try:
            yield from _receive(receiver.recv)
        finally:
            process.kill()
            process.join()


def _receive(next_message: Callable[[], Piece | UnwaiveError | None]) -> Iterator[Piece]:
    try:
        while message := next_message():
            if isinstance(message, UnwaiveError):
                raise message
            yield message
    except (EOFError, OSError):
        raise UnwaiveError(
            "the process that read the reports died; nothing was stored, so run this again"
        ) from None


def _send(paths: list[Path], receiver: "Connection", sender: "Connection") -> None:
    """The second process: sends the pieces, and then None or the error that stopped it.

    If the first process dies, the pipe breaks and this one ends too.
    """
    receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(BrokenPipeError):
        try:
            for piece in _read(paths):
                sender.send(piece)
            sender.send(None)
        except UnwaiveError as error:
            sender.send(error)
