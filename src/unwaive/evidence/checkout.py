"""Which code is checked out, and how it relates to earlier commits."""

from pathlib import Path

from unwaive.project.project import Project
from unwaive.results.outcome import Revision
from unwaive.results.revision import revision_of
from unwaive.settings.reading import FILE_NAME
from unwaive.util.git import Repository


class Checkout:
    """A project's code. The list and the settings are no part of it."""

    def __init__(self, project: Project) -> None:
        self._aside = [project.list_path, project.root / FILE_NAME]
        self._folders = _code_folders(project)
        self.repository = Repository.around(self._folders[0])
        # The others are those of tests that live in a repository of their own.
        self.revision, *self.other_revisions = self.read_revisions()

    def read_revisions(self, *, python_only: bool = False) -> list[Revision]:
        """The revision of each folder that holds code, as it is at this moment."""
        return [
            revision_of(folder, self._aside, python_only=python_only) for folder in self._folders
        ]

    def twins(self) -> list[str]:
        """HEAD, and the latest commits behind it that hold the same code."""
        if not (self.repository and self.revision.commit):
            return []
        return self.repository.same_as_head(self._aside)

    def is_ancestor(self, commit: str) -> bool | None:
        """None outside git, and where a shallow clone cannot tell."""
        if not self.repository:
            return None
        if commit in self.repository.ancestors:
            return True
        return None if self.repository.is_shallow else False


def _code_folders(project: Project) -> list[Path]:
    """The folder whose commits name the code; then the tests' own, if they live elsewhere."""
    own = Repository.around(project.root)
    of_tests = Repository.around(project.test_root)
    if own == of_tests and (own or project.test_root.is_relative_to(project.root)):
        return [project.root]
    return [project.root, project.test_root] if own else [project.test_root]
