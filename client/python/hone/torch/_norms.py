"""Runs a model's own RMSNorm classes as PyTorch's fused operator, where that is proved the same.

Such a class is several operators above the dispatcher, so its `forward` is wrapped. The wrapper is
on the class, and instances hold nothing: copies, pickles, hooks and later patches work as before.
"""

import functools
import re
from collections.abc import Hashable, Iterator
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as registry
from torch.utils.weak import WeakIdKeyDictionary

from hone._torch_internals import are_functions_watched, are_operators_watched
from hone.torch._proof import TENSORS, Proof, Read, impurity, prove, read, summary

_NAME = re.compile("rms.*norm|layer_?norm", re.IGNORECASE)
_MAX_PROOFS = 1024  # For a class. A model needs a few, unless an attribute keeps changing.

on_host = False  # Whether inputs on the CPU are taken too.

_active = False
_fused_calls = 0
_wrapped: set[Any] = set()  # Classes.
_hooks: list[Any] = []
_reasons = WeakIdKeyDictionary()  # Why a module's call was last left alone.


def take(model: nn.Module | None) -> None:
    """Wraps the model's norm classes. With None: all, and those of modules that are built later."""
    global _active
    _active = True
    if model is None and not _hooks:
        _hooks.append(registry.register_module_parameter_registration_hook(_on_registration))
        _hooks.append(registry.register_module_module_registration_hook(_on_registration))
    for kind in set(_subclasses(nn.Module) if model is None else map(type, model.modules())):
        _wrap(kind)


def release() -> None:
    """Undoes every `take`. A wrapper that someone has wrapped since stays, and passes calls on."""
    global _active
    _active = False
    while _hooks:
        _hooks.pop().remove()
    while _wrapped:
        owner = _wrapped.pop()
        if _is_ours(forward := vars(owner).get("forward")):
            owner.forward = forward.__wrapped__
    _reasons.clear()


def refusals(model: nn.Module | None) -> list[tuple[str, str]]:
    """The own norms that were left alone in some call, and why. With None, by their classes."""
    if model is None:
        found = {(kind.__name__, _class_refusal(kind)) for kind in _subclasses(nn.Module)}
        found |= {(type(module).__name__, reason) for module, reason in list(_reasons.items())}
        return sorted((name, reason) for name, reason in found if reason)
    return [
        (name, reason)
        for name, module in model.named_modules()
        if (reason := _reasons.get(module) or _class_refusal(type(module)))
    ]


def fused_calls() -> int:
    """How many calls have been replaced in this process."""
    return _fused_calls


def _subclasses(kind: type) -> Iterator[type]:
    for subclass in type.__subclasses__(kind):
        yield subclass
        yield from _subclasses(subclass)


def _on_registration(module: nn.Module, _: str, member: object) -> None:
    if not torch.compiler.is_compiling():
        _wrap(type(member if isinstance(member, nn.Module) else module))


def _owner(kind: type) -> Any:
    """The class that defines the forward of an own norm. Heirs of PyTorch's layers are none."""
    if not _NAME.search(kind.__name__):
        return None
    bases = kind.__mro__
    if any(base.__module__.startswith("torch.") for base in bases if base is not nn.Module):
        return None
    owner = next(base for base in bases if "forward" in vars(base))
    return None if owner is nn.Module else owner


def _class_refusal(kind: type) -> str | None:
    owner = _owner(kind)
    return None if owner is None or _is_ours(owner.forward) else impurity(vars(owner)["forward"])


def _wrap(kind: type) -> None:
    if (owner := _owner(kind)) is not None:
        forward = vars(owner)["forward"]
        if not _is_ours(forward) and not impurity(forward):
            owner.forward = _wrapper(forward)
        _wrapped.add(owner)


def _is_ours(forward: Any) -> bool:
    # No attribute can tell, since functools.wraps copies them to other people's wrappers.
    return type(forward) is FunctionType and forward.__code__ in _wrapper.__code__.co_consts


