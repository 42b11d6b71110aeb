"""Whether one term asks for less than another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from unwaive.loosening.terms import (
    Among,
    Choice,
    Literal,
    Operation,
    Result,
    Term,
    demands_of,
    is_one_value,
    name_of_operation,
    options_of,
    results_in,
    subjects_of,
)
from unwaive.loosening.vocabulary import INEXACT, REDUCTIONS, RISING, looser_by_name, names_a_class
from unwaive.loosening.weakening import Looser

_REPLACED = "a check was replaced"
_INEXACT = "an exact check became an inexact one"
_PARTIAL = "a check now compares only a part of its values"
_UNEXPECTED = "an expected value was changed"

# In each, a later operation gives no less than an earlier one.
_LADDERS = (("all", "any"), ("min", "mean", "max"), ("Lt", "LtE"), ("And", "Or"))
_RISING = RISING | {"And", "Or", "Add", "Mult"}
_LOSSY = REDUCTIONS | {"Slice", "Where", "shape", "dtype", "ndim"}


@dataclass(frozen=True)
class Difference:
    """The smallest terms that show how a check asks for less."""

    what: str
    old: Term
    new: Term


def how_weaker(old: Term, new: Term) -> Difference | None:
    """Compares what two checks ask. A truth counts as a number: the higher, the looser."""
    is_about_set_up = not results_in(old) and not results_in(new)
    if is_about_set_up and name_of_operation(old) == name_of_operation(new):
        return None
    return _compare(old, new, Looser.IF_HIGHER)


def has_bound(term: Term) -> bool:
    """Whether it has a threshold or a tolerance. `len(x) > 0` has neither."""
    for each in term.walk():
        for part in each.parts:
            is_limit = name_of_operation(each) in ("Lt", "LtE") or looser_by_name(part.keyword)
            if is_limit and isinstance(part, Literal) and part.number:
                return True
    return False


def _compare(old: Term, new: Term, looser: Looser) -> Difference | None:
    """`looser` is the way in which the value must move for the check to ask less."""
    looser = looser_by_name(old.keyword) or looser or looser_by_name(old.variable)
    match old, new:
        case (Choice(), _) | (_, Choice()):
            return _compare_options(old, new, looser)
        case Literal(), Literal():
            return _compare_literals(old, new, looser)
        case Result(), Result():
            return _compare_results(old, new)
        case Operation(name="Eq"), Operation(name="Eq"):
            return _compare_equalities(old, new)
        case _, Operation(name="Eq") if looser is Looser.IF_HIGHER and _is_exact(new):
            return None
        case Operation(), Operation() if _is_no_looser_in_kind(old, new, looser):
            return _compare_operations(old, new, looser)
    if looser is Looser.IF_HIGHER and _asks_more(old, new):
        return None
    return _replacement(old, new)


def _replacement(old: Term, new: Term) -> Difference:
    if _is_exact(old):
        return Difference(_INEXACT, old, new)
    is_expectation = not results_in(old) and not results_in(new)
    return Difference(_UNEXPECTED if is_expectation else _REPLACED, old, new)


def _asks_more(old: Term, new: Term) -> bool:
    """Whether it gained an `and`, or lost an `or`."""
    if name_of_operation(new) == "And":
        return all(_is_kept(demand, new.parts, Looser.IF_HIGHER) for demand in demands_of(old))
    if name_of_operation(old) == "Or":
        ways = new.parts if name_of_operation(new) == "Or" else (new,)
        return all(_was_allowed(way, old.parts, Looser.IF_HIGHER) for way in ways)
    return False


def _is_kept(old: Term, options: Iterable[Term], looser: Looser) -> bool:
    return any(not _compare(old, option, looser) for option in options)


def _was_allowed(new: Term, options: Iterable[Term], looser: Looser) -> bool:
    return any(not _compare(option, new, looser) for option in options)


def _compare_options(old: Term, new: Term, looser: Looser) -> Difference | None:
    kinds = {term.among for term in (old, new) if isinstance(term, Choice)}
    lost = []
    added = list(options_of(new))
    for option in options_of(old):
        twins = (each for each in added if _is_alike(option, each))
        if twin := next(twins, None):
            added = [each for each in added if each is not twin]
        else:
            lost.append(option)

    changes = (_compare(was, now, looser) for was, now in zip(lost, added, strict=False))
    if difference := _first(changes):
        return difference
    if Among.BRANCHES in kinds:
        for option in added[len(lost) :]:
            if not _was_allowed(option, options_of(old), looser):
                return _compare(options_of(old)[0], option, looser)
    if Among.ITEMS in kinds and any(map(_is_expectation, lost[len(added) :])):
        return Difference(_UNEXPECTED, old, new)
    return None


def _is_alike(old: Term, new: Term) -> bool:
    if isinstance(old, Literal) and isinstance(new, Literal):
        return old.value == new.value
    return not _compare(old, new, Looser.UNKNOWN)


def _is_expectation(term: Term) -> bool:
    """Whether it is written out in full, and is no input."""
    literals = [each for each in term.walk() if isinstance(each, Literal)]
    return not results_in(term) and not any(literal.is_input for literal in literals)


def _compare_literals(old: Literal, new: Literal, looser: Looser) -> Difference | None:
    if old.value == new.value:
        return None
    is_input = old.is_input or new.is_input
    if old.number is None or new.number is None:
        return None if is_input else Difference(_UNEXPECTED, old, new)
    move = f"from {old.number:g} to {new.number:g}"
    if looser is Looser.UNKNOWN:
        return None if is_input else Difference(f"{_UNEXPECTED} {move}", old, new)
    if looser.is_met(old.number, new.number):
        return Difference(f"a tolerance was loosened {move}", old, new)
    return None


def _compare_results(old: Result, new: Result) -> Difference | None:
    """How a result comes about is set-up, except for what the check itself says of that."""
    if old.spelling != new.spelling and names_a_class(old.spelling):
        return Difference(_UNEXPECTED, old, new)
    if old.steps != new.steps and _has_same_source(old, new):
        return Difference(_REPLACED, old, new)
    if not (old.parts and new.parts):
        return None
    if old.callee != new.callee:
        return Difference(_REPLACED, old, new)
    numbers = (
        _compare(was, now, Looser.UNKNOWN)
        for was, now in _paired(old, new)
        if not isinstance(was, Literal) or was.number is not None
    )
    return _first(numbers)


def _has_same_source(old: Result, new: Result) -> bool:
    return old.source == new.source or new.site.is_in_check


def _is_no_looser_in_kind(old: Operation, new: Operation, looser: Looser) -> bool:
    for ladder in _LADDERS:
        if old.name in ladder and new.name in ladder and old.name != new.name:
            return looser.opposite.is_met(ladder.index(old.name), ladder.index(new.name))
    return old.name == new.name


def _compare_operations(old: Operation, new: Operation, looser: Looser) -> Difference | None:
    if looser is Looser.IF_HIGHER and _asks_more(old, new):
        return None
    # `match=` only narrows what may be raised.
    has_new_match = "match" in _keywords_of(new) and "match" not in _keywords_of(old)
    if len(new.parts) - has_new_match != len(old.parts):
        return _replacement(old, new)
    if _keywords_of(old) - _keywords_of(new):
        return _replacement(old, new)
    pairs = enumerate(_paired(old, new))
    return _first(_compare(was, now, _way_of(old, index, looser)) for index, (was, now) in pairs)


def _keywords_of(term: Term) -> set[str]:
    return {part.keyword for part in term.parts if part.keyword}


def _paired(old: Term, new: Term) -> Iterator[tuple[Term, Term]]:
    """The parts that both have, by position and then by keyword."""
    old_positional = [part for part in old.parts if not part.keyword]
    new_positional = [part for part in new.parts if not part.keyword]
    yield from zip(old_positional, new_positional, strict=False)
    by_keyword = {part.keyword: part for part in new.parts if part.keyword}
    for part in old.parts:
        if part.keyword in by_keyword:
            yield part, by_keyword[part.keyword]


def _way_of(operation: Operation, index: int, looser: Looser) -> Looser:
    """Which way an operand must move, for the operation's value to move the `looser` way."""
    is_first = index == 0
    match operation.name:
        case "Lt" | "LtE":
            return looser.opposite if is_first else looser
        case "Sub" | "Div":
            return looser if is_first else looser.opposite
        case "Not" | "USub":
            return looser.opposite
        case "Where":
            # Where fewer is looser, the condition picks out failures. Else it may go either way.
            return looser if is_first or looser is Looser.IF_LOWER else Looser.UNKNOWN
        case "round" if not is_first:
            return Looser.IF_LOWER
    return looser if operation.name in _RISING else Looser.UNKNOWN


