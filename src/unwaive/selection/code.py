"""A project's Python at some commit, for following changes through it."""

from pathlib import Path

from unwaive.impact import reach
from unwaive.impact.codebase import Codebase
from unwaive.impact.coverage import Coverage
from unwaive.impact.suite import Suite
from unwaive.project.project import Project
from unwaive.results.coverage import CoverageRecord

# What these are given runs without being entered, or is read as text.
_COMPILERS = (
    *("torch.compile", "torch.jit", "torch.export", "tensorflow.function"),
    *("inspect.getsource", "inspect.getsourcelines"),
)
# With these, code runs where coverage.py does not know the test, or does not look at all.
_PROCESSES = (
    *("subprocess", "multiprocessing", "pty", "pexpect", "sh", "plumbum", "execnet", "xprocess"),
    *("os.system", "os.popen", "os.fork", "os.posix_spawn", "os.execv", "os.execvp", "os.spawnv"),
    *("concurrent.futures.ProcessPoolExecutor", "psutil.Popen"),
    *("asyncio.create_subprocess_exec", "asyncio.create_subprocess_shell"),
    *("anyio.run_process", "anyio.open_process", "trio.run_process"),
    *("mpi4py", "ray", "joblib", "dask", "distributed", "torch.multiprocessing"),
    *("sys.executable", "sys.settrace"),
)
_FIXTURES_THAT_START_PROCESSES = ("pytester", "testdir", "script_runner", "xprocess")


def python_files(project: Project) -> list[Path]:
    """All that the repository has, or could have."""
    repository = project.repository
    if project.commit:
        names = repository.names("ls-tree", "-r", "--name-only", project.commit)
    else:
        names = repository.files("*.py", ":!*/site-packages/*")
    paths = [repository.root / name for name in names if name.endswith(".py")]
    return paths if project.commit else [path for path in paths if path.is_file()]


def codebase_of(project: Project) -> Codebase:
    return Codebase(project.tree, python_files(project), project.tests.is_test_source)


def suite_of(project: Project, code: Codebase, coverage: Coverage) -> Suite:
    ini = project.tests.pytest_settings.nearest(project.test_root)
    return Suite(code, coverage, project.tests.file_of, ini.words("usefixtures"))


def suite_for(project: Project, record: CoverageRecord) -> Suite:
    return suite_of(project, codebase_of(project), Coverage([record], project.repository.root))


def users_of_compilers(suite: Suite) -> list[str]:
    """The tests for which no record can be complete."""
    return reach.users_of(suite, _COMPILERS)


def users_of_processes(suite: Suite) -> list[str]:
    """The tests for which a record of coverage.py's may be incomplete."""
    return reach.users_of(suite, _PROCESSES, _FIXTURES_THAT_START_PROCESSES)
