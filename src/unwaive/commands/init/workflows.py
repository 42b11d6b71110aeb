"""Writes the CI workflows."""

import json
from pathlib import Path
from string import Template

from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.util import files
from unwaive.util.files import display_path

_TEMPLATES = Path(__file__).with_name("templates")
_AFTER_WORKFLOWS = (
    "next, set the repository variable UNWAIVE_SOURCE, "
    'and ref = "refs/unwaive/results" under [results], and check `runs-on` in each'
)


class _WorkflowTemplate(Template):
    """A workflow with gaps such as `fill:{platforms}`. The shell and GitHub both need `$`."""

    delimiter = "fill:"


def write_workflows(project: Project) -> list[str]:
    """Writes the GitHub Actions workflows that are not there yet, and gives notes for the user."""
    platforms = [name for name in project.matrix.platform_names if name != UNNAMED]
    values = {
        "platforms": json.dumps(platforms or [UNNAMED]),
        "runner": '[self-hosted, "${{ matrix.platform }}"]' if platforms else "self-hosted",
        "bot_word": project.settings.bot.word,
    }
    notes = []
    for source in sorted(_TEMPLATES.glob("*.yml")):
        path = project.repository.root / ".github/workflows" / source.name
        if path.exists():
            notes.append(f"{display_path(path)} is there, and was left alone")
            continue
        template = _WorkflowTemplate(source.read_text(encoding="utf-8"))
        files.replace(path, template.substitute(values).encode(), None)
        notes.append(f"wrote {display_path(path)}")
    if not project.settings.sweep.probation:
        notes.append("to let ordinary CI supply the passes, set `probation = true` under [sweep]")
    return [*notes, _AFTER_WORKFLOWS]
