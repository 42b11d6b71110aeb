"""What the names of functions, keywords and variables tell about a check."""

import builtins
import re

from unwaive.loosening.weakening import Looser

CHECKING = re.compile(
    r"_?(assert|check|verify|validate|compare)\w*|raises|warns|fail|AssertionError", re.IGNORECASE
)
EQUATING = re.compile(r"assert_?(?!\w*(almost|not))(\w*_)?(equals?|is)|(array_)?equal", re.I)
INEXACT = re.compile(r"\w*(approx|close|almost|similar|fuzz)\w*|ratio", re.IGNORECASE)
EXPECTED = re.compile(r"\w*(expect|want|golden|reference|baseline)\w*|ref(_\w*)?", re.IGNORECASE)
MESSAGE_KEYWORDS = frozenset(["msg", "err_msg", "message", "reason"])

# These give the same value in another form.
CONVERSIONS = frozenset(
    "list tuple float str array asarray tensor tolist item cpu cuda numpy detach clone copy "
    "deepcopy".split()
)
# These give no less when they are given more.
RISING = frozenset("all any min max mean median average sum len bool int round".split())
# These keep only a part of what they are given.
REDUCTIONS = RISING | frozenset(
    "abs set frozenset sorted type keys values lower upper casefold strip lstrip rstrip split "
    "replace startswith endswith norm filter next".split()
)
SUMMARY_ATTRIBUTES = frozenset(["shape", "dtype", "ndim"])

_CLASS_NAME = re.compile(r"(\w+\.)*[A-Z]+[a-z]\w*")
_LOOSER_IF_HIGHER = re.compile(
    r"(\w+_)?([ar]?tol|tolerance|eps|epsilon|rel|abs|delta|margin|sigma)"
    r"|max_(\w*(diff|err|mismatch)\w*)"
    r"|\w*(diff|err|error)_threshold",
    re.IGNORECASE,
)
_LOOSER_IF_LOWER = re.compile(
    r"\w*threshold|places|decimal|significant|reference|alpha"
    r"|(min|expected)_\w*(score|accuracy|similarity|ratio)",
    re.IGNORECASE,
)


def names_a_class(code: str) -> bool:
    """As `KeyError`, `errors.Timeout` and `dict` do."""
    is_built_in = isinstance(getattr(builtins, code, None), type)
    return is_built_in or bool(_CLASS_NAME.fullmatch(code))


def looser_by_name(name: str) -> Looser:
    if _LOOSER_IF_HIGHER.fullmatch(name):
        return Looser.IF_HIGHER
    if _LOOSER_IF_LOWER.fullmatch(name):
        return Looser.IF_LOWER
    return Looser.UNKNOWN
