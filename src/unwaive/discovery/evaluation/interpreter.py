"""Loads the project's modules, and decides what each kind of call does."""

import ast
import importlib.util
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from unwaive.discovery.evaluation import invalidation, libraries, natives, outline, statements
from unwaive.discovery.evaluation.values import (
    ABSENT,
    MODULE_NAME,
    CallReason,
    Class,
    External,
    Function,
    Mark,
    Model,
    Module,
    Native,
    Opaque,
    OutOfBudget,
    Runtime,
    Stream,
    Undecided,
    Unknown,
)
from unwaive.util.tree import Tree

STEPS_FOR_A_STATEMENT = 150_000
_STEPS_FOR_A_FILE = 1_000_000
_DEEPEST_CALL = 16
_LARGEST_FILE = 8 << 20
_TEST_CODE = re.compile(
    r"^\s*(?:import|from) (?:_?pytest|unittest)\b|setattr\(|globals\(\)", re.MULTILINE
)
_CHANGED_IN_A_FUNCTION = re.compile(
    rf"\b(\w++)(?:\.(?:{'|'.join(invalidation.MUTATORS)})\(|\[[^\n=]*\] *\+?=[^=]| *\+=)|global ([\w, ]+)"
)


class Interpreter(Runtime):
    builtins = natives.BUILTINS

    def __init__(self, tree: Tree, root: Path, search_path: Sequence[Path]) -> None:
        super().__init__()
        self.tree, self._root, self._search_path = tree, root, search_path
        self._modules: dict[Path, Module | Unknown] = {}
        self.imported: set[Path] = set()
        self._partial: set[Path] = set()
        self.consulted: set[Path] = set()
        self._texts: dict[Path, bytes] = {}
        self._find = cache(self._search)
        self._depth = 0
        self._reserve = _STEPS_FOR_A_FILE

    def refill(self) -> None:
        self._reserve = _STEPS_FOR_A_FILE

    def within_budget(self, compute: Callable[[], Any]) -> Any:
        outer, granted = self.steps, max(min(STEPS_FOR_A_STATEMENT, self._reserve), 200)
        self.steps = granted
        try:
            return compute()
        except (OutOfBudget, RecursionError):
            return Unknown("something too large or too long to evaluate")
        except (Undecided, statements.Abandoned) as error:
            return Unknown(error.reason)
        finally:
            self._reserve -= granted - max(self.steps, 0)
            self.steps = outer

    def external(self, name: str) -> Any:
        return libraries.lookup(name)

    def call(
        self, callee: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        self.spend(1)
        if isinstance(callee, External):
            callee = libraries.callable_for(callee) or callee
        try:
            if isinstance(callee, Mark):
                return libraries.call_mark(self, callee, args, kwargs)
            if isinstance(callee, Native):
                return self._call_native(callee, args, kwargs)
            if isinstance(callee, Function) and self._can_follow(callee):
                return self._follow(callee, args, kwargs)
            reason = _name_of(callee)
        except Undecided as error:
            reason = error.reason
        return self._call_blindly(callee, (*args, *kwargs.values()), reason)

    def _call_native(self, callee: Native, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            return callee.run(self, *args, **kwargs)
        except (TypeError, ValueError, LookupError):
            raise Undecided(f"{callee.name or 'a function'}() with these arguments") from None

    def _can_follow(self, function: Function) -> bool:
        is_async = isinstance(function.node, ast.AsyncFunctionDef)
        return (
            self._depth < _DEEPEST_CALL and not is_async and not outline.is_omitted(function.node)
        )

    def _follow(self, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        self._depth += 1
        try:
            return statements.run_function(function, args, kwargs)
        finally:
            self._depth -= 1

    def _call_blindly(self, callee: Any, arguments: tuple[Any, ...], reason: str) -> Unknown:
        reached = (
            [callee.find(name) for name in ("__init__", "__post_init__")]
            if isinstance(callee, Class)
            else [callee]
        )
        for value in (*reached, *arguments):
            if isinstance(value, Function):
                invalidation.forget_call(value, reason)
            if isinstance(value, Stream | Model) or (
                _looks_like_a_test(value) and value is not callee
            ):
                invalidation.invalidate_value(self, value, reason)
        if isinstance(callee, Function) and not outline.is_omitted(callee.node):
            invalidation.invalidate_value(self, arguments, reason)
        return (
            Opaque(reason)
            if isinstance(callee, Class) and _has_nameless_instances(callee)
            else Unknown(reason)
        )

    def load(self, path: Path, wanted: Collection[str] | None = None) -> Module | Unknown:
        """`wanted` are the only test functions that will be asked about before it is unloaded."""
        if path not in self._modules:
            self._modules[path] = Unknown(f"{path.name}, which cannot be read")
            data = self.tree.read(path)
            if data is not None and len(data) <= _LARGEST_FILE:
                self._execute(path, data, wanted)
        return self._modules[path]

    def unload(self, path: Path) -> None:
        """A test file that nothing imports need not stay in memory."""
        if path not in self.imported or path in self._partial:
            self._modules.pop(path, None)
            self.imported.discard(path)
            self._partial.discard(path)

    def _execute(self, path: Path, data: bytes, wanted: Collection[str] | None) -> None:
        self._partial |= set() if wanted is None else {path}
        try:
            source = importlib.util.decode_source(data)
            is_library = (
                not _TEST_CODE.search(source)
                and "test" not in path.relative_to(self._base(path)).as_posix()
            )
            body = outline.parse(source, is_library=is_library, wanted=wanted).body
        except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError) as error:
            self._modules[path] = Unknown(f"{path.name}, which this Python cannot parse ({error})")
            return
        module = Module(
            self,
            path=path,
            source=source,
            is_library=is_library,
            is_package=path.name == "__init__.py",
        )
        module.names |= {"__name__": MODULE_NAME, "__file__": Unknown("__file__")}
        self._modules[path] = module
        outer = self._depth, self.leaked
        self._depth, self.leaked = 0, []
        self.importing.append(module)
        try:
            statements.run_namespace(body, module)
        except RecursionError:
            module.doubt = "nesting that is too deep to follow"
        finally:
            self.importing.pop()
            self._depth, self.leaked = outer

    def _base(self, path: Path) -> Path:
        return self._root if path.is_relative_to(self._root) else path.parent

    def shared(self, path: Path) -> Module | Unknown:
        """A module as others see it: what its own functions may change later is no longer known."""
        module = self.load(path)
        if (
            path not in self.imported
            and isinstance(module, Module)
            and module not in self.importing
        ):
            containers = {
                name: value
                for name, value in module.names.items()
                if isinstance(value, list | dict | set)
            }
            for value in containers.values():
                self.share(value)
            for name in _changed_later(module) if containers or "global " in module.source else ():
                reason = f"{name}, which code in {path.name} changes"
                if name in containers:
                    invalidation.invalidate_value(self, containers[name], reason)
                elif name in module.names:
                    module.store(name, Unknown(reason))
            for name, value in containers.items():
                if not value:
                    self.spoil_container(value, f"{name} in {path.name}, which other code may fill")
        self.imported.add(path)
        self.consulted.add(path)
        return module

    def import_module(self, name: str, level: int, importer: Module) -> Any:
        if path := self._find(name, level, importer.path.parent):
            return self._module_at(path)
        return Unknown(f"the import of {name}") if level else self.external(name)

    def text_of(self, name: str, level: int, importer: Module) -> bytes:
        path = self._find(name, level, importer.path.parent)
        if path and path not in self._texts:
            self._texts[path] = self.tree.read(path) or b""
            self.consulted.add(path)
        return self._texts[path] if path else b""

    def _search(self, name: str, level: int, start: Path) -> Path | None:
        parts = name.split(".") if name else []
        if level:
            folders = [start, *start.parents][level - 1 : level]
        elif parts[0] in sys.stdlib_module_names or (
            parts[0] in libraries.ALWAYS_EXTERNAL and len(parts) == 1
        ):
            return None
        else:
            folders = self._folders_for(start)
        found = [path for folder in folders if (path := self._locate(folder, parts))]
        return min(found, key=lambda path: path.suffix != ".py", default=None)

    def _module_at(self, path: Path) -> Any:
        return (
            self.shared(path)
            if path.suffix == ".py"
            else Module(self, path=path / "__init__.py", is_package=True)
        )

    def member_of(self, module: Module, name: str) -> Any:
        value = module.own(name)
        if module.doubt:
            return Unknown(module.doubt)
        is_circular = type(value) is Unknown and getattr(module.names.get(name), "origin", None)
        if (
            (value is ABSENT or is_circular)
            and module.is_package
            and (path := self._locate(module.path.parent, [name]))
        ):
            return self._module_at(path)
        return Unknown(f"{name} in {module.path.name}") if value is ABSENT else value

    def _locate(self, folder: Path, parts: Sequence[str]) -> Path | None:
        """A module's file, or the folder of a namespace package."""
        for depth, part in enumerate(parts, 1):
            names = self.tree.names(folder) or ()
            inside = self.tree.names(folder / part) if part in names else None
            if (
                depth == len(parts)
                and f"{part}.py" in names
                and "__init__.py" not in (inside or ())
            ):
                return folder / f"{part}.py"
            if inside is None:
                return None
            folder /= part
        return (
            folder / "__init__.py" if "__init__.py" in (self.tree.names(folder) or ()) else folder
        )

    def _folders_for(self, start: Path) -> list[Path]:
        """What pytest puts on `sys.path`: the top of the file's package, and that of each conftest.py above it."""
        owners = [
            folder
            for folder in (start, *start.parents)
            if folder == start
            or (
                folder.is_relative_to(self._root)
                and "conftest.py" in (self.tree.names(folder) or ())
            )
        ]
        return list(dict.fromkeys([*map(self._top_of_package, owners), *self._search_path]))

    def _top_of_package(self, folder: Path) -> Path:
        while "__init__.py" in (self.tree.names(folder) or ()) and folder != folder.parent:
            folder = folder.parent
        return folder


def _name_of(callee: Any) -> str:
    if isinstance(callee, Unknown):
        return CallReason(f"{callee.reason}()") if isinstance(callee, External) else callee.reason
    name = (
        callee.attributes["__name__"]
        if isinstance(callee, Function)
        else getattr(callee, "name", "something")
    )
    return CallReason(f"{name}()")


def _looks_like_a_test(value: Any) -> bool:
    if isinstance(value, Class):
        return any(name.startswith("test") for name in value.body.names) or value.name.startswith(
            "Test"
        )
    return isinstance(value, Function) and str(value.attributes["__name__"]).startswith("test")


def _has_nameless_instances(made: Class) -> bool:
    lineage = made.lineage()
    is_ordinary = len(lineage) == len(made.ancestors) + 1 and not any(
        base.body.doubt for base in lineage
    )
    return is_ordinary and not any(_may_name_instances(base.body.module.source) for base in lineage)


@lru_cache(maxsize=256)
def _may_name_instances(source: str) -> bool:
    return bool(
        re.search(
            r"""__getattr|def __new__|def __name__|__name__ *(:|=[^=])|__name__["']|wraps|_wrapper""",
            source,
        )
    )


def _changed_later(module: Module) -> set[str]:
    """From the text, because the bodies of a library's functions are not parsed."""
    names = set()
    in_function = False
    for line in module.source.splitlines():
        if line[:1].isalpha():
            in_function = line.startswith(("def ", "async def ", "class "))
        elif in_function and ("=" in line or "(" in line or "global" in line):
            for found in _CHANGED_IN_A_FUNCTION.finditer(line):
                changed = {found[1]} if found[1] else set(found[2].replace(",", " ").split())
                names |= {
                    n
                    for n in changed
                    if found[2] or isinstance(module.names.get(n), list | dict | set)
                }
    return names
