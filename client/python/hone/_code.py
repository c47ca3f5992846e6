"""What a function's behaviour depends on, as text that is the same in every process."""

import contextlib
import dis
import enum
import functools
import importlib.util
import itertools
import numbers
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from hone._frameworks import is_tensor
from hone.keys import digest, loose_text_of, name_of

_MOST_ITEMS = 1024  # Of one container. More are data, and no setting.
_MOST_DEPTH = 50  # Of objects within objects. Deeper ones are data too.

Variable = tuple[Mapping[str, Any] | CellType, str]  # Where it is, and its name.


@dataclass(frozen=True)
class Names:
    """What a function's code names, with that of the functions inside it."""

    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    dotted: tuple[str, ...]  # Attributes with the name before them, as in sys.path.
    assigned: tuple[str, ...]  # Attributes.
    imports: tuple[str, ...]
    constants: tuple[object, ...]
    rebound: tuple[str, ...]  # Globals and enclosing functions' variables that it assigns to.


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    steps = [step for each in _nested(code) for step in dis.get_instructions(each)]

    def named(*operations: str) -> tuple[str, ...]:
        return tuple(sorted({step.argval for step in steps if step.opname in operations}))

    dotted = {
        f"{before.argval}.{step.argval}"
        for before, step in itertools.pairwise(steps)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(before.argval, str)
    }
    return Names(
        globals=named("LOAD_GLOBAL", "LOAD_NAME"),
        attributes=named("LOAD_ATTR", "LOAD_METHOD"),
        dotted=tuple(sorted(dotted)),
        assigned=named("STORE_ATTR"),
        imports=named("IMPORT_NAME"),
        constants=tuple(c for e in _nested(code) for c in e.co_consts if type(c) is not CodeType),
        rebound=(*named("STORE_GLOBAL"), *{*named("STORE_DEREF")} & {*code.co_freevars}),
    )


def globals_of(function: FunctionType) -> dict[str, Any]:
    """Those that it names."""
    scope = function.__globals__
    return {name: scope[name] for name in names_in(function.__code__).globals if name in scope}


def enclosed_by(function: FunctionType) -> dict[int, Any]:
    """The values of its closure's cells, by their places."""
    found = {}
    for place, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # It is not assigned yet.
            found[place] = cell.cell_contents
    return found


def is_own(module: str | None, home: str) -> bool:
    """Whether it is the caller's code and no library's. `home` is the module that calls Hone."""
    package = str(module).partition(".")[0]
    if package == "hone" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == home.partition(".")[0] or "-packages/" not in file


def is_own_function(value: object, home: str) -> bool:
    # A wrapper's __module__ is that of what it wraps.
    return isinstance(value, FunctionType) and is_own(value.__globals__.get("__name__"), home)


