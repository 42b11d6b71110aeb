"""Whether a test asks for less than it did."""

from collections.abc import Iterable
from functools import cache

from unwaive.loosening import references
from unwaive.loosening.checks import weakenings
from unwaive.loosening.usage import Usage
from unwaive.loosening.weakening import Weakening
from unwaive.project.project import Project


class LooseningDetector:
    def __init__(self, project: Project) -> None:
        self._project, self._now = project, Usage(project)
        self._at = cache(lambda commit: Usage(project.at_commit(commit)))

    def since(self, commits: Iterable[str], name: str) -> list[Weakening]:
        """Between each of these commits and the work tree."""
        found: dict[object, Weakening] = {}
        for path in self._project.tests.query_for(name).paths:
            test = name if self._project.tests.query_for(name).arguments is None else path
            for commit in dict.fromkeys(commits):
                then = self._at(commit)
                old, new = then.used_by(test), self._now.used_by(test)
                if old and new:
                    find_lowered_references = references.find_lowered_references(
                        then.project, self._project, self._project.tests.file_of(test), new
                    )
                    found |= {
                        (w.path, w.line, w.what): w
                        for w in (*weakenings(old, new), *find_lowered_references)
                    }
        return list(found.values())
