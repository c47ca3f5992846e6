"""What the C++ client's Autotuner is given for one call: see client/cpp/autotune/candidates.h."""

import abc
import contextlib
import functools
import itertools
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, Generic, Literal, TypeVar

from hone._code import program
from hone._frameworks import Framework, framework_of, view_of
from hone._generators import Generators
from hone._native import View
from hone._retained import RetainedResults
from hone._values import Collector, flag_of
from hone._watch import Locator, Watch, views_within
from hone.client import Client, Level, shared
from hone.errors import FailedPreconditionError, UntunableError
from hone.keys import digest

S = TypeVar("S")
Agree = Callable[[list[float]], Sequence[float]]
Entry = tuple[str, dict[str, list[int]], int, int]  # Name, values, group's priority, priority.
Role = Literal["input", "output", "either", "ambient", "scratch", "mirror"]  # As Argument::Role.

REFERENCE = "(reference)"
_memos = itertools.count()
_DRAWS = re.compile(r"\brand(om|n|int|perm)?(_like)?\b|[Dd]ropout|bernoulli|multinomial")


@dataclass(frozen=True)
class Rules:
    """The options that both decorators take."""

    scratch: Collection[str] = ()
    varying: Collection[str] = ()
    rtol: float | None = None
    atol: float | None = None
    check: bool = True
    wait: bool = True
    level: Level | None = None
    warm: bool = False
    agree: Agree | None = None
    same_sizes: bool = False
    client: Client | None = None
    home: str = ""  # The module that has applied the decorator.
    has_timer: bool = False  # Where a run cannot be undone, `BoundCandidates.time_us` takes over.
    flat: bool = False


@dataclass(frozen=True)
class Contest:
    """One key of a function. `memo` is equal only for equal contests in this process."""

    name: str
    key: dict[str, str]
    code: str
    sizes: str
    look_us: float  # What finding the sizes takes at each call.
    program: str
    views: Sequence[View | None]
    memo: str
    rules: Rules
    has_reference: bool
    gpu: int
    stream: int


_AGES = 1e9  # In seconds. The tuner's clock ends after some centuries.


@dataclass(frozen=True)
class Outcome(Generic[S]):
    winner: S
    source: str
    time_us: float
    tune_seconds: float
    until: float  # By time.monotonic. A default may stand in for a moment only.
    elsewhere_until: float  # Until then, it also runs in the first call at any other sizes.
    trials: list[tuple[S, float, str]]  # With the time, and the failure if there was one.
    watch: Watch | None  # If any, the winner serves only the calls that this covers.

    @property
    def serves_all_sizes(self) -> bool:
        return min(self.until, self.elsewhere_until) > time.monotonic() + _AGES


def new_identity() -> int:
    return next(_memos)


