"""Which jobs and scripts of a workflow may run Python's tests.

A lost platform costs more than a false one, so only what is known to run none is ruled out.
"""

import re

from unwaive.matrix.actions_syntax import Fields, mappings

_COMMAND = re.compile(r"(?:\$\{\{.*?\}\}|[^\n;&|])+")
_LAUNCHER = re.compile(
    r"^((sudo|uvx|(uv|poetry|pdm|pipx) run|\S*python[\d.]* -\w*m)( -\S+)* |\w+=\S* )+"
)
_TESTS = re.compile(
    r"(?<![a-z])((py\.?|unit|run|nose|doc|self)?tests?(uite)?|tox|nox|nose2|stestr)(?![a-z]|.pypi)"
    r"|\b(make|just|invoke|poe|task)\b.* (check|ci|cov|coverage)(?!\S)|\bcoverage run\b",
    re.IGNORECASE,
)
# What these say of tests tells nothing: `mypy src tests`, `npm test`, `tox -e lint`.
_OTHER_WORK = re.compile(
    r"(mypy|(based)?pyright|ty|ruff|flake8|pylint|black|isort|bandit|codespell|pre-commit"
    r"|sphinx-build|mkdocs|twine|test)( .*)?|#.*"
    r"|(np[mx]|pnpm|yarn|bun|node|cargo|go|dotnet|mvn|(\./)?gradlew?)(?!.*\bpy)( .*)?"
    r"|(tox|nox)( run)? -[es] ?(,?(lint|docs?|mypy|typ(es?|ing|echeck)|style|format|pre-commit))+"
)
# These run no tests, but may prepare for them: `pip install pytest`.
_CHORE = re.compile(
    r"(pip3?|apt(-get)?|brew|cd|echo|export|set|mkdir|cp|ls|cat|grep"
    r"|(uv|uv tool|pipx|poetry|pdm|conda) (pip|sync|install|add))( .*)?"
)
_SET_UP_ACTION = re.compile(r"actions/|[\w-]+/setup-")
_OWN_COMMAND = re.compile(r"\bunwaive\s+(sweep|bot|review|ingest)\b")
_PYTEST = re.compile(r"(?<![\w-])(pytest|tox|nox)\b(?![\w-])")
_TESTING_STEP = re.compile(r"\b(tests|test suite|test$)", re.IGNORECASE)
_MAIN_JOB = re.compile(r"(unit.?)?tests?|build|ci|main", re.IGNORECASE)
_SIDE_JOB = re.compile(
    r"(?<![a-z])(wheels?|s?dist|packag(e|ing)|release|publish|docs?|lint)(?![a-z])", re.IGNORECASE
)


def may_run_tests(name: str, job: Fields) -> bool:
    """Whether the job speaks of tests, and does something that could be them."""
    steps = mappings(job.get("steps"))
    script = _script_of(job)
    if _OWN_COMMAND.search(script) and not _PYTEST.search(script):
        return False
    if _commands_in(script) and not any(map(_may_start_tests, steps)):
        return False
    names = [step.get("name", "") for step in steps if "run" in step and _may_start_tests(step)]
    if any(_TESTING_STEP.search(str(each)) for each in names):
        return True
    words = [name, job.get("name"), job.get("uses"), job.get("strategy")]
    words += [step["uses"] for step in steps if str(step.get("uses")).startswith("./")]
    words += [command for command in _commands_in(script) if not _OTHER_WORK.fullmatch(command)]
    return any(_TESTS.search(str(each)) for each in words)


def is_main_job(name: str, job: Fields) -> bool:
    """Whether a test job seems to run the suite itself, and not to try a build or the docs."""
    if _MAIN_JOB.fullmatch(name):
        return True
    is_aside = _SIDE_JOB.search(name) or "actions/download-artifact" in str(job)
    commands = filter(_may_be_tests, _commands_in(_script_of(job)))
    return not is_aside and any("pytest" in command for command in commands)


def starts_tests(script: str) -> bool:
    return any(map(_TESTS.search, filter(_may_be_tests, _commands_in(script))))


def _script_of(job: Fields) -> str:
    return "\n".join(str(step.get("run", "")) for step in mappings(job.get("steps")))


def _may_start_tests(step: Fields) -> bool:
    if "uses" in step:
        return not _SET_UP_ACTION.match(str(step["uses"]))
    return any(map(_may_be_tests, _commands_in(str(step.get("run", "")))))


def _may_be_tests(command: str) -> bool:
    return not (_OTHER_WORK.fullmatch(command) or _CHORE.fullmatch(command))


def _commands_in(script: str) -> list[str]:
    """Each without what only launches it, such as `uv run`."""
    commands = (" ".join(each.split()) for each in _COMMAND.findall(script.replace("\\\n", " ")))
    return [_LAUNCHER.sub("", command) for command in commands if command]
