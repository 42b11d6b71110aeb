"""Takes items and attributes out of terms."""

from dataclasses import replace

from unwaive.loosening.terms import (
    Among,
    Choice,
    Operation,
    Result,
    Site,
    Term,
    choice,
    operation,
)


def item_of(container: Term, key: object, site: Site) -> Term:
    """`container[key]`, for a key that is written out."""
    match container:
        case Choice(among=among):
            return choice(among, [item_of(option, key, site) for option in container.parts])
        case Operation(name="List" | "param", parts=items) if isinstance(key, int):
            if -len(items) <= key < len(items):
                return items[key]
        case Operation(name="Dict", parts=entries):
            for entry in entries:
                if entry.keyword == str(key):
                    return entry
    return step_into(container, f"[{key!r}]", site)


def any_item_of(container: Term, site: Site) -> Term:
    """`container[key]`, for a key that is computed."""
    if isinstance(container, Operation) and container.name in ("List", "Dict") and container.parts:
        return choice(Among.CASES, container.parts)
    return container


def each_of(container: Term, among: Among) -> Term:
    """What a loop over it takes. The items of a result count as the result."""
    match container:
        case Operation(name="List", parts=items) if items:
            return choice(among, list(map(_without_param, items)))
        case Operation(name="zip", parts=columns):
            return operation("List", container.site, *(each_of(each, among) for each in columns))
    return container


def step_into(owner: Term, step: str, site: Site) -> Term:
    """An attribute or an item of a value that is not written out."""
    if isinstance(owner, Choice):
        return choice(owner.among, [step_into(option, step, site) for option in owner.parts])
    if isinstance(owner, Result):
        return replace(owner, steps=(*owner.steps, step), site=site)
    return operation(step, site, owner)


def _without_param(case: Term) -> Term:
    """`pytest.param(x)` is `x`."""
    if isinstance(case, Operation) and case.name == "param" and len(case.parts) == 1:
        return case.parts[0]
    return case
