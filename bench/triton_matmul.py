"""A tiled matmul with 16 configs, as a Triton user would write it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl

# Rows, columns and depth of a tile, stages and warps: large tiles, then tiles for few rows.
_TILES = [
    (128, 256, 64, 3, 8), (128, 256, 64, 4, 8), (256, 128, 64, 4, 8), (128, 128, 64, 4, 4),
    (128, 128, 64, 5, 8), (128, 128, 128, 3, 8), (64, 256, 64, 4, 4), (128, 64, 64, 6, 4),
    (64, 128, 64, 6, 4), (64, 64, 128, 5, 4), (128, 64, 128, 4, 4), (64, 32, 256, 4, 4),
    (16, 128, 128, 5, 4), (16, 64, 256, 4, 4), (16, 32, 256, 6, 2), (32, 64, 128, 6, 4),
]  # fmt: skip


def _kernel(
    x: tl.tensor, w: tl.tensor, y: tl.tensor, m: tl.tensor, n: tl.tensor, k: tl.tensor,
    rows: tl.constexpr, columns: tl.constexpr, depth: tl.constexpr,
) -> None:  # fmt: skip
    # Tiles go down bands of eight rows, so that a wave shares L2.
    per_band = 8 * tl.cdiv(n, columns)
    top = tl.program_id(0) // per_band * 8
    height = min(tl.cdiv(m, rows) - top, 8)
    place = tl.program_id(0) % per_band
    i = (top + place % height) * rows + tl.arange(0, rows)
    j = place // height * columns + tl.arange(0, columns)

    left = x + (i % m)[:, None] * k + tl.arange(0, depth)[None, :]
    right = w + (j % n)[None, :] * k + tl.arange(0, depth)[:, None]
    sums = tl.zeros((rows, columns), tl.float32)
    for _ in range(k // depth):
        sums = tl.dot(tl.load(left), tl.load(right), sums)
        left += depth
        right += depth
    inside = (i < m)[:, None] & (j < n)[None, :]
    tl.store(y + i[:, None] * n + j[None, :], sums.to(y.dtype.element_ty), mask=inside)


SHAPES = [
    (4096, 4096, 4096),
    (2048, 6144, 4096),
    (256, 4096, 4096),
    (16, 4096, 4096),
    (16, 28672, 4096),
]
CONFIGS = [
    triton.Config({"rows": r, "columns": c, "depth": d}, num_stages=stages, num_warps=warps)
    for r, c, d, stages, warps in _TILES
]


def kernel_under(autotune: Callable[..., Any], configs: Sequence[Any] = CONFIGS) -> Any:
    return autotune(configs, key=["m", "n", "k"])(triton.jit(_kernel))


def multiply(kernel: Any, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    """c = a @ b in the layout nt, where k is a multiple of 256."""
    (m, k), n = a.shape, b.shape[1]

    def grid(config: dict[str, Any]) -> tuple[int]:
        return (triton.cdiv(m, config["rows"]) * triton.cdiv(n, config["columns"]),)

    kernel[grid](a, b, c, m, n, k)
