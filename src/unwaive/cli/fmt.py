"""`fmt`."""

from unwaive.cli import options, output
from unwaive.commands.fmt import format_lists
from unwaive.project.project import Project
from unwaive.util.files import display_path


@options.command("fmt", "--check")
@options.flag("--check", "Change nothing; exit 1 if it would.", parameter="only_check")
@options.in_project
def command(project: Project, only_check: bool) -> int:
    """Sort and tidy the list, keeping comments with their entries."""
    result = format_lists(project, write=not only_check)
    outcome = "needs `unwaive fmt`" if only_check else "was sorted and tidied"
    for path in result.untidy:
        output.say(f"{display_path(path)} {outcome}")
    for path in result.left_alone:
        output.say(f"{display_path(path)} is YAML, and was left as it is")
    if not (result.untidy or result.left_alone):
        verb = "are" if len(project.lists.paths) > 1 else "is"
        output.say(f"{project.lists.title} {verb} already tidy")
    return 1 if only_check and result.untidy else 0
