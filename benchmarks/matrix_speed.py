"""Warm `stages` and `check` on a TensorRT-LLM checkout, against its own stage-mapping script.

usage: matrix_speed.py CHECKOUT

Then the same on a copy whose lists and stages are there ten times over.
"""

import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import UNWAIVE, best_of, seconds, show

TEST = "accuracy/test_llm_api_pytorch.py::TestDeepSeekV3Lite"


def compare(root):
    script = [sys.executable, "scripts/test_to_stage_mapping.py", "--tests", TEST]
    commands = {
        "script": script,
        "stages": [*UNWAIVE, "stages", TEST],
        "check": [*UNWAIVE, "check"],
    }
    show(
        best_of(8, **{name: partial(seconds, command, root) for name, command in commands.items()}),
        "script",
    )


def multiply(root):
    groovy = root / "jenkins/L0_Test.groovy"
    rows = re.findall(r'(?m)^ +"[\w-]+": \["[\w-]+", "l0_.*', groovy.read_text())
    for copy in range(9):
        for path in [
            *root.glob("tests/integration/test_lists/*/l0_*.yml"),
            *root.glob("tests/*/test_lists/qa/llm_*"),
        ]:
            path.with_name(f"c{copy}_{path.name}").write_text(
                re.sub("(?m)^l0_", f"c{copy}_l0_", path.read_text())
            )
        table = "\n".join(rows).replace('"l0_', f'"c{copy}_l0_').replace('": [', f'-c{copy}": [')
        groovy.write_text(f"{groovy.read_text()}\nx86TestConfigs += [\n{table}\n]\n")


with tempfile.TemporaryDirectory() as folder:
    root = Path(folder)
    for part in ("jenkins", "scripts", "tests"):
        shutil.copytree(Path(sys.argv[1], part), root / part, symlinks=True)
    seconds([*UNWAIVE, "init"], root)
    compare(root)
    multiply(root)
    print("ten times the matrix:")
    compare(root)