class BoundCandidates(abc.ABC, Generic[S]):
    """Candidates with one call's arguments. `S` is what a name and its parameters stand for."""

    def __init__(self, tensors: Mapping[str, list[Any]], rules: Rules) -> None:
        self._rules = rules
        self._tensors = tensors  # By the arguments' names.
        self._collector = Collector()
        self._retained = RetainedResults()
        self._first_error: Exception | None = None
        self._draws = False  # Whether the candidates' own code names a way to draw random numbers.
        self._generators: Generators | None = None
        self._result_blocks: set[tuple[Framework, int, int]] = set()  # With the GPU and the bytes.

    @abc.abstractmethod
    def entries(self) -> list[Entry]: ...

    @abc.abstractmethod
    def admits(self, name: str, parameters: dict[str, int]) -> bool: ...

    @abc.abstractmethod
    def strategy(self, name: str, parameters: dict[str, int]) -> S: ...

    @abc.abstractmethod
    def runner(self, strategy: S) -> Callable[[], object]: ...

    @abc.abstractmethod
    def roles(self, strategy: S) -> Mapping[str, Role]:
        """By the names of the arguments that it might write. May raise UntunableError."""

    @abc.abstractmethod
    def with_tensors(self, replaced: dict[int, Any]) -> "BoundCandidates[S]":
        """The same call with other tensors, which are given by the ids of this one's."""

    def ambient(self, strategy: S) -> Iterable[Any]:
        """The tensors that it might write, and that are no arguments."""
        return ()

    def memory_of(self, tensor: Any) -> Any:
        """The tensor that trials use for one of the call's."""
        return tensor

    def describe(self, result: object, collector: Collector) -> None:
        """Adds all that a run has left, apart from what is in the arguments' tensors."""
        count = len(collector.tensors)
        if result is not None:
            collector.add("its result", result)
        self._retained = RetainedResults(result, collector.tensors[count:])

    def trials(self) -> contextlib.AbstractContextManager[object]:
        """It is held around all runs, also those of duplicates."""
        return contextlib.nullcontext()

    def prepare(self, strategies: list[tuple[str, dict[str, int]]], needed: int) -> None:
        """Compiles the first `needed` strategies, and as many more as it can at the same time."""

    def takes_any_floats(self, name: str, parameters: dict[str, int]) -> bool:
        """Whether it is known that no values in its float tensors could make it fault or hang."""
        return False

    def checks_bounds(self) -> bool:
        """Whether it is known that a run that leaves its tensors' bounds merely raises."""
        return False

    def time_us(self, name: str, parameters: dict[str, int]) -> float:
        """By their library's own timer, if the rules have one. Infinite if it fails."""
        raise NotImplementedError

    def kind_of(self, error: Exception) -> str:
        """One of memory, compile, ineligible, wrong and error."""
        lacks = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        return "memory" if lacks else "error"

    def locator(self) -> Locator:
        """It outlives the call, and holds none of its arguments."""
        for tensor in itertools.chain(*self._tensors.values()):
            if (gpu := view_of(tensor).gpu) >= 0:
                return functools.partial(_place_on, framework_of(tensor), gpu)
        return lambda: (-1, 0)

    def place(self) -> tuple[int, int]:
        """The GPU that the work goes to, or -1, and the stream."""
        return self.locator()()

    def choose(
        self,
        identity: int | str,
        name: str,
        key: dict[str, str],
        code: str,
        sizes: object,
        watched: Sequence[Any] = (),
        state: object = None,
        has_reference: bool = False,
        look_us: float = 0,
    ) -> Outcome[S]:
        """Leaves the arguments as they were. `state` is what the candidates use, as it is now.

        `watched` is what the outcome's watch will be given at later calls, here for this one.
        """
        gpu, stream = self.place()
        views = views_within(watched) if self._rules.check and not self._rules.flat else {}
        contest = Contest(
            name=name,
            key=key,
            code=code,
            sizes=digest(_spelled(sizes)),
            look_us=look_us,
            program=program() + digest(ascii(state)),
            views=[*views.values()],
            memo=f"{identity} {gpu} {key}",
            rules=self._rules,
            has_reference=has_reference,
            gpu=gpu,
            stream=stream,
        )
        session = (self._rules.client or shared())._session
        self._draws = bool(_DRAWS.search(ascii(state)))
        try:
            with self.trials():
                chosen = session.choose(contest, self)
        except FailedPreconditionError as error:
            if self._first_error is None:
                raise
            raise self._first_error from error
        finally:
            self._first_error = None  # Its traceback holds the call's tensors.
        winner, values, source, time_us, took, left, trials, watch = chosen
        return Outcome(
            self.strategy(winner, values),
            source,
            time_us,
            took,
            time.monotonic() + left[0],
            time.monotonic() + left[1],
            [(self.strategy(name, values), us, why) for name, values, us, why in trials],
            Watch(watch, [*views], self.locator(), bool(self._rules.agree)) if watch else None,
        )

    def bind(self, name: str, parameters: dict[str, int]) -> Callable[[], object]:
        self._generators = self._generators or Generators(self.place()[0], self._draws)
        runner = self.runner(self.strategy(name, parameters))

        def run() -> object:
            if self._shares_a_generator():
                raise UntunableError(
                    "it draws from a global random generator while other threads do, which cannot "
                    "be undone; pass it a generator of its own"
                )
            return runner()

        return run

    def arguments(self, name: str, parameters: dict[str, int]) -> list[tuple[str, View, Role]]:
        strategy = self.strategy(name, parameters)
        roles = {**self.roles(strategy), **dict.fromkeys(self._rules.scratch, "scratch")}
        found: list[tuple[str, Any, Any]] = [
            (argument, tensor, roles.get(argument, "input"))
            for argument, tensors in self._tensors.items()
            for tensor in tensors
        ]
        found += (("a tensor that it uses", each, "ambient") for each in self.ambient(strategy))
        return [
            (label, view_of(self.memory_of(tensor)), role if writable else "input")
            for label, tensor, role in found
            if (writable := framework_of(tensor).is_writable(tensor)) or role != "ambient"
        ]

    def duplicate(self) -> "BoundCandidates[S]":
        memo: dict[int, Any] = {}
        tensors = itertools.chain(*self._tensors.values())
        twin = self.with_tensors({id(t): framework_of(t).clone(t, memo) for t in tensors})
        twin._generators = self._generators
        return twin

    def poison_free_memory(self) -> None:
        blocks = []  # Each is held, so that the next is another.
        for framework, gpu, size in self._result_blocks:
            count = min(max((64 << 20) // (size + 1), 2), 16)
            blocks += [framework.poison(gpu, size) for _ in range(count)]

    flag_of = staticmethod(flag_of)

    def results(self, last: object) -> tuple[str, list[tuple[str, View]]]:
        self._collector.release()
        self.describe(last, self._collector)
        for tensor in self._collector.tensors[-16:]:
            size = getattr(tensor, "nbytes", 0)
            self._result_blocks.add((framework_of(tensor), view_of(tensor).gpu, size))
        return self._collector.take()

    def reset(self) -> None:
        self._collector.release()
        if self._generators:
            self._generators.rewind()

    def needs_another_run(self) -> bool:
        """If the last has shared a generator, its result says nothing, and the next refuses."""
        is_asked = bool(self._generators and self._generators.inquiry.take_request())
        return is_asked or self._shares_a_generator()

    def kept_results(self, allowed: int) -> int:
        return self._retained.count(allowed)

    def _shares_a_generator(self) -> bool:
        """With another thread. One rank cannot refuse alone."""
        return bool(self._generators and self._generators.is_contested and not self._rules.agree)

    def failed(self, error: Exception) -> tuple[str, str]:
        self._first_error = self._first_error or error
        kind = self.kind_of(error)
        cause = str(error) if kind == "wrong" else f"{type(error).__name__}: {error}"
        return kind, ascii(cause)[1:-1]


def _place_on(framework: Framework, gpu: int) -> tuple[int, int]:
    return gpu, framework.stream(gpu)


def _spelled(sizes: object) -> str:
    if isinstance(sizes, tuple):
        return f"({','.join(map(_spelled, sizes))})"
    if isinstance(sizes, CodeType):
        return _spelled((sizes.co_name, sizes.co_code, sizes.co_names, sizes.co_consts))
    return hex(sizes) if isinstance(sizes, int) else ascii(sizes)  # Decimals have a limit.
