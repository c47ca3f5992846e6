"""Turns routing on and off."""

import weakref
from typing import TypeVar, overload

import torch
from torch import nn

from hone._boot import _hone_imports
from hone.errors import FailedPreconditionError, InvalidArgumentError, warn
from hone.torch import _bridge, _losses, _norms
from hone.torch._process import process, router

Model = TypeVar("Model", bound=nn.Module)

_WHOLE = nn.Module()  # Stands for the process among the models.
_routed: weakref.WeakSet[nn.Module] = weakref.WeakSet()


def check_model(model: nn.Module | None) -> None:
    if model is not None and not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"a model is a torch.nn.Module, not a {type(model).__name__}")


@overload
def route(model: Model) -> Model: ...
@overload
def route(model: None = None) -> None: ...
def route(model: nn.Module | None = None) -> nn.Module | None:
    """Routes the process's products, convolutions, norms, softmaxes and losses through Hone.

    It also fuses the model's own RMS norms, or with no model those of any. Returns the model.
    """
    check_model(model)
    if process.forked:
        return model
    native = router()  # A bad setting is reported here, and not in the middle of a step.
    if torch.cuda.is_initialized():
        native.wake()
    try:
        _bridge.attach(native.address)
    except FailedPreconditionError as error:
        warn(f"PyTorch's operators are not routed: {error}")
    _losses.install()
    _norms.take(model)
    process.routed = True
    _hone_imports.watch(_hone_imports.FUSING)
    _routed.add(_WHOLE if model is None else model)
    return model


@overload
def unroute(model: Model) -> Model: ...
@overload
def unroute(model: None = None) -> None: ...
def unroute(model: nn.Module | None = None) -> nn.Module | None:
    """Undoes `route(model)`, or with no model every `route`. Returns the model.

    The process is routed until the last has been undone, and remembers its choices afterwards.
    """
    check_model(model)
    if model is None:
        _routed.clear()
    else:
        _routed.difference_update(model.modules())  # It may have been wrapped since.
    if not _routed:
        process.routed = False
        _bridge.detach()
        _norms.release()
    return model
