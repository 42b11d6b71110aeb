"""How the command behaves in a shell."""

import os
import subprocess
import sys

import pytest

from support.workspace import QUICK

UNWAIVE = [sys.executable, "-m", "unwaive"]


def test_help_is_grouped_by_task_and_fits_a_narrow_terminal(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "52")
    out = project.run("--help").out
    assert "Keep it true:\n  check" in out
    assert max(map(len, out.splitlines())) <= 52


def test_a_commands_help_has_an_example(project):
    assert "Example:\n    unwaive why " in project.run("why", "--help").out


def test_a_misspelt_command_gets_a_suggestion(project):
    assert "did you mean sweep?" in project.run("swep").err


@pytest.mark.parametrize(
    ("words", "expected"), [("unwaive sw", "sweep"), ("unwaive sweep --bud", "--budget")]
)
def test_completion(words, expected):
    env = {
        "_UNWAIVE_COMPLETE": "bash_complete",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert (
        subprocess.check_output(UNWAIVE, env=os.environ | env, text=True) == f"plain,{expected}\n"
    )


def test_a_closed_pipe_is_no_error(project):
    project.waive(*(f"a.py::test_{n}" for n in range(5000)))
    for style in ("text", "json"):
        with project.start("list", "--format", style) as process:
            process.stdout.close()
            assert process.stderr.read() == ""
            assert process.wait() == 0


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_is_for_terminals_that_want_it(project, no_colour):
    project.waive("a.py")
    ours, theirs = os.openpty()
    subprocess.run(
        [*UNWAIVE, "list"], stdout=theirs, env=os.environ | {"NO_COLOR": no_colour}, check=True
    )
    assert (b"\x1b[" in os.read(ours, 1000)) == (not no_colour)
    os.close(ours)
    os.close(theirs)


def test_a_waived_test_may_be_named_without_its_file(project):
    project.waive("a.py::T::test_cos[1]", "a.py::test_sin", "b.py::test_sin")
    assert project.json("why", "test_cos")["test"] == "a.py::T::test_cos"
    assert "could be a.py::test_sin, b.py::test_sin" in project.run("why", "test_sin").err
    assert "did you mean test_sin?" in project.run("why", "test_sinn").err


def test_a_wrong_test_root_is_named_as_such(repo):
    repo.waive("t/test_a.py::test_a")
    repo.write({"suite/t/test_a.py": "def test_a(): pass", ".gitignore": "suite"})
    assert 'set test_root = "suite"' in repo.run("check").err
    assert 'set test_root = "suite"' in repo.run("sweep").out
    assert 'test_root = "suite"' in repo.run("init").out


def test_the_evidence_names_pytests_flags_and_this_machine_is_found_among_its_kin(project):
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    project.waive("test_a.py")
    project.write(
        {
            "test_a.py": "def test_a(): pass",
            "unwaive.toml": f'platforms = ["{system}", "{system}-arm"]\n{QUICK}',
        }
    )
    assert (
        "of the suite, with -k 'a or b'"
        in project.sweep("--", "-k", "a or b")["test_a.py"]["evidence"]
    )


def test_a_flag_for_pytest_is_sent_behind_the_dashes(project):
    assert "put it after --" in project.run("sweep", "--lf").err
