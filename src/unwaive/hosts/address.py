"""Where a project's forge is. This needs no network."""

import base64
import os
import re
from dataclasses import dataclass, field

from unwaive.settings.schema import ForgeSettings


@dataclass(frozen=True)
class Address:
    kind: str
    url: str
    api: str | None
    repository: str
    token: str = field(repr=False)

    @property
    def git_url(self) -> str:
        return f"{self.url}/{self.repository}.git"

    @property
    def git_env(self) -> dict[str, str]:
        """The token for one git command and one host, without writing it anywhere. An empty value drops others."""
        proof = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        env = {"GIT_CONFIG_COUNT": str(first + 2)}
        for number, value in enumerate(("", f"Authorization: Basic {proof}"), first):
            env |= {
                f"GIT_CONFIG_KEY_{number}": f"http.{self.url}/.extraheader",
                f"GIT_CONFIG_VALUE_{number}": value,
            }
        return env if self.token else {}


def address_of(settings: ForgeSettings, origin: str | None) -> Address | None:
    """By the settings, else by the Actions job that this runs in, else by a remote on github.com."""
    env = os.environ
    remote = re.search(r"([\w.-]+)(?::\d+)?[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", origin or "")
    url = (
        settings.url
        or env.get("GITHUB_SERVER_URL")
        or ("https://github.com" if remote and remote[1] == "github.com" else None)
    )
    repository = settings.repository or env.get("GITHUB_REPOSITORY") or (remote and remote[2])
    if not (url and repository):
        return None
    kind = settings.kind or ("gitea" if env.get("GITEA_ACTIONS") else "github")
    api = settings.api or (None if settings.url else env.get("GITHUB_API_URL"))
    return Address(kind, url.rstrip("/"), api, repository, env.get(settings.token_env, "").strip())
