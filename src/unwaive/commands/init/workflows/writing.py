"""Writes the workflows, and says what is left for the user to do."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from unwaive.commands.init.workflows.filling import filled
from unwaive.commands.init.workflows.jobs import JobWriter, folder_of
from unwaive.commands.init.workflows.machines import SET_UP_PYTHON, Machines, find_machines
from unwaive.inventory import approvals
from unwaive.inventory.load import load_waivers
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.settings.schema import PLATFORM_IN_PATH
from unwaive.util import files
from unwaive.util.files import display_path
from unwaive.util.words import count, join_truncated
from unwaive.util.yamltext import Quoted, dump

REPOSITORY_SETTINGS = """\
In the repository's settings on GitHub:
  1. Secrets and variables > Actions > Variables: set UNWAIVE_SOURCE to what pip should install,
     such as git+URL@COMMIT.
  2. Actions > General: tick "Allow GitHub Actions to create and approve pull requests".
  3. Optional, so that checks start on those unasked: give a GitHub App's client ID in the variable
     UNWAIVE_APP_ID, and its key in the secret UNWAIVE_APP_KEY.
  4. Optional: require the status unwaive/review on the default branch."""
_TESTS_WORKFLOW = "Tests for unwaive"


def write_workflows(project: Project) -> list[str]:
    """Writes those that are not there yet, and gives notes for the user."""
    machines = find_machines(project)
    folder = project.repository.root / ".github/workflows"
    notes = [_write(folder / name, text) for name, text in _workflows(project, machines).items()]
    return [*notes, *_draft_approvals(project), *_advice(project, machines)]


def _write(path: Path, text: str) -> str:
    if path.exists():
        return f"{display_path(path)} is there, and was left alone"
    files.replace(path, text.encode(), None)
    return f"wrote {display_path(path)}"


def _workflows(project: Project, machines: list[Machines]) -> dict[str, str]:
    """The text of each, by its file's name."""
    writers = [
        JobWriter(project, each, f"-{number}" if number > 1 else "")
        for number, each in enumerate(machines, 1)
    ]
    shared = {
        "prepare": filled("checkout.yml", options="")
        + filled("install.yml", set_up_python=SET_UP_PYTHON),
        "folder": dump(Quoted(folder_of(project))),
    }
    reporting = [each.model.job for each in machines if each.model.uploads_reports]
    followed = [str(job.workflow.get("name", _path_of(project, job.path))) for job in reporting]
    copies = [each.tests() for each in writers if not each.machines.model.uploads_reports]
    texts = {
        "unwaive-sweep.yml": filled(
            "unwaive-sweep.yml",
            **shared,
            sweeps="".join(each.sweep() for each in writers),
            names=", ".join(f"sweep{each.name}" for each in writers),
        ),
        "unwaive-review.yml": filled("unwaive-review.yml", **shared),
        "unwaive-bot.yml": JobWriter(project, _for_the_bot(machines), "").bot(_obeying(project)),
    }
    if copies:
        followed.append(_TESTS_WORKFLOW)
        texts["unwaive-tests.yml"] = filled(
            "unwaive-tests.yml",
            title=_TESTS_WORKFLOW,
            events=_events(project),
            jobs="".join(copies),
        )
    followed_names = dump(list(map(Quoted, dict.fromkeys(followed))))
    texts["unwaive-results.yml"] = filled("unwaive-results.yml", **shared, followed=followed_names)
    return texts


def _events(project: Project) -> str:
    """The tests run a second time only where their results count."""
    events = {"push": {"branches": [Quoted(_default_branch(project))]}}
    if project.lists.present:
        paths = [_path_of(project, spec.path) for spec in project.lists.patterns]
        events["pull_request"] = {"paths": list(map(Quoted, paths))}
    return dump(events)


def _path_of(project: Project, path: Path) -> str:
    """As GitHub spells it, where `*` stands for any name."""
    return path.relative_to(project.repository.root).as_posix().replace(PLATFORM_IN_PATH, "*")


def _default_branch(project: Project) -> str:
    repository = project.repository
    if of_remote := repository.ask("symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return of_remote.removeprefix("origin/")
    usual = filter(repository.find_commit, ("main", "master"))
    return next(usual, None) or repository.ask("symbolic-ref", "--short", "HEAD") or "main"


def _for_the_bot(machines: list[Machines]) -> Machines:
    """One comment is one job, so it has one machine. Linux is the cheapest."""
    singles = [Machines(each.model, [row]) for each in machines for row in each.rows]
    return min(singles, key=lambda each: bool(re.search("windows|macos", str(each.rows))))


def _obeying(project: Project) -> str:
    """The condition under which a comment starts a job."""
    bot = project.settings.bot
    members = json.dumps(["OWNER", "MEMBER", "COLLABORATOR"])
    authors = [f"contains(fromJSON({_literal(members)}), github.event.comment.author_association)"]
    authors += [f"github.event.comment.user.login == {_literal(login)}" for login in bot.allow]
    return (
        "github.event.issue.pull_request\n"
        f"&& contains(github.event.comment.body, {_literal(bot.word)})\n"
        f"&& ({' || '.join(authors)})"
    )


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _draft_approvals(project: Project) -> Iterator[str]:
    marks = list(filter(approvals.needs_approval, load_waivers(project, missing_ok=True).marks))
    if project.lists.counts_marks and not approvals.has_shared_approvals(project):
        yield _write(project.root / approvals.FILE_NAME, approvals.draft(marks))
        if marks:
            yield (
                f"a skipped test may be destructive, so the sweep lifts {count(len(marks), 'mark')}"
                f" only once you approve their tests in {approvals.FILE_NAME}"
            )


def _advice(project: Project, machines: list[Machines]) -> Iterator[str]:
    for each in machines:
        job = each.model.job
        if job.workflow:
            where = "" if each.platforms == [UNNAMED] else f" on {join_truncated(each.platforms)}"
            yield f"the tests are set up{where} as in {job.title}"
        if each.model.gap:
            yield (
                f"complete the steps marked FILL IN, or {join_truncated(each.platforms)} will fail "
                f"every night: {each.model.gap}"
            )
        else:
            yield from _left_out(each)
    if sum(len(each.platforms) for each in machines) > 1:
        [platform] = _for_the_bot(machines).platforms
        yield f"/bot runs tests on {platform}; other platforms need Slurm or `bot.pipeline`"
    if project.lists.present:
        yield "pytest applies the list through unwaive, so have it among the tests' dependencies"
    if not (project.settings.results.ref or project.settings.database):
        yield 'the results must outlast a job, so set ref = "refs/unwaive/results" under [results]'
    if not project.settings.sweep.probation:
        yield "to let ordinary CI supply the passes, set `probation = true` under [sweep]"


def _left_out(machines: Machines) -> Iterator[str]:
    """Says which of CI's runs of tests on these platforms our jobs do not repeat."""
    model = machines.model
    left_out = [each.job.title for each in machines.passed_over]
    if len(model.calls) > 1:
        left_out.insert(0, f"the other calls of pytest in {model.job.title}")
    if left_out:
        yield (
            f"not copied: {join_truncated(list(dict.fromkeys(left_out)))}; for tests that run only "
            "there, add their set-up to unwaive-sweep.yml and their command to unwaive-tests.yml"
        )
