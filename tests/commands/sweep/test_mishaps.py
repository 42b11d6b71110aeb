import os
import signal
import sqlite3
import sys
from contextlib import closing, suppress

import psutil
import pytest

from support.workspace import COUNTER, QUICK, wait_until

pytestmark = pytest.mark.real_starts

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs signals and sh")

HOSTILE = """
    import os, pathlib, subprocess, sys, time, pytest

    def leave_child(name):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
        pathlib.Path("..", name).write_text(str(child.pid))

    def test_first(): leave_child("of-pass")
    def test_hangs():
        leave_child("of-hang")
        time.sleep(600)
    def test_aborts(): os.abort()
    def test_exits(): os._exit(0)
    def test_stops_pytest(): pytest.exit("bye", returncode=0)
    def test_interrupts(): raise KeyboardInterrupt
    def test_last(): pass
"""


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def stored(project):
    with closing(sqlite3.connect(project.root / ".unwaive/results.sqlite")) as connection:
        return [status for (status,) in connection.execute("SELECT status FROM outcomes")]


def test_a_test_that_takes_its_process_down_costs_only_itself(project):
    names = ["first", "hangs", "aborts", "exits", "stops_pytest", "interrupts", "last"]
    project.write({"test_a.py": HOSTILE, "unwaive.toml": QUICK})
    project.waive(*(f"test_a.py::test_{name}" for name in names))
    found = project.sweep("--timeout", "2")
    assert [row["verdict"] for row in found.values()] == ["fixed", *["failing"] * 5, "fixed"]
    assert "hung on this machine: no result after 2 s" in found["test_hangs"]["evidence"]
    assert "crashed on this machine: pytest exited with status 0" in found["test_exits"]["evidence"]
    assert not any(
        is_alive((project.root.parent / name).read_text()) for name in ("of-pass", "of-hang")
    )


def test_a_file_that_breaks_collection_costs_only_its_own_tests(project):
    broken = {
        "syntax": ("def test_it(:", "failing"),
        "crash": ("import os; os._exit(0)", "failing"),
        "exit": ("raise SystemExit(3)", "failing"),
        "hang": ("import time; time.sleep(600)", "failing"),
        "import": ("import absent_module", "not-run"),
        "skip": ("import pytest; pytest.importorskip('absent_module')", "not-run"),
        "good": ("def test_it(): pass", "fixed"),
    }
    project.write({f"test_{name}.py": source for name, (source, _) in broken.items()})
    project.write({"sub/conftest.py": "0/0", "sub/test_sub.py": "def test_it(): pass"})
    project.write({"unwaive.toml": QUICK + "[sweep]\ncollect_timeout = 2"})
    project.waive(*(f"test_{name}.py::test_it" for name in broken), "sub/test_sub.py::test_it")
    verdicts = [row["verdict"] for row in project.json("sweep")["waivers"]]
    assert verdicts == [*(verdict for _, verdict in broken.values()), "not-run"]


@pytest.mark.parametrize(
    ("contents", "arguments", "message"),
    [
        ({"conftest.py": "import absent_module"}, [], "absent_module"),
        ({"test_a.py": "import absent_module"}, [], "an import is missing"),
        (
            {"unwaive.toml": '[sweep]\ncommand = "no-such-program"'},
            [],
            "cannot start no-such-program",
        ),
        ({}, ["--", "--no-such-flag"], "unrecognized arguments"),
        ({}, ["--", "-k", "not ("], "Wrong expression"),
    ],
)
def test_a_broken_environment_is_named_and_nothing_is_recorded(
    project, contents, arguments, message
):
    project.write({"test_a.py": "def test_a(): pass"} | contents)
    project.waive("test_a.py::test_a")
    result = project.run("sweep", *arguments)
    assert (result.status, stored(project)) == (2, [])
    assert message in result.err


@posix_only
def test_tests_may_live_behind_a_wrapper_that_has_no_unwaive(project):
    wrapper = '#!/bin/sh\nexec env -i PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH="$@"\n'
    command = f'[sweep]\ncommand = ["./wrap", "{{probe_dir}}", "{sys.executable}", "-m", "pytest"]'
    project.write(
        {"wrap": wrapper, "unwaive.toml": QUICK + command, "suite/unwaive.py": "raise ImportError"}
    )
    project.write({"suite/conftest.py": "def pytest_addoption(parser): parser.addoption('--key')"})
    project.write(
        {"suite/test_a.py": "def test_a(request): assert request.config.option.key == 'v'"}
    )
    (project.root / "wrap").chmod(0o755)
    project.waive("test_a.py::test_a")
    assert project.verdicts("--test-root", "suite", "--", "--key=v") == {"test_a": "fixed"}


STALLS = """
    import os, pathlib, time
    from counter import attempt

    def test_quick(): attempt("quick")
    def test_stalls():
        if attempt("stalls") == 2:
            pathlib.Path("../pid.tmp").write_text(str(os.getpid()))
            os.rename("../pid.tmp", "../pid")
            time.sleep(600)
"""


@pytest.fixture
def stalling(project):
    project.write({"test_a.py": STALLS, "counter.py": COUNTER, "unwaive.toml": QUICK})
    project.waive("test_a.py::test_quick", "test_a.py::test_stalls")
    return project


@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_an_interrupted_sweep_loses_nothing_and_leaves_nothing_running(stalling, name, status):
    pid_file = stalling.root.parent / "pid"
    with stalling.start("sweep", "--apply") as sweep:
        wait_until(pid_file.exists)
        sweep.send_signal(getattr(signal, name))
        assert sweep.wait() == status
    wait_until(lambda: not is_alive(pid_file.read_text()))
    assert len(stalling.waived()) == 2
    assert set(stalling.verdicts().values()) == {"fixed"}
    assert stalling.attempts("quick") == 4


def test_the_next_sweep_continues_where_the_budget_ended(project):
    tests = "import time\nfrom counter import attempt\ndef test_a(): time.sleep(600)\ndef test_b(): attempt('b')"
    project.write({"test_a.py": tests, "counter.py": COUNTER, "unwaive.toml": QUICK})
    project.waive("test_a.py::test_a", "test_a.py::test_b")
    assert project.verdicts("--budget", "4s") == {"test_a": "not-run", "test_b": "not-run"}
    assert project.verdicts("--budget", "4s") == {"test_a": "not-run", "test_b": "unproven"}
    assert (project.verdicts("test_a.py::test_b"), project.attempts("b")) == (
        {"test_b": "fixed"},
        4,
    )


@pytest.mark.parametrize(
    ("file", "message"), [("waives.txt", "changed since"), ("lib.py", "code changed")]
)
def test_an_edit_during_the_sweep_stops_apply(project, file, message):
    project.write(
        {
            "test_a.py": f"def test_a(): open({file!r}, 'a').write('# edit\\n')",
            "unwaive.toml": QUICK,
        }
    )
    project.waive("test_a.py::test_a")
    result = project.run("sweep", "--apply")
    assert (result.status, message in result.err, project.waived()[0]) == (
        2,
        True,
        "test_a.py::test_a",
    )


def test_an_import_that_comes_and_goes_is_a_failure(project):
    project.waive("test_a.py::test_a")
    project.write(
        {
            "test_a.py": f"{COUNTER}\ndef test_a():\n    if attempt('n') == 3:\n        import nowhere\n"
        }
    )
    assert project.verdicts() == {"test_a": "flaky"}
