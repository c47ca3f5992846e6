"""4-bit layers and layers of experts: how PyTorch computes them, and Hone's problems for them."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hone.operations import Quantised
from hone.torch._calls import Operation
from hone.torch._problem import Problem
from hone.torch._products import activate
from hone.torch.quantising import dequantise


def _int4_linear(
    x: Tensor, values: Tensor, scales: Tensor, zeros: Tensor | None, bias: Tensor | None
) -> Tensor:
    return functional.linear(x, dequantise(Quantised(values, scales, zeros)), bias)


def _describe_int4_linear(output: Tensor, x: Tensor, *tensors: Any) -> Problem:
    *weight, bias = tensors
    return Problem("matmul", (x, *Quantised(*weight).mT, bias), (output,), {})


def _grouped(rows: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    """Rows beyond the last end are anything. Only the first way does not wait for the GPU."""
    is_aligned = all(size % 8 == 0 for size in weights.shape[1:]) and weights.is_contiguous()
    if rows.is_cuda and rows.dtype == torch.bfloat16 and is_aligned:
        return torch._grouped_mm(rows, weights.mT, ends)
    parts = rows.tensor_split(ends[:-1].tolist())
    return torch.cat([part @ weight.T for part, weight in zip(parts, weights, strict=True)])


def _experts(x: Tensor, indices: Tensor, shares: Tensor, *rest: Any) -> Tensor:
    *tensors, activation = rest
    gate_up, down = (
        values if scales is None else dequantise(Quantised(values, scales, zeros), x.dtype)
        for values, scales, zeros in (tensors[::2], tensors[1::2])
    )
    count, top = len(down), indices.shape[1]
    chosen, order = indices.masked_fill(indices < 0, count).flatten().sort()
    limits = torch.arange(count, device=x.device, dtype=chosen.dtype)
    ends = torch.searchsorted(chosen, limits, right=True, out_int32=True)
    spare = (chosen >= count)[:, None]
    gate, up = _grouped(x[order // top].masked_fill(spare, 0), gate_up, ends).chunk(2, -1)
    rows = _grouped(activate(gate, activation) * up, down, ends).masked_fill(spare, 0)
    weighted = rows * shares.flatten()[order, None].masked_fill(spare, 0)
    return weighted[order.argsort()].unflatten(0, indices.shape).sum(1).to(x.dtype)


def describe_experts(output: Tensor, *arguments: Any) -> Problem:
    *tensors, activation = arguments
    attributes = {"activation": activation}
    if len(tensors) > 5 and tensors[-2] is None and tensors[-1] is not None:
        attributes["roles"] = "down_zero"
    return Problem("experts", tensors, (output,), attributes)


INT4_LINEAR = Operation("int4_linear", _int4_linear, _describe_int4_linear)
EXPERTS = Operation("experts", _experts, describe_experts)
