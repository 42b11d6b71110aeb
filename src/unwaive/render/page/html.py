"""One HTML page that needs no other file and no network."""

import base64
import hashlib
import html
import json
import time
from pathlib import Path
from typing import Any

from unwaive.commands.report import Overview, WaiverRow
from unwaive.hosts.bug import Bug
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.results.outcome import Outcome, Status
from unwaive.util.files import display_path


def render(project: Project, overview: Overview) -> str:
    now = time.time()
    links = {
        project.bugs.key(link): link for row in overview.rows for link in row.judgement.waiver.bugs
    }
    data = {
        "now": now,
        "source": " and ".join(
            [display_path(project.list_path)] * project.list_path.exists()
            + ["marks in the code"] * project.list_file.counts_marks
        ),
        "commit": overview.commit[:7],
        "notes": overview.notes,
        "timeline": overview.timeline,
        "losses": [
            [loss.platform, loss.waived, loss.listed, loss.proven] for loss in overview.losses
        ],
        "bugs": {key: _bug(link, overview.bugs.get(key, Bug())) for key, link in links.items()},
        "waivers": [_row(project, row, now) for row in overview.rows],
    }
    page, style, script = (
        Path(__file__).with_name(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    parts = {
        "TITLE": html.escape(project.root.name),
        "POLICY": f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'",
        "STYLE": style,
        "SCRIPT": script,
        "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return page.format_map(parts)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _bug(link: str, bug: Bug) -> dict[str, Any]:
    return {
        "link": link,
        "state": bug.state,
        "title": bug.title,
        "duplicate_of": bug.duplicate_of,
        "problem": bug.problem,
    }


def _row(project: Project, row: WaiverRow, now: float) -> dict[str, Any]:
    judgement, waiver = row.judgement, row.judgement.waiver
    return {
        "test": waiver.test,
        "scope": waiver.scope,
        "place": f"{display_path(waiver.mark.path) if waiver.mark else project.list_path.name}:{waiver.line}",
        "reason": waiver.reason or waiver.comment,
        "bug": next(map(project.bugs.key, waiver.bugs), ""),
        "age": row.origin.days(now),
        "before": row.origin.times_before or 0,
        "verdict": "pinned" if row.is_pinned else judgement.verdict,
        "evidence": judgement.evidence,
        "canGo": judgement.replacement is not None,
        "waits": [_named(project, platform) for platform in row.waits_for],
        "hint": row.hint,
        "results": {
            _named(project, platform): "".join(map(_letter, found))
            for platform, found in row.results.items()
        },
    }


def _named(project: Project, platform: str) -> str:
    return (
        platform
        if platform != UNNAMED
        else "unknown platforms"
        if project.matrix.is_declared
        else "any machine"
    )


def _letter(outcome: Outcome) -> str:
    return "p" if outcome.status is Status.PASSED else "f" if outcome.counts_against else "s"
