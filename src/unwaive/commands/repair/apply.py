"""Takes a proven repair into the user's own branch."""

from unwaive.project.project import Project


def apply_repair(project: Project, branch: str) -> None:
    """Moves the current branch forward to the repair's. It never makes a merge commit."""
    project.repository.run("merge", "--quiet", "--ff-only", branch)
