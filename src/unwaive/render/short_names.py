"""Short names for tests whose long ids a text has given once."""

import re
from collections import Counter
from collections.abc import Iterable

from unwaive import ids

_MAX_LENGTH = 48


class ShortNames:
    """The end of each id, as far as that is short and tells them apart; or else with a number."""

    def __init__(self, tests: Iterable[str]) -> None:
        endings = {test: _ending_of(test) for test in tests}
        totals = Counter(endings.values())
        self.numbers = {test: number for number, test in enumerate(endings, 1)}
        self.are_numbered = any(total > 1 for total in totals.values())
        self._names = {
            test: f"{ending} (no. {self.numbers[test]})" if totals[ending] > 1 else ending
            for test, ending in endings.items()
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile(rf"(?:{'|'.join(map(re.escape, longest_first))})(?![\w\[]|::)")

    def of(self, test: str) -> str:
        return self._names.get(test, test)

    def within(self, words: str) -> str:
        """The words, with each id in them shortened."""
        return self._pattern.sub(lambda match: self.of(match[0]), words)


def _ending_of(test: str) -> str:
    _path, names, case = ids.split(test)
    if not names:
        return test
    if case is None:
        return names[-1]
    room = max(_MAX_LENGTH - len(names[-1]), 0)
    return (
        f"{names[-1]}[{case}]" if len(case) <= room else f"{names[-1]}[…{case[len(case) - room :]}]"
    )
