"""`ingest`."""

from pathlib import Path

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.project.project import Project


@options.command("ingest", "results/ --platform H100")
@options.reports
@options.text(
    "--platform", "NAME", "Where they ran. Default: by the stage's name, or CI's variables."
)
@options.text("--commit", "SHA", "What ran. Default: by CI's variables, or HEAD.")
@options.formats()
@options.in_project
def command(
    project: Project,
    paths: tuple[Path, ...],
    platform: str | None,
    commit: str | None,
    style: Format,
) -> None:
    """Store the results of CI runs: JUnit files, coverage, exports, archives, or folders."""
    from unwaive.commands.ingest.command import ingest
    from unwaive.render import ingest as render

    result = ingest(project, paths, platform, commit)
    if style is Format.JSON:
        output.say_json(render.as_json(result))
        return
    output.say_lines(render.as_text(result))
    if result.unmapped:
        output.tell("warning", render.unmapped_warning(result))
    output.tell_all("note", result.notes)
