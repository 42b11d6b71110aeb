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
    """Delete old results, except those of waived tests, and outdated coverage."""
    from unwaive.commands.prune import prune

    pruned = prune(project, older_than)
    if style is Format.JSON:
        output.say_json({"deleted": pruned.deleted, "coverage_records": pruned.coverage_records})
    elif pruned.coverage_records:
        records = count(pruned.coverage_records, "coverage record")
        output.say(f"deleted {count(pruned.deleted, 'result')} and {records}")
    else:
        output.say(f"deleted {count(pruned.deleted, 'result')}")
    if pruned.unknown_commits:
        output.tell(
            "note",
            f"the results of {count(pruned.unknown_commits, 'commit')} that this clone lacks "
            "were kept, since they may be another repository's; if not, fetch those commits",
        )
