"""Applies a list to one pytest run."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest

from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Marker, Waiver
from unwaive.matrix import machine
from unwaive.matrix.platforms import UNNAMED, is_trait_scope
from unwaive.project.project import Project
from unwaive.settings.reading import find_settings
from unwaive.settings.schema import Settings
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count, did_you_mean

_WAIVED = "waived at "


def register(config: pytest.Config, asked_by_flag: bool) -> None:
    options, start = config.option, config.invocation_params.dir
    found = find_settings(start) or find_settings(config.rootpath)
    if not (found or asked_by_flag):
        return
    file, settings = found or (None, Settings())
    waivers, test_root = (
        start / path if path else None
        for path in (options.unwaive_waivers, options.unwaive_test_root)
    )
    project = Project.at(
        file.parent if file else config.rootpath, settings, file, waivers, test_root
    )
    if options.unwaive_record:
        from unwaive.plugin.recording import Recording

        platform = machine.identify(project.platforms, options.unwaive_platform)
        config.pluginmanager.register(Recording(project, platform.name, partial(path_of, project)))
    where = _register_stage(config, project) if options.unwaive_stage else options.unwaive_platform
    by_settings = found and not (
        config.pluginmanager.has_plugin("unwaive.compat") and options.waives_file
    )
    if not options.unwaive_ignore and (
        waivers or by_settings or (options.unwaive_only and not found)
    ):
        config.pluginmanager.register(
            Waiving(project, where, options.unwaive_only, partial(path_of, project))
        )


def _register_stage(config: pytest.Config, project: Project) -> str:
    from unwaive.plugin.listing import Listing

    name = config.option.unwaive_stage
    stages = project.matrix.named(name)
    if len({stage.family for stage in stages}) > 1:
        raise UnwaiveError(f"{name} names stages with different tests; give one")
    if why := project.matrix.why_incomplete(stages[0]):
        raise UnwaiveError(why)
    entries = [placement.entry for placement in project.matrix.entries_of(stages[0])]

    def id_of(item: pytest.Item) -> str:
        return path_of(project, item) + "".join(item.nodeid.partition("::")[1:])

    config.pluginmanager.register(
        Listing(entries, project.preset.layout, id_of, f"the stage {name}")
    )
    return stages[0].name


def path_of(project: Project, node: pytest.Item | pytest.Collector) -> str:
    """The file as the list spells it, whatever pytest's rootdir is and whatever a conftest did to the id."""
    for file in (node.path, node.path.resolve()):
        if (path := project.tests.id_of(file)) and "site-packages" not in path:
            return path
    return node.nodeid.partition("::")[0]


class Waiving:
    def __init__(
        self,
        project: Project,
        platform: str | None,
        only_waived: bool,
        path_of: Callable[[Any], str],
    ) -> None:
        project.tests.require_root()
        self._project, self._only_waived, self._path_of = project, only_waived, path_of
        self._list = project.list_file.read()
        self._shown_list = files.display_path(project.list_path)
        self._matcher = Matcher(self._list.entries, project.tests.rules)
        self._platform = machine.identify(
            project.platforms, platform, self._list.entries
        ).with_traits(machine.traits())
        self._in_scope = cache(self._platform.in_scope)
        self._counts: Counter[str] = Counter()

    def _reason(self, waiver: Waiver) -> str:
        why = waiver.reason or waiver.comment
        return f"{_WAIVED}{self._shown_list}:{waiver.line}" + (f": {why}" if why else "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        tests = []
        file: Path | None = None
        path = own = ""
        for item in items:
            if item.path is not file:
                file, path, own = item.path, self._path_of(item), item.nodeid.partition("::")[0]
                path = own if path == own else path
            tests.append(item.nodeid if path is own else path + item.nodeid[len(own) :])
        try:
            decided = self._matcher.deciding_each(tests, self._in_scope)
        except UnwaiveError as error:
            raise pytest.UsageError(f"unwaive: {self._shown_list}: {error}") from None
        waived = {items[index]: waiver for index, waiver in decided.items()}
        if self._only_waived:
            config.hook.pytest_deselected(items=[item for item in items if item not in waived])
            items[:] = waived
            return
        skip, xfail = pytest.mark.skip, pytest.mark.xfail
        for item, waiver in waived.items():
            reason = self._reason(waiver)
            mark = (
                skip(reason=reason)
                if waiver.marker is Marker.SKIP
                else xfail(reason=reason, strict=False)
            )
            item.add_marker(mark, append=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A file that is waived as a whole may fail to import."""
        report = yield
        if report.failed and isinstance(collector, pytest.File) and not self._only_waived:
            waiver = self._matcher.deciding(self._path_of(collector), self._in_scope)
            if waiver:
                report.outcome = "skipped"
                report.longrepr = (str(collector.path), 1, f"Skipped: {self._reason(waiver)}")
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._count(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._count(report)

    def _count(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        """From reports, because under xdist the process that prints sees no items."""
        if _WAIVED in getattr(report, "wasxfail", ""):
            self._counts["xfailed" if report.skipped else "passed unexpectedly"] += 1
        elif (
            report.skipped
            and isinstance(report.longrepr, tuple | list)
            and _WAIVED in report.longrepr[2]
        ):
            self._counts["skipped"] += 1

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        name = self._platform.stage or self._platform.name
        where = "" if name == UNNAMED else f" on {name}"
        effect = (
            ", ".join(f"{number} {what}" for what, number in self._counts.items())
            or "no test switched off"
        )
        lines = [f"{effect}{where} by {self._shown_list}", *self._advice()]
        if self._only_waived:
            lines[0] = f"only the tests that {self._shown_list} waives{where} were selected"
        for line in lines:
            terminalreporter.write_line(f"unwaive: {line}")
        for problem in self._list.problems:
            place = f"{self._shown_list}:{problem.line}:{problem.column}"
            terminalreporter.write_line(
                f"{place}: {problem.severity}: {problem.message}", yellow=True
            )

    def _advice(self) -> Iterator[str]:
        declared = self._project.platforms.declared
        scopes = [waiver.scope for waiver in self._list.waivers if waiver.scope]
        if self._platform.name == UNNAMED:
            if idle := sum(not is_trait_scope(scope) for scope in scopes):
                yield f"{count(idle, 'scoped line')} not applied: set UNWAIVE_PLATFORM or --unwaive-platform"
        elif declared and self._platform.name not in declared:
            yield f"{self._platform.name} is not a declared platform{did_you_mean(self._platform.name, declared)}"
        if self._counts["passed unexpectedly"]:
            yield "`unwaive sweep` can prove whether the waivers of the tests that passed may go"
