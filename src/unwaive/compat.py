"""TensorRT-LLM's pytest flags, for a project that deletes its own copies. Load it with `-p unwaive.compat`."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from unwaive.matrix import machine
from unwaive.matrix.reading import parse_list
from unwaive.matrix.testlists import Entry
from unwaive.plugin.listing import Listing
from unwaive.plugin.waiving import Waiving
from unwaive.project.project import Project
from unwaive.settings.reading import find_settings
from unwaive.settings.schema import Settings
from unwaive.util import files
from unwaive.util.errors import UnwaiveError

__all__: list[str] = []
_INNER = "unittest"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("unwaive-compat", "TensorRT-LLM's list flags")
    group.addoption("--waives-file", "-S", metavar="FILE", help="Apply these waivers.")
    group.addoption(
        "--test-prefix", "-P", metavar="STAGE", help="The stage. It leads each reported id."
    )
    group.addoption(
        "--test-list", "-F", metavar="FILE", help="Run the tests of this list, in its order."
    )


def pytest_configure(config: pytest.Config) -> None:
    try:
        if not config.option.help:
            _register(config)
    except UnwaiveError as error:
        raise pytest.UsageError(f"unwaive: {error}") from None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    """The prefix comes last, so that `-k` and pytest-split see plain ids."""
    yield
    for item in items if config.option.test_prefix else ():
        _rename(item, f"{config.option.test_prefix}/{item.nodeid}")


def _rename(node: Any, nodeid: str) -> None:
    """pytest has no public way to do this, and changed the private one in 9.2."""
    if hasattr(node, "_id"):
        node._id = node._id.parse(nodeid)
    else:
        node._nodeid = nodeid


def _register(config: pytest.Config) -> None:
    options, start = config.option, config.invocation_params.dir
    head, _, last = (options.test_prefix or "").rpartition("/")
    is_inner = last == _INNER
    stage = (head if is_inner else options.test_prefix) or getattr(
        options, "unwaive_platform", None
    )
    file, settings = find_settings(start) or (None, Settings())
    waivers = start / options.waives_file if options.waives_file else None
    project = Project.at(
        start,
        replace(settings, preset="tensorrt-llm", format="waives"),
        file,
        waivers,
        config.rootpath,
    )

    def path_of(node: pytest.Item | pytest.Collector) -> str:
        path = node.nodeid.partition("::")[0]
        return f"{_INNER}/{path.removeprefix(f'{_INNER}/')}" if is_inner else path

    def id_of(item: pytest.Item) -> str:
        return path_of(item) + "".join(item.nodeid.partition("::")[1:])

    if options.test_list:
        entries = _entries(project, start / options.test_list, stage)
        config.pluginmanager.register(
            Listing(entries, project.preset.layout, id_of, options.test_list)
        )
    if waivers and not (
        getattr(options, "unwaive_ignore", False)
        or config.pluginmanager.has_plugin("unwaive_probe")
    ):
        config.pluginmanager.register(
            Waiving(project, stage, getattr(options, "unwaive_only", False), path_of)
        )


def _entries(project: Project, path: Path, stage: str | None) -> list[Entry]:
    listed = parse_list(files.read_bytes(path), path)
    for flaw in listed.flaws:
        raise UnwaiveError(f"{files.display_path(path)}:{flaw.line}:{flaw.column}: {flaw.message}")
    entries = [entry for block in listed.blocks for entry in block.entries]
    platform = machine.identify(project.platforms, stage, entries)
    return [entry for entry in entries if not entry.scope or platform.in_scope(entry.scope)]
