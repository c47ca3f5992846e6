"""The layers that can be routed, and the call that each one's `forward` makes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hone.torch._calls import Operation, Options, Tensors
from hone.torch._products import CONV, LINEAR, MATMUL
from hone.torch._rows import BATCHNORM, LAYERNORM, RMSNORM

Bound = tuple[Operation, Tensors, Options] | str  # A module's call on an input, or why it has none.
Binder = Callable[[Any, Tensor], Bound]

_NOT_ROWS = "it does not normalise the last dimension alone"


def _linear(module: Any, x: Tensor) -> Bound:
    return LINEAR, (x, module.weight, module.bias), ("none",)


def _transposed_linear(module: Any, x: Tensor) -> Bound:
    return MATMUL, (x, module.weight, module.bias), ("none",)


def _conv(module: Any, x: Tensor) -> Bound:
    padding = module.padding
    if module.padding_mode != "zeros":
        return "it does not pad with zeros"
    if x.dim() != len(module.stride) + 2:
        return "its input has no batch"
    if isinstance(padding, str):
        ends = module._reversed_padding_repeated_twice
        if ends[::2] != ends[1::2]:
            return "it pads the two ends unequally"
        padding = ends[::-2]
    geometry = tuple(module.stride), tuple(padding), tuple(module.dilation), module.groups
    return CONV, (x, module.weight, module.bias), (*geometry, "none")


def _layernorm(module: Any, x: Tensor) -> Bound:
    if x.shape[-1:] != module.normalized_shape:
        return _NOT_ROWS
    return LAYERNORM, (x, module.weight, module.bias), (module.eps,)


def _rmsnorm(module: Any, x: Tensor) -> Bound:
    if x.shape[-1:] != module.normalized_shape:
        return _NOT_ROWS
    eps = module.eps
    if eps is None:
        eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    return RMSNORM, (x, module.weight), (eps,)


def _batchnorm(module: Any, x: Tensor) -> Bound:
    mean = module.running_mean
    if module.training or mean is None:
        return "it takes its statistics from the batch"
    module._check_input_dim(x)
    return BATCHNORM, (x, mean, module.running_var, module.weight, module.bias), (module.eps,)


_STANDARD: dict[Any, Binder] = {
    nn.Linear: _linear,
    nn.Conv1d: _conv,
    nn.Conv2d: _conv,
    nn.Conv3d: _conv,
    nn.LayerNorm: _layernorm,
    nn.RMSNorm: _rmsnorm,
    nn.BatchNorm1d: _batchnorm,
    nn.BatchNorm2d: _batchnorm,
    nn.BatchNorm3d: _batchnorm,
}


@functools.lru_cache(maxsize=256)
def _private_rmsnorm(kind: Any, eps_name: str) -> Binder | None:
    """For a model's own class, if all that it needs is a weight and an eps, to give RMSNORM."""

    def own(x: Tensor, weight: Tensor, eps: float) -> Tensor:
        stand_in = object.__new__(kind)
        vars(stand_in).update({"weight": weight, eps_name: eps})
        return kind.forward(stand_in, x)

    x = torch.arange(30, dtype=torch.float32, device="cpu").sin().view(2, 3, 5) + 0.5
    probe = x, x[0, 0] + 1, 0.25
    try:
        torch.testing.assert_close(own(*probe), RMSNORM.own(*probe))
    except Exception:  # It is someone else's code, on an object that it did not make.
        return None
    operation = dataclasses.replace(RMSNORM, own=own)
    return lambda module, x: (operation, (x, module.weight), (getattr(module, eps_name),))


def binder_for(module: nn.Module) -> Binder | None:
    kind: Any = type(module)
    for base, binder in _STANDARD.items():
        if isinstance(module, base):
            methods = ("forward", "_conv_forward")
            inherits = all(
                getattr(kind, name, None) is getattr(base, name, None) for name in methods
            )
            return binder if inherits else None
    if (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D"):
        return _transposed_linear
    if kind.__name__.endswith(("RMSNorm", "LayerNorm")) and "weight" in module._parameters:
        for name in ("variance_epsilon", "eps"):
            if isinstance(vars(module).get(name), float):
                return _private_rmsnorm(kind, name)
    return None
