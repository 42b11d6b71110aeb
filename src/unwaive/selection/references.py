"""The tests that a changed row of accuracy references affects."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unwaive.ci_conventions import REFERENCES_FOLDER
from unwaive.project.project import Project
from unwaive.selection.sources import Affected, SourceImpact, UnknownImpact
from unwaive.source import definitions
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path


def is_reference_file(project: Project, path: Path) -> bool:
    """Whether it is a `references/TASK.yaml` among the tests."""
    is_yaml = path.suffix in (".yaml", ".yml")
    is_among_tests = project.tests.is_in_test_folder(path) or project.test_root != project.root
    return is_yaml and path.parent.name == REFERENCES_FOLDER and is_among_tests


def affected_by(path: Path, before: Project, after: Project) -> Iterator[Affected]:
    """The tests that name each model whose rows changed."""
    old = _rows_by_model(before, path)
    new = _rows_by_model(after, path)
    for model in sorted(old.keys() | new.keys()):
        if old.get(model) == new.get(model):
            continue
        names = list(tests_naming(after, model))
        if not names and model in new:
            raise UnknownImpact(f"no test names the model {model}, so its use is not known")
        reason = f"the reference for {model} in {display_path(path)} changed"
        yield from (Affected(name, reason) for name in names)


def _rows_by_model(project: Project, path: Path) -> dict[str, Any]:
    from unwaive.util import yamltext

    try:
        rows = yamltext.load(project.tree.read_text(path) or "") or {}
    except (yamltext.BadYaml, UnwaiveError):
        rows = None
    if not isinstance(rows, dict):
        raise UnknownImpact("it cannot be read as rows by model")
    return rows


def tests_naming(project: Project, model: str) -> Iterator[str]:
    """The functions, classes or files of tests whose code has the model's name."""
    sources = SourceImpact(project, project)
    for path, source in project.tree.read_all(project.tests.sources):
        if model.encode() not in source:
            continue
        syntax = definitions.parse(source)
        parts = definitions.parts_of(syntax) if syntax else {"": repr(model)}
        naming = [name for name, code in parts.items() if repr(model) in code]
        for affected in sources.affected_by_parts(path, naming):
            yield affected.name
