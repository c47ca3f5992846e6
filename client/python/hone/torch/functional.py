"""Hone's operations as functions that autograd, autocast, torch.compile and CUDA graphs know."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from hone.errors import InvalidArgumentError
from hone.operations import Activation, Metric
from hone.torch import _products, _rows
from hone.torch._calls import Operation, Options, Tensors
from hone.torch._eager import are_plain, is_autocast, need_gradient
from hone.torch._library import dispatch

Pair = tuple[Tensor, Tensor]


def _apply(operation: Operation, tensors: Tensors, options: Options = ()) -> Tensor:
    if torch.compiler.is_compiling():
        return dispatch(operation, tensors, options)
    if not are_plain(tensors):
        return operation.own(*tensors, *options)
    if need_gradient(tensors) or is_autocast(tensors[0]):
        return dispatch(operation, tensors, options)
    return operation.run(tensors, options)


def _activated(operation: Operation, tensors: Tensors, options: Options, activation: str) -> Tensor:
    """An activation's gradient needs its input, so then it is not fused."""
    if need_gradient(tensors):
        return _products.activate(_apply(operation, tensors, (*options, "none")), activation)
    return _apply(operation, tensors, (*options, activation))


def matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, *, activation: Activation = "none"
) -> Tensor:
    """`activation(a @ b + bias)`."""
    return _activated(_products.MATMUL, (a, b, bias), (), activation)


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, activation: Activation = "none"
) -> Tensor:
    """`activation(x @ weight.T + bias)`."""
    return _activated(_products.LINEAR, (x, weight, bias), (), activation)


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | Literal["valid", "same"] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    activation: Activation = "none",
) -> Tensor:
    """PyTorch's `conv1d`, `conv2d` or `conv3d`, by the weight's dimensions."""
    rank = weight.dim() - 2
    if not 1 <= rank <= 3:
        raise InvalidArgumentError(f"conv: a weight has 3 to 5 dimensions, not {weight.dim()}")
    if x.dim() == rank + 1:
        rest = weight, bias, stride, padding, dilation, groups
        return conv(x.unsqueeze(0), *rest, activation=activation).squeeze(0)
    stride, dilation = _per_axis(stride, rank), _per_axis(dilation, rank)
    if isinstance(padding, str):
        if padding not in ("valid", "same") or (padding == "same" and max(stride) > 1):
            raise InvalidArgumentError(f"conv: there is no padding {padding!r} at stride {stride}")
        reaches = [step * (taps - 1) for step, taps in zip(dilation, weight.shape[2:], strict=True)]
        ends = reaches if padding == "same" else [0] * rank
        if any(both % 2 for both in ends):
            x = torch.constant_pad_nd(x, [more for both in ends[::-1] for more in (0, both % 2)])
        padding = [both // 2 for both in ends]
    geometry = stride, _per_axis(padding, rank), dilation, groups
    return _activated(_products.CONV, (x, weight, bias), geometry, activation)


def _per_axis(values: int | Sequence[int], rank: int) -> tuple[int, ...]:
    given = tuple(values) if isinstance(values, Sequence) else (values,)
    return given * rank if len(given) == 1 else given


def softmax(x: Tensor) -> Tensor:
    """Like all the row operations, along the last dimension."""
    return _apply(_rows.SOFTMAX, (x,))


def log_softmax(x: Tensor) -> Tensor:
    return _apply(_rows.LOG_SOFTMAX, (x,))


def layernorm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, *, eps: float = 1e-5
) -> Tensor:
    return _apply(_rows.LAYERNORM, (x, weight, bias), (eps,))


def rmsnorm(x: Tensor, weight: Tensor | None = None, *, eps: float = 1e-6) -> Tensor:
    return _apply(_rows.RMSNORM, (x, weight), (eps,))


def _add_and(norm: Operation, x: Tensor, residual: Tensor, terms: Tensors, eps: float) -> Pair:
    """One launch, unless autograd, autocast or a compiler has to see the two steps."""
    tensors = x, *terms, residual
    is_eager = not torch.compiler.is_compiling() and are_plain(tensors)
    if is_eager and not (need_gradient(tensors) or is_autocast(x)):
        both: Pair = _rows.AFTER_RESIDUAL[norm].run(tensors, (eps,))
        return both
    total = x + residual
    return _apply(norm, (total, *terms), (eps,)), total


def add_layernorm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
) -> Pair:
    """The norm of `x + residual`, and that sum."""
    return _add_and(_rows.LAYERNORM, x, residual, (weight, bias), eps)


def add_rmsnorm(
    x: Tensor, residual: Tensor, weight: Tensor | None = None, *, eps: float = 1e-6
) -> Pair:
    """The norm of `x + residual`, and that sum."""
    return _add_and(_rows.RMSNORM, x, residual, (weight,), eps)


def l2norm(x: Tensor, *, eps: float = 1e-12) -> Tensor:
    return _apply(_rows.L2NORM, (x,), (eps,))


def reduce(x: Tensor, fn: Literal["sum", "mean", "min", "max", "argmin", "argmax"]) -> Tensor:
    return _apply(_rows.REDUCE, (x,), (fn,))


def batchnorm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
) -> Tensor:
    """PyTorch's `batch_norm` outside training, with the channels in dimension 1."""
    return _apply(_rows.BATCHNORM, (x, mean, variance, weight, bias), (eps,))


def distances(
    queries: Tensor, vectors: Tensor, *, metric: Metric = "euclidean", p: float = 2.0
) -> Tensor:
    """From each query to each vector. `p` is minkowski's."""
    if queries.dim() == 1:
        return distances(queries.unsqueeze(0), vectors, metric=metric, p=p).squeeze(0)
    return torch.ops.hone.distances.default(queries, vectors, metric, p)


def knn(
    queries: Tensor, vectors: Tensor, k: int, *, metric: Metric = "euclidean", p: float = 2.0
) -> tuple[Tensor, Tensor]:
    """The indices of each query's k nearest vectors, nearest first, and their distances."""
    one = queries.dim() == 1
    found, indices = torch.ops.hone.knn.default(
        queries.unsqueeze(0) if one else queries, vectors, k, metric, p
    )
    return (indices.squeeze(0), found.squeeze(0)) if one else (indices, found)
