"""What the list and the store know of a failure."""

from collections.abc import Collection, Mapping

from unwaive.commands.triage.result import Failure, FailureLabel
from unwaive.evidence.history import ResultHistory
from unwaive.inventory.load import load_waivers
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.proof import rule
from unwaive.results.outcome import Outcome, Status
from unwaive.results.signature import signature_of
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count, join_truncated

_USUAL_TARGETS = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "HEAD")


class Labeller:
    def __init__(
        self,
        project: Project,
        evidence: ResultHistory,
        base: str | None,
        own_runs: Collection[str],
        passed: Mapping[str, set[str]],
    ) -> None:
        self._project, self._history, self._own_runs, self._passed = (
            project,
            evidence,
            own_runs,
            passed,
        )
        self._matchers = {"": load_waivers(project, missing_ok=True).list_matcher}
        self._target, self._on_target = "", set[str]()
        if repository := evidence.repository:
            self._target = base or next(filter(repository.find_commit, _USUAL_TARGETS), "")
        elif base:
            raise UnwaiveError(f"--base {base} needs a git repository; leave it out")
        if repository and self._target:
            tip = repository.commit_of(self._target)
            self._on_target = set((repository.ask("rev-list", tip) or "").split())
            if project.list_path.is_relative_to(repository.root):
                self._matchers[f" of {self._target}"] = load_waivers(
                    project.at_commit(tip), missing_ok=True
                ).list_matcher

    def label(self, failures: list[Failure]) -> None:
        self._history.load(failure.test for failure in failures if failure.is_mapped)
        for failure in failures:
            failure.label, failure.evidence = self._judge(failure)

    def _judge(self, failure: Failure) -> tuple[FailureLabel, str]:
        if failure.status is Status.INFRASTRUCTURE:
            matches = (
                found
                for p in self._project.settings.results.signatures
                if (found := p.search(failure.detail))
            )
            return FailureLabel.INFRASTRUCTURE, next(
                (f"it says {text!r}" for text in matches), "the attempt was superseded"
            )
        if not failure.is_mapped:
            return FailureLabel.NEW, "it fits no known test, so it has no record"
        for place, matcher in self._matchers.items():
            for line in (line for line in matcher.covering(failure.test) if line.applies):
                where = f"on {line.scope}" if line.scope else "everywhere"
                return (
                    FailureLabel.WAIVED_ELSEWHERE,
                    f"line {line.line}{place} waives it {where}: {line.reason or 'no reason'}",
                )
        elsewhere = self._passed.get(failure.test, set())
        if failure.platform in elsewhere:
            return FailureLabel.FLAKY, "it passed on retry in this run"
        record = [
            outcome
            for outcome in self._history.history(failure.test, failure.platform)
            if (outcome.counts_against or outcome.status is Status.PASSED)
            and outcome.run.key.partition("-")[0] not in self._own_runs
        ]
        return self._by_record(
            failure, record, f"; it passed on {join_truncated(sorted(elsewhere))}" * bool(elsewhere)
        )

    def _by_record(
        self, failure: Failure, record: list[Outcome], aside: str
    ) -> tuple[FailureLabel, str]:
        trusted = [
            o for o in record if o.run.revision.commit in self._on_target or not self._target
        ]
        passes = [outcome.status is Status.PASSED for outcome in trusted]
        settled = passes[: len(passes) - passes[::-1].index(True)] if True in passes else []
        where = "" if failure.platform == UNNAMED else f" on {failure.platform}"
        is_ongoing = len(passes) - len(settled) >= rule.OUTAGE
        was_flaky = rule.required_passes(settled, self._project.settings.proof).flakes or any(
            o.status is Status.RETRIED for o in trusted
        )
        if was_flaky and not is_ongoing:
            return (
                FailureLabel.FLAKY,
                f"it failed {passes.count(False)} of its last {count(len(passes), 'run')}{where}",
            )
        if not trusted:
            return FailureLabel.NEW, f"no earlier result{where} is on record{aside}"
        last = trusted[-1]
        at = f"{where} at {last.run.revision}" + f" of {self._target}" * bool(self._target)
        if passes[-1]:
            return FailureLabel.NEW, f"it passed{at}{aside}"
        is_same = signature_of(last.detail, last.test) == signature_of(failure.detail, failure.test)
        return (
            FailureLabel.FAILING_ON_TARGET,
            f"it also failed{at}{'' if is_same else ', though in another way'}",
        )
