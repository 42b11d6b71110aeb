"""Projects that have stages and test lists."""

import json

import pytest

from support.miniature import TREE
from support.workspace import BUG, QUICK


@pytest.fixture
def trt(repo):
    """A miniature of a TensorRT-LLM checkout."""
    repo.commit("start", TREE)
    return repo


@pytest.fixture
def staged(repo):
    """A general project with a stage table. `test_both` is in three families, on two platforms."""
    stages = [
        'name = "small", platform = "A", list = "lists/small.txt"',
        'name = "big", platform = "A", list = "lists/big.txt", shards = 2',
        'name = "night", platform = "B", list = "lists/night.txt", gpus = 4, when = "post-merge"',
    ]
    names = ("both", "a_only", "slow", "qa", "nowhere")
    repo.commit(
        "start",
        {
            "unwaive.toml": f"stage = [{', '.join(f'{{{s}}}' for s in stages)}]\n{QUICK}",
            "tests/test_x.py": "".join(f"def test_{name}():\n    assert True\n" for name in names),
            "lists/small.txt": """
                tests/test_x.py::test_a_only TIMEOUT (1)
                tests/test_x.py::test_both
            """,
            "lists/big.txt": "tests/test_x.py::test_both\ntests/test_x.py::test_slow\n",
            "lists/night.txt": "tests/test_x.py::test_both\n",
            ".test_durations": json.dumps(
                {
                    f"tests/test_x.py::test_{n}": s
                    for n, s in zip(names, (10, 20, 900), strict=False)
                }
            ),
            "waives.txt": f"tests/test_x.py::test_both SKIP ({BUG})\n",
        },
    )
    return repo
