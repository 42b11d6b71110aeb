"""Eight processes write to one store at once, and one is killed."""

import subprocess
import sys
from contextlib import closing

from unwaive.store.database import Database
from unwaive.store.store import Store

BATCHES, SIZE = 15, 20
WRITER = f"""
import sys, pathlib
from unwaive.store.database import Database
from unwaive.results.outcome import Outcome, Revision, Run, Status
from unwaive.store.store import Store

store, name = Store(Database(sys.argv[1], pathlib.Path.cwd())), sys.argv[2]
for batch in range(10**6 if name == "0" else {BATCHES}):
    run = Run(f"{{name}}-{{batch}}", "A", Revision("c", ""), "env")
    results = [Outcome(f"t{{n}}", Status.PASSED, run, batch) for n in range({SIZE})]
    store.record(results)
    store.record(results)
    print(batch, flush=True)
"""


def check_concurrent_writers(location, folder):
    commands = ([sys.executable, "-c", WRITER, location, str(number)] for number in range(8))
    victim, *others = [
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) for command in commands
    ]
    confirmed = [victim.stdout.readline() for _ in range(3)]
    victim.kill()
    confirmed += victim.communicate()[0].splitlines()
    for writer in others:
        assert len(writer.communicate()[0].split()) == BATCHES
        assert writer.returncode == 0
    with closing(Store(Database(location, folder))) as store:
        records = store.records([f"t{n}" for n in range(SIZE)], 10**6)
    [keys] = {
        tuple(sorted(outcome.run.key for outcome in record.recent)) for record in records.values()
    }
    expected = {
        f"{name}-{batch}"
        for name in range(8)
        for batch in range(BATCHES if name else len(confirmed))
    }
    assert len(records) == SIZE
    assert len(keys) == len(set(keys))
    assert expected <= set(keys) <= expected | {f"0-{len(confirmed)}"}
