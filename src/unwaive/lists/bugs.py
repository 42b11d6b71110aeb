"""One name for each bug, however its link is spelled."""

import re
from functools import lru_cache

_LINK = re.compile(
    r"(?:\w+://)?(?:[^/@]*@)?(?:www\.)?(?P<host>[^/?#]*?)(?::80|:443)?"
    r"(?P<path>/[^?#]*)?(?:\?(?P<query>[^#]*))?(?:#.*)?",
    re.DOTALL,
)
# An issue or pull request of GitHub, GitLab or the like, on its page or in the API.
_ISSUE = re.compile(
    r"(?P<prefix>.*?)(?:/api/v\d)?(?:/repos)?(?P<repository>/[^/]+/[^/]+?)"
    r"(?:/-)?/(?:issues|pulls?)/0*(?P<number>\d+)(?:/.*)?"
)
_JIRA = re.compile(
    r"(?P<prefix>.*?)(?:/browse|(?:/jira/\w+(?:/c)?)?/projects/\w+/issues|/rest/api/\w+/issue)"
    r"/(?P<ticket>[a-z]\w*-\d+)"
)
_JIRA_BOARD_QUERY = re.compile(r"(?:^|&)selectedissue=(?P<ticket>[a-z]\w*-\d+)")
_JIRA_BOARD_PATH = re.compile(r"/(jira/software|secure|projects|issues|browse).*")


@lru_cache(maxsize=65536)
def key_of(link: str) -> str:
    """The text that all links to one bug have in common."""
    parts = _LINK.fullmatch(link.lower())
    if not parts:
        return link.lower()
    host = parts["host"].replace("api.github.com", "github.com")
    path = (parts["path"] or "").rstrip("/")
    query = parts["query"] or ""
    if jira := _JIRA.fullmatch(path):
        return f"{host}{jira['prefix']}/browse/{jira['ticket']}"
    if board := _JIRA_BOARD_QUERY.search(query):
        prefix = _JIRA_BOARD_PATH.sub("", path)
        return f"{host}{prefix}/browse/{board['ticket']}"
    if issue := _ISSUE.fullmatch(path):
        return f"{host}{issue['prefix']}{issue['repository']}/issues/{issue['number']}"
    return f"{host}{path}?{query}" if query else host + path
