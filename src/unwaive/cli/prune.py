"""`prune`."""

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.project.project import Project
from unwaive.util.words import count


@options.command("prune", "--older-than 180d")
@options.duration("--older-than", "TIME", "Such as 180d.", required=True)
@options.formats()
@options.in_project
def command(project: Project, older_than: float, style: Format) -> None:
    """Delete old results, except those of tests that are waived."""
    from unwaive.commands.prune import prune

    deleted = prune(project, older_than)
    if style is Format.JSON:
        output.say_json({"deleted": deleted})
    else:
        output.say(f"deleted {count(deleted, 'result')}")
