"""The operators in PyTorch's dispatcher, as `torch.ops.hone`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from hone.torch import _products, _rows, _search
from hone.torch._calls import Operation, Options, Tensors
from hone.torch._gradients import Gradients, gradients, kept, recomputed

# Under autocast: its type; f32 on a GPU, as PyTorch's operators do; or the types that are given.
Casting = Literal["low", "f32", "none"]
# Takes which tensors need a gradient, that of the first output, the arguments and any indices.
Backward = Callable[..., Gradients]

_LIBRARY = torch.library.Library("hone", "DEF")
_GEOMETRY = "int[] stride, int[] padding, int[] dilation, int groups"
_AFFINE = "Tensor? weight, Tensor? bias, float eps"
_FUSED = "Tensor? bias, str activation"

_OPERATIONS: dict[Operation, tuple[Casting, str]] = {
    _products.MATMUL: ("low", f"Tensor a, Tensor b, {_FUSED}"),
    _products.LINEAR: ("low", f"Tensor x, Tensor weight, {_FUSED}"),
    _products.CONV: ("low", f"Tensor x, Tensor weight, Tensor? bias, {_GEOMETRY}, str activation"),
    _products.CONV_DGRAD: ("low", f"Tensor dy, Tensor weight, Tensor x, {_GEOMETRY}"),
    _products.CONV_WGRAD: ("low", f"Tensor x, Tensor dy, Tensor weight, {_GEOMETRY}"),
    _rows.SOFTMAX: ("f32", "Tensor x"),
    _rows.LOG_SOFTMAX: ("f32", "Tensor x"),
    _rows.LAYERNORM: ("f32", f"Tensor x, {_AFFINE}"),
    _rows.RMSNORM: ("f32", "Tensor x, Tensor? weight, float eps"),
    _rows.L2NORM: ("f32", "Tensor x, float eps"),
    _rows.REDUCE: ("f32", "Tensor x, str fn"),
    _rows.BATCHNORM: ("none", f"Tensor x, Tensor mean, Tensor variance, {_AFFINE}"),
}


def _cast(argument: Any, dtype: torch.dtype) -> Any:
    """As autocast does."""
    eligible = isinstance(argument, Tensor) and argument.is_floating_point()
    return argument.to(dtype) if eligible and argument.dtype != torch.float64 else argument


def dispatch(operation: Operation, tensors: Tensors, options: Options) -> Tensor:
    return getattr(torch.ops.hone, operation.name).default(*tensors, *options)


def _hashable(options: Sequence[Any]) -> Options:
    return tuple(tuple(option) if isinstance(option, list) else option for option in options)


def _under_autocast(name: str, casting: Casting, device: str, *arguments: Any) -> Any:
    if casting == "low" or (casting == "f32" and device == "cuda"):
        dtype = torch.get_autocast_dtype(device) if casting == "low" else torch.float32
        arguments = tuple(_cast(argument, dtype) for argument in arguments)
    with torch.autocast(device, enabled=False):
        return getattr(torch.ops.hone, name).default(*arguments)


def _define(
    schema: str,
    casting: Casting,
    real: Callable[..., Any],
    fake: Callable[..., Any],
    of: Backward,
    kept: Callable[..., Sequence[Tensor | None]] = lambda needs, *inputs: inputs[: len(needs)],
) -> None:
    name, count = _LIBRARY.define(schema), schema.partition("->")[0].count("Tensor")
    _LIBRARY.impl(name, real, "CompositeExplicitAutograd")
    for device in ("cuda", "cpu"):
        kernel = functools.partial(_under_autocast, name, casting, device)
        _LIBRARY.impl(name, kernel, f"Autocast{device.upper()}")
    torch.library.register_fake(f"hone::{name}", fake, lib=_LIBRARY)

    def keep(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tensors = kept(ctx.needs_input_grad[:count], *inputs)
        ctx.save_for_backward(*tensors, *(output[1:] if isinstance(output, tuple) else ()))
        ctx.options = _hashable(inputs[count:])

    def backward(ctx: Any, *of_outputs: Tensor) -> tuple[Tensor | None, ...]:
        found = of(ctx.needs_input_grad[:count], of_outputs[0], *ctx.saved_tensors, *ctx.options)
        return *found, *(None for _ in ctx.options)

    torch.library.register_autograd(f"hone::{name}", backward, setup_context=keep, lib=_LIBRARY)


def _define_operation(operation: Operation, parameters: str, casting: Casting) -> None:
    count = parameters.count("Tensor")
    _define(
        f"{operation.name}({parameters}) -> Tensor",
        casting,
        lambda *arguments: operation.run(arguments[:count], _hashable(arguments[count:])),
        operation.own,
        functools.partial(gradients, operation, dispatch),
        functools.partial(kept, operation),
    )


def _of_knn(needs: Sequence[bool], dy: Tensor, *arguments: Any) -> Gradients:
    queries, vectors, indices, _k, *metric = arguments
    return recomputed(_search.of_neighbours, needs, dy, queries, vectors, indices, *metric)


def _define_all() -> None:
    for operation, (casting, parameters) in _OPERATIONS.items():
        _define_operation(operation, parameters, casting)
    _define(
        "distances(Tensor queries, Tensor vectors, str metric, float p) -> Tensor",
        "none",
        _search.distances,
        _search.fake_distances,
        functools.partial(recomputed, _search.formula),
    )
    _define(
        "knn(Tensor queries, Tensor vectors, SymInt k, str metric, float p) -> (Tensor, Tensor)",
        "none",
        _search.knn,
        _search.fake_knn,
        _of_knn,
    )


_define_all()
