"""The entries that matched nothing in the files that a run collected."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

import pytest

from unwaive import ids
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver
from unwaive.util.words import count

_MAX_SHOWN = 10


def among(
    suspects: Sequence[Waiver], tests: Sequence[str], config: pytest.Config, rules: Rules
) -> list[Waiver]:
    """Those that cover none of the tests, although their whole file was collected.

    A suspect decided for no test, which a narrower entry may have caused too.
    """
    if not suspects or getattr(config.option, "lf", False):
        return []
    in_part = {PurePath(ids.path_of(word)).name for word in config.args if "::" in word}
    files = {ids.path_of(entry.test) for entry in suspects}
    whole = {file for file in files if PurePath(file).name not in in_part}
    nearby = [test for test in tests if test.partition("::")[0] in whole]
    matcher = Matcher(suspects, rules)
    matched = {entry for test in nearby for entry in matcher.covering(test)}
    collected = set(map(ids.path_of, nearby))
    return [
        each for each in suspects if each not in matched and ids.path_of(each.test) in collected
    ]


def report(entries: Sequence[str]) -> Iterator[str]:
    if not entries:
        return
    number = count(len(entries), "entry", "entries")
    yield f"unwaive: {number} matched no test in a file that was collected; see `unwaive check`"
    yield from entries[:_MAX_SHOWN]
    if len(entries) > _MAX_SHOWN:
        yield f"and {len(entries) - _MAX_SHOWN:,} more"
