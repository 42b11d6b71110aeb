"""A comment as a command. Its words are split here, and never reach a shell."""

import argparse
import re
import shlex
from dataclasses import dataclass, field
from typing import NoReturn

from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError

MAX_CHARACTERS = 20_000
_LISTS = {
    "--stage-list": "exactly these stages; `*` is a wildcard",
    "--extra-stage": "the usual stages and these",
    "--gpu-type": "only stages on these platforms",
    "--test-backend": "only these backends, and stages that name none",
}
_SWITCHES = {
    "--skip-test": "only the package checks",
    "--add-multi-gpu-test": "add the multi-GPU stages",
    "--only-multi-gpu-test": "only the multi-GPU stages",
    "--disable-multi-gpu-test": "drop the multi-GPU stages",
    "--post-merge": "add the multi-GPU and post-merge stages",
    "--disable-fail-fast": "go on after a failure",
    "--disable-reuse-test": "repeat stages that passed on this commit",
    "--disable-cbts": "do not leave out stages that the change cannot affect",
}
_VERBS = {
    "run": "cancel what is running, and run the tests",
    "verify": "run the tests that this change unwaives, until they are proven or fail",
    "skip": "accept this commit without tests; needs `--comment WHY`",
    "reuse-pipeline": "let the last full run stand for this commit",
    "kill": "cancel what is running",
    "help": "show this",
}


class BadCommand(UnwaiveError):
    pass


@dataclass
class BotCommand:
    verb: str
    stage_list: list[str] | None = None
    extra_stage: list[str] | None = None
    gpu_type: list[str] | None = None
    test_backend: list[str] | None = None
    skip_test: bool = False
    add_multi_gpu_test: bool = False
    only_multi_gpu_test: bool = False
    disable_multi_gpu_test: bool = False
    post_merge: bool = False
    disable_fail_fast: bool = False
    disable_reuse_test: bool = False
    disable_cbts: bool = False
    reuse_test: int | None = None
    commit: str | None = None
    comment: str = ""
    passed_on: dict[str, str | bool] = field(default_factory=dict)

    @property
    def is_partial(self) -> bool:
        """Whether it leaves the merge check alone."""
        narrowing = (
            self.skip_test
            or self.only_multi_gpu_test
            or self.disable_multi_gpu_test
            or "--debug" in self.passed_on
        )
        has_list = any(
            each is not None for each in (self.stage_list, self.gpu_type, self.test_backend)
        )
        return self.verb not in ("run", "skip", "reuse-pipeline") or narrowing or has_list


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadCommand(message)


def is_addressed(text: str, word: str) -> bool:
    return text.split(maxsplit=1)[:1] == [word]


def parse(text: str, project: Project) -> BotCommand:
    """Only the first line counts, so that words for people may follow."""
    word = project.settings.bot.word
    if not (is_addressed(text, word) and text.startswith(word)):
        raise BadCommand(f"a command starts with {word} at the comment's first character")
    line = text.partition("\n")[0]
    if len(line) > MAX_CHARACTERS:
        raise BadCommand(f"a command has at most {MAX_CHARACTERS:,} characters; use a pattern")
    try:
        verb, *words = shlex.split(line)[1:] or ["help"]
    except ValueError as error:
        raise BadCommand(f"{str(error).lower()}; close each quote on the first line") from None
    if verb in ("help", "-h", "--help"):
        return BotCommand("help")
    if verb not in _VERBS:
        raise BadCommand(f"there is no command {verb}; use {', '.join(_VERBS)}")
    parser, others = _parser(verb), _pipeline_flags(project) if verb == "run" else []
    for flag in others:
        name = flag.rstrip("=")
        parser.add_argument(
            name,
            dest=name,
            action="store" if name != flag else "store_true",
            default=argparse.SUPPRESS,
        )
    given = vars(parser.parse_args(words))
    passed_on = {name: given.pop(name) for name in list(given) if name.startswith("--")}
    command = BotCommand(verb, **given, passed_on=passed_on)
    if verb == "skip" and not command.comment.strip():
        raise BadCommand('skip needs its reason: add --comment "why"')
    return command


def _pipeline_flags(project: Project) -> list[str]:
    stated = project.settings.bot.pass_flags
    return list(project.preset.ci.pipeline_flags if stated is None else stated)


def _parser(verb: str) -> _Parser:
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    parser.add_argument("--commit", type=_commit)
    if verb == "skip":
        parser.add_argument("--comment", default="")
    if verb == "run":
        for flag in _LISTS:
            parser.add_argument(flag, type=_items)
        for flag in _SWITCHES:
            parser.add_argument(flag, action="store_true")
        parser.add_argument("--reuse-test", nargs="?", type=int)
    return parser


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.replace("\\", "").split(",") if item.strip()]


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text.lower()):
        raise argparse.ArgumentTypeError("give the whole hash of the commit")
    return text.lower()


def manual(project: Project) -> str:
    word = project.settings.bot.word
    flags = {f'{flag} "A, B"': meaning for flag, meaning in _LISTS.items()} | _SWITCHES
    flags |= {
        "--reuse-test ID": "reuse only from that run",
        "--commit HASH": "for any command: the commit that you mean",
    }
    flags |= dict.fromkeys(_pipeline_flags(project), "for the pipeline")
    verbs = "".join(f"- `{word} {verb}`: {meaning}\n" for verb, meaning in _VERBS.items())
    return f"{verbs}\nFlags of `run`:\n\n" + "".join(
        f"- `{flag}`: {meaning}\n" for flag, meaning in flags.items()
    )
