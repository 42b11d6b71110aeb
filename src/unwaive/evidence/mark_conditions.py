"""The machines that a mark's condition takes in. It is read, and never evaluated."""

import ast
import re
from dataclasses import dataclass, field

from unwaive.evidence import mentions
from unwaive.evidence.mentions import Aspect, Mention
from unwaive.lists.waiver import Waiver
from unwaive.source import definitions

_ASKS_THE_MACHINE = re.compile(
    r"\b(sys\.(platform|implementation|byteorder|maxsize|version|hexversion|version_info)"
    r"|os\.(name|uname)|platform\.\w+|struct\.calcsize)\b"
    r"|(?<![\w.])version_info|(device|compute)_capability|sm_version|python_version",
    re.IGNORECASE,
)
_PYTHON_VERSION = re.compile(r"(sys\.)?version_info(\[0?:\d\])?")
_RELATIONS: dict[type[ast.cmpop], str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
}
# What every usual machine is, so that naming it asks for no other.
_USUAL = frozenset(["cpython", "little", "64bit"])
_WORD_START = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})")


@dataclass
class Reach:
    """What a condition is true of."""

    named: list[Mention] = field(default_factory=list)
    takes_in_others: bool = False  # machines that it does not name, as `!= "win32"` does


def reach_of(waiver: Waiver, oldest_python: int) -> Reach:
    """`oldest_python` is the lowest minor version of Python 3 that the project supports."""
    if not waiver.mark:
        return Reach(mentions.mentions_in_prose(waiver.condition))
    reader = _Reader(oldest_python)
    reader.read_text(waiver.condition, is_negated=False)
    return reader.reach


@dataclass
class _Reader:
    """Gathers the reach of each part of a condition."""

    oldest_python: int
    reach: Reach = field(default_factory=Reach)

    def read_text(self, condition: str, *, is_negated: bool) -> None:
        match definitions.parse(condition.strip()):
            case ast.Module([ast.Expr(expression)]):
                self._read(expression, is_negated=is_negated)

    def _read(self, node: ast.expr, *, is_negated: bool) -> None:
        match node:
            case ast.Constant(str(condition)):  # pytest evaluates a string.
                self.read_text(condition, is_negated=is_negated)
            case ast.BoolOp(values=parts) | ast.Tuple(elts=parts):
                for part in parts:
                    self._read(part, is_negated=is_negated)
            case ast.UnaryOp(ast.Not(), operand):
                self._read(operand, is_negated=not is_negated)
            case ast.Compare(ops=[ast.NotEq() | ast.NotIn() | ast.IsNot()]):
                self._read_question(node, is_exact=is_negated)
            case ast.Compare(ops=[ast.Eq() | ast.In() | ast.Is()]):
                self._read_question(node, is_exact=not is_negated)
            case ast.Compare():
                self._read_question(node, is_exact=False)
            case _:
                self._read_question(node, is_exact=not is_negated)

    def _read_question(self, node: ast.expr, *, is_exact: bool) -> None:
        """`is_exact`: it is true of what it names, and not of the rest or of a range."""
        if (minors := _python_minors(node)) is not None:
            self._read_pythons(minors, is_exact=is_exact)
            return
        names = [*_texts_in(node), *_names_in(node)]
        named = [mention for name in names for mention in _mentions(name)]
        if not (named or _asks_the_machine(node)):
            return
        if is_exact:
            self.reach.named += [mention for mention in named if not _is_version_flag(mention)]
        if not is_exact or _is_vague(node, named):
            self.reach.takes_in_others = True

    def _read_pythons(self, minors: range, *, is_exact: bool) -> None:
        if is_exact:
            self.reach.named.append(mentions.python(minors[0]))
        elif len(minors) == 1 or self._parts_supported_pythons(minors):
            self.reach.takes_in_others = True

    def _parts_supported_pythons(self, minors: range) -> bool:
        """False for a bound that is so old that all supported versions lie on one side of it."""
        bound = minors.start or minors.stop
        return bound > self.oldest_python


def _python_minors(node: ast.expr) -> range | None:
    """The minor versions for which a comparison such as `sys.version_info < (3, 12)` is true."""
    match node:
        case ast.Compare(
            left, [operator], [ast.Tuple([ast.Constant(3), ast.Constant(int(minor))])]
        ) if _PYTHON_VERSION.fullmatch(ast.unparse(left)) and type(operator) in _RELATIONS:
            return mentions.numbers_where(_RELATIONS[type(operator)], minor)
    return None


def _asks_the_machine(node: ast.expr) -> bool:
    return _ASKS_THE_MACHINE.search(ast.unparse(node)) is not None


def _is_vague(node: ast.expr, named: list[Mention]) -> bool:
    """Whether it may be true of more than is understood of it, as `os.name == "posix"` is."""
    if any(map(_is_version_flag, named)):
        return True
    if not _asks_the_machine(node):
        return False
    if texts := _texts_in(node):
        return not all(_mentions(text) or text.lower() in _USUAL for text in texts)
    return not named


def _is_version_flag(mention: Mention) -> bool:
    """A name such as `PY312` often means "or later"."""
    return mention.aspect is Aspect.PYTHON


def _mentions(name: str) -> list[Mention]:
    return mentions.mentions_in_name(_WORD_START.sub(" ", name))


def _texts_in(node: ast.expr) -> list[str]:
    constants = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
    return [value for value in constants if isinstance(value, str)]


def _names_in(node: ast.expr) -> list[str]:
    return list(filter(None, map(definitions.last_name, ast.walk(node))))
