"""`why`."""

from typing import Any

import click

from unwaive import ids
from unwaive.cli import options, output
from unwaive.cli.list import origin_json, origin_text
from unwaive.cli.output import paint
from unwaive.cli.stages import qa_json, say_qa
from unwaive.commands.edit import complete_name, read_name
from unwaive.inventory.ages import origins
from unwaive.inventory.placements import runs_of
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util.files import display_path
from unwaive.util.words import did_you_mean


@options.command("why", "'tests/test_io.py::test_load[big]'")
@click.argument("test")
@options.platform_filter
@options.formats()
@options.in_project
def why(project: Project, test: str, platform: str | None, style: str) -> None:
    """Show every line that switches a test off, where, and since when.

    TEST is a test id, or a function, class, file or folder.
    """
    document = options.read_waivers(project)
    test, platform = read_name(test, platform)
    test = complete_name(test, document)
    covering = project.platforms.applying(document.matcher.covering(test), platform)
    inside = [
        w
        for w in project.platforms.applying(document.overlapping(test), platform)
        if w not in covering
    ]
    # Of a parameter's mark, only a part of the id may be known.
    function = ids.split(test).function
    covering += [
        w
        for w in document.all
        if w.mark
        and w.test.startswith(f"{function}[*")
        and w not in inside
        and w.test[len(function) + 2 : -2] in test
    ]
    ages = origins(project, covering + inside)
    placements = project.matrix.placements(test) if project.matrix.is_declared else []
    runs = [
        r
        for r in runs_of(project, document, placements)
        if platform in (None, r.stage.platform, r.stage.name)
    ]
    running = {run.stage.name: run.stage for run in runs if not run.waiver}
    waived = {run.stage.name: run.stage for run in runs if run.stage.name not in running}

    def rows(waivers: list[Waiver]) -> list[dict[str, Any]]:
        return [
            output.waiver_json(waiver) | origin_json(ages[waiver])
            for waiver in waivers
            if waiver.applies
        ]

    if style == "json":
        stages = [
            stage.as_json() | {"waived": name in waived}
            for name, stage in (running | waived).items()
        ]
        lines = {"waivers": rows(covering), "within": rows(inside)}
        output.say_json(
            {
                "test": test,
                **lines,
                "stages": stages,
                "qa": qa_json(placements),
                "unread": list(map(str, project.matrix.unread)),
            }
        )
        return
    for entry in covering + inside:
        effect = {"SKIP": "skips", "XFAIL": "xfails"}.get(
            entry.marker or "", "cancels the lines below for"
        )
        where = f"on {entry.scope}" if entry.scope else "everywhere"
        where = f"if {entry.mark.condition}" if entry.mark and entry.mark.condition else where
        what = "part of it" if entry in inside else "it"
        output.say(
            f"{paint(f'{display_path(document.path_of(entry))}:{entry.line}', bold=True)}: {effect} {what} {paint(where)}"
        )
        output.say(f"    {paint(document.text_of(entry))}")
        if (
            not document.list_file.format.holds_reasons
            and entry.reason
            and not (entry.comment or entry.mark)
        ):
            output.say(f"    {paint(f'# {entry.reason}')}")
        output.say(f"    {paint(origin_text(ages[entry]), 'dim')}")
    if not covering + inside:
        advice = did_you_mean(test, {waiver.test for waiver in document.all} - {test})
        output.say(paint(f"no line covers {test}{f' on {platform}' if platform else ''}{advice}"))
    for title, found in (("runs in", running), ("waived in", waived)):
        if found:
            output.say(
                paint(
                    f"{title}: {', '.join(dict.fromkeys(stage.family for stage in found.values()))}"
                )
            )
    say_qa(placements)
    if project.matrix.is_declared and not placements:
        output.say("it is in no test list")
