"""What a change needs run, and which stages could run it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from unwaive.inventory.load import load_waivers
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Marker, Waiver
from unwaive.matrix.platforms import Platform
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import Matrix, Placement
from unwaive.project.project import Project
from unwaive.selection.sources import UnknownImpact
from unwaive.util.files import display_path
from unwaive.util.words import join_truncated


class Need(NamedTuple):
    test: str
    platform: str
    families: frozenset[str]  # any one of them will do
    reason: str


class Needs:
    def __init__(self, project: Project) -> None:
        self._project, self._matrix = project, project.matrix
        waivers = load_waivers(project, missing_ok=True)
        self._waivers = waivers.list_file
        self.matcher = waivers.list_matcher
        self.all: list[Need] = []
        self.notes: list[str] = []
        self.has_placed_tests = False
        # By test and cause: the platforms, where they are known.
        self.out_of_reach: dict[tuple[str, str], set[str]] = defaultdict(set)

    def of_waivers(self, before: ListFile) -> None:
        """A new SKIP line needs nothing: it only switches tests off."""
        old, new = (
            {(w.test, w.scope, w.marker): w for w in each.waivers}
            for each in (before, self._waivers)
        )
        if new.keys() - old.keys():
            self.notes.append("added waivers only switch tests off, and need no run")
        for waiver in (old[key] for key in old if key not in new):
            self._of_unwaived(waiver)

    def _of_unwaived(self, waiver: Waiver) -> None:
        self.has_placed_tests = True
        placements = self._matrix.waived_by(waiver.test)
        sure: dict[tuple[str, str], set[str]] = defaultdict(set)
        possible: dict[tuple[str, str], set[str]] = defaultdict(set)
        still = set()
        for placement in placements:
            for stage in placement.stages:
                platform = self._matrix.platform_of(stage)
                if not _was_in_scope(waiver, platform):
                    continue
                if other := self._skipping(placement, platform):
                    still.add(f"line {other.line}")
                else:
                    (sure if placement.is_sure else possible)[
                        placement.subject, stage.platform
                    ].add(stage.family)
        self.all += [Need(*key, frozenset(families), "unwaived") for key, families in sure.items()]
        for key in possible.keys() - sure.keys():
            reason = "unwaived; a -k or -m filter may leave it out of this stage"
            self.all += [
                Need(*key, frozenset([family]), reason) for family in sorted(possible[key])
            ]
        if still:
            self.notes.append(
                f"{waiver.name} stays off in some stages, by {join_truncated(sorted(still))}"
            )
        served = {platform for _, platform in (*sure, *possible)}
        self._note_qa(placements, served, waiver)
        if not (
            served
            or still
            or self._matrix.unread
            or any(placement.group.is_qa for placement in placements)
        ):
            self.out_of_reach[
                waiver.name, "no stage runs it there" if waiver.scope else "no stage lists it"
            ] = set()

    def _note_qa(
        self, placements: Iterable[Placement], served: set[str], waiver: Waiver | None = None
    ) -> None:
        for placement in (each for each in placements if each.group.is_qa):
            platforms = [
                self._matrix.platforms.resolve(name)
                for name in placement.qa_platforms
                if name not in served
            ]
            names = {
                p.name
                for p in platforms
                if _was_in_scope(waiver, p) and not self._skipping(placement, p)
            }
            if names or (placement.group.gap and not served):
                self.out_of_reach[
                    placement.subject, "there only QA runs it" if served else "it is QA only"
                ] |= names

    def of_list(self, path: Path, before: Matrix) -> None:
        def shape(matrix: Matrix) -> list[object]:
            blocks = (
                group.block
                for group in matrix.groups
                if group.block.path == path and not group.is_qa
            )
            return [
                (block.context, sorted(clause[:3] for clause in block.condition))
                for block in blocks
            ]

        if any(unread.path == path for unread in (*before.unread, *self._matrix.unread)):
            raise UnknownImpact("it cannot be read, so what changed is not known")
        self.has_placed_tests = True
        if shape(before) != shape(self._matrix):
            raise UnknownImpact("its blocks or conditions changed")
        old, new = (
            [g for g in matrix.groups if g.block.path == path] for matrix in (before, self._matrix)
        )
        had = [{entry._replace(line=0, column=0) for entry in group.block.entries} for group in old]
        known = dict(zip(new, had, strict=False))
        for placement in self._matrix.everything():
            if placement.group in new and placement.entry._replace(
                line=0, column=0
            ) not in known.get(placement.group, ()):
                self._everywhere([placement], f"added to {display_path(path)}")

    def of_source(self, name: str, reason: str) -> None:
        self.has_placed_tests = True
        if placements := self._matrix.placements(name):
            self._everywhere(placements, reason)
        else:
            self.notes.append(f"{name} is affected, but is in no test list")

    def _everywhere(self, placements: list[Placement], reason: str) -> None:
        served: dict[str, set[str]] = defaultdict(set)
        for placement in placements:
            stages: dict[str, Stage] = {stage.family: stage for stage in placement.stages}
            for family, stage in stages.items():
                served[placement.subject].add(stage.platform)
                if other := self._skipping(placement, self._matrix.platform_of(stage)):
                    self.notes.append(
                        f"{placement.subject} is affected, but waived by line {other.line}"
                    )
                else:
                    self.all.append(
                        Need(placement.subject, stage.platform, frozenset([family]), reason)
                    )
        for placement in placements:
            self._note_qa([placement], served[placement.subject])

    def _skipping(self, placement: Placement, platform: Platform) -> Waiver | None:
        waiver = self._matrix.waiver_of(placement, self.matcher, platform.in_scope)
        return waiver if waiver and waiver.marker is Marker.SKIP else None


def _was_in_scope(waiver: Waiver | None, platform: Platform) -> bool:
    return not waiver or not waiver.scope or platform.in_scope(waiver.scope) is not False
