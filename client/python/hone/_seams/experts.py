"""Puts Hone's layer of experts among transformers' implementations.

It has the name "hone". In a routed process, it also competes with the library's default ones.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations import moe

from hone.torch import _served
from hone.torch._calls import Calls
from hone.torch._eager import are_plain, is_autocast, need_gradient
from hone.torch._process import process
from hone.torch.functional import experts

_Forward = Callable[[nn.Module, Tensor, Tensor, Tensor], Tensor]

# By the names of their classes.
_ACTIVATIONS = {"SiLU": "silu", "SiLUActivation": "silu", "ReLU": "relu", "GELUTanh": "gelu_tanh"}


def install() -> None:
    table = moe.ALL_EXPERTS_FUNCTIONS
    table.register("hone", _with_hone(table["grouped_mm"], "grouped_mm", needs_routing=False))
    for name in "grouped_mm", "batched_mm":
        table.register(name, _with_hone(table[name], name, needs_routing=True))


def _activation_of(layer: Any) -> str | None:
    """None unless the layer is one that Hone's operation computes."""
    is_usual = (
        layer.has_gate
        and layer.is_concatenated
        and not layer.has_bias
        and type(layer)._apply_gate is moe._default_apply_gate
        and "_apply_gate" not in layer.__dict__
    )
    return _ACTIVATIONS.get(type(layer.act_fn).__name__) if is_usual else None


def _with_hone(theirs: _Forward, name: str, needs_routing: bool) -> _Forward:
    calls = Calls(f"experts_for_{name}", _served.describe_experts)

    def forward(layer: Any, x: Tensor, indices: Tensor, shares: Tensor) -> Tensor:
        activation = _activation_of(layer) if process.routed or not needs_routing else None
        if activation is None:
            return theirs(layer, x, indices, shares)
        weights = [
            w.mT if layer.is_transposed else w for w in (layer.gate_up_proj, layer.down_proj)
        ]
        tensors = x, indices, shares, *weights
        if need_gradient(tensors) or is_autocast(x) or weights[0].dtype != x.dtype:
            return theirs(layer, x, indices, shares)
        if torch.compiler.is_compiling():
            # The operator's own way must not wait for the GPU, where the library's does not.
            if x.dtype == torch.bfloat16 and not layer.is_transposed:
                return experts(*tensors, activation=activation)  # type: ignore[arg-type]
        elif are_plain(tensors):
            own = functools.partial(theirs, layer, x, indices, shares)
            return calls.run(own, tensors, (activation,))
        return theirs(layer, x, indices, shares)

    return forward
