"""Row operations and norms: PyTorch's operators, and Hone's problems for them."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hone.errors import InvalidArgumentError
from hone.torch._calls import Operation
from hone.torch._problem import Problem, UnsupportedError

_REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "min": torch.amin,
    "max": torch.amax,
    "argmin": torch.argmin,
    "argmax": torch.argmax,
}


def _check_affine(weight: Tensor | None, bias: Tensor | None) -> None:
    if weight is None and bias is not None:
        raise UnsupportedError("a bias needs a weight")


def _along_rows(
    name: str, own: Callable[..., Tensor], inputs: int = 1, attribute: str | None = None
) -> Operation:
    def describe(output: Tensor, x: Tensor, *rest: Any) -> Problem:
        terms = rest[: inputs - 1]
        if len(terms) == 2:
            _check_affine(*terms)
        if output.dtype not in (x.dtype, torch.int64):
            raise UnsupportedError("autocast changes its type")
        if x.dim() > 2:
            with contextlib.suppress(RuntimeError):  # If one stride walks all rows.
                x, output = x.view(-1, x.shape[-1]), output.view(-1, *output.shape[x.dim() - 1 :])
        return Problem(name, (x, *terms), (output,), {attribute: rest[-1]} if attribute else {})

    return Operation(name, own, describe, inputs)


def _after_residual(norm: Operation) -> Operation:
    """Its tensors are the norm's and then a residual. It gives the norm of the sum, and the sum."""

    def own(x: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        *terms, residual, eps = rest
        total = x + residual
        return norm.own(total, *terms, eps), total

    def describe(outputs: tuple[Tensor, ...], x: Tensor, *rest: Any) -> Problem:
        *terms, residual, eps = rest
        if len(terms) == 2:
            _check_affine(*terms)
        given = zip(("weight", "bias"), terms, strict=False)
        roles = ",".join([*(role for role, term in given if term is not None), "residual"])
        return Problem(norm.name, (x, *terms, residual), outputs, {"eps": eps, "roles": roles})

    return Operation(f"residual_{norm.name}", own, describe)


def _rmsnorm(x: Tensor, weight: Tensor | None, eps: float) -> Tensor:
    # PyTorch's kernel for CUDA misreads a symbolic length.
    return functional.rms_norm(x, (int(x.shape[-1]),), weight, eps)


def _reduce(x: Tensor, fn: str) -> Tensor:
    if fn not in _REDUCTIONS:
        raise InvalidArgumentError(f"fn: {fn!r} is not one of {', '.join(_REDUCTIONS)}")
    return _REDUCTIONS[fn](x, -1)


def _batchnorm(x: Tensor, *terms_and_eps: Any) -> Tensor:
    *terms, eps = terms_and_eps
    return functional.batch_norm(x, *terms, eps=eps)


def _describe_batchnorm(output: Tensor, x: Tensor, *terms_and_eps: Any) -> Problem:
    *terms, eps = terms_and_eps
    _check_affine(*terms[2:])
    last = [tensor.movedim(1, -1) for tensor in (x, output)]
    if all(tensor.is_contiguous() for tensor in last):
        x, output = (tensor.view(-1, x.shape[1]) for tensor in last)
        return Problem("batchnorm", (x, *terms), (output,), {"eps": eps})
    if not (x.is_contiguous() and output.is_contiguous()):
        raise UnsupportedError("x has its channels neither first nor last")
    return Problem("batchnorm", (x, *terms), (output,), {"eps": eps, "channels": "first"})


SOFTMAX = _along_rows("softmax", lambda x: x.softmax(-1))
LOG_SOFTMAX = _along_rows("log_softmax", lambda x: x.log_softmax(-1))
LAYERNORM = _along_rows(
    "layernorm", lambda x, *rest: functional.layer_norm(x, x.shape[-1:], *rest), 3, "eps"
)
RMSNORM = _along_rows("rmsnorm", _rmsnorm, 2, "eps")
AFTER_RESIDUAL = {norm: _after_residual(norm) for norm in (LAYERNORM, RMSNORM)}
L2NORM = _along_rows("l2norm", lambda x, eps: functional.normalize(x, dim=-1, eps=eps), 1, "eps")
REDUCE = _along_rows("reduce", _reduce, 1, "fn")
BATCHNORM = Operation("batchnorm", _batchnorm, _describe_batchnorm, 5)
