"""What a run does to the program's variables, which every candidate must do alike.

A candidate may cache, and may note its own name. So only amounts count, and a rival may add entries
that the default does not.
"""

import functools
import math
import numbers
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from hone._code import enclosed_by, globals_of, is_own, is_own_function, names_in

_Members = Iterable[tuple[object, Any]]  # By their names.


class OtherUpdatesError(Exception):
    """A candidate's are not the default's."""


class Update(NamedTuple):
    amount: float
    name: str
    is_new: bool = False


def check_alike(found: list[Update], expected: list[Update]) -> None:
    def is_alike(one: Update, other: Update) -> bool:
        is_whole = isinstance(one.amount, numbers.Integral)
        return math.isclose(one.amount, other.amount, rel_tol=0 if is_whole else 1e-3)

    def text_of(updates: list[Update]) -> str:
        return ", ".join(f"{name} by {by:g}" for by, name, _ in updates[:4]) or "no variable"

    owed, is_right = deque(expected), True
    for update in found:
        if owed and is_alike(update, owed[0]):
            owed.popleft()
        else:
            is_right &= update.is_new
    if owed or not is_right:
        raise OtherUpdatesError(
            f"it changes {text_of(found)}, but the default changes {text_of(expected)}; "
            "declare `writes` if that does not matter"
        )


def _numbers_in(members: _Members) -> dict[object, Any]:
    return {n: v for n, v in members if isinstance(v, numbers.Real) and not isinstance(v, bool)}


class Variables:
    """The numbers that a function reaches, and the lengths of its lists, as they are now."""

    def __init__(self, function: object, home: str) -> None:
        self._home = home
        self._watched: list[tuple[object, Callable[[], _Members], Mapping[object, Any]]] = []
        pending: list[tuple[object, Any]] = [("", function)]
        seen: dict[int, object] = {}
        while pending:
            name, value = pending.pop()
            if not isinstance(value, int | float | str | bytes | None) and id(value) not in seen:
                seen[id(value)] = value
                pending += self._open(name, value)

    def updates(self) -> list[Update]:
        """Since then, the smallest first."""
        found = {}
        for owner, members, before in self._watched:
            absent = math.nan if isinstance(owner, list | deque) else 0
            may_cache = not isinstance(owner, Counter | defaultdict)
            for name, now in _numbers_in(members()).items():
                if abs(amount := now - before.get(name, absent)) > 0:
                    is_new = may_cache and name not in before
                    found[id(owner), name] = Update(amount, str(name), is_new)
        return sorted(found.values())

    def _watch(self, owner: object, members: Callable[[], _Members]) -> _Members:
        now = [*members()]
        self._watched.append((owner, members, _numbers_in(now)))
        return now

    def _open(self, name: object, value: Any) -> _Members:
        """Watches what it holds, and gives that."""
        if is_own_function(value, self._home):
            return self._open_function(value)
        if isinstance(value, dict):
            return self._watch(value, value.items)
        if isinstance(value, list | deque):
            self._watch(value, lambda: [(f"len({name})", len(value)), *enumerate(value)])
        if isinstance(value, list | deque | tuple):
            return ((name, item) for item in value)
        if isinstance(value, MethodType):
            return (name, value.__self__), (name, value.__func__)
        if isinstance(value, functools.partial):
            return (name, value.func), (name, value.args), (name, value.keywords)
        if isinstance(value, type):
            return self._watch(value, vars(value).items) if self._is_own(value) else ()
        if isinstance(value, SimpleNamespace) or self._is_own(type(value)):
            return (name, getattr(value, "__dict__", None)), (name, type(value))
        return ()

    def _open_function(self, function: FunctionType) -> _Members:
        """Only what it assigns is watched, since other threads may assign the rest."""
        names, cells = names_in(function.__code__), function.__code__.co_freevars
        self._watch_named(function.__globals__, {*names.rebound} - {*cells})
        for place, cell in enumerate(function.__closure__ or ()):
            if cells[place] in names.rebound:
                self._watch(cell, functools.partial(_enclosed, function, place))
        members = globals_of(function) | {cells[p]: v for p, v in enclosed_by(function).items()}
        for module in [*members.values()]:
            if isinstance(module, ModuleType) and is_own(module.__name__, self._home):
                self._watch_named(vars(module), names.assigned)
                members |= {f"{module.__name__}.{n}": vars(module).get(n) for n in names.attributes}
        return members.items()

    def _watch_named(self, scope: dict[str, Any], names: Iterable[str]) -> None:
        self._watch(scope, lambda: [(name, scope.get(name)) for name in names])

    def _is_own(self, kind: type) -> bool:
        return is_own(kind.__module__, self._home)


def _enclosed(function: FunctionType, place: int) -> _Members:
    return [(function.__code__.co_freevars[place], enclosed_by(function).get(place))]
