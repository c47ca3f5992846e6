"""Python functions as candidates, with one call's arguments."""

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hone._candidates import REFERENCE, BoundCandidates, Entry, Role, Rules
from hone._copies import FUNCTION, Original, Trust
from hone._effects import OtherUpdatesError, Update, Variables, check_alike
from hone._frameworks import view_of
from hone._isolation import hooks, run_isolated
from hone._journal import Drafts, Journal
from hone._mirrors import Mirror, mirrors_of
from hone._native import View
from hone._stand_ins import StandIns
from hone._values import Collector, Known
from hone.errors import UntunableError

Condition = Callable[[dict[str, Any], Any], bool]  # Of the parameters and the key.
Priority = int | Callable[[Any], int]  # Or a function of the key.


@dataclass(frozen=True)
class Candidate:
    name: str
    function: Callable[..., Any]
    # The daemon knows a value by a number: an integer by itself, anything else by its place.
    values: dict[str, dict[int, object]]
    condition: Condition | None
    group: Priority
    priority: Priority

    def standing(self, key: object) -> tuple[int, int]:
        group, priority = (p(key) if callable(p) else p for p in (self.group, self.priority))
        return group, priority


_Strategy = tuple[Candidate, dict[str, Any]]


class Callables(BoundCandidates[_Strategy]):
    """Each run has a fresh copy of the arguments. Each strategy has one copy of its closure and its
    globals, so what it caches there serves its later runs."""

    def __init__(
        self,
        candidates: Mapping[str, Candidate],
        key: object,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        names: list[str],
        writes: Collection[str] | None,
        rules: Rules,
        journal: Journal,
        is_duplicate: bool = False,
    ) -> None:
        """`names` has the parameter that takes each argument, the positional ones first."""
        self._candidates, self._key, self._names, self._writes = candidates, key, names, writes
        self._keywords = [*kwargs]
        self._given = [*args, *kwargs.values()]
        self._stand_ins = StandIns()
        self._original = Original(rules.home, self._stand_ins.replaces)
        self._journal, self._is_duplicate = journal, is_duplicate
        self._refusal = ""
        self._updates: list[Update] | None = None  # Of the first candidate that has run.
        self._functions: dict[str, Original] = {}  # By the candidates' names.
        self._known: set[object] = set()  # The strategies whose writes the journal has found.
        self._copy: dict[str, Any] | None = None
        self._uncopied: list[Any] = []  # What of that copy is none.
        self._args: list[Any] = []
        self._kwargs: dict[str, Any] = {}

        self._places: dict[str, list[int]] = {}  # Of the arguments that are copied.
        for place, (name, value) in enumerate(zip(names, self._given, strict=True)):
            if not isinstance(value, int | float | str | bytes | None):
                self._places.setdefault(name, []).append(place)
        super().__init__(self._original.tensors, rules)
        try:
            for name in sorted(self._places, key=self._precedence):
                values = tuple(self._given[place] for place in self._places[name])
                self._original.add(name, values, self._trust_in(name))
        except UntunableError as error:
            self._refusal = str(error)  # It matters only if something is to be run.
        self._original.close()
        for name, tensors in self._tensors.items():
            if name not in rules.scratch and not self._is_compared(name):
                self._stand_ins.only_read.update(map(id, tensors))

    def entries(self) -> list[Entry]:
        return [
            (c.name, {name: [*its] for name, its in c.values.items()}, *c.standing(self._key))
            for c in self._candidates.values()
        ]

    def admits(self, name: str, parameters: dict[str, int]) -> bool:
        try:
            candidate, values = self.strategy(name, parameters)
        except KeyError:  # A pin can outlast its candidate.
            return False
        return candidate.condition is None or bool(candidate.condition(values, self._key))

    def strategy(self, name: str, parameters: dict[str, int]) -> _Strategy:
        candidate = self._candidates[name]
        return candidate, {each: its[parameters[each]] for each, its in candidate.values.items()}

    def runner(self, strategy: _Strategy) -> Callable[[], object]:
        if self._refusal:
            raise UntunableError(self._refusal)
        candidate, values = strategy
        function = candidate.function
        if self._writes is None:
            original = self._original_of(candidate)
            self._journal.add((*self._original.shared, *original.shared))
            function = original.copy(self._stand_ins.of)[0][FUNCTION]
        if self._copy is None:
            self._renew()
        drafts: Drafts = {}
        identity = candidate.name, *map(id, values.values())
        home, may_repeat = self._rules.home, self._writes is not None or bool(self._rules.agree)

        def call() -> object:
            args, kwargs = self._mirrored() if self._is_duplicate else (self._args, self._kwargs)
            with self._stand_ins.scope():
                return function(*args, **kwargs, **values)

        def run() -> object:
            self._journal.resume(drafts)
            if self._writes is not None or identity in self._known:
                return run_isolated(call, home, may_repeat)
            variables = Variables(function, home, values.values())
            with self._journal.first_run():
                result = run_isolated(call, home, may_repeat, self._journal.load)
            if self._journal.inquiry.is_open:
                return result
            self._known.add(identity)
            if self._rules.check and not self._rules.agree and candidate.name != REFERENCE:
                self._check_updates(variables.updates())
            return result

        return run

    def checks_bounds(self) -> bool:
        """With `writes`, the candidates may call any native code."""
        return self._writes is None and self.place()[0] < 0 and "numba" not in sys.modules

    def kind_of(self, error: Exception) -> str:
        return "wrong" if isinstance(error, OtherUpdatesError) else super().kind_of(error)

    @contextlib.contextmanager
    def trials(self) -> Iterator[None]:
        with hooks.held(), contextlib.closing(self._journal):
            yield

    def memory_of(self, tensor: Any) -> Any:
        return self._stand_ins.memory_of(tensor)

    def roles(self, strategy: _Strategy) -> Mapping[str, Role]:
        if self._writes is None:
            return dict.fromkeys(self._places, "either")
        return dict.fromkeys(self._writes, "output")

    def arguments(self, name: str, parameters: dict[str, int]) -> list[tuple[str, View, Role]]:
        found = super().arguments(name, parameters)
        return found + [(self._names[p], its.view, "mirror") for p, its in self._mirrors.items()]

    def ambient(self, strategy: _Strategy) -> Iterable[Any]:
        if (original := self._functions.get(strategy[0].name)) is None:
            return ()
        tensors = original.tensors[FUNCTION] + self._journal.gpu_tensors
        if {view_of(tensor).gpu for tensor in tensors} - {-1, self.place()[0]}:
            raise UntunableError(
                "it uses a tensor on a GPU that none of its arguments is on; pass that tensor, or "
                "list what it writes in `writes`"
            )
        return tensors

    def with_tensors(self, replaced: dict[int, Any]) -> "Callables":
        args, kwargs = self._call_with(self._original.copy(lambda tensor: replaced[id(tensor)])[0])
        rest = self._names, self._writes, self._rules, self._journal
        return Callables(self._candidates, self._key, tuple(args), kwargs, *rest, True)

    def describe(self, result: object, collector: Collector) -> None:
        known = Known(self._uncopied)
        for name, values in (self._copy or {}).items():
            for value in values if self._is_compared(name) else ():
                if value not in known:
                    collector.add(name, value, known)
        super().describe(result, collector)
        # A backward pass might communicate, and a rank whose run has failed would miss it.
        if not self._rules.agree:
            for gradient in self._stand_ins.gradients(list(collector.tensors)):
                collector.add("a gradient", gradient)

    def reset(self) -> None:
        super().reset()
        self._journal.undo()
        if self._copy is not None:
            self._renew()

    def needs_another_run(self) -> bool:
        return super().needs_another_run() | self._journal.inquiry.take_request()

    @functools.cached_property
    def _mirrors(self) -> dict[int, Mirror]:
        return mirrors_of(self._given)

    def _mirrored(self) -> tuple[list[Any], dict[str, Any]]:
        given = [*self._args, *self._kwargs.values()]
        for place, mirror in self._mirrors.items():
            given[place] = mirror.value(given[place])
        return self._call_of(given)

    def _check_updates(self, updates: list[Update]) -> None:
        if self._updates is None:
            self._updates = updates
        check_alike(updates, self._updates)

    def _original_of(self, candidate: Candidate) -> Original:
        if candidate.name not in self._functions:
            original = Original(self._rules.home, self._stand_ins.replaces)
            original.add(FUNCTION, candidate.function, self._trust_in(None))
            original.close()
            self._functions[candidate.name] = original
        return self._functions[candidate.name]

    def _is_compared(self, name: str) -> bool:
        return name not in self._rules.scratch and (self._writes is None or name in self._writes)

    def _precedence(self, name: str) -> tuple[bool, bool]:
        """A tensor that is in two arguments counts as the first one's."""
        return not self._is_compared(name), name not in self._rules.scratch

    def _trust_in(self, name: str | None) -> Trust:
        """With no name, in the closure and the globals. Ranks are meant to reach each other."""
        if name in self._rules.scratch or self._rules.agree:
            return "scratch"
        return "none" if name and self._is_compared(name) else "unwritten"

    def _renew(self) -> None:
        self._stand_ins.renew()
        self._copy, self._uncopied = self._original.copy(self._stand_ins.of)
        self._args, self._kwargs = self._call_with(self._copy)

    def _call_with(self, copy: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        given = [*self._given]
        for name, places in self._places.items():
            for place, value in zip(places, copy[name], strict=True):
                given[place] = value
        return self._call_of(given)

    def _call_of(self, given: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        count = len(given) - len(self._keywords)
        return given[:count], dict(zip(self._keywords, given[count:], strict=True))
