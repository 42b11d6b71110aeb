"""The forge, and a pull request's code under settings that the pull request cannot change."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from unwaive.hosts.forge import Forge, PullRequest
from unwaive.project import access
from unwaive.project.past import with_settings_of
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError


@contextmanager
def connected(project: Project) -> Iterator[Forge]:
    """Connects to the project's forge for the length of the block."""
    settings = project.settings.forge
    address = access.forge_address(project)
    if not address:
        raise UnwaiveError(
            "the forge is not known; set `kind`, `url` and `repository` under [forge]"
        )
    if not address.token:
        raise UnwaiveError(f"there is no token for {address.url}; put one in {settings.token_env}")
    with closing(Forge(address, settings.login)) as forge:
        yield forge


def trusted(project: Project, branch: str | None) -> Project:
    """The project with the settings of that branch, as this clone has it.

    The checkout may be the pull request's own, and then even the forge's address must not come
    from it.
    """
    if not branch:
        return project
    repository = project.repository
    commit = repository.find_commit(f"origin/{branch}") or repository.find_commit(branch)
    if not commit:
        raise UnwaiveError(
            f"the settings must come from {branch}, which this clone lacks; "
            "fetch it (`fetch-depth: 0`)"
        )
    return with_settings_of(project, commit)


def fetch(project: Project, forge: Forge, ref: str) -> str:
    """Fetches a ref of the forge into this clone, under a ref of its own. Gives the commit."""
    repository = access.connected_repository(project)
    local_ref = "refs/unwaive/fetched/" + ref.removeprefix("refs/")
    options = ["--unshallow"] if repository.is_shallow else []
    repository.fetch(*options, forge.address.git_url, f"+{ref}:{local_ref}")
    return repository.commit_of(local_ref)


def fetch_branch(project: Project, forge: Forge, branch: str) -> str:
    """Fetches a branch of the forge, and gives its tip."""
    return fetch(project, forge, f"refs/heads/{branch}")


def fetch_pull(project: Project, forge: Forge, pull: PullRequest) -> tuple[Project, str]:
    """Fetches both sides. Gives the project with the base branch's settings, and its tip."""
    tip = fetch_branch(project, forge, pull.base)
    if not project.repository.find_commit(pull.head):
        if pull.is_fork:
            fetch(project, forge, f"refs/pull/{pull.number}/head")
        else:
            fetch_branch(project, forge, pull.branch)
    return with_settings_of(project, tip), tip


def refuse_stored_token(project: Project) -> None:
    """Raises if the checkout holds a token, which the code under test could read."""
    if access.has_stored_token(project):
        raise UnwaiveError(access.STORED_TOKEN)
