"""The repair bot: reproduce, let the team's fixer try, prove it, and leave a branch."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from unwaive.commands.bisect.command import BisectRequest
from unwaive.commands.repair import dossier, related
from unwaive.commands.repair.fixer import FixerAccount, run_fixer
from unwaive.commands.repair.result import RepairResult
from unwaive.commands.sweep.command import require_persistent_store, sweep
from unwaive.commands.sweep.request import SweepRequest
from unwaive.commands.sweep.result import SweepResult
from unwaive.execution import launchers
from unwaive.execution.progress import Progress
from unwaive.execution.scratch import Scratch, scratch
from unwaive.inventory import candidates
from unwaive.inventory.ages import origins
from unwaive.inventory.load import load_waivers
from unwaive.lists import edit
from unwaive.loosening.detector import LooseningDetector
from unwaive.project.project import Project
from unwaive.proof.state import State
from unwaive.util.errors import BrokenEnvironment, UnwaiveError

_RESULT_HOOK = re.compile(
    r"^\+.*\b(pytest_(?:runtest_(?:makereport|call|protocol)|pyfunc_call|collection_modifyitems))\b",
    re.MULTILINE,
)


def repair(
    project: Project,
    bug: str,
    question: BisectRequest,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> RepairResult:
    """Works on HEAD. `question` says where to run, and what to bisect."""
    require_persistent_store(project)
    start = project.repository.commit_of("HEAD")
    with scratch(project, start) as copy:
        return _RepairRun(copy, bug, start, question, on_progress).run()


class _Rejected(Exception):
    """Why an attempt does not prove out."""


@dataclass
class _RepairRun:
    copy: Scratch
    bug: str
    start: str
    question: BisectRequest
    on_progress: Callable[[Progress], None]
    rejections: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        project = self.copy.project
        # The fixer may change any file but the list, so only its lines can be held to a proof.
        self._waivers = load_waivers(project, marks_in=())
        self._chosen = candidates.choose_waivers(project, self._waivers, (), self.bug)
        self._link = next(
            link for link in self._chosen[0].bugs if project.bugs.leads_to(link, self.bug)
        )
        self._limits = launchers.limits_for(
            project, self.question.timeout, self.question.budget or project.settings.repair.budget
        )
        self._platforms = [
            each.name for each in launchers.available_platforms(project, self.question.platform)
        ]

    def run(self) -> RepairResult:
        settings = self.copy.project.settings.repair
        try:
            first = self._sweep()
            if not dossier.failures(first):
                self._refuse_loosening()
                return self._finish(first, None, "")
        except _Rejected as why:
            return RepairResult(self._link, [str(why)])
        if not settings.command:
            return RepairResult(
                self._link,
                [f"{self._still_fails(first)}; set `command` under [repair] to what should fix it"],
            )
        facts = dossier.gather(
            self.copy.source,
            self._link,
            first,
            replace(self.question, budget=self._limits.remaining() / 2),
            self.on_progress,
        )
        for number in range(1, settings.attempts + 1):
            self.on_progress(Progress(f"attempt {number} of {settings.attempts}"))
            try:
                return self._attempt(facts | {"earlier_attempts": self.rejections})
            except (_Rejected, BrokenEnvironment) as why:
                self.rejections.append(f"attempt {number}: {why}")
            if self._limits.remaining() <= 0:
                self.rejections.append("the budget ran out")
                break
        return RepairResult(self._link, self.rejections)

    def _attempt(self, facts: dict[str, object]) -> RepairResult:
        copy, project = self.copy, self.copy.project
        copy.go_to(self.start)
        account = run_fixer(copy, facts, self._limits)
        if account.failure:
            raise _Rejected(f"the fixer {account.failure}")
        copy.git.run("reset", "--quiet", self.start)  # It may have committed.
        copy.git.run("add", "--all")
        changed = copy.git.changed_since(self.start)
        if not changed:
            raise _Rejected("the fixer changed nothing")
        if any(path == project.list_path or path.name == "unwaive.toml" for path in changed):
            raise _Rejected(
                "the fixer changed the list or the settings, which are not its to change"
            )
        if hook := _RESULT_HOOK.search(copy.git.ask("diff", self.start) or ""):
            raise _Rejected(
                f"the fixer added the hook {hook[1]}, which can change what a test reports"
            )
        copy.commit(f"{account.title_for(project, self._link, self._chosen)}\n\n{account.fix}")
        self._refuse_loosening()
        proof = self._sweep()
        if dossier.failures(proof):
            raise _Rejected(self._still_fails(proof))
        self._require_edits(proof)
        checked = related.check(
            copy, self.start, self._platforms, self._limits, self.question.pytest_arguments
        )
        if checked.problem:
            raise _Rejected(checked.problem)
        return self._finish(proof, account.completed(facts, copy, self.start), checked.summary)

    def _sweep(self) -> SweepResult:
        project, question = self.copy.project, self.question
        if project.settings.build.command:
            with closing(
                launchers.launcher_for(project, self._platforms[0], self._limits)
            ) as launcher:
                if why := self.copy.build(launcher, self._platforms[0]):
                    raise _Rejected(why)
        budget = max(self._limits.remaining(), 0.001)
        request = SweepRequest(
            (), question.platform, question.timeout, budget, question.pytest_arguments, bug=self.bug
        )
        return sweep(project, self._waivers, request, self.on_progress)

    def _refuse_loosening(self) -> None:
        project = self.copy.project
        watch, ages = LooseningDetector(project), origins(project, self._chosen)
        for waiver, origin in ages.items():
            for found in watch.since(
                [self.start, *([origin.commit.id] if origin.commit else [])], waiver.test
            ):
                raise _Rejected(
                    f"unwaived while loosened: {str(found).replace(f'{project.root}/', '')}"
                )

    def _still_fails(self, result: SweepResult) -> str:
        test, _, proof_state = dossier.failures(result)[0]
        return f"{test} still fails: {proof_state.last.summary if proof_state.last else ''}"

    def _require_edits(self, proof: SweepResult) -> None:
        here = (
            cases
            for f in proof.judgements
            for name, cases in f.proof_states.items()
            if name in self._platforms
        )
        is_open = any(
            proof_state.state is State.UNPROVEN for cases in here for proof_state in cases.values()
        )
        if is_open or not proof.edits:
            unproven = next(
                (f for f in proof.judgements if f.replacement != []), proof.judgements[0]
            )
            raise _Rejected(f"not proven: {'; '.join(unproven.evidence)}")

    def _finish(
        self, proof: SweepResult, account: FixerAccount | None, related_tests: str
    ) -> RepairResult:
        self._require_edits(proof)
        project = self.copy.project
        list_file = self._waivers.list_file
        project.list_file.save(edit.rewrite(list_file, proof.edits), list_file)
        tidy = project.titles.make(proof.headline().capitalize(), "test", self._link)
        title = account.title_for(project, self._link, self._chosen) if account else tidy
        account = account or FixerAccount(
            root_cause="Not known: the test passes again without a change.", fix="None is needed."
        )
        result = RepairResult(
            self._link,
            self.rejections,
            _branch_for(self.copy.source, self._link),
            title,
            account,
            proof,
            related_tests,
        )
        sections = f"Root cause: {account.root_cause}\n\nFix: {account.fix}\n\n{proof.account()}\n{related_tests}"
        self.copy.commit(f"{tidy}\n\n{sections}", project.list_path)
        self.copy.hand_over(result.branch or "")
        return result


def _branch_for(project: Project, link: str) -> str:
    """An earlier repair may have been built on, so its branch is never replaced."""
    stem = "-".join(["unwaive/repair", *project.bugs.words_of(link)])
    names: Sequence[str] = [stem, *(f"{stem}-{number}" for number in range(2, 1000))]
    for name in names:
        if not project.repository.find_commit(f"refs/heads/{name}"):
            return name
    raise UnwaiveError(f"there are too many branches named {stem}; delete some")
