import json
import signal
import subprocess

import pytest

from support.workspace import QUICK, wait_until

BODIES = {
    "test_gpu": 'assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"',
    "test_hangs": 'pathlib.Path("../started").touch(); time.sleep(300)',
}


def prepare(repo, *tests, **changes):
    tables = {
        name: f'partition = "{name}", constraint = "{name}", gpu_type = "{name}"'
        for name in ("h100", "b200")
    }
    settings = "".join(
        f"platform.{name}.slurm = {{{table}}}\n" for name, table in (tables | changes).items()
    )
    repo.waive(*tests)
    # Only these, since any other would run as their neighbour.
    names = [test.rpartition("::")[2] for test in tests]
    source = "import os, pathlib, time\n" + "".join(f"def {n}(): {BODIES[n]}\n" for n in names)
    repo.commit("start", {"test_x.py": source, "unwaive.toml": settings + QUICK})


def test_a_waiver_fixed_on_one_gpu_type_is_narrowed_to_the_other(repo, slurm):
    prepare(repo, "test_x.py::test_gpu", "full:h100/test_x.py::test_hangs")
    rows = repo.sweep("--apply", "--timeout", "3")
    assert rows["test_gpu"]["platforms"] == {"h100": "fixed", "b200": "failing"}
    assert rows["test_hangs"]["verdict"] == "failing"
    assert repo.waived() == ["full:b200/test_x.py::test_gpu", "full:h100/test_x.py::test_hangs"]


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ('partition = "b200", constraint = "none"', "Slurm gave no job"),
        ('partition = "closed", wait = 1', "did not start"),
    ],
)
def test_a_job_that_never_runs_is_no_evidence(repo, slurm, table, why):
    prepare(repo, "test_x.py::test_gpu", b200=table)
    result = repo.json("sweep")
    assert result["waivers"][0]["platforms"] == {"h100": "fixed", "b200": "not-run"}
    assert why in result["notes"][0]


def test_a_cancelled_job_is_no_evidence(repo, slurm):
    prepare(repo, "full:h100/test_x.py::test_hangs")
    sweep = repo.start("sweep", "--format", "json")
    wait_until((repo.root.parent / "started").exists)
    subprocess.run(["scancel", "--partition=h100"], check=True)
    assert "was cancelled" in json.loads(sweep.communicate()[0])["notes"][0]
    assert repo.sweep("--no-run")["test_hangs"]["evidence"] == "no result on h100"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_job_outlives_the_sweep(repo, slurm, how):
    prepare(repo, "test_x.py::test_hangs")
    sweep = repo.start("sweep")
    wait_until(
        lambda: slurm() == ["RUNNING", "RUNNING"] and (repo.root.parent / "started").exists()
    )
    sweep.send_signal(how)
    output = sweep.communicate()
    assert sweep.returncode == (130 if how == signal.SIGINT else -how), output
    wait_until(lambda: not slurm())


def test_ctrl_c_cancels_a_job_that_is_still_waiting(repo, slurm):
    prepare(repo, "full:b200/test_x.py::test_gpu", b200='partition = "closed"')
    sweep = repo.start("sweep")
    wait_until(lambda: slurm() == ["PENDING"])
    sweep.send_signal(signal.SIGINT)
    output = sweep.communicate()
    assert sweep.returncode == 130, output
    assert slurm() == []


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_each_test_gets_the_gpus_of_its_stage(repo, slurm, jobs):
    source = """
        import os

        def test_one(): assert os.environ["SLURM_GPUS_ON_NODE"] == "1"
        def test_two(): assert os.environ["SLURM_GPUS_ON_NODE"] == "2"
    """
    stages = """
        stage = [
            {name = "one", platform = "h100", list = "one.txt"},
            {name = "two", platform = "h100", list = "two.txt", gpus = 2},
        ]
        platform.h100.slurm = {partition = "h100", gpu_type = "h100", wait = 60}
    """
    repo.waive("test_x.py::test_one", "test_x.py::test_two")
    lists = {"one.txt": "test_x.py::test_one", "two.txt": "test_x.py::test_two"}
    repo.commit("start", {"test_x.py": source, "unwaive.toml": stages + QUICK, **lists})
    assert repo.verdicts("--jobs", jobs) == {"test_one": "fixed", "test_two": "fixed"}
    wait_until(lambda: not slurm())


def test_a_failure_is_kept_though_squeue_gives_no_answer(repo, slurm, tmp_path, monkeypatch):
    prepare(repo, "full:b200/test_x.py::test_gpu")
    busy = tmp_path / "bin/squeue"
    repo.write(
        {"../bin/squeue": "#!/bin/sh\necho 'slurm_load_jobs error: timed out' >&2\nexit 1\n"}
    )
    busy.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(busy.parent), prepend=":")
        assert repo.verdicts() == {"test_gpu": "failing"}
