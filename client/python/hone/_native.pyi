from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from hone._candidates import BoundCandidates, Contest

_T = TypeVar("_T")

def anchor(size: int, level: str, /) -> int: ...
def take_anchored() -> int:
    """A hash of the sizes that this thread has anchored since the last call."""

def view_of_dlpack(tensor: object, /) -> View: ...
def new_array(dtype: str, shape: Sequence[int], gpu: int, /) -> object:
    """Row-major memory of Hone's own, with DLPack's methods. It is not initialised."""

def array_of_bytes(dtype: str, shape: Sequence[int], data: bytes, /) -> object:
    """The same on the host, with a copy of the data."""

class View:
    """How a tensor lies in memory. Strides are in elements, and `gpu` is negative on the host."""

    address: int
    dtype: str
    shape: list[int]
    strides: list[int]
    gpu: int
    span: tuple[int, int]  # The lowest address, and the bytes from there to its end.
    def __init__(
        self,
        address: int,
        dtype: str,
        itemsize: int,
        shape: Sequence[int],
        strides: Sequence[int],
        gpu: int,
        /,
    ) -> None: ...

class Watch:
    """See client/cpp/autotune/watch.h. `gpu` is negative on the host."""

    places: list[int]
    def covers(self, views: Sequence[View | None], gpu: int, stream: int, /) -> bool: ...

class Plan:
    superseded: bool
    def answer(self) -> dict[str, Any]: ...
    def launch(
        self, tensors: Sequence[int], workspace: int, stream: int, scalars: Mapping[str, str], /
    ) -> None: ...

class Operation:
    """What an operator in Python asks of Hone, on tensors of one layout."""

    def __init__(
        self, name: str, refusal: str, problem: str, gpu: int, counts_host: bool, /
    ) -> None: ...

class Router:
    """Decides whose kernel runs each call. Its native part lasts as long as the process."""

    address: int  # Of a hone::routing::Routing.
    def layout(self, tensors: tuple[object, ...], /) -> bytes:
        """Equal for tensors whose types, shapes, strides, alignments and devices are."""
    def run(
        self,
        operation: Operation,
        inputs: tuple[object, ...],
        rival: Callable[[], _T],
        new_output: Callable[[], _T],
        /,
    ) -> _T:
        """The output. The inputs lie as the operation's problem says; it skips a None."""
    def unrouted(self, call: Callable[[], _T], /) -> _T:
        """Calls it. The operators that it uses on this thread stay PyTorch's."""
    def set_modes(self, wait: bool, always: bool, record: bool, /) -> None: ...
    def wake(self) -> None: ...
    def rows(self) -> list[dict[str, Any]]: ...
    def close(self) -> None: ...

class Claim:
    def release(self) -> None: ...

def summary_of_ledger(folder: str, /) -> str: ...

class Session:
    """Messages are returned as protobuf's JSON."""

    def __init__(self, settings: Sequence[str], /) -> None: ...
    def define(self, path: str, samples: Mapping[str, View], /) -> dict[str, Any]: ...
    def tune(
        self,
        problem: str,
        device: str,
        level: str,
        warm: bool,
        budget_seconds: float,
        evaluations: int,
        force: bool,
        /,
    ) -> dict[str, Any]: ...
    def lookup(
        self, problem: str, device: str, level: str, warm: bool, on_miss: str, /
    ) -> dict[str, Any]: ...
    def execute(
        self,
        operation: str,
        inputs: Sequence[View],
        outputs: Sequence[tuple[str, Sequence[int]]],
        residents: Mapping[int, str],
        attributes: Mapping[str, str],
        device: str,
        on_miss: str,
        /,
    ) -> list[tuple[str, list[int], bytes]]: ...
    def keep(self, name: str, view: View, shared: bool, /) -> None: ...
    def drop(self, name: str, /) -> None: ...
    def residents(self) -> dict[str, Any]: ...
    def stats(self) -> dict[str, Any]: ...
    def profiles(self, operation: str, history: bool, /) -> list[dict[str, Any]]: ...
    def set_profiling(self, on: bool, /) -> None: ...
    def clear_cache(self) -> None: ...
    def execute_once(
        self,
        operation: str,
        shapes: Sequence[Any],
        work: Callable[[Any], Any],
        strategies: Iterable[Any] | None,
        /,
    ) -> Any: ...
    def resolve(
        self,
        problem: str,
        on_miss: str,
        warm: bool,
        max_workspace_bytes: int | None,
        vendor_libraries: bool,
    ) -> Plan: ...
    def router(
        self, library: str, record: Callable[[str], None], routes_host: bool, /
    ) -> Router: ...
    def launch(
        self, operation: str, inputs: tuple[object, ...], outputs: tuple[object, ...], /
    ) -> Sequence[Any] | None:
        """The outputs; None if the tensors are on the host."""
    def launch_with(
        self,
        operation: str,
        inputs: tuple[object, ...],
        outputs: tuple[object, ...],
        attributes: Mapping[str, str],
        scalars: Mapping[str, str],
        on_miss: str,
        /,
    ) -> Sequence[Any] | None: ...
    def ping(self) -> None: ...
    def obtain(
        self, key: str, patience_seconds: float, held: bool, /
    ) -> tuple[bytes | None, float, Claim]:
        """The content, which is empty if it is `held`, and the seconds that making it took."""
    def deposit(self, key: str, label: str, content: bytes, seconds: float, /) -> None: ...
    def choose(
        self, contest: Contest, candidates: BoundCandidates[Any], /
    ) -> tuple[
        str,
        dict[str, int],
        str,
        float,
        float,
        tuple[float, float],
        list[tuple[str, dict[str, int], float, str]],
        Watch | None,
    ]:
        """The pick, its source, its and its tune's time, how long it holds, trials and watch."""
