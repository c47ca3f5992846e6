"""Pairs products with the kernels that can be their epilogues, and with their siblings."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence

import torch

from hone import _torch_internals as internals
from hone._fusing import UnfusableError
from hone._fusing.products import Node, Region, is_product, lasting, operands_of
from hone._fusing.trace import Trace, View

_log = logging.getLogger("hone.torch")
_LOOPS = internals.LOOP_NEST.get(), internals.FUSED_NESTS.get()

_MOST_SIBLINGS = 3
_CURVE = "(relu|gelu|gelu_tanh|silu|sigmoid)"
_GATED = re.compile(rf"(?:(acc|t1)\*)?{_CURVE}\((acc|t1)\)(?:\*(acc|t1))?")


def _with_epilogue(product: Node, pointwise: Node) -> Region:
    call, (a, b, bias, geometry) = product.node, operands_of(product)
    if pointwise.is_reduction():
        raise UnfusableError("it also reduces")
    trace = Trace(call, bias)
    trace.follow(pointwise.get_nodes())
    allowed = {call.get_dtype()} if geometry else {call.get_dtype(), torch.float32}  # To be first.
    buffers = sorted(lasting([pointwise, product]), key=lambda b: b.get_dtype() not in allowed)
    if not buffers or buffers[0].get_dtype() not in allowed:
        raise UnfusableError("no output has a type that the operation gives")
    stored = {buffer.get_name(): trace.stored[buffer.get_name()] for buffer in buffers}
    epilogue, terms = trace.formula.written([each.step for each in stored.values()])
    return Region(
        (product, pointwise),
        product,
        "conv" if geometry else "matmul",
        {"epilogue": epilogue},
        [View(a), View(b), *terms],
        [View(name, (*call.get_size(),), each.strides) for name, each in stored.items()],
        geometry,
    )


def _family_of(product: Node) -> tuple[object, ...] | None:
    """What siblings have in common. It is None unless the product multiplies two matrices."""
    with contextlib.suppress(UnfusableError):
        a, _, bias, _ = operands_of(product)
        call = product.node
        is_plain = all(tensor.get_dtype() == call.get_dtype() for tensor in call.inputs)
        if is_plain and len(call.get_size()) == 2 and [*lasting([product])] == [call]:
            is_vector = bias is None or [*call.inputs[0].get_size()] == [call.get_size()[1]]
            return (a, bias is None) if is_vector else None
    return None


def _gated(region: Region, other: Node) -> Region | None:
    """The region with `other`, if its epilogue only combines that sibling with it as a gate."""
    product, (_, b, term, *_) = region.anchor, region.inputs
    form = _GATED.fullmatch(region.attributes["epilogue"])
    family = _family_of(product)
    if not form or not family or family != _family_of(other) or operands_of(other).bias:
        return None
    before, curve, gate, after = form.groups()
    if sorted(filter(None, (before, gate, after))) != ["acc", "t1"]:
        return None
    is_whole = term[1:] == (tuple(other.node.get_size()), tuple(other.node.get_stride()))
    nodes = other, *region.nodes
    if not is_whole or [each.get_dtype() for each in lasting(nodes)] != [other.node.get_dtype()]:
        return None
    weights = b, View(operands_of(other).b)
    inputs = region.inputs[0], *(weights if gate == "acc" else weights[::-1])
    return Region(nodes, product, "matmuls", {"gate": curve}, inputs, region.outputs)


def _siblings(products: Sequence[Node]) -> Region:
    operands = [*map(operands_of, products)]
    inputs = operands[0].a, *(each.b for each in operands), *(each.bias for each in operands)
    outputs = [View(buffer.get_name()) for buffer in lasting(products)]
    return Region(products, products[0], "matmuls", {}, [View(t) for t in inputs if t], outputs)


class _Finder:
    """A node can move up to the last one that it depends on."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._places = {name: i for i, node in enumerate(nodes) for name in node.get_buffer_names()}
        self._free = {i: node for i, node in enumerate(nodes) if is_product(node)}

    def _last_needed(self, node: Node) -> int:
        return max(
            (self._places.get(each.name, -1) for each in node.unmet_dependencies), default=-1
        )

    def epilogues(self) -> Iterator[Region]:
        for node in self._nodes:
            place = self._last_needed(node)
            if type(node) not in _LOOPS or node.is_template() or place not in self._free:
                continue
            try:
                region = self._with_any_gate(_with_epilogue(self._free[place], node))
            except UnfusableError as error:
                call = self._free[place].node
                what = call.python_kernel_name.rpartition(".")[2], call.get_size()
                _log.debug("the kernel after %s of shape %s is not fused: %s", *what, error)
            else:
                del self._free[place]
                yield region

    def _with_any_gate(self, region: Region) -> Region:
        place = self._places.get(region.inputs[-1].tensor, -1)
        if len(region.inputs) == 3 and place in self._free:
            gated = _gated(region, self._free[place])
            if gated:
                del self._free[place]
                return gated
        return region

    def siblings(self) -> Iterator[Region]:
        """Of the products that are left."""
        groups: list[list[int]] = []
        latest: dict[object, list[int]] = {}
        for place, product in self._free.items():
            family = _family_of(product), internals.queue_of(product.scheduler, product)
            group = latest.get(family, [])
            if 0 < len(group) < _MOST_SIBLINGS and self._last_needed(product) < group[0]:
                group.append(place)
            elif family[0]:
                groups.append([place])
                latest[family] = groups[-1]
        return (_siblings([self._nodes[i] for i in group]) for group in groups if len(group) > 1)


def find_regions(nodes: Sequence[Node]) -> list[Region]:
    finder = _Finder(nodes)
    with_epilogues = [*finder.epilogues()]
    return [*with_epilogues, *finder.siblings()]
