"""What Hone learns from real calls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from hone.client import Client, name_of, shared

Strategy = TypeVar("Strategy")
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Sample:
    """What could not be measured is None. One busy thread is a `cpu_utilization` of 1."""

    duration_us: float
    bytes_per_second: float | None = None
    cpu_utilization: float | None = None
    cache_hit_rate: float | None = None


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One strategy on one problem, in all processes. `runner` is "client", "daemon" or "caller"."""

    problem: str
    device: str
    strategy: str
    runner: str
    calls: int
    samples: int
    average: Sample | None
    history: tuple[Sample, ...]
    features: tuple[str, ...]


def _profile(message: dict[str, Any]) -> Profile:
    return Profile(
        problem=message["label"],
        device=message["device"],
        strategy=message["strategy"],
        runner=name_of(message["runner"]),
        calls=message["calls"],
        samples=message["samples"],
        average=Sample(**message["average"]) if "average" in message else None,
        history=tuple(Sample(**sample) for sample in message["history"]),
        features=tuple(message["features"]),
    )


def profiles(
    operation: str | None = None, *, history: bool = False, client: Client | None = None
) -> list[Profile]:
    """The daemon's, with all that this client has sampled so far. The latest used comes first."""
    return [*map(_profile, (client or shared())._session.profiles(operation or "", history))]


def set_profiling(on: bool, *, client: Client | None = None) -> None:
    """Whether the client's launches and executions are sampled and reported."""
    (client or shared())._session.set_profiling(bool(on))


def clear_cache(*, client: Client | None = None) -> None:
    """Has the client ask the daemon again for each plan and turn. The store keeps its verdicts."""
    (client or shared())._session.clear_cache()


@overload
def execute_with_tuning(
    operation: str,
    shapes: Sequence[Any],
    work: Callable[[str], Result],
    strategies: None = None,
    *,
    client: Client | None = None,
) -> Result: ...
@overload
def execute_with_tuning(
    operation: str,
    shapes: Sequence[Any],
    work: Callable[[Strategy], Result],
    strategies: Iterable[Strategy],
    *,
    client: Client | None = None,
) -> Result: ...
def execute_with_tuning(
    operation: str,
    shapes: Sequence[Any],
    work: Callable[[Any], Result],
    strategies: Iterable[Any] | None = None,
    *,
    client: Client | None = None,
) -> Result:
    """Returns `work(strategy)`, which it calls exactly once, and learns from its time.

    Each of `shapes` is a size, a shape or a tensor. Functions are told apart by `__name__`, and
    other strategies by `str`. By default they are "sequential", "simd" and "parallel", and with a
    GPU "gpu" and "hybrid". Work on a GPU must have finished when `work` returns.
    """
    session = (client or shared())._session
    result: Result = session.execute_once(operation, shapes, work, strategies)
    return result
