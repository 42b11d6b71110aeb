"""Plays the project through unwaive's own agenda, scheduler, judge, store and list edits.

The repository and the SQLite store are real. Only the clock and pytest are simulated.
"""

import os
import random
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from unwaive.commands.sweep.agenda import Agenda, by_test
from unwaive.commands.sweep.choice import SweepChoice
from unwaive.commands.sweep.request import SweepRequest
from unwaive.evidence.history import ResultHistory, open_history
from unwaive.inventory.load import load_waivers
from unwaive.lists import edit
from unwaive.lists.probation import is_on_probation, time_limit_of
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project.project import Project
from unwaive.proof.remarks import remark
from unwaive.proof.schedule import Scheduler
from unwaive.results.outcome import Outcome, Run, RunMode, Status
from unwaive.results.revision import hash_of_source

from busy.world import BUDGET, CI_RUNS_A_DAY, DAYS, PLATFORMS, Ledger, Result

HOUR = 3600
DAY = 24 * HOUR
START = 1_700_000_000
SECONDS_TO_START = 30
STATUSES = {
    Result.PASS: Status.PASSED,
    Result.FAILURE: Status.FAILED,
    Result.HANG: Status.TIMED_OUT,
    Result.KNOWN_NODE_FAULT: Status.INFRASTRUCTURE,
}


class Game:
    """Each day: a commit with the fixes and new waivers, CI, another commit, and the sweep."""

    def __init__(self, tests, seed, root: Path):
        self.ledger = Ledger()
        self.rng = random.Random(seed)
        self.tests = {test.id: test for test in tests}
        self.day = 0
        self.clock = START
        self.source = ""
        self._root = root

    def play(self):
        self._start_project()
        with mock.patch("time.time", lambda: self.clock):
            for self.day in range(DAYS):
                self.clock = START + self.day * DAY
                self._morning()
                self._run_ci()
                self.clock += 12 * HOUR
                self._commit("More work")
                self._sweep()
        return self.ledger

    def _start_project(self):
        subprocess.run(["git", "init", "-q"], cwd=self._root, check=True)
        source = "import product\n" + "".join(
            f"def test_{test.number}(): assert product.check({test.number})\n"
            for test in self.tests.values()
        )
        self.source = hash_of_source(source.encode())
        settings = "sweep.probation = true\n"
        for platform in PLATFORMS:
            listed = [test.id for test in self.tests.values() if platform in test.platforms]
            (self._root / f"{platform}.txt").write_text("\n".join(listed))
            settings += f'[[stage]]\nname = "{platform}"\nplatform = "{platform}"\n'
            settings += f'list = "{platform}.txt"\n'
        (self._root / "unwaive.toml").write_text(settings)
        (self._root / "test_models.py").write_text(source)
        (self._root / "waives.txt").touch()
        self._commit("Start")

    def _commit(self, message, *, changes_code=True):
        if changes_code:
            (self._root / "product.py").write_text(f"VERSION = {self.clock}, {uuid.uuid4().int}")
        date = f"{int(self.clock)} +0000"
        env = os.environ | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        who = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for command in (["add", "-A"], ["commit", "-q", "--allow-empty", "-m", message]):
            subprocess.run(["git", *who, *command], cwd=self._root, env=env, check=True)

    def _morning(self):
        arriving = [test for test in self.tests.values() if test.waived == self.day]
        with open_history(Project.find(self._root)) as evidence:
            past = [outcome for test in arriving for outcome in self._past(test, evidence)]
            evidence.store.record(past)
        with (self._root / "waives.txt").open("a") as file:
            file.writelines(f"{test.id} SKIP ({test.bug})\n" for test in arriving)
        fixed = [test for test in self.tests.values() if self.day in (test.improved, test.mended)]
        claims = [f"Fixes {test.bug}" for test in fixed if test.is_announced]
        self._commit("\n\n".join(["Work", *claims]))

    def _past(self, test, evidence):
        for platform in test.platforms:
            for age, passed in enumerate(reversed(test.record), 1):
                key = f"{self.day}-{platform}-{age}"
                run = Run(key, platform, evidence.revision, "", RunMode.SUITE)
                status = Status.PASSED if passed else Status.FAILED
                time = self.clock - age * HOUR
                yield Outcome(test.id, status, run, time, test.seconds, self.source)

    def _run_ci(self):
        project = Project.find(self._root)
        deciding = load_waivers(project).list_matcher.deciding
        outcomes = []
        with open_history(project) as evidence:
            for platform in PLATFORMS:
                listed = [test for test in self.tests.values() if platform in test.platforms]
                lines = {test.id: deciding(test.id, platform.__eq__) for test in listed}
                serving = [test for test, line in lines.items() if line and is_on_probation(line)]
                for number in range(1, CI_RUNS_A_DAY + 1):
                    run = Run(uuid.uuid4().hex, platform, evidence.revision, "", RunMode.SUITE)
                    time = self.clock + number * HOUR
                    outcomes += [self._in_ci(test, lines[test], run, time) for test in serving]
            evidence.store.record(outcomes)

    def _in_ci(self, test, line, run, time):
        result, seconds = self.tests[test].run(self.day, self.rng, in_company=True)
        seconds = min(seconds, time_limit_of(line))
        self.ledger.ci_seconds += seconds
        status = Status.XFAILED if result is Result.FAILURE else STATUSES[result]
        return Outcome(test, status, run, time, seconds, self.source)

    def _sweep(self):
        project = Project.find(self._root)
        waivers = load_waivers(project)
        choice = SweepChoice(project, waivers, SweepRequest(probation=True))
        evening = self.clock
        with open_history(project) as evidence:
            evidence.load(waiver.test for waiver in waivers.all)
            for platform in map(project.platforms.resolve, PLATFORMS):
                self.clock = evening
                self._sweep_on(Agenda(choice, choice.judge_for(platform, evidence, {}), platform))
            self.clock = evening + BUDGET + HOUR
            judge = choice.judge_for(Platform(UNNAMED), evidence, {})
            judgements = list(map(judge.judge, waivers.all))
        edits = {each.waiver: each.replacement for each in judgements if each.edit}
        project.lists.save(edit.rewrite_all(waivers.lists, edits))
        self._commit("Sweep", changes_code=False)
        deciding = load_waivers(Project.find(self._root)).list_matcher.deciding
        for test in (self.tests[waiver.test] for waiver in edits):
            for platform in test.platforms:
                if not deciding(test.id, platform.__eq__):
                    self.ledger.freed.setdefault((test.number, platform), self.day)

    def _sweep_on(self, agenda):
        waivers_of = by_test(agenda.removable(), lambda waiver: [waiver.test])
        agenda.judge.evidence.record_cases(
            agenda.platform.name, {test: [test] for test in waivers_of}
        )
        deadline = self.clock + BUDGET
        night = Night(self, agenda.judge.evidence, agenda.platform.name, waivers_of, deadline)
        proofs = {test: night.proof_state(test) for test in waivers_of}
        candidates = [agenda.candidate(test, waivers_of[test], proofs[test]) for test in proofs]
        Scheduler(night, SECONDS_TO_START).prove(list(filter(None, candidates)))


