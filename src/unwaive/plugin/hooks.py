"""The pytest plugin. It loads in every run of every project, so it only declares options until one asks for it."""

import sys
from pathlib import Path

import pytest

from unwaive.util.errors import UnwaiveError


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("unwaive", "waived tests")
    group.addoption(
        "--unwaive-waivers",
        metavar="FILE",
        help="Apply this list. Default: the one in the settings.",
    )
    group.addoption(
        "--unwaive-test-root", metavar="DIR", help="The folder that the list's ids start from."
    )
    group.addoption(
        "--unwaive-platform",
        metavar="NAME",
        help="This machine's platform or CI stage. Default: $UNWAIVE_PLATFORM.",
    )
    group.addoption(
        "--unwaive-stage", metavar="NAME", help="Run the tests of this CI stage, as its platform."
    )
    group.addoption("--unwaive-ignore", action="store_true", help="Run as if nothing were waived.")
    group.addoption(
        "--unwaive-record",
        action="store_true",
        help="Record the collected ids, for `unwaive check`.",
    )
    group.addoption(
        "--unwaive-only", action="store_true", help="Run the waived tests, and no others."
    )


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    if options.unwaive_ignore and options.unwaive_only:
        raise pytest.UsageError(
            "unwaive: --unwaive-ignore and --unwaive-only exclude each other; drop one"
        )
    if options.unwaive_record and getattr(options, "lf", False):
        raise pytest.UsageError(
            "unwaive: --lf collects only some tests, so it cannot be recorded; drop it"
        )
    if options.help or config.pluginmanager.has_plugin("unwaive_probe"):
        return
    start = config.invocation_params.dir
    by_flag = bool(
        options.unwaive_waivers
        or options.unwaive_only
        or options.unwaive_record
        or options.unwaive_stage
    )
    if not by_flag and (options.unwaive_ignore or not _may_have_settings(start, config.rootpath)):
        return
    from unwaive.plugin.waiving import register

    try:
        register(config, by_flag)
    except UnwaiveError as error:
        raise pytest.UsageError(f"unwaive: {error}") from None


def pytest_runtest_teardown(item: pytest.Item) -> None:
    """A score from `unwaive.testing` becomes a property of the test, and so reaches JUnit reports."""
    if scores := getattr(sys.modules.get("unwaive.testing.accuracy"), "pending", None):
        item.user_properties.append(("unwaive.scores", ", ".join(scores)))
        scores.clear()


def _may_have_settings(*starts: Path) -> bool:
    for folder in {folder for start in starts for folder in (start, *start.parents)}:
        try:
            if (folder / "unwaive.toml").exists() or b"unwaive" in (
                folder / "pyproject.toml"
            ).read_bytes():
                return True
        except OSError:
            continue
    return False
