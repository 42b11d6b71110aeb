"""What 10,000 waivers add to collecting 100,000 tests. Needs pytest-skip, which is shown beside it.

Whole runs vary by more than the plugin costs. So each run also times the plugin's own import and
hooks, and sets that against the rest of the same process.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from timing import BARE, PYTEST

FILES = 200
FUNCTIONS = 25
CASES = 20
REPEATS = 7
PLUGINS = {
    "pytest alone": ("pytest_none", []),
    "unwaive": ("unwaive.plugin", ["--unwaive-waivers=waives.txt"]),
    "pytest-skip": ("pytest_skip.plugin", ["--skip-from-file=plain.txt"]),
}
STOPWATCH = """
import atexit, importlib, os, pathlib, time

PLUGIN = os.environ["PLUGIN"]
PACKAGE = PLUGIN.partition(".")[0]
spent = [0.0]

def timed(function):
    def run(*args):
        start = time.perf_counter()
        try:
            return function(*args)
        finally:
            spent[0] += time.perf_counter() - start
    return run

def pytest_plugin_registered(plugin, manager):
    for caller in manager.get_hookcallers(plugin) or ():
        for hook in caller.get_hookimpls():
            if hook.plugin is plugin and hook.function.__module__.startswith(PACKAGE):
                hook.function = timed(hook.function)

timed(importlib.import_module)(PLUGIN)
atexit.register(lambda: pathlib.Path("spent").write_text(str(spent[0])))
"""


def write_suite(root):
    function = "@pytest.mark.parametrize('n', range({}))\ndef test_{}(n): pass\n"
    for file in range(FILES):
        source = "import pytest\n" + "".join(
            function.format(CASES, number) for number in range(FUNCTIONS)
        )
        (root / f"test_{file}.py").write_text(source)
    waived = [
        f"test_{a}.py::test_{b}[{c}]"
        for a in range(FILES)
        for b in range(FUNCTIONS)
        for c in (0, 10)
    ]
    (root / "plain.txt").write_text("\n".join(waived))
    (root / "waives.txt").write_text(
        "".join(f"{t} SKIP (https://example.com/{n})\n" for n, t in enumerate(waived))
    )
    (root / "stopwatch.py").write_text(STOPWATCH)
    (root / "pytest_none.py").touch()


def measure(root, plugin, options):
    command = [*PYTEST, "--collect-only", "-q", "-p", "stopwatch", "-p", plugin, *options]
    start = time.perf_counter()
    subprocess.run(
        command, cwd=root, env=BARE | {"PLUGIN": plugin}, stdout=subprocess.DEVNULL, check=True
    )
    whole = time.perf_counter() - start
    own = float((root / "spent").read_text())
    return whole, own / (whole - own)


with tempfile.TemporaryDirectory() as folder:
    write_suite(Path(folder))
    rounds = [
        {name: measure(Path(folder), *plugin) for name, plugin in PLUGINS.items()}
        for _ in range(REPEATS)
    ]
for name in PLUGINS:
    wholes, shares = zip(*(times[name] for times in rounds), strict=True)
    print(
        f"{name:14} own time adds {statistics.median(shares):5.1%}; "
        f"whole runs {min(wholes):.2f} to {max(wholes):.2f} s"
    )