@dataclass
class Night:
    """The scheduler's `Machines`, for one platform."""

    game: Game
    evidence: ResultHistory
    platform: str
    waivers_of: dict
    deadline: float

    def now(self):
        return self.game.clock

    def remaining(self):
        return self.deadline - self.now()

    def proof_state(self, test):
        [waiver] = self.waivers_of[test]
        return self.evidence.proof_state(test, self.platform, waiver, self._wheel)

    def run(self, batches, size):
        outcomes = []
        for batch in batches:
            outcomes += self._run_pytest([candidate.test for candidate in batch])
        return outcomes

    def remark(self, texts):
        run = self._new_run()
        self.evidence.record([remark(test, run, self.now(), text) for test, text in texts.items()])

    def confirm(self):
        """Nothing is run: every proof here has passes from CI, which confirm it."""

    @property
    def _wheel(self):
        return f"wheel-{self.game.day}"

    def _new_run(self):
        return Run(uuid.uuid4().hex, self.platform, self.evidence.revision, self._wheel)

    def _run_pytest(self, tests):
        game = self.game
        run = self._new_run()
        game.clock += SECONDS_TO_START
        outcomes = []
        for test in map(game.tests.get, tests):
            if self.remaining() <= 0:
                break
            result, seconds = test.run(game.day, game.rng, in_company=False)
            status = STATUSES[result]
            if seconds > self.remaining():
                result, status, seconds = None, Status.STOPPED, self.remaining()
            game.clock += seconds
            game.ledger.spend(test, self.platform, game.day, result, seconds)
            outcomes.append(Outcome(test.id, status, run, self.now(), seconds, game.source))
        self.evidence.record(outcomes)
        return outcomes
