"""The start and the end of the program.

Here and in the commands, modules are imported when they are needed, so that each starts quickly.
"""

import gc
import io
import signal
import sys
from collections.abc import Sequence

from unwaive.util.errors import UnwaiveError

_WITH_PYTEST_ARGUMENTS = ("sweep", "bisect", "repair", "review")
_ERROR_STATUS = 2
_INTERRUPTED_STATUS = 130
# Commands make many small objects and few cycles, so the collector's usual pace only costs time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_AFTER_A_CRASH = (
    "unwaive crashed; if a package is missing, install unwaive without --no-deps, "
    "and otherwise please report the lines above"
)


def main() -> None:
    """Prepares the process, runs the command line and exits."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A CI system cancels with SIGTERM; that should clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        status = run(sys.argv[1:])
    except Exception:  # Python would exit with 1, which means findings.
        sys.excepthook(*sys.exc_info())
        print(f"error: {_AFTER_A_CRASH}", file=sys.stderr)
        status = _ERROR_STATUS
    gc.freeze()  # The collector need not walk every object once more on the way out.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Runs one command line. This is the one place where exceptions become exit statuses.

    A command returns its own status, or None for 0.
    """
    import click

    from unwaive.cli.app import app

    own_arguments = list(arguments)
    pytest_arguments = []
    runs_pytest = bool(arguments) and arguments[0] in _WITH_PYTEST_ARGUMENTS
    if runs_pytest and "--" in arguments:
        separator = arguments.index("--")
        pytest_arguments = own_arguments[separator + 1 :]
        own_arguments = own_arguments[:separator]
    try:
        status = app.main(own_arguments, "unwaive", standalone_mode=False, obj=pytest_arguments)
        return int(status or 0)
    except click.ClickException as error:
        error.show()
        if runs_pytest and isinstance(error, click.NoSuchOption):
            _tell("note", "if it is for pytest, put it after --")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (KeyboardInterrupt, click.Abort):
        return _INTERRUPTED_STATUS
    except UnwaiveError as error:
        _tell("error", str(error))
    except OSError as error:
        _tell("error", f"{error}; mend that and run this again")
    return _ERROR_STATUS


def _tell(severity: str, message: str) -> None:
    from unwaive.cli import output

    output.tell(severity, message)
