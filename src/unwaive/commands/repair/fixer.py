"""Runs the team's fixer, and reads its account of what it did."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from unwaive import ids
from unwaive.commands.repair.dossier import Dossier
from unwaive.commands.repair.rejection import Rejected
from unwaive.commands.review import wording
from unwaive.execution import launchers
from unwaive.execution.scratch import Scratch
from unwaive.execution.suites import from_root
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.pytest_driver.suite import Limits
from unwaive.util.words import join_truncated

_MAX_SUMMARY_CHARACTERS = 72
_MAX_FILES_SHOWN = 10


@dataclass(frozen=True)
class FixerAccount:
    """What the fixer says of its change. It may leave any part empty."""

    summary: str = ""
    root_cause: str = ""
    fix: str = ""

    def title_for(self, project: Project, bug: str, waivers: Sequence[Waiver]) -> str:
        """The title of the fix. A summary that is too long is replaced, never cut short."""
        summary = " ".join(self.summary.split())
        if not summary or len(summary) > _MAX_SUMMARY_CHARACTERS or wording.is_cut_off(summary):
            summary = _default_summary(waivers)
        return project.titles.make(summary, "fix", bug)

    def fill_gaps(self, dossier: Dossier, copy: Scratch, start: str) -> "FixerAccount":
        """The account with what is known standing in where the fixer said nothing."""
        root_cause = self.root_cause or f"The fixer gave none. The failure was: {dossier.failure}"
        if dossier.culprit:
            root_cause += f"\n\nBy bisection, {dossier.bisection}."
        changed = [path.relative_to(copy.top).as_posix() for path in copy.git.changed_since(start)]
        fix = self.fix or f"Changes {join_truncated(changed, _MAX_FILES_SHOWN)}."
        return replace(self, root_cause=root_cause, fix=fix)


def _default_summary(waivers: Sequence[Waiver]) -> str:
    parts = ids.split(waivers[0].test)
    name = parts.names[-1] if parts.names else parts.path
    return f"Fix {name} and others" if len(waivers) > 1 else f"Fix {name}"


def run_fixer(copy: Scratch, facts: Mapping[str, object], limits: Limits) -> FixerAccount:
    """Runs the fixer in the scratch checkout. Raises `Rejected` if it fails."""
    project = copy.project
    # Both lie beside the checkout, so that they are no part of the change.
    dossier_file = copy.top.parent / "dossier.json"
    account_file = copy.top.parent / "account.json"
    dossier_file.write_text(json.dumps(facts, indent=2), encoding="utf-8")
    account_file.unlink(missing_ok=True)

    words = from_root(copy.source, project.settings.repair.command or ())
    command = [word.replace("{dossier}", str(dossier_file)) for word in words]
    env = {"UNWAIVE_DOSSIER": str(dossier_file), "UNWAIVE_ACCOUNT": str(account_file)}
    with closing(launchers.local_launcher(project, limits)) as launcher:
        has_succeeded, output = launcher.execute(command, project.root, env, math.inf)
    if not has_succeeded:
        raise Rejected(f"the fixer {output}")
    return _read_account(account_file)


def _read_account(path: Path) -> FixerAccount:
    """An account is optional, so one that cannot be read counts as empty."""
    try:
        stated = json.loads(path.read_bytes())
        return FixerAccount(
            summary=_clean_text(stated.get("summary")),
            root_cause=_clean_text(stated.get("root_cause")),
            fix=_clean_text(stated.get("fix")),
        )
    except (OSError, ValueError, AttributeError, RecursionError):
        return FixerAccount()


def _clean_text(value: object) -> str:
    """Any JSON value as text that a commit message can hold."""
    return str(value or "").replace("\0", "").strip()
