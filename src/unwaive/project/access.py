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
_MIN_TOKEN_LENGTH = 16  # A shorter value could turn up in other text by chance.
_USUAL_TOKEN_VARIABLES = (
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
)


def secrets(project: Project) -> set[str]:
    """Variables that tests and fixers never see: the tokens, and any other that holds one."""
    settings = project.settings
    of_trackers = [tracker.token_env for tracker in settings.tracker]
    candidates = (*_USUAL_TOKEN_VARIABLES, settings.forge.token_env, *of_trackers)
    names = {name for name in candidates if name}
    tokens = [os.environ.get(name, "") for name in names]
    for name, value in os.environ.items():
        if any(_holds_token(value, token) for token in tokens):
            names.add(name)
    return names


def forge_address(project: Project) -> Address | None:
    """Where the project is hosted, by its settings or else its remote `origin`."""
    origin = Repository(project.home).ask("remote", "get-url", "origin")
    return address_of(project.settings.forge, origin)


def connected_repository(project: Project) -> Repository:
    """The user's own repository, with the forge's token at hand."""
    repository = Repository.around(project.home) or project.repository
    address = forge_address(project)
    if not address:
        return repository
    if address.token:
        repository.require_recent_git()
    return replace(repository, env=address.git_env)


def has_stored_token(project: Project) -> bool:
    """Whether the checkout's git settings hold a token, where any test could read it."""
    stored = Repository(project.home).ask("config", "--local", "--includes", "--list") or ""
    if ".extraheader=authorization" in stored.lower():
        return True
    token = os.environ.get(project.settings.forge.token_env, "")
    return _holds_token(stored, token.strip())


def _holds_token(text: str, token: str) -> bool:
    return len(token) >= _MIN_TOKEN_LENGTH and token in text
