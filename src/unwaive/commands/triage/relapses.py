"""Recognises a test that fails again soon after its waiver was removed."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import dropwhile, takewhile

from unwaive import ids
from unwaive.commands.triage.result import Failure, Relapse
from unwaive.evidence.history import ResultHistory
from unwaive.history import SECONDS_PER_DAY, History
from unwaive.inventory.ages import history_of
from unwaive.inventory.load import load_waivers
from unwaive.inventory.scanning import marks_in
from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util.words import count

_SOON = 30 * SECONDS_PER_DAY
_MAX_COMMITS_OF_A_FILE = 20


class Relapses:
    """Looks for the removal in the history of the list, and in that of the test's file."""

    def __init__(self, project: Project, results: ResultHistory) -> None:
        self._project = project
        self._results = results
        self._since = int(time.time() - _SOON)
        self._waivers = load_waivers(project, missing_ok=True)
        self._marks_by_file: dict[str, dict[Waiver, str]] = {}

    def of(self, failure: Failure) -> Relapse | None:
        if not (failure.is_mapped and self._results.repository):
            return None
        in_scope = self._project.platforms.resolve(failure.platform).in_scope
        if self._waivers.list_matcher.deciding(failure.test, in_scope):
            return None
        line = self._line_matcher.deciding(failure.test, in_scope)
        if line and self._was_there(failure.test, self._removed_lines[line]):
            return self._relapse(line, self._removed_lines[line], failure)
        for mark, commit in self._removed_marks(ids.path_of(failure.test)).items():
            if ids.contains(mark.enclosing_id, failure.test) and self._was_there(
                failure.test, commit
            ):
                return self._relapse(mark, commit, failure)
        return None

    def _was_there(self, test: str, commit: str) -> bool:
        """False for a test that was written after a wider waiver had gone."""
        path = self._project.tests.file_of(test)
        then = self._project.repository.file_at(commit, path)
        function = ids.split(test).function.rpartition("::")[2].encode()
        is_inherited = function not in (self._project.tree.read(path) or b"")
        return then is not None and (is_inherited or function in then)

    def _relapse(self, waiver: Waiver, commit: str, failure: Failure) -> Relapse:
        details = self._project.repository.ask("log", "-1", "--format=%ct %B", commit) or "0"
        seconds, _, message = details.partition(" ")
        evidence = _evidence_in(message, waiver) or self._passes_before(int(seconds), failure)
        return Relapse(
            commit=commit,
            day=datetime.fromtimestamp(int(seconds), UTC).date(),
            subject=message.partition("\n")[0],
            evidence=evidence,
        )

    def _passes_before(self, removal: float, failure: Failure) -> str:
        newest_first = reversed(self._results.history(failure.test, failure.platform))
        earlier = dropwhile(lambda outcome: outcome.time > removal + 1, newest_first)
        unbroken = takewhile(lambda outcome: not outcome.counts_against, earlier)
        passes = sum(outcome.is_pass for outcome in unbroken)
        return f"{count(passes, 'pass', 'passes')} in a row on record before it"

    @cached_property
    def _removed_lines(self) -> dict[Waiver, str]:
        """The commit that ended each name that was lately in the list, oldest first."""
        history = history_of(self._project) or History()
        ended = [(span.end, span) for span in history.spans if span.end is not None]
        return {
            Waiver.skipping(span.test, span.scope, line=end): history.commits[end].id
            for end, span in sorted(ended, key=lambda pair: pair[0])
            if history.commits[end].time >= self._since
        }

    @cached_property
    def _line_matcher(self) -> Matcher:
        return Matcher(self._removed_lines, self._project.tests.rules)

    def _removed_marks(self, file: str) -> dict[Waiver, str]:
        """The commit that took each mark out of the file, newest first."""
        if file not in self._marks_by_file:
            self._marks_by_file[file] = dict(self._find_removed_marks(file))
        return self._marks_by_file[file]

    def _find_removed_marks(self, file: str) -> Iterator[tuple[Waiver, str]]:
        path = self._project.tests.file_of(file)
        repository = self._project.repository
        if not path.is_relative_to(repository.root):
            return
        search = (f"--since=@{self._since}", f"-{_MAX_COMMITS_OF_A_FILE}", "-i", "-G@|mark")

        def marks_at(commit: str) -> list[Waiver]:
            return marks_in(self._project, path, repository.file_at(commit, path) or b"")

        for commit in repository.words("log", "--format=%H", *search, "--", f":(literal){path}"):
            remaining = {mark.test for mark in marks_at(commit)}
            yield from ((m, commit) for m in marks_at(f"{commit}^") if m.test not in remaining)


def _evidence_in(message: str, waiver: Waiver) -> str:
    """What a sweep's commit message says of the waiver."""
    for paragraph in message.split("\n\n"):
        heading, _, evidence = paragraph.partition("\n")
        if heading.endswith(f": {waiver.name}"):
            return " ".join(evidence.split())
    return ""
