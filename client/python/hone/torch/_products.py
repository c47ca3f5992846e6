"""Matmul, linear layers and convolution: PyTorch's operators, and Hone's problems for them."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hone.errors import InvalidArgumentError
from hone.torch._calls import Operation
from hone.torch._problem import Problem

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
_CONVOLUTIONS = (functional.conv1d, functional.conv2d, functional.conv3d)


def activate(x: Tensor, activation: str) -> Tensor:
    if activation == "none":
        return x
    if activation not in ACTIVATIONS:
        raise InvalidArgumentError(
            f"activation: {activation!r} is not one of none, {', '.join(ACTIVATIONS)}"
        )
    return ACTIVATIONS[activation](x)


def _fused(activation: str) -> dict[str, object]:
    return {} if activation == "none" else {"activation": activation}


def _matmul(a: Tensor, b: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    if bias is None:
        return activate(a @ b, activation)
    if b.dim() == 2 and bias.shape == b.shape[1:]:
        return _linear(a, b.t(), bias, activation)
    return activate((a @ b).add_(bias), activation)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    return activate(functional.linear(x, weight, bias), activation)


def _describe_matmul(
    output: Tensor, a: Tensor, b: Tensor, bias: Tensor | None, activation: str
) -> Problem:
    if b.dim() == 2 and (bias is None or bias.dim() == 1):
        with contextlib.suppress(RuntimeError):  # If one stride walks all rows, they are a matrix.
            a, output = a.view(-1, b.shape[0]), output.view(-1, b.shape[1])
    return Problem("matmul", (a, b, bias), (output,), _fused(activation))


def _describe_linear(output: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Problem:
    return _describe_matmul(output, x, weight.t(), *rest)


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    *geometry, activation = options
    return activate(_CONVOLUTIONS[weight.dim() - 3](x, weight, bias, *geometry), activation)


def _conv_gradient(which: int, dy: Tensor, x: Tensor, weight: Tensor, *geometry: Any) -> Tensor:
    stride, padding, dilation, groups = geometry
    wanted = [which == 0, which == 1, False]
    return torch.ops.aten.convolution_backward(
        dy, x, weight, None, stride, padding, dilation, False, [0] * len(stride), groups, wanted
    )[which]


def conv_problem(
    inputs: Sequence[Tensor | None],
    outputs: Sequence[Tensor],
    geometry: Sequence[Any],
    more: dict[str, object],
) -> Problem:
    """The tensors have their dimensions in PyTorch's order. A vector has only channels."""
    stride, padding, dilation, groups = geometry
    attributes = {
        name: values
        for name, values, usual in (
            ("stride", stride, 1),
            ("pad", padding, 0),
            ("dilation", dilation, 1),
            ("groups", (groups,), 1),
        )
        if set(values) != {usual}
    }
    if groups > 1:  # PyTorch may take a kernel of its own, which never rounds to tf32.
        more = more | {"tf32": False}
    given = [tensor for tensor in inputs if tensor is not None]
    main = *given[:2], outputs[0]
    if all(t.is_contiguous() for t in main) and not all(_last(t).is_contiguous() for t in main):
        return Problem("conv", given, outputs, attributes | more | {"channels": "first"})
    return Problem("conv", [*map(_last, given)], [*map(_last, outputs)], attributes | more)


def _last(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1) if tensor.dim() > 1 else tensor


def _describe_conv(
    y: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any
) -> Problem:
    return conv_problem((x, weight, bias), (y,), options[:-1], _fused(options[-1]))


def _describe_dgrad(dx: Tensor, dy: Tensor, weight: Tensor, x: Tensor, *geometry: Any) -> Problem:
    return conv_problem((dy, weight), (dx,), geometry, {"pass": "dgrad", "size": x.shape[2:]})


def _describe_wgrad(dw: Tensor, x: Tensor, dy: Tensor, weight: Tensor, *geometry: Any) -> Problem:
    more = {"pass": "wgrad", "filter": weight.shape[2:]}
    return conv_problem((x, dy), (dw,), geometry, more)


MATMUL = Operation("matmul", _matmul, _describe_matmul, 3, "cublas")
LINEAR = Operation("linear", _linear, _describe_linear, 3, "cublas")
CONV = Operation("conv", _conv, _describe_conv, 3, "cudnn")
CONV_DGRAD = Operation(
    "conv_dgrad",
    lambda dy, weight, x, *geometry: _conv_gradient(0, dy, x, weight, *geometry),
    _describe_dgrad,
    2,
    "cudnn",
)
CONV_WGRAD = Operation(
    "conv_wgrad",
    lambda x, dy, weight, *geometry: _conv_gradient(1, dy, x, weight, *geometry),
    _describe_wgrad,
    2,
    "cudnn",
)
