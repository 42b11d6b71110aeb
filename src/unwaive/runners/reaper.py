"""Kills what a test run left behind.

Run as a program, it does so when its standard input closes: that is, when the sweep ends, even by `kill -9`.
"""

import os
import sys
import time
from contextlib import suppress

# Children inherit this variable, so it finds them after they have left their parent and their process group.
TAG = "UNWAIVE_SWEEP"
_SECONDS_TO_CLEAN_UP = 1.0


def reap(tag: str, since: float, leader: int | None = None) -> None:
    import psutil

    doomed: set[psutil.Process] = set()
    for process in psutil.process_iter():
        # Creation times are derived from the boot time, which is known only to the second.
        with suppress(psutil.Error, OSError):
            if process.create_time() >= since - 2 and (
                _in_session(process.pid, leader) or process.environ().get(TAG) == tag
            ):
                doomed |= {process, *process.children(recursive=True)}
    for process in doomed:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + _SECONDS_TO_CLEAN_UP
    while doomed:
        for process in list(doomed):
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    if time.monotonic() < deadline:
                        continue
                    for member in (*process.children(recursive=True), process):
                        with suppress(psutil.Error):
                            member.kill()
            doomed.remove(process)
        time.sleep(0.005)


def _in_session(pid: int, leader: int | None) -> bool:
    return pid == leader or (sys.platform != "win32" and os.getsid(pid) == leader)


if __name__ == "__main__":
    sys.stdin.read()
    reap(sys.argv[1], float(sys.argv[2]))
