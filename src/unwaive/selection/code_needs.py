"""What changed Python needs run, platform by platform."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from unwaive import ids
from unwaive.matrix.stages import Stage, When
from unwaive.matrix.testlists import EVERYTHING
from unwaive.project.project import Project
from unwaive.selection.covered import Covered, CoveredImpact
from unwaive.selection.needs import Needs
from unwaive.selection.sources import Affected, SourceImpact, UnknownImpact
from unwaive.util.files import display_path
from unwaive.util.words import count


@dataclass
class CodeNeeds:
    """Adds to `needs`. A test that is only uncertain runs just in the `eligible` families."""

    project: Project
    base: str
    needs: Needs
    eligible: Collection[str]
    recorded_at: dict[str, str] = field(default_factory=dict)  # the commit, by platform
    unknown: list[str] = field(default_factory=list)  # why all platforms must run all
    doubts: dict[str, str] = field(default_factory=dict)  # by each platform that must run all
    _left_for_later: set[str] = field(default_factory=set)
    _by_helper: dict[Path, list[Affected] | UnknownImpact] = field(default_factory=dict)

    def add(self, paths: list[Path], lists: Collection[Path]) -> None:
        impact = CoveredImpact(self.project, self.base, lists)
        by_platform = defaultdict(list)
        for shards in self.project.matrix.families.values():
            by_platform[shards[0].platform].append(shards[0])
        if not impact.has_records:
            self._add_by_source(paths, impact)
            return
        for platform, stages in by_platform.items():
            try:
                covered = impact.on(platform, paths)
            except UnknownImpact as doubt:
                self._add_without_record(stages, paths, doubt)
            else:
                self.recorded_at[platform] = covered.commit
                self._add_covered(stages, covered)
        self.needs.notes += impact.notes
        if later := self._left_for_later - {need.test for need in self.needs.all}:
            self.needs.notes.append(f"no pre-merge stage runs {count(len(later), 'affected test')}")

    def _add_by_source(self, paths: list[Path], impact: CoveredImpact) -> None:
        self.needs.notes += impact.notes
        for path in paths:
            affected = self._affected_by_helper(path)
            if isinstance(affected, UnknownImpact):
                self.unknown.append(f"{display_path(path)}: {affected}, and {impact.why_none}")
                continue
            for name, reason in affected:
                self.needs.add_affected(name, reason)

    def _add_covered(self, stages: list[Stage], covered: Covered) -> None:
        eligible = [stage for stage in stages if stage.family in self.eligible]
        usual = {stage.family for stage in eligible}
        before_merge = usual | {stage.family for stage in stages if stage.when is When.PRE_MERGE}
        for name, reason in covered.reached:
            if not self.needs.add_in(before_merge, name, reason):
                self.needs.reasons.setdefault(name, reason)
                self._left_for_later.add(name)
        for name, reason in covered.uncertain:
            self.needs.add_in(usual, name, reason)
        for stage in eligible:
            for placement in self.project.matrix.entries_of(stage):
                if not self._is_recorded(placement.entry.test, covered):
                    self.needs.add_in([stage.family], placement.entry.test, "it has no record")

    def _is_recorded(self, entry: str, covered: Covered) -> bool:
        """Whether the record says anything of it. What it lacks within is `uncertain`."""
        tests = self.project.tests
        if entry == EVERYTHING or tests.rules.canonical(entry) in covered.recorded:
            return True
        if regexp := ids.regexp_of(entry):
            return regexp.function in covered.recorded
        # A command line is on record under its own name, or else test by test.
        query = tests.query_for(entry)
        return bool(query.arguments) and covered.files.issuperset(query.paths)

    def _add_without_record(
        self, stages: list[Stage], paths: list[Path], doubt: UnknownImpact
    ) -> None:
        """The imports of a test's helper show whom it affects. Those of the product do not."""
        families = {stage.family for stage in stages}
        for path in paths:
            affected = self._affected_by_helper(path)
            if isinstance(affected, UnknownImpact):
                is_helper = self.project.tests.is_test_source(path)
                why = str(affected if is_helper else doubt)
                place = f"{display_path(path)}: "
                self.doubts.setdefault(stages[0].platform, place + why.removeprefix(place))
                continue
            for name, reason in affected:
                self.needs.add_in(families, name, reason)

    def _affected_by_helper(self, path: Path) -> list[Affected] | UnknownImpact:
        """It is worked out once, for all platforms."""
        if path not in self._by_helper:
            sources = SourceImpact(self.project, self.project.at_commit(self.base))
            try:
                self._by_helper[path] = list(sources.affected_by(path))
            except UnknownImpact as unknown:
                self._by_helper[path] = unknown
        return self._by_helper[path]