class Description:
    """Of functions, and of the caller's functions, classes and values that they use.

    It does not change with comments, with a file's path, or with where in the file they stand.
    """

    def __init__(self, functions: Iterable[object], home: str) -> None:
        self.fixed: list[str] = []  # Code and constants.
        self.state: list[str] = []  # What is in objects that can change.
        self.bound: list[object] = []  # To methods and partials, and as default arguments.
        self.caches: list[Any] = []  # Functions under lru_cache.
        self._variables: list[Variable] = []  # Globals, and those of closures.
        self._seen: dict[int, object] = {}
        self._members: list[Variable] = []  # Of classes and modules.
        self._names: list[Names] = []
        self._home = home
        self._depth = 0
        for function in functions:
            self._add(function, self.fixed)

    def variables(self, assigned: bool) -> list[Variable]:
        """Those that the functions read, and either assign to or do not."""
        rebound = {name for names in self._names for name in names.rebound}
        stored = rebound | {name for names in self._names for name in names.assigned}
        read = {name for names in self._names for name in names.attributes}
        members = (member for member in self._members if member[1] in read)
        return [
            *(variable for variable in self._variables if (variable[1] in rebound) == assigned),
            *(member for member in members if (member[1] in stored) == assigned),
        ]

    def reads_environment(self) -> bool:
        used = {name for names in self._names for name in (*names.globals, *names.attributes)}
        return not used.isdisjoint(("environ", "environb", "getenv", "getenvb"))

    def _add(self, value: Any, text: list[str], attributes: Iterable[str] = ()) -> None:
        if value is None or isinstance(value, numbers.Number | str | bytes | enum.Enum):
            text.append(loose_text_of(value))
        elif isinstance(value, ModuleType):
            text.append(value.__name__)
            if is_own(value.__name__, self._home):
                rest = {*attributes}
                for name in sorted(rest & vars(value).keys()):
                    self._members.append((vars(value), name))
                    self._add(vars(value)[name], text, rest - {name})
        elif isinstance(value, tuple):
            self._add_all(value, text)
        elif isinstance(value, frozenset):
            text.append(loose_text_of(value))
        elif id(value) not in self._seen and self._depth < _MOST_DEPTH:
            self._seen[id(value)] = value
            self._depth += 1
            self._add_object(value, text)
            self._depth -= 1

    def _add_all(self, values: Iterable[object], text: list[str]) -> None:
        for value in itertools.islice(values, _MOST_ITEMS):
            self._add(value, text)

    def _add_object(self, value: Any, text: list[str]) -> None:
        if isinstance(value, functools.partial):
            self.bound += value.func, *value.args, *value.keywords.values()
            self._add_all((value.func, value.args, *sorted(value.keywords.items())), text)
        elif isinstance(value, MethodType):
            self.bound.append(value.__self__)
            self._add_all((value.__func__, value.__self__), text)
        elif isinstance(value, property):
            self._add(value.fget, text)
        elif isinstance(value, functools.cached_property):
            self._add(value.func, text)
        elif isinstance(value, classmethod):
            self._add(value.__func__, text)
        elif is_own_function(value, self._home):
            self._add_function(value, text)
        elif isinstance(value, type):
            text.append(name_of(value))
            if is_own(value.__module__, self._home):
                members = {n: m for n, m in vars(value).items() if callable(m) or n[:2] != "__"}
                self._members += ((vars(value), name) for name in members)
                self._add_all((*members.values(), value.__bases__), text)
        elif isinstance(value, list | deque | dict):
            self._add_all(list(value.items()) if isinstance(value, dict) else value, self.state)
        elif is_tensor(value):
            self.state.append(f"{getattr(value, 'dtype', '')}{getattr(value, 'shape', '')}")
        else:
            self._add_instance(value, text)

    def _add_instance(self, value: Any, text: list[str]) -> None:
        text.append(name_of(value))
        if callable(value):  # A library's wrapper, perhaps.
            self._add(getattr(value, "__wrapped__", None) or getattr(value, "fn", None), text)
        if isinstance(value, functools._lru_cache_wrapper):
            self.caches.append(value)
        module = type(value).__module__
        if is_own(module, self._home) or module in ("types", "argparse"):
            self._add_all((type(value), getattr(value, "__dict__", None)), text)
        elif isinstance(value, set | os.PathLike | re.Pattern) or "dtype" in name_of(value).lower():
            self.state.append(loose_text_of(value))

    def _add_function(self, function: FunctionType, text: list[str]) -> None:
        names = names_in(function.__code__)
        text += (f"{code.co_code.hex()} {code.co_names}" for code in _nested(function.__code__))
        text.append(loose_text_of(names.constants))
        self._add_all((function.__defaults__, *(function.__kwdefaults__ or {}).values()), text)
        self.bound += *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        cells, free = function.__closure__ or (), function.__code__.co_freevars
        self._variables += ((function.__globals__, name) for name in globals_of(function))
        self._variables += ((cells[place], free[place]) for place in enclosed_by(function))
        self._names.append(names)
        for value in (*globals_of(function).values(), *enclosed_by(function).values()):
            self._add(value, text, names.attributes)
        for module in names.imports:  # It may not be loaded yet.
            with contextlib.suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(module.partition(".")[0])
                self.state.append(_stamp_of(spec and spec.origin))


def code_of(function: object, home: str) -> str:
    return "\n".join(Description([function], home).fixed)


def program() -> str:
    """Changes when a file of any loaded module does."""
    return _program(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _program(modules: int) -> str:
    # A lazy module would be loaded by any other way of asking.
    loaded = [m for m in list(sys.modules.values()) if issubclass(type(m), ModuleType)]
    files = {object.__getattribute__(module, "__dict__").get("__file__") for module in loaded}
    return digest(" ".join(sorted(map(_stamp_of, files))))


def _stamp_of(file: object) -> str:
    try:
        status = os.stat(str(file))  # noqa: PTH116 (A Path for each of thousands is slow.)
    except OSError:
        return ""
    return f"{status.st_size}@{status.st_mtime_ns}"


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
