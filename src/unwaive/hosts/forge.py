"""Pull requests on GitHub, GitHub Enterprise and Gitea."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

from unwaive.hosts.address import Address
from unwaive.hosts.client import HostError, api_client

_MAX_BODY = 60_000
_GITHUB_PAGE_SIZE = {"per_page": 100}
_GITEA_PAGE_SIZE = {"limit": 50}
# GitHub refuses a status with a longer description, or with a character outside the basic plane.
_MAX_DESCRIPTION = 140
_LAST_BASIC_CHARACTER = "\uffff"


class PullRequest(NamedTuple):
    """A pull request, as it was when it was fetched."""

    number: int
    url: str
    title: str
    body: str
    is_open: bool
    head: str  # the commit
    branch: str
    base: str  # the branch that it is to be merged into
    is_fork: bool
    labels: list[str]


class Comment(NamedTuple):
    """A comment on a pull request. `author` is empty if the account is gone."""

    id: int
    author: str
    body: str


class Push(NamedTuple):
    """The commit that a branch was moved to, and when, in ISO 8601."""

    commit: str
    time: str


class _Labelling(NamedTuple):
    """Who put on which label, as the forge's JSON. Either is None if it was deleted since."""

    user: Any
    label: Any


class Forge:
    """One repository's pull requests, comments and statuses. Any call may raise HostError."""

    def __init__(self, address: Address, login: str | None = None) -> None:
        self.address = address
        self._stated_login = login
        self._client = api_client(address.kind, address.url, address.api, address.token)
        self._is_github = address.kind == "github"
        self._repository_path = f"repos/{address.repository}"

    def close(self) -> None:
        self._client.close()

    def _call(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        """Makes a request to a path below the repository."""
        full_path = f"{self._repository_path}/{path}".rstrip("/")
        return self._client.call(method, full_path, body, **query)

    def _list(self, path: str, **query: str | int) -> Iterator[Any]:
        """All items of a listing below the repository."""
        page_size = _GITHUB_PAGE_SIZE if self._is_github else _GITEA_PAGE_SIZE
        return self._client.pages(f"{self._repository_path}/{path}", **query, **page_size)

    @contextmanager
    def _reading_answer(self) -> Iterator[None]:
        """Turns the errors that JSON of an unexpected shape causes into a HostError."""
        try:
            yield
        except (KeyError, TypeError, AttributeError):
            raise HostError(
                f"{self.address.url} does not answer as {self.address.kind} would; check [forge]"
            ) from None

    @cached_property
    def login(self) -> str:
        """The user that the token belongs to."""
        if self._stated_login:
            return self._stated_login
        try:
            with self._reading_answer():
                return str(self._client.call("GET", "user")["login"])
        except HostError as error:
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            # A job's own token may not ask who it is.
            return "github-actions[bot]" if self._is_github else "gitea-actions"

    def default_branch(self) -> str:
        with self._reading_answer():
            return str(self._call("GET", "")["default_branch"])

    def permission(self, user: str) -> str:
        """What the user may do in the repository: "admin", "write", or something less."""
        path = f"collaborators/{quote(user, safe='')}/permission"
        with self._reading_answer():
            permission = self._call("GET", path)["permission"]
        return "admin" if permission == "owner" else str(permission)

    def pull(self, number: int) -> PullRequest:
        return self._read_pull(self._call("GET", f"pulls/{number}"))

    def open_pulls(self) -> list[PullRequest]:
        """The pull requests that are open."""
        return [self._read_pull(data) for data in self._list("pulls", state="open")]

    def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Opens a new pull request."""
        fields = {"head": branch, "base": base, "title": title, "body": _shorten(body)}
        return self._read_pull(self._call("POST", "pulls", fields))

    def edit_pull(self, number: int, title: str, body: str) -> None:
        self._call("PATCH", f"pulls/{number}", {"title": title, "body": _shorten(body)})

    def close_pull(self, number: int) -> None:
        self._call("PATCH", f"pulls/{number}", {"state": "closed"})

    def _read_pull(self, data: Any) -> PullRequest:
        with self._reading_answer():
            head = data["head"]
            source = head.get("repo") or {}  # A fork may have been deleted.
            source_name = source.get("full_name", "")
            return PullRequest(
                number=data["number"],
                url=data["html_url"],
                title=data["title"],
                body=data.get("body") or "",
                is_open=data["state"] == "open",
                head=head["sha"],
                branch=head["ref"],
                base=data["base"]["ref"],
                is_fork=source_name.lower() != self.address.repository.lower(),
                labels=[label["name"] for label in data.get("labels") or ()],
            )

    def comments(self, number: int) -> list[Comment]:
        with self._reading_answer():
            return [_read_comment(data) for data in self._list(f"issues/{number}/comments")]

    def own_comments(self, number: int, start: str) -> list[Comment]:
        """Our comments that begin with `start`. Anyone can write one that only looks like ours."""
        return [
            comment
            for comment in self.comments(number)
            if comment.body.startswith(start) and comment.author.lower() == self.login.lower()
        ]

    def comment(self, number: int, body: str) -> int:
        """Posts a comment, and gives its id."""
        with self._reading_answer():
            posted = self._call("POST", f"issues/{number}/comments", {"body": _shorten(body)})
            return int(posted["id"])

    def edit_comment(self, comment: int, body: str) -> None:
        self._call("PATCH", f"issues/comments/{comment}", {"body": _shorten(body)})

    def delete_comment(self, comment: int) -> None:
        self._call("DELETE", f"issues/comments/{comment}")

    def set_status(self, commit: str, context: str, state: str, description: str) -> None:
        fields = {"state": state, "context": context, "description": _fit_status(description)}
        self._call("POST", f"statuses/{commit}", fields)

    def labelled_by(self, number: int, label: str) -> str | None:
        """Who last put the label on."""
        with self._reading_answer():
            for labelling in reversed(self._labellings(number)):
                if labelling.user and labelling.label and labelling.label["name"] == label:
                    return str(labelling.user["login"])
        return None

    def _labellings(self, number: int) -> list[_Labelling]:
        """Each time that a label was put on, oldest first."""
        if self._is_github:
            return [
                _Labelling(event["actor"], event["label"])
                for event in self._list(f"issues/{number}/events")
                if event["event"] == "labeled"
            ]
        # Gitea has one type of event for both directions. Its body is "1" when the label went on.
        return [
            _Labelling(event["user"], event["label"])
            for event in self._list(f"issues/{number}/timeline")
            if event["type"] == "label" and event["body"] == "1"
        ]

    def last_push(self, branch: str) -> Push | None:
        """The latest push to the branch, where the forge keeps them."""
        if not self._is_github:
            return None
        with self._reading_answer():
            activity = self._call("GET", "activity", ref=f"refs/heads/{branch}", per_page=1)
            if not activity:
                return None
            latest = activity[0]
            return Push(commit=latest["after"], time=latest["timestamp"])


def _read_comment(data: Any) -> Comment:
    user = data["user"] or {}
    return Comment(id=data["id"], author=user.get("login", ""), body=data.get("body") or "")


def _shorten(body: str) -> str:
    """Cuts a body that is too long for the forge, at the end of a paragraph."""
    if len(body) <= _MAX_BODY:
        return body
    whole_paragraphs, _, _ = body[:_MAX_BODY].rpartition("\n\n")
    return f"{whole_paragraphs}\n\nThe rest is too long for a comment."


def _fit_status(description: str) -> str:
    """The description as one line that GitHub accepts."""
    line = " ".join(description.split())
    basic = [character for character in line if character <= _LAST_BASIC_CHARACTER]
    return "".join(basic[:_MAX_DESCRIPTION])
