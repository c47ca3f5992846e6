"""Vector search. PyTorch has no operator for it, so formulas stand in for Hone's kernels."""

import contextlib
import math
from typing import Any, get_args

import torch
from torch import Tensor

from hone.client import OnMiss
from hone.errors import HoneError, InvalidArgumentError
from hone.execution import execute
from hone.operations import Metric
from hone.torch._problem import Problem
from hone.torch._process import process

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.int8)
_POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
_TERMS_AT_ONCE = 1 << 28


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    """Where the whole is zero, so is the part, and the result."""
    return part / whole.masked_fill(whole == 0, 1)


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def formula(queries: Tensor, vectors: Tensor, metric: str, p: float) -> Tensor:
    """From [..., m, dim] and [..., n, dim] to [..., m, n]."""
    q, v = _widened(queries), _widened(vectors)
    if metric in ("minkowski", *_POWERS):
        return torch.cdist(q, v, _POWERS.get(metric, p), "donot_use_mm_for_euclid_dist")
    if metric == "hamming":
        return torch.cdist(q, v, 0.0) / max(q.shape[-1], 1)
    if metric == "canberra":
        q, v = q.unsqueeze(-2), v.unsqueeze(-3)
        return _ratio((q - v).abs(), q.abs() + v.abs()).sum(-1)
    if metric in ("jaccard", "dice"):
        q, v = (q != 0).to(q.dtype), (v != 0).to(v.dtype)
        both, sizes = q @ v.mT, q.sum(-1, keepdim=True) + v.sum(-1).unsqueeze(-2)
        return _ratio(sizes - 2 * both, sizes - both if metric == "jaccard" else sizes)
    if metric == "dot":
        return q @ v.mT
    if metric == "pearson":
        q, v = q - q.mean(-1, keepdim=True), v - v.mean(-1, keepdim=True)
    q, v = (_ratio(x, x.norm(dim=-1, keepdim=True)) for x in (q, v))
    cosine = (q @ v.mT).clamp(-1, 1)
    return cosine.acos() / math.pi if metric == "angular" else 1 - cosine


def _check(queries: Tensor, vectors: Tensor, metric: str, k: int = 0) -> None:
    if metric not in get_args(Metric):
        raise InvalidArgumentError(
            f"metric: {metric!r} is not one of {', '.join(get_args(Metric))}"
        )
    if queries.dim() != 2 or vectors.dim() != 2 or queries.shape[1] != vectors.shape[1]:
        raise InvalidArgumentError(
            f"queries of {list(queries.shape)} are mismatched with vectors of {list(vectors.shape)}"
        )
    if k < 0:
        raise InvalidArgumentError(f"k: {k} is negative")


def _by_hone(operation: str, queries: Tensor, vectors: Tensor, p: float, **attributes: Any) -> Any:
    """None if Hone cannot."""
    empty = 0 in (queries.numel(), vectors.numel(), attributes.get("k"))
    if empty or queries.dtype not in _DTYPES or vectors.dtype != queries.dtype:
        return None
    if attributes["metric"] == "minkowski":
        attributes["p"] = p
    if process.recorders:
        process.record(str(Problem(operation, (queries, vectors), (), attributes)))
    if queries.is_cuda or process.always:
        on_miss: OnMiss = "wait" if process.wait else "background"
        with contextlib.suppress(HoneError):
            return execute(operation, queries, vectors, on_miss=on_miss, **attributes)
    return None


def _in_pieces(queries: Tensor, vectors: Tensor, metric: str) -> tuple[Tensor, ...]:
    terms = vectors.numel() if metric == "canberra" else 4 * len(vectors)
    return tuple(queries.split(max(_TERMS_AT_ONCE // max(terms, 1), 1)))


def fake_distances(queries: Tensor, vectors: Tensor, metric: str, p: float) -> Tensor:
    _check(queries, vectors, metric)
    return _widened(queries.new_empty(queries.shape[0], vectors.shape[0]))


def distances(queries: Tensor, vectors: Tensor, metric: str, p: float) -> Tensor:
    _check(queries, vectors, metric)
    ours = _by_hone("distances", queries, vectors, p, metric=metric)
    if ours is not None:
        return ours
    return torch.cat([formula(q, vectors, metric, p) for q in _in_pieces(queries, vectors, metric)])


def fake_knn(
    queries: Tensor, vectors: Tensor, k: int, metric: str, p: float
) -> tuple[Tensor, Tensor]:
    _check(queries, vectors, metric, k)
    found = queries.new_empty(queries.shape[0], k)
    return _widened(found), torch.empty_like(found, dtype=torch.int64)


def knn(queries: Tensor, vectors: Tensor, k: int, metric: str, p: float) -> tuple[Tensor, Tensor]:
    """The distances and then the indices, as from `torch.topk`."""
    _check(queries, vectors, metric, k)
    if ours := _by_hone("knn", queries, vectors, p, k=k, metric=metric):
        return ours[1], ours[0]
    sign, beyond = -1 if metric == "dot" else 1, (0, max(k - len(vectors), 0))
    indices, found = [], []
    for piece in _in_pieces(queries, vectors, metric):
        scores, order = (sign * formula(piece, vectors, metric, p)).sort(stable=True)
        indices.append(torch.constant_pad_nd(order[:, :k], beyond, -1))
        found.append(sign * torch.constant_pad_nd(scores[:, :k], beyond, math.inf))
    return torch.cat(found), torch.cat(indices)


def of_neighbours(
    queries: Tensor, vectors: Tensor, indices: Tensor, metric: str, p: float
) -> Tensor:
    """What knn's gradient is taken of. The choice of neighbours has none."""
    if vectors.shape[0] == 0:
        return _widened(queries.new_zeros(indices.shape))
    found = formula(queries.unsqueeze(1), vectors[indices], metric, p).squeeze(1)
    return found.masked_fill(indices < 0, 0)