def _compare_equalities(old: Term, new: Term) -> Difference | None:
    sides = max(new.parts, new.parts[::-1], key=lambda sides: _affinity(old.parts, sides))
    if _is_trivial(new) and not _is_trivial(old):
        pairs = [(old, new), *zip(old.parts, sides, strict=True)]
        was, now = max(pairs, key=lambda pair: pair[0].site.quote.text != pair[1].site.quote.text)
        return Difference(_INEXACT, was, now)
    return _compare_sides(old, *sides)


def _affinity(old_sides: Sequence[Term], new_sides: Sequence[Term]) -> int:
    """How well the sides of two equalities match in this order."""
    affinity = 0
    for old, new in zip(old_sides, new_sides, strict=True):
        affinity += bool(results_in(old)) == bool(results_in(new))
        affinity += name_of_operation(old) == name_of_operation(new)
        affinity += not subjects_of(old).isdisjoint(subjects_of(new))
    return affinity


def _compare_sides(old: Term, left: Term, right: Term) -> Difference | None:
    old_left, old_right = old.parts
    if _is_part_of(left, old_left) and _is_part_of(right, old_right):
        return Difference(_PARTIAL, old_left, left)
    if _is_part_of(old_left, left) and _is_part_of(old_right, right):
        return None
    if _is_part_of(old_left, left) and _is_whole(right):
        return None
    return _compare_side(old_left, left) or _compare_side(old_right, right)


