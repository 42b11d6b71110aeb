"""Which file of a repository some running code came from."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from unwaive.source.modules import PACKAGE_FILE

_INSTALL_FOLDERS = ("site-packages", "dist-packages")


class SourceLocator:
    """`files` are the repository's Python files, by their paths from its top."""

    def __init__(self, files: Collection[str]) -> None:
        self._files = set(files)
        self._by_installed_path = defaultdict(list)
        for file in files:
            self._by_installed_path[self._installed_path(file)].append(file)

    def find(self, filename: str, top: str) -> str | None:
        """The file that this is, or is an installed copy of. The repository lay at `top`."""
        filename = filename.replace("\\", "/")
        for folder in _INSTALL_FOLDERS:
            _, is_installed, rest = filename.rpartition(f"/{folder}/")
            if is_installed:
                originals = self._by_installed_path.get(rest, [])
                return originals[0] if len(originals) == 1 else None
        relative = filename.removeprefix(top.rstrip("/") + "/")
        return relative if relative in self._files else None

    def likeliest_top(self, filenames: Iterable[str], usual: str) -> str:
        """Where the repository lay on the machine that gave these names."""
        votes = Counter({usual: 0})  # Of equals, the first one wins.
        for filename in filenames:
            steps = filename.replace("\\", "/").split("/")
            for cut in range(1, len(steps)):
                if "/".join(steps[cut:]) in self._files:
                    votes["/".join(steps[:cut])] += 1
        [(top, _)] = votes.most_common(1)
        return top

    def _installed_path(self, file: str) -> str:
        """Its path from the folder that holds its outermost package."""
        path = PurePosixPath(file)
        packages = [folder for folder in path.parents if str(folder / PACKAGE_FILE) in self._files]
        return str(path.relative_to(packages[-1].parent)) if packages else path.name
