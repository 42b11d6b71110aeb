"""Whether a test asks for less than it did."""

from collections.abc import Iterable, Iterator
from functools import cache

from unwaive.loosening.comparison import find_weakenings
from unwaive.loosening.references import find_lowered_references
from unwaive.loosening.usage import Usage
from unwaive.loosening.weakening import Weakening
from unwaive.project.project import Project


class LooseningDetector:
    """Compares tests in the work tree with their earlier selves, parsing each file once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._usage_now = Usage(project)
        self._usage_at = cache(lambda commit: Usage(project.at_commit(commit)))

    def since(self, commits: Iterable[str], name: str) -> list[Weakening]:
        """How the named tests were weakened, between any of these commits and the work tree."""
        query = self._project.tests.query_for(name)
        distinct_commits = dict.fromkeys(commits)
        weakenings = {}
        for path in query.paths:
            # A command line counts as all the tests of its paths.
            test = name if query.arguments is None else path
            for commit in distinct_commits:
                for weakening in self._compare(commit, test):
                    weakenings[weakening.path, weakening.line, weakening.what] = weakening
        return list(weakenings.values())

    def _compare(self, commit: str, test: str) -> Iterator[Weakening]:
        usage_then = self._usage_at(commit)
        old = usage_then.used_by(test)
        new = self._usage_now.used_by(test)
        if old and new:
            yield from find_weakenings(old, new)
            file = self._project.tests.file_of(test)
            yield from find_lowered_references(usage_then.project, self._project, file, new)
