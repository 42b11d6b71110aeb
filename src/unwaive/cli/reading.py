"""`list` and `why`."""

import click

from unwaive.cli import options, output
from unwaive.cli.stages import qa_json, say_qa, stage_json
from unwaive.files import shown
from unwaive.project import Project
from unwaive.words import count, did_you_mean
from unwaive.workflows.editing import read_name
from unwaive.workflows.locating import runs_of

for_platform = options.text("--platform", "NAME", "Only lines that apply on this platform or stage.")


@options.command("list", "--platform H100")
@for_platform
@options.bug_filter
@options.formats()
@options.in_project
def list_waivers(project: Project, platform: str | None, bug: str | None, style: str) -> None:
    """Show the waivers."""
    document = options.read_list(project)
    found = [w for w in project.fleet.applying(document.waivers, platform) if not bug or project.cites(w, bug)]
    if style == "json":
        output.say_json({"waivers": [output.waiver_json(waiver) for waiver in found]})
        return
    if found:
        rows = [(w.line, w.scope or "all", w.marker, w.test, w.reason or w.comment) for w in found]
        output.say_table(("line", "where", "marker", "test", "reason"), rows)
    share = "" if len(found) == len(document.waivers) else f"{len(found):,} of "
    output.say(f"{share}{count(len(document.waivers), 'waiver')} in {shown(document.path)}")


@options.command("why", "'tests/test_io.py::test_load[big]'")
@click.argument("test")
@for_platform
@options.formats()
@options.in_project
def why(project: Project, test: str, platform: str | None, style: str) -> None:
    """Show every line that switches a test off, and where.

    TEST is a test id, or a function, class, file or folder.
    """
    document = options.read_list(project)
    test, platform = read_name(test, platform)
    covering = project.fleet.applying(project.matcher(document).covering(test), platform)
    inside = [w for w in project.fleet.applying(project.overlapping(document, test), platform) if w not in covering]
    placements = project.matrix.placements(test) if project.matrix.is_declared else []
    runs = [
        run for run in runs_of(project, document, placements) if platform in (None, run.stage.platform, run.stage.name)
    ]
    running = {run.stage.name: run.stage for run in runs if not run.waiver}
    waived = {run.stage.name: run.stage for run in runs if run.stage.name not in running}
    if style == "json":
        stages = [stage_json(stage) | {"waived": name in waived} for name, stage in (running | waived).items()]
        where = {"test": test, "stages": stages, "qa": qa_json(placements)}
        groups = {"waivers": [entry for entry in covering if entry.applies], "within": inside}
        output.say_json(where | {key: list(map(output.waiver_json, lines)) for key, lines in groups.items()})
        return
    for entry in covering + inside:
        effect = {"SKIP": "skips", "XFAIL": "xfails"}.get(entry.marker or "", "cancels the lines below for")
        scope = f"on {entry.scope}" if entry.scope else "everywhere"
        what = "part of it" if entry in inside else "it"
        output.say(f"{output.paint(f'{shown(document.path)}:{entry.line}', bold=True)}: {effect} {what} {scope}")
        output.say(f"    {output.paint(document.text_of(entry))}")
        if document.dialect == "plain" and entry.reason and not entry.comment:
            output.say(f"    {output.paint(f'# {entry.reason}')}")
    if not covering + inside:
        advice = did_you_mean(test, {waiver.test for waiver in document.waivers} - {test})
        output.say(output.paint(f"no line covers {test}{f' on {platform}' if platform else ''}{advice}"))
    for title, found in (("runs in", running), ("waived in", waived)):
        if found:
            output.say(output.paint(f"{title}: {', '.join(dict.fromkeys(stage.family for stage in found.values()))}"))
    say_qa(placements)
    if project.matrix.is_declared and not placements:
        output.say("it is in no test list")
