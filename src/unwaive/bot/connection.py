"""The forge, and a pull request's code under settings that the pull request cannot change."""

from collections.abc import Iterator
from contextlib import contextmanager

from unwaive.hosts.forge import Forge, PullRequest
from unwaive.project import access
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError


@contextmanager
def connected(project: Project) -> Iterator[Forge]:
    address = access.forge_address(project)
    if not address:
        raise UnwaiveError(
            "the forge is not known; set `kind`, `url` and `repository` under [forge]"
        )
    if not address.token:
        raise UnwaiveError(
            f"there is no token for {address.url}; put one in {project.settings.forge.token_env}"
        )
    forge = Forge(address, project.settings.forge.login)
    try:
        yield forge
    finally:
        forge.close()


def trusted(project: Project, branch: str | None) -> Project:
    """The checkout may be the pull request's own, and then even the forge's address must not come from it."""
    for ref in (f"origin/{branch}", branch) if branch else ():
        if commit := project.repository.find_commit(ref):
            return project.with_settings_of(commit)
    if branch:
        raise UnwaiveError(
            f"the settings must come from {branch}, which this clone lacks; fetch it (`fetch-depth: 0`)"
        )
    return project


def fetch(project: Project, forge: Forge, ref: str) -> str:
    """Into this clone, under a ref of its own. Gives the commit."""
    repository, local = (
        access.connected_repository(project),
        f"refs/unwaive/fetched/{ref.removeprefix('refs/')}",
    )
    deepen = ["--unshallow"] if repository.is_shallow else []
    repository.fetch(*deepen, forge.address.git_url, f"+{ref}:{local}")
    return repository.commit_of(local)


def fetch_pull(project: Project, forge: Forge, pull: PullRequest) -> tuple[Project, str]:
    """The project with the base branch's settings, and that branch's tip."""
    tip = fetch(project, forge, f"refs/heads/{pull.base}")
    if not project.repository.find_commit(pull.head):
        fetch(
            project,
            forge,
            f"refs/pull/{pull.number}/head" if pull.is_fork else f"refs/heads/{pull.branch}",
        )
    return project.with_settings_of(tip), tip


def refuse_stored_token(project: Project) -> None:
    if access.has_stored_token(project):
        raise UnwaiveError(access.STORED_TOKEN)
