"""The project's tokens: where they are used, and whom they are kept from."""

import os
from dataclasses import replace

from unwaive.hosts.address import Address, address_of
from unwaive.project.project import Project
from unwaive.util.git import Repository

STORED_TOKEN = (
    "this checkout's git settings hold a token, which tests could read; "
    "give actions/checkout `persist-credentials: false`, or take it out of the remote's URL"
)
_SHORTEST_TOKEN = 16
_USUAL_TOKENS = "GITHUB_TOKEN GH_TOKEN GH_ENTERPRISE_TOKEN GITEA_TOKEN ACTIONS_RUNTIME_TOKEN ACTIONS_ID_TOKEN_REQUEST_TOKEN".split()


def secrets(project: Project) -> set[str]:
    """Variables that tests and fixers never see: the tokens, and any other that holds one."""
    stated = [
        project.settings.forge.token_env,
        *(tracker.token_env for tracker in project.settings.tracker),
    ]
    names = {*_USUAL_TOKENS, *filter(None, stated)}
    tokens = [token for name in names if len(token := os.environ.get(name, "")) >= _SHORTEST_TOKEN]
    return names | {
        name for name, value in os.environ.items() if any(token in value for token in tokens)
    }


def forge_address(project: Project) -> Address | None:
    origin = Repository(project.home).ask("remote", "get-url", "origin")
    return address_of(project.settings.forge, origin)


def connected_repository(project: Project) -> Repository:
    """The user's own, with the forge's token at hand."""
    repository, address = (
        Repository.around(project.home) or project.repository,
        forge_address(project),
    )
    return replace(repository, env=address.git_env) if address else repository


def has_stored_token(project: Project) -> bool:
    stored = Repository(project.home).ask("config", "--local", "--includes", "--list") or ""
    token = os.environ.get(project.settings.forge.token_env, "").strip()
    return ".extraheader=authorization" in stored.lower() or (
        len(token) >= _SHORTEST_TOKEN and token in stored
    )
