"""How many of the tests that a real collection shows to be switched off `list` knows of.

usage: marks_seen.py PROJECT PYTHON [PYTEST_ARGUMENT...]

PYTHON is an interpreter that can import the suite. A test counts as switched off for a defect if
an xfail holds for it here, or a skip that has no condition or cites a bug. The others have a
condition, and state a requirement. It also times `list` against the collection, whose rewritten
test files are cached as they usually are.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import UNWAIVE, best_of, seconds

from unwaive import ids

PLUGIN = r"""
import json, os, re
import pytest
from _pytest.skipping import evaluate_condition

def holds(item, mark):
    conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
    return not conditions or any(evaluate_condition(item, mark, each)[0] for each in conditions)

def kind_of(item):
    marks = [mark for mark in item.iter_markers() if mark.name in ("skip", "skipif", "xfail")]
    marks = [mark for mark in marks if mark.name == "skip" or holds(item, mark)]
    owners = [getattr(item, "function", None), getattr(item, "cls", None)]
    if any(getattr(owner, "__unittest_expecting_failure__", False) for owner in owners):
        return "defect"
    for mark in marks:
        if mark.name != "skipif" or re.search(r"#\d|issues?/\d", mark.kwargs.get("reason", "")):
            return "defect"
    for owner in owners:
        if getattr(owner, "__unittest_skip__", False):
            import inspect
            is_plain = re.search(r"@(unittest\.)?skip\(", inspect.getsource(owner))
            return "defect" if is_plain else "requirement"
    return "requirement" if marks else ""

@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    kinds = {item.nodeid: kind_of(item) for item in items}
    with open(os.environ["SWITCHED_OFF"], "w") as file:
        json.dump({test: kind for test, kind in kinds.items() if kind}, file)
"""

root = Path(sys.argv[1]).resolve()
collect = [sys.argv[2], "-m", "pytest", "--collect-only", "-q", "-p", "no:unwaive", *sys.argv[3:]]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "switched_off.py").write_text(PLUGIN)
    result = Path(folder, "result.json")
    env = os.environ | {"PYTHONPATH": folder, "SWITCHED_OFF": str(result)}
    subprocess.run([*collect, "-p", "switched_off"], cwd=root, env=env, capture_output=True)
    kinds = json.loads(result.read_text())

listing = json.loads(subprocess.check_output([*UNWAIVE, "list", "--format", "json"], cwd=root))
marks = [row["test"] for row in listing["waivers"] if row["form"] not in ("call", "collect-ignore")]
defects = [test for test, kind in kinds.items() if kind == "defect"]
unseen = [test for test in defects if not any(ids.contains(mark, test) for mark in marks)]
print(f"off for a defect: {len(defects)}, of which {len(defects) - len(unseen)} are listed")
print(f"off for a requirement: {len(kinds) - len(defects)}")
print(f"waivers: {len(listing['waivers'])}; places not counted: {len(listing['not_counted'])}")
print(*unseen, sep="\n")


def cold():
    shutil.rmtree(root / ".unwaive" / "cache", ignore_errors=True)
    return seconds([*UNWAIVE, "list"], root)


times = best_of(
    2,
    collection=partial(seconds, collect, root),
    cold=cold,
    warm=partial(seconds, [*UNWAIVE, "list"], root),
)
for name in ("cold", "warm"):
    print(f"{name} list: {times[name] / times['collection']:.2f} of the collection")
