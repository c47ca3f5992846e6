"""A routed layer's eager calls, with their gradients."""

from typing import Any

import torch
from torch import Tensor

from hone.torch._calls import Call, Operation, Options, Tensors
from hone.torch._eager import are_plain, is_autocast, need_gradient
from hone.torch._gradients import INPUT, WEIGHT, gradients, is_product
from hone.torch._library import cast, dispatch
from hone.torch._modes import modes

FORWARD = "forward"

# What a layer's two passes cost the host more when their autograd node is Python's.
AUTOGRAD_US = 40
_MOST_SITES = 256  # Of one layer. The oldest is forgotten.


class Site:
    """One layer on inputs of one layout."""

    def __init__(self, forward: Call, shape: tuple[int, ...]) -> None:
        self.shape = shape  # The input's.
        self.calls = {FORWARD: forward}
        self.bypassed = False

    def run(self, role: str, operation: Operation, tensors: Tensors, options: Options) -> Tensor:
        """One of the gradients' products."""
        call = operation.call_for(tensors, options) if are_plain(tensors) else None
        if call is None:
            return operation.own(*tensors, *options)
        if need_gradient(tensors):
            return dispatch(operation, tensors, options)
        self.calls[role] = call
        return call.run(tensors)

    def saved_us(self, x: Tensor, weight: Tensor) -> float | None:
        """Of the device's time, in both passes. None until all their calls have chosen."""
        saved = 0.0
        for role, needed in (
            (FORWARD, True),
            (INPUT, x.requires_grad),
            (WEIGHT, weight.requires_grad),
        ):
            call = self.calls.get(role) if needed else None
            if needed and not (call and call.settled):
                return None
            if call and call.won and call.costs:
                saved += call.costs[1].device_us - call.costs[0].device_us
        return saved

    def pays(self, x: Tensor, weight: Tensor) -> bool:
        """Whether autograd is to see Hone's node, rather than PyTorch's own."""
        # A checkpoint's hooks need the same node when they recompute it.
        hooked = torch._C._autograd._top_saved_tensors_default_hooks(False) is not None
        if hooked or modes.always or modes.recorders:
            return True
        saved = self.saved_us(x, weight)
        if saved is None or saved > AUTOGRAD_US:
            return True
        return saved > 0 and bool(torch.cuda.is_current_stream_capturing())


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, bound: tuple[Site, Operation, Options], *tensors: Any) -> Tensor:
        ctx.bound = bound
        ctx.save_for_backward(*tensors)
        output = bound[0].calls[FORWARD].run(tensors)
        return output.detach() if output._is_view() else output  # It may be changed in place.

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        site, operation, options = ctx.bound
        needs = ctx.needs_input_grad[1:]
        return None, *gradients(operation, site.run, needs, dy, *ctx.saved_tensors, *options)


class Layer:
    """What a routed module has met."""

    def __init__(self) -> None:
        self.sites: dict[Call, Site] = {}
        self.refusal = ""  # Why its last call went past Hone, if it did.

    def run(self, operation: Operation, tensors: Tensors, options: Options) -> Tensor:
        """Takes plain tensors."""
        self.refusal = ""
        trains = need_gradient(tensors)
        if is_product(operation):
            tensors = self._cast(tensors) if is_autocast(tensors[0]) else tensors
        elif trains and (not modes.always or is_autocast(tensors[0])):
            self.refusal = "PyTorch's gradient needs the statistics of its own kernel"
        call = None if self.refusal else operation.call_for(tensors, options)
        if call is None:
            self.refusal = self.refusal or "the tensors are not strided, or on another device"
            return operation.own(*tensors, *options)

        site = self.sites.get(call) or self._add(call, tensors[0])
        site.bypassed = trains and not site.pays(*tensors[:2])
        if site.bypassed:
            return operation.own(*tensors, *options)
        return _Node.apply((site, operation, options), *tensors) if trains else call.run(tensors)

    def _add(self, call: Call, x: Tensor) -> Site:
        if len(self.sites) >= _MOST_SITES:
            self.sites.pop(next(iter(self.sites)), None)
        return self.sites.setdefault(call, Site(call, tuple(x.shape)))

    def _cast(self, tensors: Tensors) -> Tensors:
        x, weight = tensors[:2]
        dtype = torch.get_autocast_dtype(x.device.type)
        cached = weight.dtype is torch.float32 and weight.requires_grad and weight.is_leaf
        if cached and weight.numel() > x.numel() and not (torch.is_grad_enabled() or modes.always):
            self.refusal = "autocast keeps its cast of the weight, which is most of the work"
            return tensors
        return tuple(cast(tensor, dtype) for tensor in tensors)
