"""`init`."""

import textwrap
from pathlib import Path

from unwaive.cli import output
from unwaive.cli.options import Format, OutputFormat, TestRoot, Waivers
from unwaive.files import shown


def init(waivers: Waivers = None, test_root: TestRoot = None, output_format: OutputFormat = Format.TEXT) -> None:
    """Find the project's list and platforms, and write unwaive.toml.

    Example: `unwaive init --waivers ci/xfails.txt`
    """
    from unwaive.workflows.initialising import initialise

    setup = initialise(Path.cwd(), waivers, test_root)
    if output_format is Format.JSON:
        output.say_json({"path": shown(setup.path), "written": setup.written, "notes": setup.notes})
        return
    if setup.written:
        output.say(f"wrote {shown(setup.path)}:\n{textwrap.indent(setup.text, '    ')}")
    for note in setup.notes:
        output.say(note)
    output.say("pytest now applies the list. Next, `unwaive sweep` finds the waivers that can go.")
