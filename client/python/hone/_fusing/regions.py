"""Pairs products with the kernels that can be their epilogues."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from hone import _torch_internals as internals
from hone._fusing import UnfusableError
from hone._fusing.strides import Strides
from hone._fusing.trace import FLOATS, Trace, V

Node = Any  # Of Inductor's scheduler: one kernel, or one call of a library's.

_log = logging.getLogger("hone.torch")
_LoopNest = internals.LOOP_NEST.get()
_FusedNests = internals.FUSED_NESTS.get()
_OwnMemory = internals.FIXED_LAYOUT.get()

# The places of the two factors and of the bias among each one's inputs.
_PRODUCTS = {
    "extern_kernels.mm": (0, 1, 2),
    "extern_kernels.bmm": (0, 1, 2),
    "extern_kernels.addmm": (1, 2, 0),
    "extern_kernels.bias_addmm": (1, 2, 0),
    "extern_kernels.convolution": (0, 1, 2),
}


@dataclass(frozen=True)
class Region:
    """A product, and the kernel that comes straight after it."""

    product: Node
    pointwise: Node
    epilogue: str
    geometry: tuple[Any, ...]  # A convolution's stride, padding, dilation and groups.
    inputs: Sequence[str]  # Python expressions for the factors, and then the epilogue's inputs.
    outputs: Sequence[tuple[Any, Strides]]  # The buffers that outlive it, along the product.


def _is_product(node: Node) -> bool:
    return bool(node.is_extern()) and getattr(node.node, "python_kernel_name", "") in _PRODUCTS


def _is_loops(node: Node) -> bool:
    return type(node) in (_LoopNest, _FusedNests) and not node.is_template()


def _geometry(options: dict[str, Any]) -> tuple[Any, ...]:
    if options.get("transposed") or (options.get("alpha", 1), options.get("beta", 1)) != (1, 1):
        raise UnfusableError("the product is transposed or scaled")
    if "groups" not in options:
        return ()
    along_axes = [options[name] for name in ("stride", "padding", "dilation")]
    if not all(isinstance(value, int) for values in along_axes for value in values):
        raise UnfusableError("the convolution's geometry varies")
    return *map(tuple, along_axes), options["groups"]


def _lasting(product: Node, pointwise: Node) -> Iterator[Any]:
    """Their buffers that later nodes use. Each must be new memory of its own."""
    inside = {*product.get_operation_names(), *pointwise.get_operation_names()}
    for written in (*pointwise.get_outputs(), *product.get_outputs()):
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


def _region(scheduler: Any, product: Node, pointwise: Node) -> Region:
    call = product.node
    geometry = _geometry(call.kwargs)
    if pointwise.is_reduction():
        raise UnfusableError("it also reduces")
    if call.get_dtype() not in FLOATS or call.constant_args:
        raise UnfusableError("the product is not of f16, bf16 or f32")
    if internals.queue_of(scheduler, product) != internals.queue_of(scheduler, pointwise):
        raise UnfusableError("they have different streams or pools of memory")
    given = [*(tensor.codegen_reference() for tensor in call.inputs), None]
    a, b, bias = (given[place] for place in _PRODUCTS[call.python_kernel_name])

    trace = Trace(call, bias)
    trace.follow(pointwise.get_nodes())
    allowed = {call.get_dtype()} if geometry else {call.get_dtype(), torch.float32}  # To be first.
    buffers = sorted(_lasting(product, pointwise), key=lambda b: b.get_dtype() not in allowed)
    if not buffers or buffers[0].get_dtype() not in allowed:
        raise UnfusableError("no output has a type that the operation gives")
    stored = [trace.stored[buffer.get_name()] for buffer in buffers]
    epilogue, inputs = trace.formula.written([each.step for each in stored])
    outputs = [(buffer, each.strides) for buffer, each in zip(buffers, stored, strict=True)]
    return Region(product, pointwise, epilogue, geometry, [a, b, *inputs], outputs)


def find_regions(scheduler: Any, nodes: Sequence[Node]) -> Iterator[Region]:
    """A kernel can move up to the last node that it depends on, so that must be the product."""
    places = {name: place for place, node in enumerate(nodes) for name in node.get_buffer_names()}
    taken = set()
    for node in filter(_is_loops, nodes):
        last = max((places.get(needed.name, -1) for needed in node.unmet_dependencies), default=-1)
        if last < 0 or last in taken or not _is_product(nodes[last]):
            continue
        try:
            yield _region(scheduler, nodes[last], node)
            taken.add(last)
        except UnfusableError as error:
            product = nodes[last].node
            what = product.python_kernel_name.rpartition(".")[2], product.get_size()
            _log.debug("the kernel after %s of shape %s is not fused: %s", *what, error)