def _compare_side(old: Term, new: Term) -> Difference | None:
    """Any whole value may take the place of another, unless both are written out."""
    if _is_part_of(old, new):
        return None
    difference = _compare(old, new, Looser.UNKNOWN)
    if not difference or difference.what != _REPLACED:
        return difference
    if not _is_whole(new):
        return replace(difference, what=_INEXACT) if _is_whole(old) else difference
    is_other_item = isinstance(old, Result) and isinstance(new, Result) and _is_sibling(old, new)
    return difference if is_other_item else None


def _is_sibling(old: Result, new: Result) -> bool:
    """Whether only an index differs."""
    steps = set(old.steps) ^ set(new.steps)
    is_index = all(step.strip("[-]").isdigit() for step in steps)
    return bool(steps) and is_index and len(old.steps) == len(new.steps)


def _is_part_of(part: Term, whole: Term) -> bool:
    """Whether it is made from that value, and so tells no more than that does."""
    if isinstance(part, Result) and isinstance(whole, Result):
        depth = len(whole.steps)
        if len(part.steps) > depth and part.steps[:depth] == whole.steps:
            return _has_same_source(whole, part)
        return any(_is_same(inner, whole) for inner in part.parts)
    if not isinstance(part, Operation) or not part.parts or part.name in ("List", "Dict"):
        return False
    if name_of_operation(whole) == part.name:
        return False
    inner = part.parts[0]
    return _is_alike(whole, inner) or _is_part_of(inner, whole)


def _is_same(one: Term, other: Result) -> bool:
    return isinstance(one, Result) and (one.source, one.steps) == (other.source, other.steps)


def _is_exact(term: Term) -> bool:
    """Whether it demands that whole values be equal, with no tolerance."""
    is_equality = name_of_operation(term) == "Eq"
    return is_equality and not _is_trivial(term) and all(map(_is_whole, term.parts))


def _is_trivial(equality: Term) -> bool:
    return not results_in(equality) or is_one_value(*equality.parts)


def _is_whole(term: Term) -> bool:
    """Whether none of its operations loses something of a value."""
    name = name_of_operation(term)
    if name in _LOSSY or INEXACT.fullmatch(name):
        return False
    return isinstance(term, Result) or all(map(_is_whole, term.parts))


def _first(differences: Iterable[Difference | None]) -> Difference | None:
    return next(filter(None, differences), None)
