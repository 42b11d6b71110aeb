"""Which tests a name covers in TensorRT-LLM's two pytests.

The outer one knows only exact ids. The inner one, which a wrapper starts for each entry below
`unittest/`, also knows files and anything narrower.
"""

from collections.abc import Sequence

from unwaive import ids
from unwaive.lists.match import Rules
from unwaive.presets.general import Wrapper

INNER = "unittest/"
WRAPPER = Wrapper(file="test_unittests.py", function="test_unittests_v2", parameter="case")
_WRAPPER_PREFIX = f"{WRAPPER.file}::{WRAPPER.function}["


def unwrap(name: str) -> str:
    """The entry that a case of the wrapper runs. Any other name stays as it is."""
    if name.startswith(_WRAPPER_PREFIX + INNER) and name.endswith("]"):
        entry = name.removeprefix(_WRAPPER_PREFIX).removesuffix("]")
        return ids.clean(entry)
    return name


class TwoLayers(Rules):
    """What a waiver covers."""

    bare_line_cancels = True

    def canonical(self, name: str) -> str:
        return unwrap(name)

    def may_be_group(self, name: str) -> bool:
        return unwrap(name).startswith(INNER)

    def covers_parts(self, name: str) -> bool:
        name = unwrap(name)
        return _is_inner_id(name) and ids.path_of(name).endswith(".py")

    def covering_names(self, test: str) -> Sequence[str]:
        if not _is_inner_id(test):
            return (test,)
        names = ids.enclosing(test)
        file_position = names.index(ids.path_of(test))
        return names[: file_position + 1]


class WrapperContents(Rules):
    """What a wrapper runs: unlike a waiver in the inner layer, it reaches into folders."""

    def canonical(self, name: str) -> str:
        return unwrap(name)


def _is_inner_id(name: str) -> bool:
    return name.startswith(INNER) and not ids.has_arguments(name)
