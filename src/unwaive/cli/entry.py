"""The command line. Commands import what they need when they run, so that each starts quickly."""

import gc
import io
import signal
import sys
from collections.abc import Sequence

from unwaive.util.errors import UnwaiveError

_WITH_PYTEST_ARGUMENTS = ("sweep", "bisect", "repair")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A CI system cancels with SIGTERM; that should clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Commands make many small objects and few cycles, so the collector's usual pace only costs time.
    gc.set_threshold(50_000)
    status = run(sys.argv[1:])
    gc.freeze()  # Nor need it walk them all once more on the way out.
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """The one place where exceptions become exit statuses. A command returns its own, or None for 0."""
    import click

    from unwaive.cli import output
    from unwaive.cli.app import app

    arguments = list(arguments)
    cut = (
        arguments.index("--")
        if "--" in arguments and arguments[0] in _WITH_PYTEST_ARGUMENTS
        else len(arguments)
    )
    try:
        return int(
            app.main(arguments[:cut], "unwaive", standalone_mode=False, obj=arguments[cut + 1 :])
            or 0
        )
    except click.ClickException as error:
        error.show()
        if isinstance(error, click.NoSuchOption) and arguments[0] in _WITH_PYTEST_ARGUMENTS:
            output.tell("note", "if it is for pytest, put it after --")
    except SystemExit as ending:
        return int(ending.code or 0)
    except (KeyboardInterrupt, click.Abort):
        return 130
    except UnwaiveError as error:
        output.tell("error", str(error))
    except OSError as error:
        output.tell("error", f"{error}; mend that and run this again")
    return 2
