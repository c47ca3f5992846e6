"""The client, and what it answers with."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from hone import _native

Level = Literal["minimal", "balanced", "extensive", "full"]
Objective = Literal["time", "energy", "energy_delay"]
OnMiss = Literal["wait", "background", "fail", "predict"]
Precision = Literal["fp32", "fp16", "mixed", "int8", "adaptive"]


@dataclass(frozen=True)
class Tensor:
    """How a tensor lies in memory. Strides are in elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """How to run a problem. `tensors` has its inputs and then its outputs."""

    problem: str
    source: str
    strategy: str
    time_us: float
    default_time_us: float
    saved: bool
    device: str
    workspace_bytes: int
    joules: float
    tensors: tuple[Tensor, ...]
    predicted_by: str  # These two are for the source "predicted".
    estimated_us: float
    key: str
    revision: int  # Zero if there is no verdict.
    measured_on: str  # Empty unless the times are another key's.
    proxy: str  # Empty unless the times are scaled up from a smaller problem's.
    incomplete: bool
    provisional: bool
    constrained: bool


@dataclass(frozen=True, kw_only=True)
class Stats:
    """`verdicts` are those stored. The rest count from the daemon's start."""

    tunes: int
    retunes: int
    hits: int
    misses: int
    verdicts: int
    trials: int
    compiles: int
    executions: int
    launches: int


def name_of(constant: str) -> str:
    return constant.rpartition("_")[2].lower()


def _text_of(value: object) -> str:
    if isinstance(value, tuple | list):
        return "x".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def texts_of(values: Mapping[str, object]) -> dict[str, str]:
    return {name: _text_of(value) for name, value in values.items()}


def tensor_of(message: dict[str, Any]) -> Tensor:
    return Tensor(name_of(message["dtype"]), tuple(message["shape"]), tuple(message["strides"]))


def _answer(fields: dict[str, Any]) -> Answer:
    fields["tensors"] = tuple(Tensor(*tensor) for tensor in fields["tensors"])
    return Answer(**fields)


class Plan:
    """An answer, loaded into a CUDA context. `Client.resolve` makes it."""

    answer: Answer

    def __init__(self, native: _native.Plan) -> None:
        self.answer = _answer(native.answer())
        self._native = native

    @property
    def superseded(self) -> bool:
        """It still works, but its key has a new verdict, which `Client.resolve` now gives."""
        return self._native.superseded

    def launch(
        self, tensors: Sequence[int], *, workspace: int = 0, stream: int = 0, **scalars: float
    ) -> None:
        """Queues the plan. `tensors` are device addresses, in the order of `answer.tensors`."""
        self._native.launch(tensors, workspace, stream, texts_of(scalars))


class Client:
    """A connection to the daemon, which is started if there is no `server` and none runs.

    A problem is written as in a workload file: "matmul m=16 n=4096 k=4096 dtype=bf16 layout=nt".
    A device is "cpu", "gpu", "gpu:N", a UUID or "machine"; by default a GPU, or else the CPU.
    `warm` times a call whose data is in L2 already. Thread-safe.
    """

    def __init__(self, server: str | None = None, *, objective: Objective | None = None) -> None:
        settings = {"server.address": server, "tuning.objective": objective}
        self._session = _native.Session([f"{k}={v}" for k, v in settings.items() if v])

    def tune(
        self,
        problem: str,
        *,
        device: str | None = None,
        level: Level | None = None,
        warm: bool = False,
        budget_seconds: float = 0,
        budget_evaluations: int = 0,
        force: bool = False,
    ) -> Answer:
        """Measures this exact problem, unless that has been done. A budget of zero is no limit."""
        return _answer(
            self._session.tune(
                problem, device or "", level or "", warm, budget_seconds, budget_evaluations, force
            )
        )

    def lookup(
        self,
        problem: str,
        *,
        device: str | None = None,
        level: Level | None = None,
        warm: bool = False,
        on_miss: OnMiss = "fail",
    ) -> Answer:
        """The stored answer for the problem or its bucket. A miss raises NotFoundError."""
        return _answer(self._session.lookup(problem, device or "", level or "", warm, on_miss))

    def resolve(
        self,
        problem: str,
        *,
        on_miss: OnMiss = "wait",
        warm: bool = False,
        max_workspace_bytes: int | None = None,
        vendor_libraries: bool = True,
    ) -> Plan:
        """The plan for this thread's CUDA context, to launch on raw addresses."""
        return Plan(
            self._session.resolve(problem, on_miss, warm, max_workspace_bytes, vendor_libraries)
        )

    def stats(self) -> Stats:
        message = self._session.stats()
        return Stats(**{field.name: message[field.name] for field in dataclasses.fields(Stats)})


@functools.cache
def shared() -> Client:
    """The process's own client, from hone.toml and the HONE_* variables at its first use."""
    return Client()


def tune(
    problem: str,
    *,
    device: str | None = None,
    level: Level | None = None,
    warm: bool = False,
    budget_seconds: float = 0,
    budget_evaluations: int = 0,
    force: bool = False,
) -> Answer:
    """`Client.tune`, on the process's own client."""
    return shared().tune(
        problem,
        device=device,
        level=level,
        warm=warm,
        budget_seconds=budget_seconds,
        budget_evaluations=budget_evaluations,
        force=force,
    )


def lookup(
    problem: str,
    *,
    device: str | None = None,
    level: Level | None = None,
    warm: bool = False,
    on_miss: OnMiss = "fail",
) -> Answer:
    """`Client.lookup`, on the process's own client."""
    return shared().lookup(problem, device=device, level=level, warm=warm, on_miss=on_miss)


def stats() -> Stats:
    return shared().stats()
