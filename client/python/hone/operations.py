"""Hone's built-in operations, on a framework's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from hone._frameworks import Framework, framework_of, view_of
from hone._native import Plan, Session, View
from hone.client import Client, OnMiss, session_of
from hone.errors import InvalidArgumentError

T = TypeVar("T")

_MAX_LAUNCHERS = 16384
_ALIGNMENT_BITS = 255


class _Launcher:
    """A plan, with all that its launch needs at hand."""

    def __init__(self, framework: Framework, plan: Plan, gpu: int) -> None:
        self._framework = framework
        self._launch = plan.launch
        self._outputs = plan.outputs()
        self._workspace_shape = (plan.workspace_bytes(),)
        self._gpu = gpu

    def __call__(self, addresses: list[int], outputs: Sequence[Any]) -> Sequence[Any]:
        framework, gpu = self._framework, self._gpu
        if not outputs:
            outputs = [framework.empty(dtype, shape, gpu) for dtype, shape in self._outputs]
            addresses += map(framework.address, outputs)
        if self._workspace_shape[0] == 0:
            self._launch(addresses, 0, framework.stream(gpu))
        else:
            # The allocator reuses it only for later work on this stream.
            workspace = framework.empty("uint8", self._workspace_shape, gpu)
            self._launch(addresses, framework.address(workspace), framework.stream(gpu))
        return outputs


_launchers: dict[tuple[object, ...], _Launcher] = {}


def execute(
    operation: str,
    *inputs: Any,
    out: Any = None,
    on_miss: OnMiss = "wait",
    device: str | None = None,
    client: Client | None = None,
    **attributes: object,
) -> Any:
    """Runs the fastest way to do an operation, and returns its output, or a tuple of several.

    Tensors on a GPU are launched on here, on their framework's current stream. Tensors on the host
    go to the daemon, which runs on `device`: by default its first GPU, or else its CPU.
    """
    outputs = () if out is None else out if isinstance(out, tuple | list) else (out,)
    key: list[object] = [operation, client, device, len(inputs), *attributes.items()]
    addresses = []
    for tensor in (*inputs, *outputs):
        framework = framework_of(tensor)
        addresses.append(address := framework.address(tensor))
        key += framework.layout(tensor), address & _ALIGNMENT_BITS

    if launcher := _launchers.get(known := tuple(key)):
        outputs = launcher(addresses, outputs)
    else:
        call = _Call(session_of(client), operation, inputs, outputs, attributes, on_miss)
        outputs = call.launch(known, addresses, device) if call.on_gpu else call.send(device)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def matmul(a: T, b: T, *, out: T | None = None) -> T:
    """`a @ b`. `execute` has more options."""
    return execute("matmul", a, b, out=out)  # type: ignore[no-any-return]


class _Call:
    """A call that has to ask the daemon."""

    def __init__(
        self,
        session: Session,
        operation: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        attributes: Mapping[str, object],
        on_miss: OnMiss,
    ) -> None:
        if not inputs:
            raise InvalidArgumentError(f"{operation} needs an input")
        self._session, self._operation, self._on_miss = session, operation, on_miss
        self._inputs, self._outputs = inputs, outputs
        self._attributes = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in attributes.items()
        }
        self._framework = framework_of(inputs[0])
        self._gpu = view_of(inputs[0]).gpu
        self.on_gpu = self._gpu >= 0
        if not all(framework_of(output).is_writable(output) for output in outputs):
            raise InvalidArgumentError(f"{operation}: `out` is read-only")

    def launch(
        self, key: tuple[object, ...], addresses: list[int], device: str | None
    ) -> Sequence[Any]:
        if device is not None:
            raise InvalidArgumentError("tensors on a GPU stay there; `device` is for host tensors")
        plan = self._session.resolve_views(
            self._operation,
            [*map(view_of, self._inputs)],
            [*map(view_of, self._outputs)],
            self._attributes,
            self._on_miss,
            self._framework.allocates,
        )
        launcher = _Launcher(self._framework, plan, self._gpu)
        if not plan.is_default():  # The winner may be on its way.
            if len(_launchers) >= _MAX_LAUNCHERS:
                _launchers.clear()
            _launchers[key] = launcher
        return launcher(addresses, self._outputs)

    def send(self, device: str | None) -> Sequence[Any]:
        inputs = [t if _is_packed(view_of(t)) else framework_of(t).dense(t) for t in self._inputs]
        results = self._session.execute(
            self._operation, [*map(view_of, inputs)], self._attributes, device or "", self._on_miss
        )
        if not self._outputs:
            return [self._framework.from_bytes(*result) for result in results]
        wanted = [(dtype, shape, -1) for dtype, shape, _ in results]
        if [(v.dtype, v.shape, v.gpu) for v in map(view_of, self._outputs)] != wanted:
            described = " and ".join(f"{dtype} {shape}" for dtype, shape, _ in results)
            raise InvalidArgumentError(f"{self._operation}: `out` must be {described}, on the host")
        for output, result in zip(self._outputs, results, strict=True):
            output[...] = framework_of(output).from_bytes(*result)
        return self._outputs


def _is_packed(view: View) -> bool:
    """Whether its elements fill their span, in any order of its axes."""
    expected = 1
    for stride, size in sorted(zip(view.strides, view.shape, strict=True)):
        if stride < 0 or (size > 1 and stride != expected):
            return False
        expected *= size
    return True
