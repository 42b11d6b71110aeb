"""NVIDIA/TensorRT-LLM."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from types import MappingProxyType

from unwaive import ids
from unwaive.lists.document import ListFile
from unwaive.lists.match import PytestQuery
from unwaive.matrix.platforms import Platforms
from unwaive.matrix.stages import Stage
from unwaive.presets.general import Preset, PytestRoot
from unwaive.presets.tensorrt_llm.matching import INNER, TwoLayers, WrapperContents, unwrapped
from unwaive.presets.tensorrt_llm.portability import unportable
from unwaive.settings.schema import PlatformSettings
from unwaive.util import files
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.tree import Tree

_PLATFORMS_BY_SM = {
    80: "A100 A100X DGX_A100 A30",
    86: "A10",
    89: "L20 L40S",
    90: "H100 H100_PCIe DGX_H100 DGX_H200 GH200 H20 H20-3e",
    100: "B200 B200_PCIe DGX_B200 GB200",
    103: "B300 DGX_B300 GB300",
    107: "GR100",
    120: "RTX5080 RTX5090 RTXPro6000 RTXPro6000D RTX_PRO_6000_Blackwell_Server_Edition",
    121: "GB10",
}
_NVBUG = re.compile(r"https?://(?:nvbugs|nvbugspro\.nvidia\.com/bug)/(\d+)", re.IGNORECASE)


class TensorRtLlm(Preset):
    waivers = "tests/integration/test_lists/waives.txt"
    test_root = "tests/integration/defs"
    dialect = "waives"
    rules = TwoLayers()
    platforms = MappingProxyType(
        {
            name: PlatformSettings(sm=sm, os="linux")
            for sm, names in _PLATFORMS_BY_SM.items()
            for name in names.split()
        }
    )
    timeout = 3600.0
    pins_unlinked = True
    title_pattern = r"\[(None|[A-Z0-9]+-\d+|#\d+|https://nvbugs/\d+)\] *\[[a-z0-9]+\] \S(.*\S)?"
    pipeline_flags = ("--detailed-log", "--high-priority", "--debug")
    title_form = "[TICKET or None][type] Summary"
    test_lists = ("tests/integration/test_lists",)
    qa_folder = "tests/integration/test_lists/qa"
    wrapper = "test_unittests_v2"
    wrapper_file = "test_unittests.py"

    def recognises(self, root: Path) -> bool:
        return (root / self.waivers).is_file() and (root / self.test_root).is_dir()

    def pytest_root_of(self, test: str, test_root: Path) -> PytestRoot:
        if not unwrapped(test).startswith(INNER):
            return PytestRoot(test_root)
        tests = _tests_folder(test_root)
        return PytestRoot(tests, (tests / INNER,))

    def root_of(self, file: Path, test_root: Path) -> Path:
        tests = _tests_folder(test_root)
        return tests if file.is_relative_to(tests / INNER) else test_root

    def selection(self, name: str) -> PytestQuery:
        name = unwrapped(name)
        if not name.startswith(INNER):
            return super().selection(name)
        if not ids.has_arguments(name):
            return PytestQuery((ids.path_of(name),), None, WrapperContents())
        try:
            words = shlex.split(name)
        except ValueError:
            words = name.split()
        paths = [
            ids.clean(ids.path_of(word))
            for before, word in zip(["", *words], words, strict=False)
            if word.startswith(INNER) and not before.startswith(("--ignore", "--deselect"))
        ]
        return PytestQuery(tuple(paths), tuple(words), WrapperContents())

    def is_wrapped(self, name: str) -> bool:
        return name.startswith(INNER)

    def title(self, summary: str, kind: str, bug: str | None) -> str:
        found = _NVBUG.match(bug or "")
        return f"[{f'https://nvbugs/{found[1]}' if found else None}][{kind}] {summary}"

    def other_roots(self, test_root: Path) -> list[Path]:
        return [_tests_folder(test_root) / INNER]

    def stages(self, root: Path, tree: Tree, fleet: Platforms) -> list[Stage]:
        """A revision with the JSON table still keeps its sanity checks in the Groovy."""
        from unwaive.presets.tensorrt_llm import stage_tables
        from unwaive.presets.tensorrt_llm.stage_names import platform_in, stage_of

        groovy, table = (
            root / "jenkins/L0_Test.groovy",
            root / "jenkins/scripts/test_stage_configs.json",
        )
        rows = stage_tables.from_json(data, table) if (data := tree.read(table)) else []
        if data := tree.read(groovy):
            rows += stage_tables.from_groovy(
                files.decode(data, groovy)[0], groovy, only_sanity=bool(rows)
            )
        return [stage_of(row, fleet.resolve(platform_in(row.name)).gpu) for row in rows]

    def made_at_run_time(self, name: str) -> str | None:
        return (
            "perf tests are made from the test list, under --perf"
            if name.startswith("perf/test_perf.py")
            else None
        )

    def lint(self, document: ListFile) -> Iterable[Diagnostic]:
        return unportable(document)

    def bug_key(self, link: str) -> str:
        return f"nvbugs/{found[1]}" if (found := _NVBUG.match(link)) else super().bug_key(link)


def _tests_folder(test_root: Path) -> Path:
    """Where the inner pytest starts: `tests/`, two above the outer root, unless ids were rooted elsewhere."""
    return test_root if (test_root / INNER).is_dir() else test_root.parent.parent
