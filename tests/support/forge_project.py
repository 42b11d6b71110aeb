"""A project with stages on two platforms, for the tests of the bot."""

from support.workspace import BUG, QUICK

LABEL = "ci: full pre-merge approved"
STAGES = """
stage = [
    {name = "A-unit", platform = "A", list = "unit.txt", shards = 2},
    {name = "A-4_GPUs", platform = "A", list = "multi.txt", gpus = 4},
    {name = "A-Post-Merge", platform = "A", list = "multi.txt", when = "post-merge"},
    {name = "B-unit", platform = "B", list = "unit.txt", when = "on-demand"},
]
"""
SOURCE = """
import os, pathlib

def test_plain():
    assert not {"GITHUB_TOKEN", "COPY_OF_IT"} & os.environ.keys()
    assert "extraheader" not in pathlib.Path(".git/config").read_text()
def test_waived(): pass
def test_multi(): pass
"""


def files(settings):
    return {
        "unwaive.toml": f'{settings}{STAGES}results.ref = "refs/unwaive/results"\n{QUICK}',
        "test_x.py": SOURCE,
        "unit.txt": "test_x.py::test_plain\ntest_x.py::test_waived\n",
        "multi.txt": "test_x.py::test_multi\n",
        "waives.txt": f"test_x.py::test_waived SKIP ({BUG})\n",
    }
