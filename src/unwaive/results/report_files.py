"""Finds the reports in files, folders and archives. An archive is read where it is, never unpacked."""

import posixpath
import re
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

from unwaive.results.junit import MAX_BYTES
from unwaive.util import files
from unwaive.util.errors import UnwaiveError

MAX_MEMBERS = 100_000
_ARCHIVES = (".tar.gz", ".tgz", ".tar")
_STAGE = re.compile(r"results-(.+?)(?:-cbts)?(?:-(?:attempt|pod)-\d+)*\.tar\.gz")


class Report(NamedTuple):
    name: str
    stage: str | None = None  # by the archive's name

    @property
    def is_export(self) -> bool:
        return self.name.endswith(".json")

    @property
    def holds_retries(self) -> bool:
        """Its siblings keep only the last attempt of these tests."""
        return posixpath.basename(self.name).startswith("rerun_results")

    @property
    def is_superseded(self) -> bool:
        return posixpath.basename(self.name).startswith("superseded-")


# A report, and how to open it.
Source = tuple[Report, Callable[[], IO[bytes]]]


def files_at(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(file for path in paths for file in _files_at(path)))


def bundles(found: list[Path]) -> Iterator[list[Source]]:
    """The reports of one folder or archive at a time, with the retries first."""
    loose = sorted(
        (path for path in found if not path.name.endswith(_ARCHIVES)), key=lambda path: path.parent
    )
    for _, siblings in groupby(loose, key=lambda path: path.parent):
        yield _retries_first(
            (Report(files.display_path(path.absolute())), partial(_file, path)) for path in siblings
        )
    for path in (path for path in found if path.name.endswith(_ARCHIVES)):
        with reading(files.display_path(path)), tarfile.open(path) as archive:
            yield _retries_first(_members(archive, path))


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zlib.error, EOFError, OSError) as error:
        raise UnwaiveError(
            f"cannot read {name} ({error}); nothing was stored, so fetch it again or leave it out"
        ) from None


def _retries_first(sources: Iterable[Source]) -> list[Source]:
    return sorted(sources, key=lambda source: not source[0].holds_retries)


def _files_at(path: Path) -> list[Path]:
    if not path.exists():
        raise UnwaiveError(
            f"there is no {path}; give a JUnit file, an export, an archive, or a folder of them"
        )
    found = [file for file in files.walk(path) if _is_wanted(file)] if path.is_dir() else [path]
    if not found:
        raise UnwaiveError(f"there is no report in {path}; run pytest with --junitxml")
    return found


def _is_wanted(path: Path) -> bool:
    """A folder may hold other XML and JSON too."""
    if path.suffix not in (".xml", ".json"):
        return path.name.endswith(_ARCHIVES)
    with reading(files.display_path(path)), path.open("rb") as file:
        start = _start_of(file)
    return start.startswith('{"unwaive"') if path.suffix == ".json" else _may_be_junit(start)


def _start_of(stream: IO[bytes]) -> str:
    return next(files.decode_stream(stream, 4096), "")


def _may_be_junit(start: str) -> bool:
    root = re.search(r"<([A-Za-z][\w:.-]*)[\s>/]", start, re.ASCII)
    return not root or root[1].startswith("test")


def _members(archive: tarfile.TarFile, path: Path) -> Iterator[Source]:
    stage = found[1] if (found := _STAGE.fullmatch(path.name)) else None
    size = 0
    for number, member in enumerate(archive):
        size += member.size
        if number > MAX_MEMBERS or size > MAX_BYTES:
            limits = f"{MAX_MEMBERS:,} files or {MAX_BYTES >> 30} GB"
            raise UnwaiveError(
                f"{files.display_path(path)} holds more than {limits}; pack only the reports"
            )
        is_report = (
            member.isfile()
            and member.name.endswith(".xml")
            and not posixpath.basename(member.name).startswith(".")
        )
        if is_report and _may_be_junit(_start_of(_opened(archive, member))):
            yield (
                Report(f"{files.display_path(path)}/{member.name}", stage),
                partial(_opened, archive, member),
            )


def _file(path: Path) -> IO[bytes]:
    return path.open("rb")


def _opened(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    stream = archive.extractfile(member)
    assert stream
    return stream
