"""The steps that are still to be taken in following a change, and the tests reached so far."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from unwaive.impact.coverage import Coverage
from unwaive.results.coverage import Contexts

# It is given a subject, such as a part or a name, and the contexts for which that matters.
Step = Callable[[Any, Contexts], None]


class Reached(NamedTuple):
    """Some tests, and how a change reaches them."""

    contexts: Contexts
    link: str  # what they do, such as "it enters price in shop.py"
    cause: str  # what changed


class Worklist:
    """Takes each step once for each subject and context, so that circles in the code end."""

    def __init__(self, coverage: Coverage) -> None:
        self._tests = coverage.tests
        self._taken: dict[tuple[Step, Hashable], Contexts] = defaultdict(int)
        self._pending: dict[tuple[Step, Hashable], Contexts] = defaultdict(int)
        self._cause = ""
        self.selected: Contexts = 0
        self.reached: list[Reached] = []

    def follow(self, step: Step, subject: Hashable, contexts: Contexts, cause: str) -> None:
        """Takes a step, and all that come of it."""
        self._cause = cause
        self.add(step, subject, contexts)
        while self._pending and self.selected != self._tests:
            # A step that is asked for several times meanwhile is taken once, for all contexts.
            for next_step, next_subject in list(self._pending):
                next_step(next_subject, self._pending.pop((next_step, next_subject)))

    def add(self, step: Step, subject: Hashable, contexts: Contexts) -> None:
        if new := contexts & ~self._taken[step, subject]:
            self._taken[step, subject] |= new
            self._pending[step, subject] |= new

    def select(self, contexts: Contexts, link: str) -> None:
        if new := contexts & self._tests & ~self.selected:
            self.selected |= new
            self.reached.append(Reached(new, link, self._cause))
