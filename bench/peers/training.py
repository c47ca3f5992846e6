"""Training's row operations in PyTorch: its fused operators, and Inductor's kernels."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from peers.rows import Rows
from programs import hone

_F = torch.nn.functional
_Function = Callable[..., tuple[Tensor, ...]]


def _layernorm_backward(dy: Tensor, x: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    mean, rstd, weight = rest
    terms = mean[..., None], rstd[..., None], weight, weight
    return (*torch.ops.aten.native_layer_norm_backward(dy, x, x.shape[-1:], *terms, [True] * 3),)


def _rmsnorm_backward(dy: Tensor, x: Tensor, rstd: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    terms = rstd[..., None], weight, [True] * 2
    return (*torch.ops.aten._fused_rms_norm_backward(dy, x, x.shape[-1:], *terms),)


def _cross_entropy(x: Tensor, target: Tensor) -> tuple[Tensor, ...]:
    logarithms = x.log_softmax(-1)
    is_target = torch.arange(x.shape[-1], device=x.device) == target[:, None]
    loss = _F.nll_loss(logarithms, target, reduction="none")
    return logarithms.exp() - is_target.to(x.dtype), loss


def _after_residual(norm: Callable[..., Tensor]) -> _Function:
    def function(x: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        total = x + rest[-1]
        return norm(total, *rest[:-1]), total

    return function


def _by_autograd(x: Tensor, target: Tensor) -> object:
    leaf = x.detach().requires_grad_()
    return torch.autograd.grad(_F.cross_entropy(leaf, target, reduction="sum"), leaf)


# With their numbers of outputs.
FUNCTIONS: dict[str, tuple[_Function, int]] = {
    "layernorm_backward": (_layernorm_backward, 3),
    "rmsnorm_backward": (_rmsnorm_backward, 2),
    "cross_entropy": (_cross_entropy, 2),
}


class Training(Rows):
    """A backward pass must have a weight. The error is that of the first output."""

    def __init__(self, answer: hone.Answer) -> None:
        super().__init__(answer)
        known = FUNCTIONS.get(self.operation)
        self._whole, outputs = known or (_after_residual(super()._function()), 2)
        self.inputs, self.output = self.tensors[:-outputs], self.tensors[-outputs]
        if self.operation == "cross_entropy":
            self.inputs[1].random_(self.output.shape[-1])

    def _function(self) -> Callable[..., Tensor]:
        return self._whole

    def peers(self) -> list[Callable[[], object]]:
        more = [_by_autograd] if self.operation == "cross_entropy" else []
        return super().peers() + [functools.partial(each, *self.inputs) for each in more]

    def in_f64(self) -> Tensor:
        return self._whole(*(t.double() if t.is_floating_point() else t for t in self.inputs))[0]

    @property
    def allowed_error(self) -> float:
        """The sum with a residual is rounded too."""
        return super().allowed_error * (2 if "residual" in self.attributes else 1)
