"""Routes cross-entropy, whose gradient Hone computes in the same pass over the logits as the loss.

Below autograd, that is four operators in two passes. So this one kernel stands in autograd's place.
"""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hone._torch_internals import is_only_composite, wants_determinism
from hone.torch._calls import Calls
from hone.torch._eager import are_plain, is_autocast, need_gradient
from hone.torch._problem import Problem
from hone.torch._process import process

_OPERATOR = "cross_entropy_loss"
_NONE, _MEAN = 0, 1  # PyTorch's numbers for reductions.
# With fewer, the passes that are saved take less time than the host needs for this one.
_LEAST_BYTES = 128 << 20
# In f16, small probabilities would vanish before a gradient scaler's factor reached them.
_TYPES = torch.bfloat16, torch.float32, torch.float64


@functools.cache
def install() -> torch.library.Library:
    """For good, since other threads may be running the kernel. The cache keeps it alive."""
    library = torch.library.Library("aten", "IMPL")
    for key in ("AutogradCPU", "AutogradCUDA") if is_only_composite(_OPERATOR) else ():
        library.impl(_OPERATOR, _cross_entropy, key)
    return library


def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
    ignored: int = -100,
    smoothing: float = 0,
) -> Tensor:
    if weight is not None or smoothing or not _is_taken(x, target):
        own = getattr(torch.ops.aten, _OPERATOR).default.decompose
        return own(x, target, weight, reduction, ignored, smoothing)
    _, losses = _Losses.apply(x, target, ignored)
    loss = losses if reduction == _NONE else losses.sum()
    if reduction == _MEAN:
        loss = loss / (target != ignored).sum()
    return loss if is_autocast(x) else loss.to(x.dtype)


def _is_taken(x: Tensor, target: Tensor) -> bool:
    """Whose kernel is faster has no say, since a checkpoint must save the same tensors again."""
    return (
        process.routed
        and are_plain((x, target))
        and need_gradient((x,))
        and not wants_determinism()
        and (x.dtype in _TYPES and target.dtype is torch.int64)
        and (x.layout is torch.strided and x.dim() == 2 and x.is_contiguous())
        and (target.shape == x.shape[:1] and target.device == x.device)
        and (x.numel() > 0 if process.always else x.is_cuda and x.nbytes >= _LEAST_BYTES)
    )


def _in_steps(x: Tensor, target: Tensor, ignored: int) -> tuple[Tensor, Tensor]:
    """Hone's outputs from PyTorch's kernels, but that an ignored row's gradient is not cleared.

    With the backward pass, they move as many bytes as PyTorch's own way does.
    """
    logs = x.log_softmax(1)
    losses = functional.nll_loss(logs, target, ignore_index=ignored, reduction="none")
    at_target = (-losses).expm1().to(x.dtype)[:, None]
    gradient = logs.exp_().scatter_(1, _places(target, ignored), at_target)
    return gradient, losses.to(torch.promote_types(x.dtype, torch.float32))


def _places(target: Tensor, ignored: int) -> Tensor:
    return target.masked_fill(target == ignored, 0)[:, None]


def _describe(outputs: tuple[Tensor, ...], x: Tensor, target: Tensor, ignored: int) -> Problem:
    return Problem("cross_entropy", (x, target), outputs, {"ignore_index": ignored})


_CALLS = Calls("cross_entropy", _describe)


class _Losses(torch.autograd.Function):  # type: ignore[misc]
    """Gives each row's gradient and its loss. The first is an output for second derivatives."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, target: Tensor, ignored: int) -> tuple[Tensor, Tensor]:
        with torch.autocast(x.device.type, enabled=False):
            # A target outside its row gets PyTorch's error. This reads one element of each row.
            functional.nll_loss(x, target, ignore_index=ignored, reduction="none")
            own = functools.partial(_in_steps, x, target, ignored)
            gradient, losses = _CALLS.run(own, (x, target.contiguous()), (ignored,))
        ctx.save_for_backward(gradient, target)
        ctx.set_materialize_grads(False)
        ctx.ignored = ignored
        return gradient, losses

    @staticmethod
    def backward(ctx: Any, of_gradient: Tensor | None, of_losses: Tensor | None) -> Any:
        gradient, target = ctx.saved_tensors
        skipped = (target == ctx.ignored)[:, None]
        dx = None
        if of_losses is not None:
            dx = gradient * of_losses[:, None].masked_fill(skipped, 0).to(gradient.dtype)
        if of_gradient is not None:
            ones = (~skipped).to(gradient.dtype)
            softmax = gradient.scatter_add(1, _places(target, ctx.ignored), ones)
            curved = ones * softmax * (of_gradient - (of_gradient * softmax).sum(1, keepdim=True))
            dx = curved if dx is None else dx + curved
        return dx, None, None
