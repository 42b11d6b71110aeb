"""Plays workflows under act, with this machine as the runner and Gitea as the forge.

The published actions cannot be fetched here, so each has a stand-in that follows its README.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from support.servers import Gitea, installed

TELLING = re.compile(r"\]\s+\||Run Main|Failure|^Error")
STAND_INS = {
    "actions/checkout": """
        cd "$GITHUB_WORKSPACE"
        git init -q -b main .
        git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
        depth='${{ inputs.fetch-depth || 1 }}'
        git fetch -q $([ "$depth" = 0 ] || echo --depth="$depth") origin
        GIT_LFS_SKIP_SMUDGE=1 git checkout -q -B "$BRANCH" "origin/$BRANCH"
        [ '${{ inputs.lfs }}' != true ] || git lfs pull
        [ -z '${{ inputs.submodules }}' ] || git submodule update -q --init
    """,
    "actions/setup-python": """
        scripts="$PYTHONS/${{ inputs.python-version }}/bin"
        [ -d "$scripts" ] || exit 0
        echo "$scripts" >> "$GITHUB_PATH"
    """,
    "actions/upload-artifact": """
        mkdir -p "$ARTIFACTS"
        mkdir "$ARTIFACTS/${{ inputs.name }}"
        source='${{ inputs.path }}'
        [ ! -d "$source" ] || source=$source/.
        cp -r "$source" "$ARTIFACTS/${{ inputs.name }}"
    """,
    "actions/download-artifact": """
        run='${{ inputs.run-id }}'
        for artifact in "${ARTIFACTS%/*}/${run:-${ARTIFACTS##*/}}"/${{ inputs.pattern }}; do
          [ -d "$artifact" ] || continue
          mkdir -p '${{ inputs.path }}'
          [ '${{ inputs.merge-multiple }}' != true ] || artifact=$artifact/.
          cp -r "$artifact" '${{ inputs.path }}'
        done
    """,
    "actions/create-github-app-token": "exit 1",
}


@dataclass
class Run:
    number: int
    is_green: bool
    log: str

    def expect_green(self):
        assert self.is_green, self.log
        return self


@dataclass
class Runner:
    gitea: Gitea
    repository: str
    workflows: Path
    folder: Path
    runs: int = 0

    def play(self, name, event, payload=None, branch="main"):
        self.runs += 1
        workflow = self.workflows / name
        home = {"full_name": self.repository, "default_branch": "main"}
        payload_file = self.folder / "event.json"
        payload_file.write_text(json.dumps({"repository": home, **(payload or {})}))
        tip = self.gitea.call("bot", "GET", f"repos/{self.repository}/branches/{branch}")
        variables = {
            "GITEA_ACTIONS": "true",
            "GITHUB_SERVER_URL": self.gitea.url,
            "GITHUB_API_URL": f"{self.gitea.url}/api/v1",
            "GITHUB_REPOSITORY": self.repository,
            "SHA_REF": tip["commit"]["id"],
            "BRANCH": branch,
            "PYTHONS": self.folder / "pythons",
            "ARTIFACTS": self.folder / f"artifacts/{self.runs}",
        }
        command = [installed("act"), event, "-e", payload_file, "-W", workflow]
        command += ["-P", "ubuntu-latest=-self-hosted", "--no-skip-checkout", "--no-cache-server"]
        command += ["-P", "self-hosted=-self-hosted"]
        command += ["--action-offline-mode", "--container-daemon-socket", "-"]
        command += ["-s", f"GITHUB_TOKEN={self.gitea.tokens['bot']}"]
        command += [f"--env={name}={value}" for name, value in variables.items()]
        for action in set(re.findall(r"\buses: (\S+)", workflow.read_text())):
            command.append(f"--local-repository={action}={self._stand_in(action)}")
        env = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "ACT_DISABLE_VERSION_CHECK": "1",
        }
        done = subprocess.run(command, env=env, cwd=self.folder, capture_output=True, text=True)
        lines = (done.stdout + done.stderr).splitlines()
        return Run(self.runs, done.returncode == 0, "\n".join(filter(TELLING.search, lines)))

    def _stand_in(self, action):
        name = action.partition("@")[0]
        script = STAND_INS[name]
        inputs = {key: {"description": key} for key in re.findall(r"inputs\.([\w-]+)", script)}
        steps = [{"shell": "bash", "run": script}]
        folder = self.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        fields = {"name": name, "inputs": inputs, "runs": {"using": "composite", "steps": steps}}
        (folder / "action.yml").write_text(yaml.safe_dump(fields))
        return folder
