"""Projects whose coverage is recorded, in each of the ways that this Python can."""

import sys
import textwrap

import pytest

HAS_MONITORING = hasattr(sys, "monitoring")
COVERAGE_PY = ["-p", "pytest_cov", "--cov-context=test", "--cov-report="]
FLAGS = {
    "coverage.py, of the product": [*COVERAGE_PY, "--cov=src"],
    "coverage.py, of all": [*COVERAGE_PY, "--cov=."],
    "own recorder": ["--unwaive-coverage", ".coverage"],
}
RECORDERS = ["own recorder"] if HAS_MONITORING else list(FLAGS)[:2]
PROJECT = {
    "unwaive.toml": 'platforms = ["A"]\n',
    "waives.txt": "",
    "pytest.ini": "[pytest]\npythonpath = src\n",
    ".gitignore": ".coverage*\n",
}

needs_monitoring = pytest.mark.skipif(not HAS_MONITORING, reason="`make test-recorder` runs it")


def record(repo, *arguments, recorder=RECORDERS[0], platform="A"):
    """Runs the tests, and ingests what they entered."""
    (repo.root / ".coverage").unlink(missing_ok=True)
    repo.pytest(*FLAGS[recorder], *arguments).expect(0)
    return repo.run("ingest", ".coverage", "--platform", platform).expect(0)


def edit(repo, file, old, new):
    text = repo.read(file)
    assert old in text
    (repo.root / file).write_text(text.replace(old, new, 1))


def selected(repo, base="HEAD"):
    """The plan's tests by the words after `test_`, or else "all"."""
    names = repo.json("plan", "--base", base)["tests"]
    if names is None:
        return "all"
    return " ".join(sorted(name.rpartition("test_")[2] for name in names))


def selected_after(repo, file, old, new):
    """As `selected`, with the edit in place for just that long."""
    edit(repo, file, old, new)
    try:
        return selected(repo)
    finally:
        repo.git("checkout", "-q", "--", file)


def with_tests(imports, **bodies):
    """A test file. Each test takes the fixtures that stand before the colon in its body."""
    lines = [textwrap.dedent(imports)]
    for name, body in bodies.items():
        fixtures, _, code = body.rpartition(": ")
        lines.append(f"def test_{name}({fixtures}):\n    {code}")
    return "\n".join(lines) + "\n"
