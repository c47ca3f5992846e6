"""Gives a model's layers another `forward`, and takes it away."""

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

from hone.client import shared
from hone.errors import InvalidArgumentError
from hone.torch._eager import are_plain
from hone.torch._gradients import is_product
from hone.torch._layers import Binder, binder_for
from hone.torch._library import dispatch
from hone.torch._sites import Layer

Model = TypeVar("Model", bound=nn.Module)

_layers: weakref.WeakKeyDictionary[nn.Module, Layer] = weakref.WeakKeyDictionary()


def layer_of(module: nn.Module) -> Layer:
    return _layers.get(module) or _layers.setdefault(module, Layer())


@functools.lru_cache(maxsize=256)
def _forward_by(bind: Binder) -> Callable[..., Any]:
    # A method is pickled by its name, so a saved model gets its class's own back.
    def forward(module: nn.Module, *inputs: Any, **named: Any) -> Any:
        if len(inputs) != 1 or named or not isinstance(inputs[0], torch.Tensor):
            return type(module).forward(module, *inputs, **named)
        bound = bind(module, inputs[0])
        if torch.compiler.is_compiling():
            # The compiler fuses norms with their neighbours, and an export is to stand alone.
            exporting = torch.compiler._is_exporting_flag  # Its getter is true in any trace.
            if not exporting and not isinstance(bound, str) and is_product(bound[0]):
                return dispatch(*bound)
        elif isinstance(bound, str):
            layer_of(module).refusal = bound
        elif are_plain(bound[1]):
            return layer_of(module).run(*bound)
        else:
            layer_of(module).refusal = "a tensor subclass or a transform is at work"
        return type(module).forward(module, *inputs)

    return forward


def _replicate_for_data_parallel(module: nn.Module) -> nn.Module:
    """A replica starts with the original's attributes, whose methods are bound to the original."""
    replica = type(module)._replicate_for_data_parallel(module)
    replica.forward = types.MethodType(module.forward.__func__, replica)
    return replica


def is_routed(module: nn.Module) -> bool:
    return getattr(vars(module).get("forward"), "__module__", None) == __name__


def _has_own_forward(module: nn.Module) -> bool:
    return getattr(module.forward, "__func__", None) is type(module).forward


def modules_of(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"a model is a torch.nn.Module, not a {type(model).__name__}")
    return list(model.named_modules())


def route(model: Model) -> Model:
    """Routes its linear, convolution and norm layers through Hone, in place, and returns it."""
    shared()  # A bad setting is reported here, and not in the middle of a step.
    for _, module in modules_of(model):
        if _has_own_forward(module) and (bind := binder_for(module)):
            for method in (_forward_by(bind), _replicate_for_data_parallel):
                vars(module)[method.__name__] = types.MethodType(method, module)
    return model


def unroute(model: Model) -> Model:
    """Undoes `route`, and returns the model."""
    for _, module in modules_of(model):
        if is_routed(module):
            del module.forward, module._replicate_for_data_parallel
            _layers.pop(module, None)
    return model
