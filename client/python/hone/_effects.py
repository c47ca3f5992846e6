"""What a run does to the program's variables, which every candidate must do alike.

A candidate may note its own name, so only numbers are compared, wherever they went. A rival may
also cache, so it may add entries that the default does not.
"""

import functools
import math
import numbers
import statistics
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from hone._code import enclosed_by, globals_of, is_own, is_own_function, names_in
from hone._values import numbers_in

_Members = Iterable[tuple[object, Any]]  # By their names.

_ABSENT = object()
_TOLERANCE = 1e-3


class OtherUpdatesError(Exception):
    """A candidate's are not the default's."""


class Update(NamedTuple):
    """The amount by which a number has changed, or the numbers in a value that was stored."""

    is_stored: bool
    numbers: list[float]
    may_be_cache: bool
    name: str

    def __str__(self) -> str:
        shown = [f"{x:.8g}" for x in self.numbers[:4]] + ["..."] * (len(self.numbers) > 4)
        if not self.is_stored:
            return f"changes {self.name} by {shown[0]}"
        return f"stores {' '.join(shown)} in {self.name}" if shown else f"changes {self.name}"

    def is_like(self, other: "Update") -> bool:
        if (self.is_stored, len(self.numbers)) != (other.is_stored, len(other.numbers)):
            return False
        sizes = [abs(y) for y in other.numbers if isinstance(y, float) and math.isfinite(y)]
        slack = _TOLERANCE * statistics.median_low(sizes or [0])

        def is_close(x: float, y: float) -> bool:
            if not isinstance(y, float):
                return x == y
            both_nan = math.isnan(x) and math.isnan(y)
            return both_nan or math.isclose(x, y, rel_tol=_TOLERANCE, abs_tol=slack)

        return all(map(is_close, self.numbers, other.numbers))


def check_alike(found: list[Update], expected: list[Update]) -> None:
    owed, others = deque(expected), []
    for update in found:
        if owed and update.is_like(owed[0]):
            owed.popleft()
        else:
            others.append(update)
    if owed:
        instead = next((each for each in others if each.name == owed[0].name), "does not")
        cause = f"the default {owed[0]}, but it {instead}"
    elif surplus := [each for each in others if not each.may_be_cache]:
        cause = f"it {surplus[0]}, but the default does not"
    else:
        return
    raise OtherUpdatesError(f"{cause}; declare `writes` if that does not matter")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


class _Scope(NamedTuple):
    """A list, a dict or some of a module's variables, with what it held before the run."""

    owner: object
    name: object  # Empty if its members' names say enough.
    members: Callable[[], _Members]
    before: Mapping[object, Any]

    def name_of(self, key: object) -> str:
        return f"{self.name}[{key!r}]" if self.name else str(key)


class Variables:
    """What a function reaches, as it is now. It may note `own`, its parameters' values."""

    def __init__(self, function: object, home: str, own: Collection[object]) -> None:
        self._home = home
        self._own = {value for value in own if isinstance(value, int | float | str)}
        self._watched: list[_Scope] = []
        pending: list[tuple[object, Any]] = [("", function)]
        seen: dict[int, object] = {}
        while pending:
            name, value = pending.pop()
            if not isinstance(value, int | float | str | bytes | None) and id(value) not in seen:
                seen[id(value)] = value
                pending += self._open(name, value)

    def updates(self) -> list[Update]:
        """Since then, the smallest first."""
        found = {(id(s.owner), key): u for s in self._watched for key, u in self._updates_in(s)}
        return sorted(found.values())

    def _updates_in(self, scope: _Scope) -> Iterator[tuple[object, Update]]:
        now, before = dict(scope.members()), scope.before
        if isinstance(scope.owner, list | deque):
            if growth := len(now) - len(before):
                yield "len", Update(False, [growth], False, f"len({scope.name})")
            if added := [now.pop(place) for place in range(len(before), len(now))]:
                yield "end", self._stored(added, f"{scope.name}")
        else:
            now |= dict.fromkeys(before.keys() - now.keys())
        may_cache = not isinstance(scope.owner, Counter | defaultdict)
        for key, value in now.items():
            old = before.get(key, _ABSENT)
            if value is old or str(key).startswith("__"):
                continue
            if not _is_number(value):
                if self._own.isdisjoint(key if isinstance(key, tuple) else [key]):
                    yield key, self._stored(value, scope.name_of(key))
            elif abs(amount := value - (old if _is_number(old) else 0)) > 0:
                is_new = may_cache and not _is_number(old)
                yield key, Update(False, [*numbers_in(amount)], is_new, scope.name_of(key))

    def _stored(self, value: object, name: str) -> Update:
        return Update(True, [*numbers_in(value, self._own, self._is_own)], True, name)

    def _watch(self, owner: object, members: Callable[[], _Members], name: object = "") -> _Members:
        now = dict(members())
        self._watched.append(_Scope(owner, name, members, now))
        return now.items()

    def _open(self, name: object, value: Any) -> _Members:
        """Watches what it holds, and gives that."""
        if is_own_function(value, self._home):
            return self._open_function(value)
        if isinstance(value, dict):
            return self._watch(value, value.items, name)
        if isinstance(value, list | deque):
            self._watch(value, lambda: enumerate([*value]), name)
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
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        return [*members.items(), *(("a default argument", each) for each in defaults)]

    def _watch_named(self, scope: dict[str, Any], names: Iterable[str]) -> None:
        self._watch(scope, lambda: [(name, scope.get(name)) for name in names])

    def _is_own(self, kind: type) -> bool:
        return is_own(kind.__module__, self._home)


def _enclosed(function: FunctionType, place: int) -> _Members:
    return [(function.__code__.co_freevars[place], enclosed_by(function).get(place))]
