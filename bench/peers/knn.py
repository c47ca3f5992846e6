"""Searches in PyTorch: all distances, and then `topk`.

The peer is given what depends only on the collection, such as its norms, and ranks by scores in the
vectors' own type. Hone finds the norms in every call.
"""

import math
from collections.abc import Callable

import torch

from operands import Operands
from programs import hone

_ANGLES = ("cosine", "angular", "pearson")
_AT_ONCE = 1 << 27  # Distances in f64.


class Search(Operands):
    def __init__(self, answer: hone.Answer) -> None:
        super().__init__(answer)
        self._queries, self._vectors = self.tensors[:2]
        self._metric = self.attributes["metric"]
        self._k = min(int(self.attributes.get("k", 0)), len(self._vectors))
        self._sign = -1 if self._metric == "dot" else 1

    def _prepared(self, x: torch.Tensor) -> torch.Tensor:
        if self._metric == "pearson":
            x = x - x.mean(-1, keepdim=True)
        if self._metric in ("jaccard", "dice"):
            return (x != 0).to(x.dtype)
        return torch.nn.functional.normalize(x, dim=-1) if self._metric in _ANGLES else x

    def _distances(self, q: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """Of prepared vectors. For dot, minus the product."""
        if self._metric == "dot":
            return -q @ x.T
        if self._metric in _ANGLES:
            return (
                (q @ x.T).clamp(-1, 1).acos() / math.pi
                if self._metric == "angular"
                else 1 - q @ x.T
            )
        if self._metric in ("jaccard", "dice"):
            both, total = q @ x.T, q.sum(-1, keepdim=True) + x.sum(-1)
            return (total - 2 * both) / (total - both * (self._metric == "jaccard")).clamp(min=1)
        if self._metric == "canberra":
            return torch.stack([((x - one).abs() / (x.abs() + one.abs())).nansum(-1) for one in q])
        exponents = {"euclidean": 2, "manhattan": 1, "chebyshev": math.inf, "hamming": 0}
        p = exponents.get(self._metric, float(self.attributes.get("p", 2)))
        return torch.cdist(q, x, p) / q.shape[-1] if p == 0 else torch.cdist(q, x, p)

    @property
    def operations(self) -> int:
        return int(2 * len(self._queries) * self._vectors.numel())

    @property
    def multiplies_halves(self) -> bool:
        return super().multiplies_halves and self._metric in ("dot", "euclidean", *_ANGLES)

    def peers(self) -> list[Callable[[], object]]:
        halves = torch.half if self._vectors.dtype == torch.int8 else self._vectors.dtype
        dtype = halves if self.multiplies_halves else torch.float
        q, x = (self._prepared(tensor.to(dtype)) for tensor in (self._queries, self._vectors))
        if self._k == 0:
            return [lambda: q @ x.T if self._metric == "dot" else self._distances(q, x)]
        if self._metric == "euclidean":
            squares = x.square().sum(-1)
            return [lambda: torch.addmm(squares, q, x.T, alpha=-2).topk(self._k, largest=False)]
        if self._metric in ("dot", *_ANGLES):
            return [lambda: (q @ x.T).topk(self._k)]
        return [lambda: self._distances(q, x).topk(self._k, largest=False)]

    def _by_rows(self, pick: Callable[[torch.Tensor, slice], torch.Tensor]) -> torch.Tensor:
        q, x = (self._prepared(tensor.double()) for tensor in (self._queries, self._vectors))
        step = _AT_ONCE // len(x) + 1
        parts = [slice(first, first + step) for first in range(0, len(q), step)]
        return self._sign * torch.cat([pick(self._distances(q[rows], x), rows) for rows in parts])

    def in_f64(self) -> torch.Tensor:
        return self._by_rows(
            lambda all_, _: all_.topk(self._k, largest=False)[0] if self._k else all_
        )

    def results(self) -> list[torch.Tensor]:
        """The distances that it gives, and the true ones of its indices."""
        if self._k == 0:
            return [self.output]
        indices = self.tensors[2][:, : self._k].clamp(0, len(self._vectors) - 1)
        return [
            self.output[:, : self._k],
            self._by_rows(lambda all_, rows: all_.gather(1, indices[rows])),
        ]

    @property
    def allowed_error(self) -> float:
        return 2**-23 if self._k else 4 * super().allowed_error
