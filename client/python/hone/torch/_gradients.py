"""The operators' gradients. Those of products are products, which Hone can run too."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hone.torch._calls import Operation, Options, Tensors
from hone.torch._products import ACTIVATIONS, CONV, CONV_DGRAD, CONV_WGRAD, LINEAR, MATMUL

Run = Callable[[Operation, Tensors, Options], Tensor]  # Runs one of a gradient's products.
Gradients = Sequence[Tensor | None]

_PLAIN = ("none",)


def recomputed(
    function: Callable[..., Tensor], needs: Sequence[bool], dy: Tensor, *arguments: Any
) -> Gradients:
    """By autograd, through another call of a function of PyTorch's."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep apart two arguments that are one tensor, or that have a history in common.
        leaves = {i: _alias(arguments[i]) for i, needed in enumerate(needs) if needed}
        output = function(*(leaves.get(i, argument) for i, argument in enumerate(arguments)))
    if not output.requires_grad:
        return [torch.zeros_like(leaves[i]) if i in leaves else None for i in range(len(needs))]
    found = iter(
        torch.autograd.grad(
            output, [*leaves.values()], dy, create_graph=again, materialize_grads=True
        )
    )
    return [next(found) if needed else None for needed in needs]


def _alias(tensor: Tensor) -> Tensor:
    return tensor.view_as(tensor) if tensor.requires_grad else tensor.detach().requires_grad_()


def _rows(x: Tensor) -> Tensor:
    return x.unsqueeze(0) if x.dim() == 1 else x.flatten(0, -2)


def _of_matrix(run: Run, needs: Sequence[bool], dy: Tensor, a: Tensor, b: Tensor) -> Gradients:
    """b is one matrix, so its gradient is one product over all rows of a, and lies as b does."""
    da = run(LINEAR, (dy, b, None), _PLAIN) if needs[0] else None
    if not needs[1]:
        return da, None
    if b.stride(0) < b.stride(1):
        return da, run(MATMUL, (_rows(dy).t(), _rows(a), None), _PLAIN).t()
    return da, run(MATMUL, (_rows(a).t(), _rows(dy), None), _PLAIN)


def _of_batches(run: Run, needs: Sequence[bool], dy: Tensor, a: Tensor, b: Tensor) -> Gradients:
    left, right = a, b
    if b.dim() == 1:
        right, dy = b.unsqueeze(-1), dy.unsqueeze(-1)
    if a.dim() == 1:
        left, dy = a.unsqueeze(0), dy.unsqueeze(-2)
    da = db = None
    if needs[0]:
        da = run(MATMUL, (dy, right.mT, None), _PLAIN).sum_to_size(left.shape).view_as(a)
    if needs[1]:
        db = run(MATMUL, (left.mT, dy, None), _PLAIN).sum_to_size(right.shape).view_as(b)
    return da, db


def _of_matmul(run: Run, needs: Sequence[bool], dy: Tensor, *arguments: Any) -> Gradients:
    a, b, bias, _ = arguments
    factors = (_of_matrix if b.dim() == 2 else _of_batches)(run, needs, dy, a, b)
    return *factors, dy.sum_to_size(bias.shape) if needs[2] else None


def _of_linear(run: Run, needs: Sequence[bool], dy: Tensor, *arguments: Any) -> Gradients:
    x, weight, *rest = arguments
    dx, transposed, of_bias = _of_matmul(run, needs, dy, x, weight.t(), *rest)
    return dx, None if transposed is None else transposed.t(), of_bias


def _of_conv(run: Run, needs: Sequence[bool], dy: Tensor, *arguments: Any) -> Gradients:
    x, weight, _, *geometry, _ = arguments
    return (
        run(CONV_DGRAD, (dy, weight, x), tuple(geometry)) if needs[0] else None,
        run(CONV_WGRAD, (x, dy, weight), tuple(geometry)) if needs[1] else None,
        dy.sum([0, *range(2, dy.dim())]) if needs[2] else None,
    )


def _of_dgrad(run: Run, needs: Sequence[bool], dx: Tensor, *arguments: Any) -> Gradients:
    dy, weight, _, *geometry = arguments
    return (
        run(CONV, (dx, weight, None), (*geometry, *_PLAIN)) if needs[0] else None,
        run(CONV_WGRAD, (dx, dy, weight), tuple(geometry)) if needs[1] else None,
        None,
    )


def _of_wgrad(run: Run, needs: Sequence[bool], dw: Tensor, *arguments: Any) -> Gradients:
    x, dy, _, *geometry = arguments
    return (
        run(CONV_DGRAD, (dy, dw, x), tuple(geometry)) if needs[0] else None,
        run(CONV, (x, dw, None), (*geometry, *_PLAIN)) if needs[1] else None,
        None,
    )


_OF_PRODUCTS = {
    "matmul": _of_matmul,
    "linear": _of_linear,
    "conv": _of_conv,
    "conv_dgrad": _of_dgrad,
    "conv_wgrad": _of_wgrad,
}


def _is_plain_product(operation: Operation, arguments: Sequence[Any]) -> bool:
    """Whether its gradients are products. Those of complex ones need conjugates."""
    plain = arguments[-1] not in ACTIVATIONS and not arguments[0].is_complex()
    return plain and operation.name in _OF_PRODUCTS


def kept(operation: Operation, needs: Sequence[bool], *arguments: Any) -> list[Tensor | None]:
    """The tensors for `gradients`. One whose values no gradient needs gives way to its shape."""
    tensors = list(arguments[: len(needs)])
    if _is_plain_product(operation, arguments):
        for index, needed in enumerate((needs[1], needs[0], False)):
            if not needed and (tensor := tensors[index]) is not None:
                tensors[index] = tensor.new_empty(()).expand(tensor.shape)
    return tensors


def gradients(
    operation: Operation, run: Run, needs: Sequence[bool], dy: Tensor, *arguments: Any
) -> Gradients:
    """One for each of the tensors, which lead the arguments, and which `needs` covers."""
    if not _is_plain_product(operation, arguments):
        return recomputed(operation.own, needs, dy, *arguments)
    if 0 in dy.stride():  # A sum's gradient, which no fast kernel takes.
        dy = dy.contiguous()
    return _OF_PRODUCTS[operation.name](run, needs, dy, *arguments)
