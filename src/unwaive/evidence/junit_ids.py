"""From a report's class name and name to a test id.

pytest turns a file's path into a dotted name, and that cannot be undone. So each known file is turned the same way, and
the two are compared.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from unwaive import ids
from unwaive.project.project import Project
from unwaive.results.junit import Case
from unwaive.source import ini
from unwaive.util import files


class ClassLocation(NamedTuple):
    stage: str | None
    path: str | None  # None if it is no known file
    prefix: str = ""  # of its tests' ids


class IdResolver:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.place = lru_cache(maxsize=100_000)(self._place)
        matrix = project.matrix
        listed = [entry.test for group in matrix.groups for entry in group.block.entries]
        self._names = {
            *listed,
            *(waiver.test for waiver in project.list_file.read(missing_ok=True).waivers),
        }
        roots = project.tests.roots
        found = [path for root in roots for path in files.walk(root)]
        # A report's names start from pytest's rootdir, which is the folder of its settings.
        starts = {path.parent for path in found if path.name in ini.FILES}
        known = {path for path in found if path.suffix == ".py"} | set(
            map(project.tests.file_of, self._names)
        )
        own: dict[str, set[str]] = defaultdict(set)
        others: dict[str, set[str]] = defaultdict(set)
        for path in known:
            if path.suffix == ".py" and (name := project.tests.id_of(path)):
                own[_dotted(name)].add(name)
                for start in path.parents:
                    if start in starts or (
                        start in project.test_root.parents and start.is_relative_to(project.root)
                    ):
                        others[_dotted(path.relative_to(start).as_posix())].add(name)
        self._paths = {
            dotted: next(iter(names)) for dotted, names in (others | own).items() if len(names) == 1
        }

    def _place(self, classname: str) -> ClassLocation:
        first, _, rest = classname.partition(".")
        for stage, dotted in (
            (None, classname),
            *([(first, rest)] if self._may_be_stage(first) else []),
        ):
            parts = dotted.split(".")
            for cut in range(len(parts), 0, -1):
                if (path := self._paths.get(".".join(parts[:cut]))) and all(
                    map(str.isidentifier, parts[cut:])
                ):
                    return ClassLocation(stage, path, "::".join([path, *parts[cut:], ""]))
        return ClassLocation(first if self._may_be_stage(first) else None, None)

    def _may_be_stage(self, word: str) -> bool:
        fleet = self._project.platforms
        platform = fleet.resolve(word).name
        return (
            platform in fleet.declared
            or fleet.is_known(platform)
            or bool(self._project.preset.ci.platforms and "-" in word)
        )

    def without_class(self, case: Case) -> tuple[str | None, str | None]:
        """The stage and id of a case whose name is a whole id, a file that failed to import, or a lone function."""
        name = case.get("name", "")
        first, _, rest = name.partition("/")
        stage, name = (first, rest) if self._may_be_stage(first) else (None, name)
        path, colons, names = name.partition("::")
        if colons and _dotted(path) in self._paths:
            return stage, f"{self._paths[_dotted(path)]}::{names}"
        if (place := self.place(name)).path and place.prefix == f"{place.path}::":
            return place.stage, place.path
        fitting = [known for known in self._names if known == f"{ids.path_of(known)}::{name}"]
        fitting = [known for known in fitting if ids.path_of(known).endswith(case.get("file", ""))]
        return stage, fitting[0] if len(fitting) == 1 else None


def _dotted(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")
