"""An id as YAML lists spell it: perhaps dotted, cut short, or followed by a condition."""

import re
from typing import NamedTuple

from unwaive import ids
from unwaive.lists import conditions

_VERSIONS = r"(?:[<>]=?|[=!~]=)\s*\d[\w.*+!]*"
_WITH_CONDITION = re.compile(
    rf"(?P<name>.*?\S)(?:\s+(?P<versions>{_VERSIONS}(?:\s*,\s*{_VERSIONS})*))?"
    rf"(?:\s+(?P<system>{conditions.SYSTEM.pattern}))?",
    re.DOTALL,
)
_MODULE = re.compile(r"\w+(?:\.\w+)*")
_FILE_SUFFIXES = (".py", ".rst", ".txt", ".md", ".ipynb")


class WrittenId(NamedTuple):
    """One item of a list, taken apart."""

    name: str
    versions: str  # such as `>=1.2,<2`, of a package that the file does not name
    system: str

    @classmethod
    def of(cls, text: str) -> "WrittenId":
        parts = _WITH_CONDITION.fullmatch(text.strip())
        if not parts:
            return cls("", "", "")
        versions = "".join((parts["versions"] or "").split())
        return cls(parts["name"], versions, parts["system"] or "")

    @property
    def is_dotted(self) -> bool:
        """Whether it starts with a module, as `tests.test_io::test_load` does."""
        path, separator, _ = self.name.partition("::")
        is_module = _MODULE.fullmatch(path) and not path.endswith(_FILE_SUFFIXES)
        return bool(is_module and (separator or "." in path))

    @property
    def test(self) -> str:
        """The name as pytest spells it. One that ends within its case stands for all that fit."""
        test = ids.clean(self.name)
        if self.is_dotted:
            module, separator, rest = test.partition("::")
            test = f"{module.replace('.', '/')}.py{separator}{rest}"
        function, bracket, case = test.partition("[")
        is_cut_short = bracket and "]::" not in case and not case.endswith(("]", "]@regexp"))
        return f'{function}[r"{re.escape(case)}"]@regexp' if is_cut_short else test

    def condition(self, package: str | None) -> list[str]:
        versions = f"{package or ''}{self.versions}" if self.versions else ""
        return list(filter(None, [versions, self.system]))


def dotted(test: str) -> str:
    """The id with its file as a module."""
    path, separator, rest = test.partition("::")
    if not path.endswith(".py"):
        return test
    return path.removesuffix(".py").replace("/", ".") + separator + rest
