"""Puts calls whose rivals are written in Python to the router."""

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor

from hone import _native
from hone._torch_internals import (
    cudnn_is_enabled,
    cudnn_wants_determinism,
    empty_on_gpu,
    wants_determinism,
)
from hone.torch._problem import Problem, UnsupportedError
from hone.torch._process import process, router

Tensors = tuple[Any, ...]  # One that a call leaves out is None.
Options = tuple[Any, ...]
Library = Literal["cublas", "cudnn"]
Output = TypeVar("Output")

_MOST_LAYOUTS = 1024  # Of one operation. The oldest is forgotten.
_TF32_IS_FORBIDDEN = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"


class _Switches(NamedTuple):
    """Those of PyTorch's that bear on a call."""

    tf32: bool
    deterministic: bool
    autocast: bool
    library_is_off: bool


class _Known(NamedTuple):
    native: _native.Operation
    new_output: Callable[[], Any]


@dataclass(eq=False)
class Calls:
    """Puts calls of one kind to the router, and remembers the problem of each layout.

    A call's output is a tensor or a tuple of them, whose layouts follow from its arguments'.
    `describe` takes the output, the tensors and the options.
    """

    name: str
    describe: Callable[..., Problem]
    inputs: int | None = None  # So many of the tensors are the problem's. Others give a shape.
    library: Library | None = None  # Whose switches PyTorch's kernel obeys.
    in_graph: bool = False  # Inductor makes the calls, on the current device. Host time is free.
    _known: dict[Hashable, _Known] = field(default_factory=dict, init=False)

    def run(self, own: Callable[[], Output], tensors: Tensors, options: Options) -> Output:
        """`own` runs PyTorch's kernel. Autograd must have no part in it."""
        if process.forked:
            return own()
        try:
            layout = router().layout(tensors)
        except RuntimeError:  # They have no strided memory on the host or a CUDA device.
            return own()
        switches = self._switches(tensors[0])
        known = self._known.get(key := (layout, options, switches))
        if known is None:
            # PyTorch runs it first, so errors are PyTorch's, and so is the layout of the output.
            output = router().unrouted(own)
            if len(self._known) >= _MOST_LAYOUTS:
                self._known.pop(next(iter(self._known)), None)
            known = self._known[key] = self._meet(output, tensors, options, _Switches(*switches))
            if not (process.wait or process.always or process.recorders):
                return output
        new_output: Callable[[], Output] = known.new_output
        return router().run(known.native, tensors[: self.inputs], own, new_output)

    def _switches(self, first: Tensor) -> tuple[bool, ...]:
        """The fields of `_Switches`, which would take longer to make than a launch can spare."""
        return (
            first.dtype is torch.float32 and self._rounds_to_tf32(),
            wants_determinism() or cudnn_wants_determinism(),
            torch.is_autocast_enabled(),
            self.library == "cudnn" and not cudnn_is_enabled(),
        )

    def _rounds_to_tf32(self) -> bool:
        if not self.library or _TF32_IS_FORBIDDEN:
            return False
        backend = (
            torch.backends.cudnn.conv if self.library == "cudnn" else torch.backends.cuda.matmul
        )
        return bool(backend.fp32_precision == "tf32")

    def _meet(self, output: Any, tensors: Tensors, options: Options, switches: _Switches) -> _Known:
        line, refusal = "", ""
        try:
            _check_supported(output if isinstance(output, tuple) else (output,), tensors, switches)
            problem = self.describe(output, *tensors, *options)
            numerics = {name: True for name in ("tf32", "deterministic") if getattr(switches, name)}
            line = str(dataclasses.replace(problem, attributes={**numerics, **problem.attributes}))
            if switches.deterministic:
                refusal = "a change of kernel would not be deterministic"
        except UnsupportedError as error:
            refusal = str(error)
        gpu = tensors[0].get_device()
        native = _native.Operation(f"hone::{self.name}", refusal, line, gpu, not self.in_graph)
        return _Known(native, _maker_of(output, self.in_graph))


class Operation:
    """An operator of PyTorch's. `own` takes the tensors and then the options."""

    def __init__(
        self,
        name: str,
        own: Callable[..., Any],
        describe: Callable[..., Problem],
        inputs: int | None = None,
        library: Library | None = None,
    ) -> None:
        self.name, self.own = name, own
        self._calls = Calls(name, describe, inputs, library)

    def run(self, tensors: Tensors, options: Options) -> Any:
        return self._calls.run(functools.partial(self.own, *tensors, *options), tensors, options)


def _maker_of(output: Any, on_current_device: bool) -> Callable[[], Any]:
    """It makes new tensors like these, and does not keep them alive."""
    if isinstance(output, tuple):
        first, *rest = (_maker_of(each, on_current_device) for each in output)
        return (lambda: (first(), *[make() for make in rest])) if rest else lambda: (first(),)
    if on_current_device and output.is_cuda:
        return functools.partial(empty_on_gpu, (*output.shape,), output.stride(), output.dtype)
    like = {"dtype": output.dtype, "device": output.device}
    return functools.partial(torch.empty_strided, output.shape, output.stride(), **like)


def _check_supported(outputs: Tensors, tensors: Tensors, switches: _Switches) -> None:
    given = [tensor for tensor in tensors if tensor is not None]
    if any(tensor.numel() == 0 for tensor in (*given, *outputs)):
        raise UnsupportedError("a tensor is empty")
    if not given[0].is_floating_point() or any(t.device != outputs[0].device for t in given):
        raise UnsupportedError("the tensors are not all floats on one device")
    if switches.library_is_off:
        raise UnsupportedError("torch.backends.cudnn is not enabled")
