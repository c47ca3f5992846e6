"""Inductor's nodes that call a library's product, and the regions that Hone may take over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hone import _torch_internals as internals
from hone._fusing import UnfusableError
from hone._fusing.trace import FLOATS, V, View

Node = Any  # Of Inductor's scheduler: one kernel, or one call of a library's.

_OwnMemory = internals.FIXED_LAYOUT.get()

# The places of the two factors and of the bias among each one's inputs.
_OPERANDS = {
    "extern_kernels.mm": (0, 1, 2),
    "extern_kernels.bmm": (0, 1, 2),
    "extern_kernels.addmm": (1, 2, 0),
    "extern_kernels.bias_addmm": (1, 2, 0),
    "extern_kernels.convolution": (0, 1, 2),
}


@dataclass(frozen=True)
class Region:
    """Nodes that are one problem of Hone's. All of them move to the place of `anchor`."""

    nodes: Sequence[Node]
    anchor: Node
    operation: str
    attributes: dict[str, str]
    inputs: Sequence[View]
    outputs: Sequence[View]  # The buffers that outlive it.
    geometry: tuple[Any, ...] = ()  # A convolution's stride, padding, dilation and groups.


class Operands(NamedTuple):
    a: str
    b: str
    bias: str | None
    geometry: tuple[Any, ...]


def is_product(node: Node) -> bool:
    return bool(node.is_extern()) and getattr(node.node, "python_kernel_name", "") in _OPERANDS


def operands_of(product: Node) -> Operands:
    call = product.node
    if call.get_dtype() not in FLOATS or call.constant_args:
        raise UnfusableError("the product is not of f16, bf16 or f32")
    given = [*(tensor.codegen_reference() for tensor in call.inputs), None]
    a, b, bias = (given[place] for place in _OPERANDS[call.python_kernel_name])
    return Operands(a, b, bias, _geometry(call.kwargs))


def _geometry(options: dict[str, Any]) -> tuple[Any, ...]:
    if options.get("transposed") or (options.get("alpha", 1), options.get("beta", 1)) != (1, 1):
        raise UnfusableError("the product is transposed or scaled")
    if "groups" not in options:
        return ()
    along_axes = [options[name] for name in ("stride", "padding", "dilation")]
    if not all(isinstance(value, int) for values in along_axes for value in values):
        raise UnfusableError("the convolution's geometry varies")
    return *map(tuple, along_axes), options["groups"]


def lasting(nodes: Sequence[Node]) -> Iterator[Any]:
    """Their buffers that other nodes use. Each must be new memory of its own."""
    if len({internals.queue_of(V.graph.scheduler, node) for node in nodes}) > 1:
        raise UnfusableError("they have different streams or pools of memory")
    inside = {name for node in nodes for name in node.get_operation_names()}
    for written in (output for node in nodes for output in node.get_outputs()):
        buffer = written.node
        users = [user for user in written.users if user.get_name() not in inside]
        if (
            type(buffer.get_output_spec()) is not _OwnMemory
            or list(V.graph.get_allocation_size(buffer)) != list(buffer.get_size())
            or written.get_mutations()
            or any(user.is_weak for user in users)  # Inductor may drop it, and may not.
        ):
            raise UnfusableError("an output shares its memory")
        if users:
            yield buffer
