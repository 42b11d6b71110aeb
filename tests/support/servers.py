"""Helpers for the tests against real servers."""

import json
import os
import shutil
import uuid
from functools import cache
from pathlib import Path
from typing import NamedTuple

import httpx

from support.workspace import wait_until

SERVICES = Path("/opt/unwaive-services")
NOBODY = {"user": "nobody", "group": "nogroup", "extra_groups": []}


def installed(name, *folders):
    path = os.pathsep.join(
        map(str, [*folders, SERVICES / "env/bin", os.environ["PATH"], "/usr/sbin"])
    )
    found = shutil.which(name, path=path)
    assert found, f"{name} is not installed; run .ci/install-services"
    return Path(found)


class Gitea(NamedTuple):
    url: str
    tokens: dict

    def call(self, user, method, path, **body):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"}
        response = httpx.request(
            method, f"{self.url}/api/v1/{path}", json=body or None, headers=headers, timeout=60
        )
        assert response.is_success, response.text
        return response.json() if response.content else None

    def new_repository(self):
        """Gives its name, which is the bot's."""
        return self.call("bot", "POST", "user/repos", name=f"r{uuid.uuid4().hex[:8]}")["full_name"]

    def publish(self, repo, name):
        """Pushes main, lets the writer write, and waits until Gitea has taken it in."""
        with_token = self.url.replace("//", f"//bot:{self.tokens['bot']}@")
        repo.git("push", "-q", f"{with_token}/{name}.git", "main")
        self.call("bot", "PUT", f"repos/{name}/collaborators/writer", permission="write")
        wait_until(lambda: not self.call("bot", "GET", f"repos/{name}")["empty"])


@cache
def _github():
    from openapi_core import Config, OpenAPI

    description = json.loads((SERVICES / "github-api.json").read_text())
    return OpenAPI.from_dict(description, config=Config(spec_validator_cls=None))


def validate_for_github(requests):
    from openapi_core.testing import MockRequest

    assert requests
    for method, path, query, _, body in requests:
        data = None if body is None else json.dumps(body).encode()
        request = MockRequest(
            "https://api.github.com", method, path.removeprefix("/api/v3"), args=query, data=data
        )
        _github().validate_request(request)
