"""TensorRT-LLM's two pytests: the outer one runs integration tests, and wraps the unit tests."""

import shlex
from itertools import pairwise
from pathlib import Path

from unwaive import ids
from unwaive.lists.match import PytestQuery
from unwaive.presets.general import Layout, PytestRoot
from unwaive.presets.tensorrt_llm.matching import INNER, WRAPPER, TwoLayers, WrapperContents, unwrap


class TensorRtLayout(Layout):
    """The layout, as `conftest.py` and `test_unittests.py` in `tests/integration/defs` have it."""

    waivers = "tests/integration/test_lists/waives.txt"
    test_root = "tests/integration/defs"
    list_format = "waives"
    rules = TwoLayers()
    wrapper = WRAPPER
    marks_option = "unittest_markexpr"

    def recognises(self, root: Path) -> bool:
        return (root / self.waivers).is_file() and (root / self.test_root).is_dir()

    def pytest_root_of(self, test: str, test_root: Path) -> PytestRoot:
        if not unwrap(test).startswith(INNER):
            return PytestRoot(test_root)
        tests = _tests_folder(test_root)
        return PytestRoot(tests, pythonpath=(tests / INNER,))

    def root_of(self, file: Path, test_root: Path) -> Path:
        tests = _tests_folder(test_root)
        return tests if file.is_relative_to(tests / INNER) else test_root

    def other_roots(self, test_root: Path) -> list[Path]:
        return [_tests_folder(test_root) / INNER]

    def query_for(self, name: str) -> PytestQuery:
        name = unwrap(name)
        if not name.startswith(INNER):
            return super().query_for(name)
        if not ids.has_arguments(name):
            return PytestQuery((ids.path_of(name),), None, WrapperContents())
        words = _split_command(name)
        return PytestQuery(_paths_to_run(words), words, WrapperContents())

    def is_wrapped(self, name: str) -> bool:
        return name.startswith(INNER)

    def obeys_stage_marks(self, name: str) -> bool:
        return self.is_wrapped(name)

    def made_at_run_time(self, name: str) -> str | None:
        if name.startswith("perf/test_perf.py"):
            return "perf tests are made from the test list, under --perf"
        return None

    def why_no_group(self) -> str:
        return (
            "an integration waiver must be a whole id with its parameters, so this matches nothing"
        )


def _split_command(command: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command))
    except ValueError:  # A quote is never closed.
        return tuple(command.split())


def _paths_to_run(words: tuple[str, ...]) -> tuple[str, ...]:
    """The paths on a command line, without those that it leaves out."""
    paths = []
    for previous, word in pairwise(["", *words]):
        is_left_out = previous.startswith(("--ignore", "--deselect"))
        if word.startswith(INNER) and not is_left_out:
            paths.append(ids.clean(ids.path_of(word)))
    return tuple(paths)


def _tests_folder(test_root: Path) -> Path:
    """Where the inner pytest starts: `tests/`, two above the usual test root."""
    return test_root if (test_root / INNER).is_dir() else test_root.parent.parent
