"""Bug trackers. A request is built from the settings and a bug's number, never from the rest of a link."""

import base64
import json
import os
import re
import subprocess
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from unwaive.hosts.bug import Bug, BugState
from unwaive.hosts.client import Client, HostError, api_client
from unwaive.settings.schema import TrackerSettings

_AT_ONCE = 6
_MAX_DUPLICATES = 5
_SECONDS_FOR_A_COMMAND = 60
_DUPLICATE_OF = re.compile(
    r"duplicate of (?:(https?://\S+\d)|([\w.-]+/[\w.-]+)?#(\d+))", re.IGNORECASE
)
_UNFIXED_LABEL = re.compile(r"(.*/)?(won'?t ?-?fix|invalid|not[ -]planned)", re.IGNORECASE)
_JIRA_FIXES = ("fixed", "done", "resolved", "implemented", "complete", "completed")


class Tracker:
    def __init__(self, settings: TrackerSettings, root: Path) -> None:
        self.settings, self._root = settings, root
        self._token = os.environ.get(settings.token_env or "", "").strip()

    @cached_property
    def client(self) -> Client:
        settings = self.settings
        if settings.kind != "jira":
            return api_client(settings.kind, settings.url, settings.api, self._token)
        # Jira Cloud takes an address and a token; Data Center takes a token alone.
        basic = base64.b64encode(f"{settings.user}:{self._token}".encode()).decode()
        proof = f"Basic {basic}" if settings.user else f"Bearer {self._token}"
        return Client(
            f"{settings.api or settings.url}/rest/api/2",
            {"Authorization": proof} if self._token else {},
        )

    def look_up(self, link: str, key: str) -> Bug:
        try:
            match self.settings.kind:
                case "command":
                    return self._by_command(link)
                case "jira" if ticket := re.search(r"/browse/(\w+-\d+)$", key):
                    return self._in_jira(ticket[1].upper())
                case "github" | "gitea" if issue := re.search(
                    r"/([\w-][\w.-]*/(?!\.+/)[\w.-]+)/issues/(\d+)$", key
                ):
                    return self._on_forge(issue[1], issue[2])
        except HostError as error:
            return Bug(problem=str(error))
        except (KeyError, TypeError, AttributeError, ValueError):
            return Bug(
                problem=f"the answer about {link} is not of the expected form; check [[tracker]]",
            )
        return Bug()

    def _on_forge(self, repository: str, number: str) -> Bug:
        """Gitea gives no reason for closing, so its labels stand in."""
        path = f"repos/{repository}/issues/{number}"
        issue = self.client.call("GET", path)
        title, reason = str(issue["title"]), issue.get("state_reason")
        labels = [
            label if isinstance(label, str) else label["name"]
            for label in issue.get("labels") or ()
        ]
        if issue["state"] == "open":
            return Bug(BugState.OPEN, title)
        if request := issue.get("pull_request"):
            return Bug(BugState.FIXED if request.get("merged_at") else BugState.CLOSED, title)
        is_duplicate = reason == "duplicate" or any(
            label.lower().endswith("duplicate") for label in labels
        )
        if (is_duplicate or reason != "completed") and issue.get("comments", 1):
            comments = self.client.pages(f"{path}/comments", per_page=100)
            for link, other, target in reversed(
                [m for each in comments for m in _DUPLICATE_OF.findall(each.get("body") or "")]
            ):
                site = str(issue["html_url"]).rsplit("/", 4)[0]
                return Bug(
                    BugState.DUPLICATE,
                    title,
                    link or f"{site}/{other or repository}/issues/{target}",
                )
        is_unfixed = reason == "not_planned" or any(map(_UNFIXED_LABEL.fullmatch, labels))
        return Bug(
            BugState.DUPLICATE
            if is_duplicate
            else BugState.CLOSED
            if is_unfixed
            else BugState.FIXED,
            title,
        )

    def _in_jira(self, key: str) -> Bug:
        fields = self.client.call(
            "GET", f"issue/{key}", fields="summary,status,resolution,issuelinks"
        )["fields"]
        title, resolution = (
            str(fields["summary"]),
            (fields.get("resolution") or {"name": "done"})["name"].lower(),
        )
        if fields["status"]["statusCategory"]["key"] != "done":
            return Bug(BugState.OPEN, title)
        if resolution != "duplicate":
            return Bug(BugState.FIXED if resolution in _JIRA_FIXES else BugState.CLOSED, title)
        links = [
            each
            for each in fields.get("issuelinks") or ()
            if each["type"]["name"].lower() == "duplicate"
        ]
        originals = (
            f"{self.settings.url}/browse/{each['outwardIssue']['key']}"
            for each in links
            if "outwardIssue" in each
        )
        return Bug(BugState.DUPLICATE, title, next(originals, None))

    def _by_command(self, link: str) -> Bug:
        command = [*(self.settings.command or ()), link]
        try:
            done = subprocess.run(
                command,
                cwd=self._root,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS_FOR_A_COMMAND,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise HostError(
                f"the tracker command {command[0]} failed ({type(error).__name__}); try it by hand"
            ) from None
        answer: Any = json.loads(done.stdout)
        original = answer.get("duplicate_of")
        return Bug(
            BugState(answer["state"]),
            str(answer.get("title", "")),
            str(original) if original else None,
        )


def look_up(
    links: Collection[str], trackers: Sequence[Tracker], key_of: Callable[[str], str]
) -> dict[str, Bug]:
    """A duplicate gets the state of its original."""

    def ask(link: str) -> Bug:
        key = key_of(link)
        owners = (
            each
            for each in trackers
            if re.match(rf"{re.escape(key_of(each.settings.url))}[/?]", key)
        )
        owner = max(owners, key=lambda each: len(each.settings.url), default=None)
        return (
            owner.look_up(link, key)
            if owner and re.match(r"https?://", link, re.IGNORECASE)
            else Bug()
        )

    def follow(link: str) -> Bug:
        first = bug = ask(link)
        for _ in range(_MAX_DUPLICATES):
            if bug.state == BugState.DUPLICATE and (original := bug.duplicate_of):
                bug = ask(original)
                first = first._replace(
                    state=BugState.DUPLICATE if bug.state == BugState.UNKNOWN else bug.state,
                    duplicate_of=original,
                )
        return first._replace(problem=bug.problem)

    try:
        clients = [each.client for each in trackers if each.settings.kind != "command"]
    except HostError as error:
        return dict.fromkeys(links, Bug(problem=str(error)))
    for client in clients:
        client.gives_up = True
    try:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return dict(zip(links, pool.map(follow, links), strict=True))
    finally:
        for client in clients:
            client.close()
