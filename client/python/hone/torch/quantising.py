"""Makes 4-bit weights, from floats or from a checkpoint. docs/quantised.md has the format."""

from collections.abc import Mapping
from typing import Literal, get_args

import torch
from torch import Tensor

from hone.errors import InvalidArgumentError
from hone.operations import Quantised

Checkpoint = Literal["gptq", "gptq_v2", "awq", "compressed-tensors"]

_GROUPS = 128, 64, 32
_BLOCK = 128  # Of fp8's scales, along both axes.
_USUAL_ZERO = 8
_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]  # Where each of eight columns lies in their word.


def quantise(weight: Tensor, group: int = 128, *, symmetric: bool = False) -> Quantised:
    """Rounds a weight, [..., n, k] in f16 or bf16, to the nearest of 16 values for each group."""
    if weight.dim() < 2 or weight.dtype not in (torch.float16, torch.bfloat16):
        raise InvalidArgumentError("quantise: it takes matrices of float16 or bfloat16")
    if group not in _GROUPS or weight.shape[-1] % group:
        raise InvalidArgumentError(
            f"quantise: a group is 32, 64 or 128, and must divide {weight.shape[-1]}"
        )
    groups = weight.detach().float().unflatten(-1, (-1, group))
    if not groups.isfinite().all():
        raise InvalidArgumentError("quantise: the weight has a NaN or an infinity")
    low, high = groups.amin(-1).clamp(max=0), groups.amax(-1).clamp(min=0)
    steps = torch.maximum(-low / 8, high / 7) if symmetric else high / 15 - low / 15
    scales = steps.to(weight.dtype)
    # Rounded up, so that the ends stay in range. A group of zeros gets the least scale.
    scales = torch.where(scales > steps, scales, scales.nextafter(scales.new_tensor(torch.inf)))
    zeros = None if symmetric else (-low / scales).round()
    levels = (groups / scales[..., None]).round() + (
        _USUAL_ZERO if zeros is None else zeros[..., None]
    )
    return _packed(levels.clamp(0, 15).flatten(-2), scales, zeros)


def dequantise(weight: Quantised, dtype: torch.dtype | None = None) -> Tensor:
    """The matrices, [..., n, k], that 4-bit or block-scaled fp8 weights stand for."""
    values, scales, zeros = weight
    if values.dtype != torch.uint8:
        spread = scales.repeat_interleave(_BLOCK, -1).repeat_interleave(_BLOCK, -2)
        return (values.float() * spread[..., : values.shape[-2], : values.shape[-1]]).to(dtype)
    nibbles = torch.stack([values & 15, values >> 4], -1).flatten(-2)
    levels = nibbles.unflatten(-1, (-1, 4, 2, 4)).movedim(-1, -3).flatten(-4)
    groups = levels.unflatten(-1, (scales.shape[-1], -1)).to(scales.dtype)
    groups = groups - (_USUAL_ZERO if zeros is None else zeros[..., None] & 15)
    return (groups * scales[..., None]).flatten(-2).to(dtype)


def from_checkpoint(tensors: Mapping[str, Tensor], kind: Checkpoint) -> Quantised:
    """Repacks one layer's 4-bit tensors, which go by the last parts of their names."""
    if kind not in get_args(Checkpoint):
        raise InvalidArgumentError(f"{kind!r} is not one of {', '.join(get_args(Checkpoint))}")
    named = {name.rpartition(".")[2]: tensor for name, tensor in tensors.items()}
    if len(named) < len(tensors):
        raise InvalidArgumentError(f"{kind}: give the tensors of one layer at a time")
    try:
        read = _read_compressed if kind == "compressed-tensors" else _read_by_columns
        levels, scales, zeros = read(named, kind)
    except KeyError as error:
        raise InvalidArgumentError(f"{kind}: the tensor {error} is missing") from None

    k, groups = levels.shape[1], scales.shape[1]
    order = named.get("g_idx", named.get("weight_g_idx"))
    if k % groups or k // groups % _GROUPS[-1]:
        raise InvalidArgumentError(f"{kind}: {k} inputs in {groups} groups are no multiples of 32")
    if order is not None and order.tolist() != [i * groups // k for i in range(k)]:
        raise InvalidArgumentError(
            f"{kind}: Hone does not serve groups in activation order (desc_act, actorder)"
        )
    repeats = next(k // groups // size for size in _GROUPS if k // groups % size == 0)
    if zeros is not None:
        zeros = None if (zeros == _USUAL_ZERO).all() else zeros.repeat_interleave(repeats, 1)
    return _packed(levels, scales.repeat_interleave(repeats, 1), zeros)


_Unpacked = tuple[Tensor, Tensor, Tensor | None]  # Levels, scales and zeros, each with n rows.


def _read_by_columns(named: Mapping[str, Tensor], kind: str) -> _Unpacked:
    words, scales, zeros = named["qweight"], named["scales"], named["qzeros"]
    groups, n = scales.shape
    is_awq = kind == "awq"
    _expect(kind, zeros.shape == (groups, n / 8) and words.shape[1] == (n / 8 if is_awq else n))
    if is_awq:
        levels, zeros = (
            _nibbles(each, kind)[..., _AWQ_NIBBLES].flatten(1).T for each in (words, zeros)
        )
        return levels, scales.T, zeros
    if kind == "gptq":  # It stores each zero less one.
        zeros = zeros + 0x11111111
    return _nibbles(words.T, kind).flatten(1), scales.T, _nibbles(zeros, kind).flatten(1).T


def _read_compressed(named: Mapping[str, Tensor], kind: str) -> _Unpacked:
    words, scales = named["weight_packed"], named["weight_scale"]
    n, k = named["weight_shape"].tolist()
    _expect(kind, words.shape == (n, k / 8) and scales.dim() == 2 and len(scales) == n)
    zeros = named.get("weight_zero_point")
    if zeros is not None and zeros.dtype == torch.int32:
        zeros = _nibbles(zeros.T, kind).flatten(1).T[:n]
    elif zeros is not None:
        zeros = zeros + _USUAL_ZERO
    return _nibbles(words, kind).flatten(1), scales, zeros


def _expect(kind: str, fits: bool) -> None:
    if not fits:
        raise InvalidArgumentError(f"{kind}: the tensors are not those of its usual 4-bit layout")


def _nibbles(words: Tensor, kind: str) -> Tensor:
    """Each word's eight, from the lowest."""
    _expect(kind, words.dtype == torch.int32)
    pairs = words.contiguous().view(torch.uint8).unflatten(-1, (-1, 4))
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)


def _packed(levels: Tensor, scales: Tensor, zeros: Tensor | None) -> Quantised:
    nibbles = levels.to(torch.uint8).unflatten(-1, (-1, 4, 4, 2)).movedim(-3, -1).flatten(-4)
    values = (nibbles[..., ::2] | nibbles[..., 1::2] << 4).contiguous()
    by_groups = None if zeros is None else zeros.to(torch.uint8).mT.contiguous().mT
    return Quantised(values, scales.mT.contiguous().mT, by_groups)
