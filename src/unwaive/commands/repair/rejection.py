"""How an attempt at a repair is turned down."""

from collections.abc import Sequence

from unwaive.project.project import Project


class Rejected(Exception):
    """An attempt does not prove out. The message tells the user, and the next attempt, why."""


def refuse_loosening(project: Project, weakenings: Sequence[object], headline: str) -> None:
    """Rejects with the first of the weakenings, if there is one."""
    if weakenings:
        # The path of the scratch checkout would mean nothing to the reader.
        description = str(weakenings[0]).replace(f"{project.root}/", "")
        raise Rejected(f"{headline}: {description}")
