"""Pull requests on GitHub, GitHub Enterprise and Gitea."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

from unwaive.hosts.address import Address
from unwaive.hosts.client import HostError, api_client

_MAX_BODY = 60_000


class PullRequest(NamedTuple):
    number: int
    url: str
    title: str
    body: str
    is_open: bool
    head: str
    branch: str
    base: str
    is_fork: bool
    labels: list[str]


class Comment(NamedTuple):
    id: int
    author: str
    body: str


class Forge:
    def __init__(self, address: Address, login: str | None = None) -> None:
        self.address, self._stated_login = address, login
        self._client = api_client(address.kind, address.url, address.api, address.token)
        self._is_github = address.kind == "github"
        self._repository = f"repos/{address.repository}"

    def close(self) -> None:
        self._client.close()

    def _call(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        return self._client.call(method, f"{self._repository}/{path}".rstrip("/"), body, **query)

    def _all(self, path: str, **query: str | int) -> Iterator[Any]:
        size = {"per_page": 100} if self._is_github else {"limit": 50}
        return self._client.pages(f"{self._repository}/{path}", **query, **size)

    @contextmanager
    def _understanding(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, AttributeError):
            raise HostError(
                f"{self.address.url} does not answer as {self.address.kind} would; check [forge]"
            ) from None

    @cached_property
    def login(self) -> str:
        """A job's own token may not ask who it is."""
        try:
            with self._understanding():
                return self._stated_login or str(self._client.call("GET", "user")["login"])
        except HostError as error:
            if error.status not in (403, 404):
                raise
            return "github-actions[bot]" if self._is_github else "gitea-actions"

    def default_branch(self) -> str:
        with self._understanding():
            return str(self._call("GET", "")["default_branch"])

    def permission(self, user: str) -> str:
        """One of admin, write, or something less."""
        with self._understanding():
            found = self._call("GET", f"collaborators/{quote(user, safe='')}/permission")[
                "permission"
            ]
        return "admin" if found == "owner" else str(found)

    def pull(self, number: int) -> PullRequest:
        return self._pull(self._call("GET", f"pulls/{number}"))

    def open_pulls(self) -> list[PullRequest]:
        return [self._pull(each) for each in self._all("pulls", state="open")]

    def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        return self._pull(
            self._call(
                "POST", "pulls", {"head": branch, "base": base, "title": title, "body": _fit(body)}
            )
        )

    def edit_pull(self, number: int, title: str, body: str) -> None:
        self._call("PATCH", f"pulls/{number}", {"title": title, "body": _fit(body)})

    def close_pull(self, number: int) -> None:
        self._call("PATCH", f"pulls/{number}", {"state": "closed"})

    def _pull(self, data: Any) -> PullRequest:
        with self._understanding():
            head, labels = data["head"], [label["name"] for label in data.get("labels") or ()]
            is_fork = (head.get("repo") or {}).get(
                "full_name", ""
            ).lower() != self.address.repository.lower()
            words = (
                data["number"],
                data["html_url"],
                data["title"],
                data.get("body") or "",
                data["state"] == "open",
            )
            return PullRequest(
                *words, head["sha"], head["ref"], data["base"]["ref"], is_fork, labels
            )

    def comments(self, number: int) -> list[Comment]:
        with self._understanding():
            found = self._all(f"issues/{number}/comments")
            return [
                Comment(each["id"], (each["user"] or {}).get("login", ""), each.get("body") or "")
                for each in found
            ]

    def own_comments(self, number: int, start: str) -> list[Comment]:
        """Anyone can write a comment that looks like ours."""
        return [
            c
            for c in self.comments(number)
            if c.body.startswith(start) and c.author.lower() == self.login.lower()
        ]

    def comment(self, number: int, body: str) -> int:
        with self._understanding():
            return int(self._call("POST", f"issues/{number}/comments", {"body": _fit(body)})["id"])

    def edit_comment(self, comment: int, body: str) -> None:
        self._call("PATCH", f"issues/comments/{comment}", {"body": _fit(body)})

    def delete_comment(self, comment: int) -> None:
        self._call("DELETE", f"issues/comments/{comment}")

    def set_status(self, commit: str, context: str, state: str, description: str) -> None:
        # GitHub refuses more than 140 characters, and any outside the basic plane.
        text = "".join(each for each in " ".join(description.split()) if ord(each) < 0x10000)[:140]
        self._call(
            "POST", f"statuses/{commit}", {"state": state, "context": context, "description": text}
        )

    def labelled_by(self, number: int, label: str) -> str | None:
        """Who last put the label on."""
        with self._understanding():
            if self._is_github:
                events = [
                    (e["actor"], e["label"])
                    for e in self._all(f"issues/{number}/events")
                    if e["event"] == "labeled"
                ]
            else:
                timeline = self._all(f"issues/{number}/timeline")
                events = [
                    (e["user"], e["label"])
                    for e in timeline
                    if e["type"] == "label" and e["body"] == "1"
                ]
            return next(
                (
                    str(who["login"])
                    for who, what in reversed(events)
                    if who and what and what["name"] == label
                ),
                None,
            )

    def last_push(self, branch: str) -> tuple[str, str] | None:
        """The commit and the time, where the forge keeps them."""
        with self._understanding():
            found = (
                self._call("GET", "activity", ref=f"refs/heads/{branch}", per_page=1)
                if self._is_github
                else []
            )
            return (found[0]["after"], found[0]["timestamp"]) if found else None


def _fit(body: str) -> str:
    if len(body) <= _MAX_BODY:
        return body
    return body[:_MAX_BODY].rpartition("\n\n")[0] + "\n\nThe rest is too long for a comment."
