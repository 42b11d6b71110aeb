"""`check` and `fmt`."""

from unwaive.cli import diagnostics, options, output
from unwaive.commands import check as workflow
from unwaive.project.project import Project
from unwaive.util.diagnostics import Severity
from unwaive.util.files import display_path


@options.command("check", "--base origin/main")
@options.text("--base", "REF", "Report only what is new since this branch or commit.")
@options.flag("--fix", "Make the safe fixes.")
@options.flag("--strict", "Fail on a test that cannot be verified.")
@options.flag("--no-cache", "Neither read nor write the cache.")
@options.formats("github", "sarif")
@options.in_project
def check(
    project: Project, base: str | None, fix: bool, strict: bool, no_cache: bool, style: str
) -> int:
    """Find waivers that match nothing, and other faults, without importing the tests."""
    result = workflow.check(
        project.without_cache() if no_cache else project, base=base, strict=strict, fix=fix
    )
    match style:
        case "text":
            diagnostics.say_text(result)
        case "json":
            output.say_json(
                {
                    "diagnostics": list(map(diagnostics.as_json, result.diagnostics)),
                    "fixed": result.fixed,
                }
            )
        case "github":
            diagnostics.say_github(result.diagnostics, project.root)
        case "sarif":
            output.say_json(diagnostics.as_sarif(result.diagnostics, project.root))
    for advice in result.advice:
        output.tell("note", advice)
    return any(found.severity is Severity.ERROR for found in result.diagnostics)


@options.command("fmt", "--check")
@options.flag("--check", "Change nothing; exit 1 if it would.", "only_check")
@options.in_project
def fmt(project: Project, only_check: bool) -> int:
    """Sort and tidy the list, keeping comments with their entries."""
    needed = workflow.format_list(project, write=not only_check)
    state = (
        "is already tidy"
        if not needed
        else "needs `unwaive fmt`"
        if only_check
        else "was sorted and tidied"
    )
    output.say(f"{display_path(project.list_path)} {state}")
    return needed and only_check