def _wrapper(_original: FunctionType) -> Any:
    _compiling, _fused = torch.compiler.is_compiling, _Norm(_original).fused

    def forward(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if not _compiling() and (y := _fused(self, args, kwargs)) is not None:
            return y
        return _original(self, *args, **kwargs)

    # TorchScript compiles the source of `__wrapped__`, but finds its names in these globals.
    twin = FunctionType(forward.__code__, _original.__globals__, closure=forward.__closure__)
    return functools.update_wrapper(twin, _original)


def _leave(module: nn.Module, reason: str) -> Tensor | None:
    _reasons[module] = reason
    return None


class _Norm:
    """A forward and its proofs. Instances that agree in all that it reads share a proof."""

    def __init__(self, forward: FunctionType) -> None:
        self._forward = forward
        # What any trace has read, and the outcomes by it. One pair, so that threads need no lock.
        self._known: tuple[list[Read], dict[Hashable, Proof | str]] = [], {}

    def fused(self, module: nn.Module, args: Any, kwargs: Any) -> Tensor | None:
        """The forward's result, or None if it must run itself."""
        global _fused_calls
        if not _active or are_functions_watched() or are_operators_watched():
            return None
        if kwargs or len(args) != 1:
            return _leave(module, "its input is not its only argument, given by position")
        x = args[0]
        if type(x) not in TENSORS or x.is_nested or x.layout is not torch.strided:
            return _leave(module, "its input is not a plain tensor")
        if not (x.is_cuda or (on_host and x.is_cpu)):
            return None
        shape = x.shape
        if not shape or 0 in shape or not x.is_contiguous():  # The kernel's output is contiguous.
            return _leave(module, "its input is empty or not contiguous")

        dtype, width = x.dtype, shape[-1]
        call = type(module), dtype, x.get_device(), len(shape), width, torch.is_autocast_enabled()
        reads, outcomes = self._known
        proof = outcomes.get(_key(call, reads, module)) or self._prove(call, module, x)
        if isinstance(proof, str):
            return _leave(module, proof)

        weight = source = read(module, proof.weight) if proof.weight else None
        trains = False
        if torch.is_grad_enabled():
            trains = x.requires_grad
            if trains and not proof.saves_as_much:
                return _leave(module, "the fused kernel would keep more for the backward pass")
            if not trains and weight is not None and weight.requires_grad:  # Likewise.
                return _leave(module, "only its weight needs a gradient")
        # The kernel needs one type for both. It saves them, so what the forward lets its caller
        # overwrite before the backward pass is copied.
        if dtype is not proof.dtype or (trains and not proof.saves_input):
            x = x.to(proof.dtype, copy=True)
        if weight is not None:
            if proof.offset_dtype:
                weight = weight.to(proof.offset_dtype) + 1
            if weight.dtype is not proof.dtype:
                weight = weight.to(proof.dtype)
            if trains and weight is source and not proof.saves_weight:
                weight = weight.clone()
        y = torch.rms_norm(x, (width,), weight, proof.eps)
        _fused_calls += 1
        return y if y.dtype is proof.output_dtype else y.to(proof.output_dtype)

    def _prove(self, call: Hashable, module: nn.Module, x: Tensor) -> Proof | str:
        outcome, seen = prove(self._forward, module, x)
        reads, outcomes = self._known
        merged = {(id(scope), name): (scope, name) for scope, name in (*reads, *seen)}
        if len(merged) > len(reads) or len(outcomes) >= _MAX_PROOFS:
            reads, outcomes = self._known = list(merged.values()), {}
        outcomes[_key(call, reads, module)] = outcome
        return outcome


def _key(call: Hashable, reads: list[Read], module: nn.Module) -> Hashable:
    key = [call]
    for scope, name in reads:
        key.append(summary(read(module, name) if scope is None else scope.get(name)))
    return tuple(key)
