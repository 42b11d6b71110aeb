"""Finds the reports in files, folders and archives.

An archive is read where it is, never unpacked.
"""

import posixpath
import re
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple

from unwaive.ci_conventions import RETRY_REPORT_PREFIX, STAGE_ARCHIVE, SUPERSEDED_REPORT_PREFIX
from unwaive.results.junit import MAX_BYTES
from unwaive.util import files
from unwaive.util.errors import UnwaiveError

MAX_MEMBERS = 100_000
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
# So much of a file tells whether it is a report.
_START_BYTES = 4096
_EXPORT_START = '{"unwaive"'
_START_TAG = re.compile(r"<([A-Za-z][\w:.-]*)[\s>/]", re.ASCII)


class Report(NamedTuple):
    """A JUnit file or an export, by the name that messages give it."""

    name: str
    stage: str | None = None  # by the archive's name

    @property
    def is_export(self) -> bool:
        return self.name.endswith(".json")

    @property
    def holds_retries(self) -> bool:
        """Whether it has every attempt of the tests that ran again; its siblings keep the last."""
        return posixpath.basename(self.name).startswith(RETRY_REPORT_PREFIX)

    @property
    def is_superseded(self) -> bool:
        """Whether its stage was started again, after a fault of the infrastructure."""
        return posixpath.basename(self.name).startswith(SUPERSEDED_REPORT_PREFIX)


class Source(NamedTuple):
    """A report, and how to open it."""

    report: Report
    open: Callable[[], IO[bytes]]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns a failure to read the file or archive called `name` into a message."""
    try:
        yield
    except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
        raise UnwaiveError(
            f"cannot read {name} ({error}); nothing was stored, so fetch it again or leave it out"
        ) from None


def files_at(paths: Iterable[Path]) -> list[Path]:
    """The files among `paths`, and the reports and archives below its folders, each once."""
    report_paths: list[Path] = []
    for path in paths:
        report_paths += _files_at(path)
    return list(dict.fromkeys(report_paths))


def _files_at(path: Path) -> list[Path]:
    if not path.exists():
        raise UnwaiveError(
            f"there is no {path}; give a JUnit file, an export, an archive, or a folder of them"
        )
    if not path.is_dir():
        return [path]
    report_paths = reports_below(path)
    if not report_paths:
        raise UnwaiveError(f"there is no report in {path}; run pytest with --junitxml")
    return report_paths


def reports_below(folder: Path) -> list[Path]:
    return [file for file in files.walk(folder) if _is_report_or_archive(file)]


def _is_report_or_archive(path: Path) -> bool:
    """Looks into the file too, because a folder may hold other XML and JSON."""
    if path.suffix not in (".xml", ".json"):
        return is_archive(path)
    with reading(files.display_path(path)), path.open("rb") as file:
        start = _start_of(file)
    if path.suffix == ".json":
        return start.startswith(_EXPORT_START)
    return _may_be_junit(start)


def is_archive(path: Path) -> bool:
    return path.name.endswith(_ARCHIVE_SUFFIXES)


def _start_of(stream: IO[bytes]) -> str:
    return next(files.decode_stream(stream, _START_BYTES), "")


def _may_be_junit(start: str) -> bool:
    """A file with no tag in sight may be a damaged report, which the reader should complain of."""
    root = _START_TAG.search(start)
    return root is None or root[1].startswith("test")


def bundles(paths: list[Path]) -> Iterator[list[Source]]:
    """The reports of one folder or archive at a time, with the retries first.

    Those in an archive can be opened only until the next bundle is asked for.
    """
    archives = [path for path in paths if is_archive(path)]
    loose = [path for path in paths if not is_archive(path)]
    folder_of = attrgetter("parent")
    for _, siblings in groupby(sorted(loose, key=folder_of), key=folder_of):
        yield _retries_first(_loose_source(path) for path in siblings)
    for path in archives:
        with reading(files.display_path(path)), tarfile.open(path) as archive:
            yield _retries_first(_archived_sources(archive, path))


def _retries_first(sources: Iterable[Source]) -> list[Source]:
    return sorted(sources, key=lambda source: not source.report.holds_retries)


def _loose_source(path: Path) -> Source:
    report = Report(files.display_path(path.absolute()))
    return Source(report, open=lambda: path.open("rb"))


def _archived_sources(archive: tarfile.TarFile, path: Path) -> Iterator[Source]:
    archive_name = files.display_path(path)
    named_by_stage = re.fullmatch(STAGE_ARCHIVE, path.name)
    stage = named_by_stage[1] if named_by_stage else None
    size = 0
    for number, member in enumerate(archive):
        size += member.size
        if number > MAX_MEMBERS or size > MAX_BYTES:
            limits = f"{MAX_MEMBERS:,} files or {MAX_BYTES >> 30} GB"
            raise UnwaiveError(f"{archive_name} holds more than {limits}; pack only the reports")
        if _is_archived_report(archive, member):
            report = Report(f"{archive_name}/{member.name}", stage)
            yield Source(report, open=partial(_open_member, archive, member))


def _is_archived_report(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bool:
    name = posixpath.basename(member.name)
    if not member.isfile() or name.startswith(".") or not name.endswith(".xml"):
        return False
    start = _start_of(_open_member(archive, member))
    return _may_be_junit(start)


def _open_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    stream = archive.extractfile(member)
    assert stream  # Only regular files are opened.
    return stream
