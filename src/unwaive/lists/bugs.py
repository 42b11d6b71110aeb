"""One name for each bug, however its link is spelled."""

import re
from functools import lru_cache

_LINK = re.compile(
    r"(?:\w+://)?(?:[^/@]*@)?(?:www\.)?([^/?#]*?)(?::80|:443)?(/[^?#]*)?(?:\?([^#]*))?(?:#.*)?",
    re.DOTALL,
)
_ISSUE = re.compile(
    r"(.*?)(?:/api/v\d)?(?:/repos)?(/[^/]+/[^/]+?)(?:/-)?/(?:issues|pulls?)/0*(\d+)(?:/.*)?"
)
_JIRA = re.compile(
    r"(.*?)(?:/browse|(?:/jira/\w+(?:/c)?)?/projects/\w+/issues|/rest/api/\w+/issue)/([a-z]\w*-\d+)"
)
_JIRA_BOARD = re.compile(r"(?:^|&)selectedissue=([a-z]\w*-\d+)")


@lru_cache(maxsize=65536)
def key_of(link: str) -> str:
    parts = _LINK.fullmatch(link.lower())
    if not parts:
        return link.lower()
    host, path, query = (
        parts[1].replace("api.github.com", "github.com"),
        (parts[2] or "").rstrip("/"),
        parts[3] or "",
    )
    if ticket := _JIRA.fullmatch(path):
        return f"{host}{ticket[1]}/browse/{ticket[2]}"
    if ticket := _JIRA_BOARD.search(query):
        return f"{host}{re.sub(r'/(jira/software|secure|projects|issues|browse).*', '', path)}/browse/{ticket[1]}"
    if issue := _ISSUE.fullmatch(path):
        return f"{host}{issue[1]}{issue[2]}/issues/{issue[3]}"
    return host + path + f"?{query}" * bool(query)
