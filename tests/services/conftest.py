"""Real servers, on loopback, started and stopped here.

They need root; `.ci/install-services` installs them.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psycopg
import pytest

from support.servers import NOBODY, Gitea, installed
from support.workspace import wait_until


@pytest.fixture(autouse=True)
def warm_starts():
    """Overrides the fixture of this name: here, every pytest starts as it does for users."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def home(owner="root"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        shutil.chown(folder, owner)
        yield Path(folder)


@contextmanager
def daemon(command, folder, **options):
    with (folder / f"{Path(command[0]).name}.out").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
        )
    try:
        yield
    finally:
        process.terminate()
        process.wait(60)


@pytest.fixture(scope="session")
def postgres_server():
    programs = installed("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))).parent
    with home("nobody") as folder:
        start = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]
        subprocess.run(start, cwd=folder, check=True, capture_output=True, **NOBODY)
        where = ["-h", "127.0.0.1", "-p", str(free_port())]
        with daemon(
            [programs / "postgres", "-D", "data", "-k", folder, "-F", *where], folder, **NOBODY
        ):
            wait_until(
                lambda: subprocess.run([programs / "pg_isready", "-q", *where]).returncode == 0
            )
            yield f"postgresql://postgres@127.0.0.1:{where[-1]}"


@pytest.fixture
def postgres(postgres_server):
    name = f"t{uuid.uuid4().hex}"
    with psycopg.connect(postgres_server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture(scope="session")
def slurm_server():
    host = socket.gethostname().partition(".")[0]
    with home() as folder, ExitStack() as running:
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": f"{host}(127.0.0.1)",
            "SlurmctldPort": free_port(),
            "SlurmdPort": free_port(),
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "AuthInfo": f"socket={folder}/munge.socket",
            "StateSaveLocation": folder,
            "SlurmdSpoolDir": folder / "spool",
            "SlurmctldPidFile": folder / "slurmctld.pid",
            "SlurmdPidFile": folder / "slurmd.pid",
            "ProctrackType": "proctrack/linuxproc",
            "SelectType": "select/cons_tres",
            "SelectTypeParameters": "CR_CPU",
            "SlurmdParameters": "config_overrides",
            "SchedulerParameters": "sched_interval=1",
            "GresTypes": "gpu",
            "NodeName": (
                f"{host} NodeAddr=127.0.0.1 CPUs=4 Features=h100,b200 Gres=gpu:h100:2,gpu:b200:1"
            ),
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        lines += [
            f"PartitionName={name} Nodes=ALL" for name in ("h100", "b200", "closed State=DOWN")
        ]
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        (folder / "gres.conf").write_text(
            "Name=gpu Type=h100 File=/dev/null\n"
            "Name=gpu Type=h100 File=/dev/full\n"
            "Name=gpu Type=b200 File=/dev/zero\n"
        )
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "spool").mkdir()
        subprocess.run([installed("mungekey"), "-c", "-k", folder / "munge.key-file"], check=True)
        places = [
            f"--{name}={folder}/munge.{name}"
            for name in ("key-file", "socket", "pid-file", "seed-file")
        ]
        running.enter_context(daemon([installed("munged"), "--foreground", *places], folder))
        wait_until((folder / "munge.socket").exists)
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        for name in ("slurmctld", "slurmd"):
            running.enter_context(daemon([installed(name), "-D", "-c"], folder, env=env))
        wait_until(
            lambda: (
                b"idle"
                in subprocess.run(["sinfo", "-ho", "%T"], env=env, capture_output=True).stdout
            )
        )
        yield env["SLURM_CONF"]


@pytest.fixture
def slurm(slurm_server, monkeypatch):
    """Gives a function that lists the states of the jobs in the queue."""
    monkeypatch.setenv("SLURM_CONF", slurm_server)

    def states():
        return sorted(
            subprocess.run(
                ["squeue", "-ho", "%T"], capture_output=True, text=True, check=True
            ).stdout.split()
        )

    yield states
    wait_until(lambda: not states())


@pytest.fixture(scope="session")
def gitea():
    port = free_port()
    with home("nobody") as folder:
        program = installed("gitea")
        sections = {
            "server": (
                f"HTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL=http://127.0.0.1:{port}/\n"
                "DISABLE_SSH=true\nOFFLINE_MODE=true\nLFS_START_SERVER=true"
            ),
            "database": "DB_TYPE=sqlite3\nSQLITE_JOURNAL_MODE=WAL",
            "security": "INSTALL_LOCK=true",
            "cron.update_checker": "ENABLED=false",
            "picture": "DISABLE_GRAVATAR=true\nENABLE_FEDERATED_AVATAR=false",
            "webhook": "ALLOWED_HOST_LIST=loopback",
        }
        (folder / "app.ini").write_text(
            "RUN_USER=nobody\n" + "".join(f"[{k}]\n{v}\n" for k, v in sections.items())
        )
        shutil.chown(folder / "app.ini", "nobody")
        options = {
            "env": {"PATH": "/usr/bin:/bin", "USER": "nobody", "HOME": str(folder)},
            **NOBODY,
        }
        command = [program, "-w", folder, "-c", folder / "app.ini"]

        def admin(*arguments):
            return subprocess.run(
                [*command, *arguments],
                cwd=folder,
                capture_output=True,
                text=True,
                check=True,
                **options,
            ).stdout

        admin("migrate")
        tokens = {}
        for name in ("bot", "writer", "approver", "stranger"):
            account = [
                "--username",
                name,
                "--email",
                f"{name}@example.invalid",
                "--must-change-password=false",
            ]
            tokens[name] = admin(
                "admin", "user", "create", *account, "--random-password", "--access-token"
            ).split()
            tokens[name] = next(word for word in tokens[name] if len(word) == 40)

        def is_up():
            try:
                return httpx.get(f"http://127.0.0.1:{port}/api/healthz", trust_env=False).is_success
            except httpx.TransportError:
                return False

        with daemon([*command, "web"], folder, **options):
            wait_until(is_up)
            yield Gitea(f"http://127.0.0.1:{port}", tokens)
