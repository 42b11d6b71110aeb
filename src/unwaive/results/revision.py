"""Names the code that is about to run."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

from unwaive.results.outcome import Revision
from unwaive.util import files
from unwaive.util.git import Repository


def revision_of(folder: Path, aside: Collection[Path], *, python_only: bool = False) -> Revision:
    """Of untracked files only Python ones count: tests leave others behind, and each would end every streak."""
    repository = Repository.around(folder)
    commit = repository and repository.head()
    if not repository or not commit:
        return Revision(
            "", _digest(folder, (path for path in files.walk(folder) if path.suffix == ".py"))
        )
    paths = {
        path for path in repository.changed_since("HEAD") if path.suffix == ".py" or not python_only
    }
    return Revision(
        commit, _digest(repository.root, sorted(paths - {path.resolve() for path in aside}))
    )


def _digest(root: Path, paths: Iterable[Path]) -> str:
    entries = [f"{path.relative_to(root).as_posix()}\0{_content(path)}" for path in paths]
    return (
        hashlib.sha256("\0".join(entries).encode(errors="replace")).hexdigest()[:16]
        if entries
        else ""
    )


def _content(path: Path) -> str:
    if (path / ".git").exists():
        return str(tuple(revision_of(path, ())))
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "absent"
