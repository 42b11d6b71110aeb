"""`init`."""

import textwrap
from pathlib import Path

from unwaive.cli import options, output
from unwaive.files import shown


@options.command("init", "--waivers ci/xfails.txt")
@options.formats()
@options.waivers_option
@options.test_root_option
def init(waivers: Path | None, test_root: Path | None, style: str) -> None:
    """Find the project's list and platforms, and write unwaive.toml."""
    from unwaive.workflows.initialising import initialise

    setup = initialise(Path.cwd(), waivers, test_root)
    if style == "json":
        output.say_json({"path": shown(setup.path), "written": setup.written, "notes": setup.notes})
        return
    if setup.written:
        output.say(f"wrote {shown(setup.path)}:\n{textwrap.indent(setup.text, '    ')}")
    for note in setup.notes:
        output.say(note)
    output.say("pytest now applies the list. Next, `unwaive sweep` finds the waivers that can go.")
