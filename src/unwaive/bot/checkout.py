"""A scratch checkout of a pull request."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace

from unwaive.execution.scratch import Scratch, scratch
from unwaive.project import past
from unwaive.project.application import as_applied
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError


class _PullCheckout(Scratch):
    """Keeps the base branch's settings, but finds the list where the pull request has it."""

    @property
    def project(self) -> Project:
        return _with_proposed_list(super().project)


@contextmanager
def checked_out(project: Project, head: str, *, runs_tests: bool) -> Iterator[Scratch]:
    """Works in a checkout of the commit for the length of the block, so paths are shown from it."""
    with scratch(project, head, runs_tests=runs_tests) as copy, chdir(copy.top):
        yield _PullCheckout(copy.source, copy.top, runs_tests)


def _with_proposed_list(project: Project) -> Project:
    """The same settings, but with the list and the tests where HEAD's own settings put them.

    A place that the commit does not hold is not followed.
    """
    try:
        proposed = as_applied(past.proposed(project))
    except UnwaiveError:  # The review reports it.
        return project
    tree = proposed.tree
    own = proposed.settings
    lists = tuple(
        spec._replace(path=tree.resolve(spec.path))
        for spec in proposed.lists.specs
        if tree.exists(spec.path)
    )
    has_tests = tree.exists(proposed.test_root)
    return replace(
        project,
        settings=replace(project.settings, format=own.format, plain_marker=own.plain_marker),
        list_patterns=lists or project.list_patterns,
        test_root=proposed.test_root if has_tests else project.test_root,
    )
