"""The client, and what it answers with."""

import ctypes
import json
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hone._native import check, library, result


@dataclass(frozen=True)
class Tensor:
    """How a tensor lies in memory. Strides are in elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Answer:
    """How to run a problem. `tensors` has its inputs and then its outputs."""

    problem: str
    source: str
    strategy: str
    time_us: float
    device: str
    workspace_bytes: int
    tensors: tuple[Tensor, ...]


def _name(constant: str) -> str:
    return constant.rpartition("_")[2].lower()


def _answer(message: dict[str, Any]) -> Answer:
    parameters = sorted(message["strategy"]["parameters"].items())
    return Answer(
        problem=message["label"],
        source=_name(message["source"]),
        strategy=message["strategy"]["name"] + "".join(f" {k}={v}" for k, v in parameters),
        time_us=message["time_us"],
        device=message["device"],
        workspace_bytes=int(message["plan"]["workspace_bytes"]),
        tensors=tuple(
            Tensor(_name(t["dtype"]), tuple(map(int, t["shape"])), tuple(map(int, t["strides"])))
            for t in message["problem"]["inputs"] + message["problem"]["outputs"]
        ),
    )


def _problem(text: str) -> dict[str, Any]:
    return result(library().hone_parse_problem(text.encode()))


class Plan:
    """An answer, loaded into a CUDA context. `Client.resolve` makes it."""

    def __init__(self, handle: ctypes.c_void_p, answer: Answer) -> None:
        self.answer = answer
        self._handle = handle
        weakref.finalize(self, library().hone_release, handle)

    def launch(self, tensors: Sequence[int], workspace: int = 0, stream: int = 0) -> None:
        """Queues the plan. `tensors` are device addresses, in the order of `answer.tensors`."""
        addresses = (ctypes.c_void_p * len(tensors))(*tensors)
        check(library().hone_launch(self._handle, addresses, len(tensors), workspace, stream))


class Client:
    """A connection to the daemon, which is started if there is no `server` and none runs.

    A problem is written as in a workload file: "matmul m=16 n=4096 k=4096 dtype=bf16 layout=nt".
    """

    def __init__(self, server: str | None = None) -> None:
        self._handle = ctypes.c_void_p()
        check(library().hone_connect((server or "").encode(), ctypes.byref(self._handle)))
        weakref.finalize(self, library().hone_disconnect, self._handle)

    def tune(
        self, problem: str, *, gpu: str | None = None, level: str | None = None, force: bool = False
    ) -> Answer:
        """Tunes on the GPU with this UUID; by default on the first GPU, or else the CPU."""
        query: dict[str, Any] = {"problem": _problem(problem), "device": {"uuid": gpu or ""}}
        if level is not None:
            query["level"] = f"LEVEL_{level.upper()}"
        request = json.dumps({"query": query, "force": force})
        return _answer(result(library().hone_tune(self._handle, request.encode())))

    def resolve(
        self, problem: str, *, max_workspace_bytes: int | None = None, vendor_libraries: bool = True
    ) -> Plan:
        """The plan for this thread's CUDA context. If the problem is new, it waits for a tune."""
        if max_workspace_bytes is not None and max_workspace_bytes < 0:
            raise ValueError("max_workspace_bytes is negative")
        plan = ctypes.c_void_p()
        code = library().hone_resolve(
            self._handle,
            json.dumps(_problem(problem)).encode(),
            -1 if max_workspace_bytes is None else max_workspace_bytes,
            vendor_libraries,
            ctypes.byref(plan),
        )
        return Plan(plan, _answer(result(code)))
