"""The ids of pytest's nodes, as lists spell them."""

from collections.abc import Callable

import pytest

from unwaive import ids
from unwaive.project.project import Project

Node = pytest.Item | pytest.Collector
# Gives the path with which a list would start the node's id.
PathOf = Callable[[Node], str]


def path_in(project: Project, node: Node) -> str:
    """The node's file as the project's list spells it.

    That holds whatever pytest's rootdir is, and whatever a conftest did to the id.
    """
    for file in (node.path, node.path.resolve()):
        path = project.tests.id_of(file)
        if path and "site-packages" not in path:
            return path
    return ids.path_of(node.nodeid)


def id_after_path(node: Node) -> str:
    """The node's id from its first `::` on."""
    _, separator, names = node.nodeid.partition("::")
    return separator + names
