"""Names a run by what it found, so that every copy of its report gives the same name."""

import hashlib
import zlib
from operator import itemgetter

from unwaive.results import junit

_CLASSNAME = itemgetter(0)
_NAME = itemgetter(1)
_TIME = itemgetter(2)
_KEYS = ("classname", "name", junit.VERDICT, junit.KIND)
_NOTES = (junit.RETRIED, junit.MASKED, junit.EMPTY, junit.TEARDOWN, junit.SWEEP)


class RunDigest:
    """A digest of one run's timestamp, names and verdicts; without a timestamp, its durations too.

    It does not depend on where the batches were cut. This is a hot path, so plain passes get only
    checksums: a collision there could lose passes, and never a failure.
    """

    def __init__(self, stamp: str) -> None:
        self._has_stamp = bool(stamp)
        self._others = hashlib.sha256(stamp.encode())
        self._classnames = 0
        self._names = 0
        self._durations = 0

    def add(self, batch: junit.Batch) -> None:
        if batch.plain:
            self._classnames = _checksum(list(map(_CLASSNAME, batch.plain)), self._classnames)
            self._names = _checksum(list(map(_NAME, batch.plain)), self._names)
            if not self._has_stamp:
                seconds = junit.seconds_of(list(map(_TIME, batch.plain)))
                self._durations = _checksum(list(map(str, seconds)), self._durations)
        for case in batch.others:
            self._others.update(self._essence_of(case).encode())

    def _essence_of(self, case: junit.Case) -> str:
        summary, _, _ = case.get(junit.DETAIL, "").partition("\n")
        notes = [note for note in _NOTES if note in case]
        seconds = [] if self._has_stamp else junit.seconds_of([case.get("time", "")])
        return repr((list(map(case.get, _KEYS)), summary.split(), notes, seconds))

    def __str__(self) -> str:
        checksums = f"{self._classnames:08x}{self._names:08x}{self._durations:08x}"
        return self._others.hexdigest()[:32] + checksums


def _checksum(texts: list[str], so_far: int) -> int:
    joined = "\0".join(texts) + "\0"
    return zlib.crc32(joined.encode(), so_far)
