"""`fmt`."""

from unwaive.cli import options, output
from unwaive.commands.fmt import format_list
from unwaive.project.project import Project
from unwaive.util.files import display_path


@options.command("fmt", "--check")
@options.flag("--check", "Change nothing; exit 1 if it would.", parameter="only_check")
@options.in_project
def command(project: Project, only_check: bool) -> int:
    """Sort and tidy the list, keeping comments with their entries."""
    was_untidy = format_list(project, write=not only_check)
    path = display_path(project.list_path)
    if not was_untidy:
        output.say(f"{path} is already tidy")
        return 0
    if only_check:
        output.say(f"{path} needs `unwaive fmt`")
        return 1
    output.say(f"{path} was sorted and tidied")
    return 0
