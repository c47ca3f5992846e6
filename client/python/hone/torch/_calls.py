"""Whose kernel runs a call: PyTorch's, until Hone's is tuned and has shown that it is faster."""

import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from hone.client import OnMiss, Plan, shared
from hone.errors import HoneError, InvalidArgumentError, NotFoundError
from hone.execution import execute
from hone.torch._duel import Cost, Duel, is_faster
from hone.torch._modes import modes
from hone.torch._problem import Problem, UnsupportedError

Tensors = tuple[Any, ...]  # One that a call leaves out is None.
Options = tuple[Any, ...]

_MOST_CALLS = 4096  # Of one operation. The oldest is forgotten.
_FIRST_PAUSE_S, _LAST_PAUSE_S = 0.002, 0.5  # Between two questions about one call.
_UNTUNED = "not tuned yet"


def on_miss() -> OnMiss:
    return "wait" if modes.wait else "background"


def is_deterministic() -> bool:
    return bool(torch._C._get_deterministic_algorithms() or torch._C._get_cudnn_deterministic())


@dataclass(eq=False)
class Operation:
    """An operator of PyTorch's, and how to put its calls to Hone.

    `own` takes the tensors and then the options. `describe` takes its output before those.
    """

    name: str
    own: Callable[..., Tensor]
    describe: Callable[..., Problem]
    inputs: int  # So many of the tensors are the problem's. Any others only give a shape.
    backend: Any = None  # Its `fp32_precision` says whether tf32 is allowed.
    calls: dict[Hashable, "Call"] = field(default_factory=dict, init=False)

    def call_for(self, tensors: Tensors, options: Options) -> "Call | None":
        """None for tensors with no strided memory on the host or a CUDA device."""
        session = shared()._session
        try:
            layout = session.layout(tensors)
        except RuntimeError:
            return None
        tf32 = (
            tensors[0].dtype is torch.float32
            and self.backend is not None
            and self.backend.fp32_precision == "tf32"
        )
        deterministic = is_deterministic()
        key = layout, options, tf32, deterministic, torch.is_autocast_enabled()
        call = self.calls.get(key)
        if call is None:
            if len(self.calls) >= _MOST_CALLS:
                self.calls.pop(next(iter(self.calls)), None)
            numerics = {"tf32": tf32, "deterministic": deterministic}
            call = self.calls[key] = Call(
                self, options, {n: on for n, on in numerics.items() if on}
            )
        return call

    def run(self, tensors: Tensors, options: Options) -> Tensor:
        """For a call that belongs to no layer. Autograd must have no part in it."""
        call = self.call_for(tensors, options)
        if call is None:
            return self.own(*tensors, *options)
        call.loose = True
        return call.run(tensors)


