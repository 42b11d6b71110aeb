"""The original's two layers: exact ids in the outer pytest, file and narrower in the inner one."""

from collections.abc import Sequence

from unwaive import ids
from unwaive.lists.match import Rules
from unwaive.presets.general import Wrapper

INNER = "unittest/"
WRAPPER = Wrapper("test_unittests.py", "test_unittests_v2", "case")
_WRAPPER = f"{WRAPPER.file}::{WRAPPER.function}["


def unwrapped(name: str) -> str:
    return (
        ids.clean(name[len(_WRAPPER) : -1])
        if name.startswith(_WRAPPER + INNER) and name.endswith("]")
        else name
    )


class TwoLayers(Rules):
    bare_line_cancels = True

    def canonical(self, name: str) -> str:
        return unwrapped(name)

    def may_be_group(self, name: str) -> bool:
        return unwrapped(name).startswith(INNER)

    def covers_parts(self, name: str) -> bool:
        name = unwrapped(name)
        return (
            name.startswith(INNER)
            and not ids.has_arguments(name)
            and ids.path_of(name).endswith(".py")
        )

    def covering_names(self, test: str) -> Sequence[str]:
        if not test.startswith(INNER) or ids.has_arguments(test):
            return (test,)
        names = ids.enclosing(test)
        return names[: names.index(ids.path_of(test)) + 1]


class WrapperContents(Rules):
    """What a wrapper runs: unlike a waiver in the inner layer, it reaches into folders."""

    def canonical(self, name: str) -> str:
        return unwrapped(name)
