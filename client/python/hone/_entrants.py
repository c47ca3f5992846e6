"""What the C++ client's Autotuner is given for one call: see client/cpp/entrants.h."""

import abc
import contextlib
import io
import itertools
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hone._frameworks import framework_of, view_of
from hone._native import View
from hone._values import Backup, Collector, is_buffer, walk
from hone.client import Client, Level, shared
from hone.errors import FailedPreconditionError, InvalidArgumentError

S = TypeVar("S")
Agree = Callable[[list[float]], Sequence[float]]
Entry = tuple[str, dict[str, list[int]], int, int]  # Name, values, group's priority, priority.

REFERENCE = "(reference)"
_memos = itertools.count()


@dataclass(frozen=True)
class Rules:
    """The options that both decorators take."""

    scratch: Collection[str] = ()
    rtol: float | None = None
    atol: float | None = None
    check: bool = True
    wait: bool = True
    level: Level | None = None
    warm: bool = False
    agree: Agree | None = None
    client: Client | None = None


@dataclass(frozen=True)
class Contest:
    """One key of a function. `memo` is equal only for equal contests in this process."""

    name: str
    key: dict[str, str]
    code: str
    memo: str
    rules: Rules
    has_reference: bool
    gpu: int
    stream: int


@dataclass(frozen=True)
class Outcome(Generic[S]):
    winner: S
    source: str
    time_us: float
    trials: list[tuple[S, float, str]]  # With the time, and the failure if there was one.


def new_identity() -> int:
    return next(_memos)


class Entrants(abc.ABC, Generic[S]):
    """Candidates with one call's arguments. `S` is what a name and its parameters stand for."""

    def __init__(self, arguments: Mapping[str, object], rules: Rules) -> None:
        self._rules = rules
        self._arguments = arguments
        self._tensors = {
            name: [each for each in walk(value) if is_buffer(each)]
            for name, value in arguments.items()
        }
        self._collector = Collector()
        self._first_error: Exception | None = None
        self._in_trials = contextlib.ExitStack()
        self._backups: list[Backup] = []
        self._generators: list[tuple[Any, Any]] = []  # PyTorch's, with their states.

    @abc.abstractmethod
    def entries(self) -> list[Entry]: ...

    @abc.abstractmethod
    def admits(self, name: str, parameters: dict[str, int]) -> bool: ...

    @abc.abstractmethod
    def strategy(self, name: str, parameters: dict[str, int]) -> S: ...

    @abc.abstractmethod
    def runner(self, strategy: S) -> Callable[[], object]: ...

    @abc.abstractmethod
    def may_write(self, strategy: S) -> Iterable[str]:
        """The names of arguments."""

    def prepare(self, strategies: list[tuple[str, dict[str, int]]], needed: int) -> None:
        """Compiles the first `needed` strategies, and as many more as it can at the same time."""

    def kind_of(self, error: Exception) -> str:
        """One of memory, compile, ineligible and error."""
        lacks = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        return "memory" if lacks else "error"

    def place(self) -> tuple[int, int]:
        """The GPU that the work goes to, or -1, and the stream."""
        for tensor in itertools.chain(*self._tensors.values()):
            with contextlib.suppress(ValueError):  # A sparse tensor, for one, has no view.
                if (gpu := view_of(tensor).gpu) >= 0:
                    return gpu, framework_of(tensor).stream(gpu)
        return -1, 0

    def choose(
        self, identity: int, name: str, key: dict[str, str], code: str, has_reference: bool = False
    ) -> Outcome[S]:
        """Leaves the arguments as they were. If all candidates raise, so does this."""
        self._refuse_iterators(name)
        gpu, stream = self.place()
        memo = f"{identity} {gpu} {key}"
        contest = Contest(name, key, code, memo, self._rules, has_reference, gpu, stream)
        session = (self._rules.client or shared())._session
        try:
            with self._in_trials:
                *winner, source, time_us, trials = session.choose(contest, self)
        except FailedPreconditionError as error:
            if self._first_error is None:
                raise
            raise self._first_error from error
        return Outcome(
            self.strategy(*winner),  # type: ignore[arg-type]
            source,
            time_us,
            [(self.strategy(name, values), us, why) for name, values, us, why in trials],
        )

    def bind(self, name: str, parameters: dict[str, int]) -> Callable[[], object]:
        if not self._backups:
            self._begin_trials()
        return self.runner(self.strategy(name, parameters))

    def writable(self, name: str, parameters: dict[str, int]) -> list[tuple[str, View, bool]]:
        found = []
        for argument in self.may_write(self.strategy(name, parameters)):
            for tensor in self._tensors.get(argument, ()):
                if framework_of(tensor).is_writable(tensor):
                    view = view_of(tensor)
                    found.append((argument, view, argument in self._rules.scratch or _coarse(view)))
        return found

    def results(self, last: object) -> tuple[str, list[View]]:
        form, views = self._collector.collect([last, *self._backups[0].changed()])
        return form, [view for view in views if not _coarse(view)]

    def reset(self) -> None:
        self._collector.release()
        for backup in self._backups:
            backup.restore()
        for generator, state in self._generators:
            generator.set_state(state)

    def failed(self, error: Exception) -> tuple[str, str]:
        self._first_error = self._first_error or error
        return self.kind_of(error), ascii(f"{type(error).__name__}: {error}")[1:-1]

    def _refuse_iterators(self, function: str) -> None:
        for name, value in self._arguments.items():
            if name not in self._rules.scratch and any(
                isinstance(each, Iterator) and not isinstance(each, io.IOBase)
                for each in walk(value)
            ):
                raise InvalidArgumentError(
                    f"{function}: trials would use up the iterator in {name}; pass a list"
                )

    def _begin_trials(self) -> None:
        scratch = self._rules.scratch
        self._backups = [
            Backup(value for name, value in self._arguments.items() if name not in scratch),
            Backup(value for name, value in self._arguments.items() if name in scratch),
        ]
        # Trials leave no trace in autograd's graph, and all draw the same random numbers.
        if torch := sys.modules.get("torch"):
            self._in_trials.enter_context(torch.no_grad())
            generators = [torch.default_generator]
            if (gpu := self.place()[0]) >= 0 and torch.cuda.is_initialized():
                generators.append(torch.cuda.default_generators[gpu])
            self._generators = [(generator, generator.get_state()) for generator in generators]


def _coarse(view: View) -> bool:
    """Right results of 8 bits or fewer differ in their last bit, and no tolerance covers that."""
    return view.dtype.startswith(("float8", "float4"))
