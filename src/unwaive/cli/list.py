"""`list`."""

import time
from datetime import UTC, datetime
from typing import Any

import click

from unwaive.cli import options, output
from unwaive.history import Origin
from unwaive.inventory import bug_hints
from unwaive.inventory.ages import origins
from unwaive.project.project import Project
from unwaive.util.files import display_path
from unwaive.util.words import count


@options.command("list", "--platform H100 --older-than 90d --sort age")
@options.platform_filter
@options.bug_filter
@options.duration("--older-than", "TIME", "Only waivers that git shows to be older, such as 90d.")
@options.flag("--stale", "Only waivers whose bug is closed, or said in a commit to be fixed.")
@click.option(
    "--sort",
    type=click.Choice(["line", "age"]),
    default="line",
    help="By age, the oldest come first.",
)
@options.formats()
@options.in_project
def list_waivers(
    project: Project,
    platform: str | None,
    bug: str | None,
    older_than: float | None,
    stale: bool,
    sort: str,
    style: str,
) -> None:
    """Show the waivers."""
    document, now = options.read_waivers(project), time.time()
    found = [
        w
        for w in project.platforms.applying(document.all, platform)
        if not bug or project.bugs.cites(w, bug)
    ]
    known = bug_hints.states(project, found) if stale else {}
    for problem in dict.fromkeys(bug.problem for bug in known.values() if bug.problem):
        output.tell("warning", f"a bug's state is unknown: {problem}")
    hints = bug_hints.hints(project, found, known=known) if stale else {}
    found = [waiver for waiver in found if waiver in hints or not stale]
    ages = origins(project, found)
    born = {waiver: origin.commit.time if origin.commit else now for waiver, origin in ages.items()}
    if (older_than or sort == "age") and (
        unknown := sum(not origin.is_known for origin in ages.values())
    ):
        output.tell(
            "warning",
            f"the age of {count(unknown, 'waiver')} is unknown; that needs a full clone of the list",
        )
    found = [waiver for waiver in found if not older_than or now - born[waiver] > older_than]
    if sort == "age":
        found.sort(key=born.__getitem__)
    if style == "json":
        extras = {waiver: {"stale": hint} for waiver, hint in hints.items()}
        output.say_json(
            {
                "waivers": [
                    output.waiver_json(w) | origin_json(ages[w]) | extras.get(w, {}) for w in found
                ]
            }
        )
        return
    if found:
        rows = [
            (
                output.place_of(w),
                w.scope or "all",
                w.marker,
                _age(ages[w], now),
                w.test,
                hints.get(w) or w.reason or w.comment,
            )
            for w in found
        ]
        output.say_table(("line", "where", "marker", "age", "test", "reason"), rows)
    places = [display_path(project.list_path)] * project.list_path.exists() + [
        "the code"
    ] * project.list_file.counts_marks
    share = "" if len(found) == len(document.all) else f"{len(found):,} of "
    output.say(f"{share}{count(len(document.all), 'waiver')} in {' and '.join(places)}")


def _age(origin: Origin, now: float) -> str:
    again = f", waived {origin.times_before + 1} times" if origin.times_before else ""
    return f"{origin.days(now)}d{again}" if origin.is_known else "unknown"


def origin_json(origin: Origin) -> dict[str, Any]:
    commit = origin.commit
    return {
        "added": commit and datetime.fromtimestamp(commit.time, UTC).isoformat(),
        "commit": commit and commit.id,
        "age_days": origin.days(time.time()),
        "times_before": origin.times_before,
    }


def origin_text(origin: Origin) -> str:
    before = f"; waived {count(origin.times_before, 'time')} before" if origin.times_before else ""
    if not (commit := origin.commit):
        return (
            f"not committed yet{before}"
            if origin.is_known
            else "age unknown: that needs a full clone"
        )
    day = datetime.fromtimestamp(commit.time, UTC).date()
    return f"since {day} ({count(origin.days(time.time()) or 0, 'day')}), {commit.id[:7]}: {commit.subject}{before}"
