"""What reports hold, a piece at a time. Much XML is read by a second process, while the first stores it."""

import hashlib
import signal
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from unwaive.results import export, junit, report_files
from unwaive.util.errors import UnwaiveError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

MIN_BYTES_FOR_A_PROCESS = 4 << 20


class Piece(NamedTuple):
    bundle: int  # the number of its folder or archive
    report: report_files.Report
    digest: str  # of the whole report
    time: float | None  # as far as the report has stated one
    content: junit.Batch | bytes  # an export comes whole


def pieces(paths: Iterable[Path]) -> Generator[Piece]:
    found = report_files.files_at(paths)
    with report_files.reading("a report"):
        is_much = sum(path.stat().st_size for path in found) >= MIN_BYTES_FOR_A_PROCESS
    yield from _read_ahead(found) if is_much else _read(found)


def _read(found: list[Path]) -> Iterator[Piece]:
    for number, bundle in enumerate(report_files.bundles(found)):
        for report, open_report in bundle:
            with report_files.reading(report.name), open_report() as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
            with report_files.reading(report.name), open_report() as stream:
                reader = junit.Reader(report.name)
                for content in (
                    [stream.read(export.MAX_BYTES)] if report.is_export else reader.batches(stream)
                ):
                    yield Piece(number, report, digest, reader.time, content)


def _read_ahead(found: list[Path]) -> Iterator[Piece]:
    import multiprocessing

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.Process(target=_send, args=(found, receiver, sender), daemon=True)
    with receiver:
        with sender:
            process.start()
        try:
            while message := receiver.recv():
                if isinstance(message, str):
                    raise UnwaiveError(message)
                yield message
        except (EOFError, OSError):
            raise UnwaiveError(
                "the process that read the reports died; nothing was stored, so run this again"
            ) from None
        finally:
            process.kill()
            process.join()


def _send(found: list[Path], receiver: "Connection", sender: "Connection") -> None:
    """Pieces, then None or what went wrong. If the other process dies, the pipe breaks and this one ends too."""
    receiver.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(BrokenPipeError):
        try:
            for piece in _read(found):
                sender.send(piece)
            sender.send(None)
        except UnwaiveError as error:
            sender.send(str(error))
