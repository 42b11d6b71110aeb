"""`ingest` and `prune`."""

from pathlib import Path

from unwaive.cli import options, output
from unwaive.project.project import Project
from unwaive.util.words import count, join_truncated

_VERDICTS = ("passed", "failed", "errored", "skipped")


@options.command("ingest", "results/ --platform H100")
@options.reports
@options.text(
    "--platform", "NAME", "Where they ran. Default: by the stage's name, or CI's variables."
)
@options.text("--commit", "SHA", "What ran. Default: by CI's variables, or HEAD.")
@options.formats()
@options.in_project
def ingest(
    project: Project, paths: tuple[Path, ...], platform: str | None, commit: str | None, style: str
) -> None:
    """Store the results of CI runs: JUnit files, exports, archives, or folders of them."""
    from unwaive.commands.ingest import ingest as read

    result = read(project, paths, platform, commit)
    counts = {"cases": result.counts.total()} | {
        verdict: result.counts[verdict] for verdict in _VERDICTS
    }
    if style == "json":
        output.say_json(
            {
                **counts,
                "reports": result.reports,
                "repeated": result.repeated,
                "stored": result.stored,
                "unmapped": result.unmapped,
                "unmapped_names": result.unmapped_names,
                "notes": result.notes,
                "platforms": sorted(result.platforms),
            }
        )
        return
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _VERDICTS)
    output.say(f"{count(counts['cases'], 'case')} in {count(result.reports, 'report')}: {tally}")
    where = f" for {join_truncated(sorted(result.platforms))}" if result.platforms else ""
    again = f"; {count(result.repeated, 'report')} had been read before" if result.repeated else ""
    output.say(output.paint(f"{count(result.stored, 'result')} stored{where}{again}"))
    if result.unmapped:
        examples = join_truncated(result.unmapped_names[:3])
        output.tell(
            "warning",
            f"no known test fits {count(result.unmapped, 'case')}, such as {examples}; check `test_root`",
        )
    for note in result.notes:
        output.tell("note", note)


@options.command("prune", "--older-than 180d")
@options.duration("--older-than", "TIME", "Such as 180d.", required=True)
@options.formats()
@options.in_project
def prune(project: Project, older_than: float, style: str) -> None:
    """Delete old results, except those of tests that are waived."""
    from unwaive.commands import prune as pruning

    deleted = pruning.prune(project, older_than)
    if style == "json":
        output.say_json({"deleted": deleted})
    else:
        output.say(f"deleted {count(deleted, 'result')}")
