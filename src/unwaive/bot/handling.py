"""One comment event, from deciding whether to listen to the last reply."""

from typing import NamedTuple

from unwaive.bot import gates, grammar, replies
from unwaive.bot.connection import connected, fetch, fetch_pull, refuse_stored_token, trusted
from unwaive.bot.event import Event
from unwaive.bot.job import Job, JobResult
from unwaive.bot.journal import Journal, JournalEntry
from unwaive.hosts.forge import Forge, PullRequest
from unwaive.project.project import Project
from unwaive.render.markdown import text
from unwaive.util.errors import UnwaiveError

_STATES = {"SUCCESS": "success", "FAILURE": "failure", "UNSTABLE": "error"}


class Handled(NamedTuple):
    status: str  # "IGNORED", "REFUSED", or how the job ended
    message: str


def handle(project: Project, event: Event, machine: str | None) -> Handled:
    if not (event.number and event.is_new_comment) or event.is_by_app:
        return Handled("IGNORED", "it is not a person's new comment on a pull request")
    project = trusted(project, event.trusted_branch)
    with connected(project) as forge:
        if event.repository.lower() != forge.address.repository.lower():
            raise UnwaiveError(
                f"the event is from {event.repository}, not {forge.address.repository}; check [forge]"
            )
        pull = forge.pull(event.number)
        project = project.with_settings_of(fetch(project, forge, f"refs/heads/{pull.base}"))
        settings = project.settings.bot
        if (
            not grammar.is_addressed(event.text, settings.word)
            or event.author.lower() == forge.login.lower()
        ):
            return Handled("IGNORED", "it is not a command")
        if not gates.may_command(forge, settings, event.author):
            return Handled(
                "IGNORED",
                f"{event.author} has no write permission that could be confirmed, and is not in `allow`",
            )
        return _obey(project, forge, pull, event, machine)


def _obey(
    project: Project, forge: Forge, pull: PullRequest, event: Event, machine: str | None
) -> Handled:
    journal, repeated = (
        Journal(forge, pull.number),
        Handled("IGNORED", "this event was handled before"),
    )
    try:
        command = grammar.parse(event.text, project)
        if command.verb not in ("help", "kill"):
            if not pull.is_open:
                raise grammar.BadCommand("this pull request is closed; reopen it first")
            gates.require_same_commit(forge, event, pull, command)
        problem = ""
    except grammar.BadCommand as error:
        command, problem = grammar.BotCommand("help"), str(error)
    note = JournalEntry(event.comment, command.verb, pull.head, is_full=not command.is_partial)
    if command.verb == "help":
        reply = f"Not done: {text(problem)}.\n\n" * bool(problem) + grammar.manual(project)
        return (
            Handled("REFUSED" if problem else "SUCCESS", reply)
            if journal.claim(note, reply)
            else repeated
        )
    refuse_stored_token(project)
    project, base = fetch_pull(project, forge, pull)
    if not journal.claim(note, replies.triggered(note)):
        return repeated
    return _finish(Job(project, forge, pull, base, command, journal, event.author, machine), note)


def _finish(job: Job, note: JournalEntry) -> Handled:
    """However it ends, the pull request is told."""
    settings, cancelled = job.project.settings.bot, job.limits.interrupted
    ending = JobResult("ABORTED", [])
    try:
        if note.is_full and note.verb == "run":
            job.forge.set_status(note.commit, settings.check, "pending", "running")
        with job.journal.watching(note.job, cancelled, settings.poll):
            ending = job.carry_out()
    except UnwaiveError as error:
        ending = JobResult("FAILURE", [f"Not done: {text(error, 2000)}"], "it could not run")
    finally:
        note = note._replace(
            status="ABORTED" if cancelled.is_set() else ending.status,
            passed=ending.passed,
            failed=ending.failed,
        )
        reply = replies.completed(note, ending.parts)
        job.journal.write(note, reply)
        if note.is_full and note.status in _STATES:
            job.forge.set_status(
                note.commit, settings.check, _STATES[note.status], ending.description or note.status
            )
    return Handled(note.status, reply)