class Call:
    """An operation with some options, on tensors of one layout. Thread-safe.

    PyTorch runs the first, so errors are PyTorch's, and so is the layout of every output.
    """

    def __init__(self, operation: Operation, options: Options, numerics: dict[str, bool]) -> None:
        self.problem = ""  # Empty if Hone has none for it.
        self.loose = False  # Whether it has run outside a layer.
        self.ours = False  # Whether Hone ran it last.
        self.reason = _UNTUNED  # Why PyTorch runs it.
        self.plan: Plan | None = None
        self.costs: tuple[Cost, Cost] | None = None  # Hone's and PyTorch's.
        self.settled = False
        self.won = False

        self._operation = operation
        self._options = options
        self._numerics = numerics
        self._new_output: Callable[[], Tensor] | None = None
        self._duel: Duel | None = None
        self._waited = False
        self._outdated = False
        self._pause_s = _FIRST_PAUSE_S
        self._next_question = 0.0
        self._lock = threading.Lock()  # Held while the choice is being made.

    def run(self, tensors: Tensors) -> Tensor:
        if self.plan is not None and self.plan._native.superseded:
            self._reopen()
        if self.settled and not modes.always and not modes.recorders:
            self.ours = self.won
            return self._launch(tensors) if self.won else self._own(tensors)
        with self._lock:
            first = None if self._new_output else self._meet(tensors)
            ours = self._attempt(tensors) if self.problem else None
        self.ours = ours is not None
        if ours is not None:
            return ours
        return self._own(tensors) if first is None else first

    def _own(self, tensors: Tensors) -> Tensor:
        return self._operation.own(*tensors, *self._options)

    def _launch(self, tensors: Tensors) -> Tensor:
        assert self.plan
        assert self._new_output
        output = self._new_output()
        shared()._session.run(self.plan._native, tensors[: self._operation.inputs], output)
        return output

    def _describe(self, output: Tensor, tensors: Tensors) -> Problem:
        problem = self._operation.describe(output, *tensors, *self._options)
        return dataclasses.replace(problem, attributes={**problem.attributes, **self._numerics})

    def _settle(self, reason: str) -> None:
        self.reason, self.settled = reason, True

    def _reopen(self) -> None:
        """Its key has a new verdict, which must show that it is faster too."""
        with self._lock:
            if self.settled and self.costs:
                self.settled, self._outdated = False, True

    def _meet(self, tensors: Tensors) -> Tensor:
        output = self._own(tensors)
        self._new_output = functools.partial(
            torch.empty_strided,
            output.shape,
            output.stride(),
            dtype=output.dtype,
            device=output.device,
        )
        try:
            _check_supported(output, tensors)
            self.problem = str(self._describe(output, tensors))
        except UnsupportedError as error:
            self._settle(str(error))
            return output
        if not output.is_cuda:
            self._settle("the tensors are on the host")
        elif "deterministic" in self._numerics:
            self._settle("a change of kernel would not be deterministic")
        return output

    def _attempt(self, tensors: Tensors) -> Tensor | None:
        """Hone's result, if it is to run the call this time."""
        modes.note(self.problem)
        try:
            if not tensors[0].is_cuda:
                return self._send(tensors) if modes.always else None
            with torch.cuda.device(tensors[0].device):
                return self._launch(tensors) if self._choose(tensors) else None
        except InvalidArgumentError as error:
            self.problem = ""
            self._settle(str(error))
        except NotFoundError:
            pass
        except HoneError as error:
            self.reason = str(error)
        return None

    def _send(self, tensors: Tensors) -> Tensor:
        assert self._new_output
        output = self._new_output()
        problem = self._describe(output, tensors)
        attributes: dict[str, Any] = dict(problem.attributes)
        execute(
            problem.operation, *problem.given, out=problem.outputs, on_miss=on_miss(), **attributes
        )
        return output

    def _choose(self, tensors: Tensors) -> bool:
        if self.settled and not modes.always:
            return self.won
        if (self._outdated or not self._is_tuned()) and self._is_due():
            self.plan = _ask(self.problem, tensors[0].get_device())
            self.reason, self._outdated, self._duel = _UNTUNED, False, None
        if self._outdated:
            return self.won or modes.always
        if modes.always or not self._is_tuned():
            return modes.always and self.plan is not None
        if torch.cuda.is_current_stream_capturing():
            return True  # Nothing can be timed now, so the daemon's word stands.
        self._compare(tensors)
        return self.won

    def _is_tuned(self) -> bool:
        return self.plan is not None and self.plan.answer.source not in ("default", "predicted")

    def _is_due(self) -> bool:
        now = time.monotonic()
        if now < self._next_question and (self._waited or not (modes.wait or modes.always)):
            return False
        self._waited = modes.wait
        self._next_question = now + self._pause_s
        self._pause_s = min(2 * self._pause_s, _LAST_PAUSE_S)
        return True

    def _compare(self, tensors: Tensors) -> None:
        assert self.plan
        self.reason = "it is being timed beside Hone's"
        try:
            self._duel = self._duel or Duel(
                lambda: self._launch(tensors), lambda: self._own(tensors), self.plan.answer.time_us
            )
        except torch.OutOfMemoryError:
            self._settle("there was no memory to time Hone's")
            return
        if costs := self._duel.costs(modes.wait):
            self.costs, self.won, self._duel = costs, is_faster(*costs), None
            self._settle("Hone's is no faster")


def _check_supported(output: Tensor, tensors: Tensors) -> None:
    given = [tensor for tensor in tensors if tensor is not None]
    if any(tensor.numel() == 0 for tensor in (*given, output)):
        raise UnsupportedError("a tensor is empty")
    if not all(t.is_floating_point() and t.device == output.device for t in given):
        raise UnsupportedError("the tensors are not all floats on one device")


def _ask(problem: str, gpu: int) -> Plan:
    client = shared()
    if not (modes.wait or modes.always):
        return Plan(client._session.try_resolve(problem, gpu))
    if modes.wait:
        if not torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize()  # The model's own work would disturb the tune.
        with contextlib.suppress(HoneError):  # A neighbour's answer may serve all the same.
            client.tune(problem, device=f"GPU-{torch.cuda.get_device_properties(gpu).uuid}")
    return client.resolve(problem, on_miss=on_miss())
