"""The manual against the product."""

import dataclasses
import re
import shlex
import shutil
import typing
from pathlib import Path

import click
import pytest

from unwaive.cli.app import app
from unwaive.lints.catalog import LINTS
from unwaive.settings.reading import parse_settings
from unwaive.settings.schema import Settings
from unwaive.util.patterns import Pattern

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
COMMANDS = {
    name: app.get_command(click.Context(app), name)
    for name in app.list_commands(click.Context(app))
}


def page(name):
    return PAGES[ROOT / "docs" / name]


def keys(kind, prefix=""):
    for field in dataclasses.fields(kind):
        options = [field.type, *typing.get_args(field.type)]
        inner = next(
            (each for each in options if dataclasses.is_dataclass(each) and each is not Pattern),
            None,
        )
        name = (
            prefix + field.name + ".NAME" * (bool(inner) and typing.get_origin(field.type) is dict)
        )
        yield from keys(inner, f"{name}.") if inner else [name]


def test_every_setting_is_in_the_reference_and_no_other():
    cells = re.findall(r"(?m)^\| (`.*?) \|", page("settings.md"))
    assert sorted(key for cell in cells for key in re.findall(r"`(.*?)`", cell)) == sorted(
        keys(Settings)
    )


def test_every_lint_has_a_paragraph_with_its_severity():
    assert {
        name: word.lower() for name, word in re.findall(r"### ([a-z-]+)\n\n(\w+)", page("lints.md"))
    } == LINTS


def test_the_architecture_page_names_every_part():
    parts = {
        path.stem
        for path in (ROOT / "src/unwaive").iterdir()
        if path.name[0] != "_" and path.name != "py.typed"
    }
    cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", page("architecture.md").partition("## ")[0]))
    assert set(re.findall(r"\w+", cells)) == parts


def test_the_walk_through_runs(repo):
    shutil.copytree(ROOT / "examples/stats", repo.root, dirs_exist_ok=True)
    repo.commit()
    session = re.search(r"(?s)```console\n(.*?)```", page("getting-started.md"))[1]
    for command in re.findall(r"(?m)^\$ unwaive (.*)", session):
        result = repo.run(*shlex.split(command))
        assert result.status == ("check" in command), result.err
    assert "test_mean_of_nothing" not in repo.read()


def test_every_command_and_flag_that_is_mentioned_exists():
    text = "\n".join([*PAGES.values(), *(command.epilog for command in COMMANDS.values())])
    text += "".join(path.read_text() for path in ROOT.glob("src/unwaive/commands/templates/*"))
    mentions = re.findall(rf"(?:unwaive |`)({'|'.join(COMMANDS)}) ([^`\n]*)", text)
    assert {name for name, _ in mentions} == set(COMMANDS)
    for name, rest in mentions:
        flags = set(
            re.findall(r"(?<![\w-])--[a-z][\w-]*", re.sub(r"'.*?'", "", rest).partition(" -- ")[0])
        )
        assert flags <= {flag for option in COMMANDS[name].params for flag in option.opts}, (
            name,
            rest,
        )


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_settings_parse(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[path]):
        file = (path.parent / target).resolve() if target else path
        assert file.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(file, ""))
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
        ]
    for block in re.findall(r"(?s)```toml\n(.*?)```", PAGES[path]):
        assert parse_settings(block, Path("unwaive.toml"))
