import pytest
from openapi_core.exceptions import OpenAPIError

from support.fakes import Request, github_issues
from support.servers import validate_for_github
from support.workspace import stale


def test_gitea(project, gitea, monkeypatch):
    def bot(method, path, **body):
        return gitea.call("bot", method, f"repos/bot/bugs/{path}", **body)

    gitea.call("bot", "POST", "user/repos", name="bugs", private=True, issue_labels="Default")
    links = [bot("POST", "issues", title="t")["html_url"] for _ in range(4)]
    bot("POST", "issues/3/labels", labels=["wontfix"])
    bot("POST", "issues/4/comments", body="Duplicate of #1")
    for number in (2, 3, 4):
        bot("PATCH", f"issues/{number}", state="closed")
    monkeypatch.setenv("TOKEN", gitea.tokens["bot"])
    project.write(
        {"unwaive.toml": f'[[tracker]]\nkind = "gitea"\nurl = "{gitea.url}"\ntoken_env = "TOKEN"'}
    )
    said = [text and text.partition(" is ")[2] for text in stale(project, links).values()]
    assert said == [None, "closed as fixed", "closed without a fix", None]


def test_github_requests_fit_its_description(project, server):
    project.write({"unwaive.toml": f'[[tracker]]\nkind = "github"\nurl = "{server.url}"'})
    stale(project, github_issues(server))
    validate_for_github(server.requests)
    with pytest.raises(OpenAPIError):
        validate_for_github(
            [Request("POST", "/repos/o/r/issues/1/comments", {}, {}, {"text": "no"})]
        )
