"""What a webhook or an Actions event says, from GitHub or Gitea."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from unwaive.matrix.reading import read_json
from unwaive.util import files
from unwaive.util.errors import UnwaiveError


class Event(NamedTuple):
    number: int | None  # of the pull request; None if it is about something else
    is_new_comment: bool
    comment: int
    text: str
    author: str
    is_by_app: bool
    time: str
    repository: str
    trusted_branch: str | None
    head: str | None  # when the event happened, if the forge says


def read_event(path: Path) -> Event:
    return parse_event(read_json(files.read_bytes(path), path), files.display_path(path))


def current_event() -> Event | None:
    """That of the Actions job that this runs in."""
    path = os.environ.get("GITHUB_EVENT_PATH")
    return read_event(Path(path)) if path else None


def parse_event(data: Any, name: str) -> Event:
    try:
        comment, issue, pull = (data.get(key) or {} for key in ("comment", "issue", "pull_request"))
        user, repository = comment.get("user") or {}, data.get("repository") or {}
        number = pull.get("number") or (issue["number"] if issue.get("pull_request") else None)
        return Event(
            None if number is None else int(number),
            data.get("action") == "created" and bool(comment and issue),
            int(comment.get("id", 0)),
            str(comment.get("body") or ""),
            str(user.get("login", "")),
            user.get("type") == "Bot",
            str(comment.get("created_at", "")),
            str(repository.get("full_name", "")),
            _text((pull.get("base") or {}).get("ref") or repository.get("default_branch")),
            _text((pull.get("head") or {}).get("sha")),
        )
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise UnwaiveError(
            f"{name} is not an event from GitHub or Gitea; give the file in GITHUB_EVENT_PATH"
        ) from None


def _text(value: object) -> str | None:
    return str(value) if value else None
