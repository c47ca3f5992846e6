"""A Triton kernel that works in place, and shares its tune with every process.

With no GPU, set TRITON_INTERPRET=1.
"""

import torch
import triton
import triton.language as tl

import hone


@hone.triton.autotune([triton.Config({"block": size}) for size in (512, 1024, 4096)], key=["n"])
@triton.jit  # type: ignore[misc]
def double(x: tl.tensor, n: tl.tensor, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(x + at, 2 * tl.load(x + at, at < n), at < n)


x = torch.full((10_000,), 3.0, device="cuda" if torch.cuda.is_available() else "cpu")
double[lambda config: (triton.cdiv(len(x), config["block"]),)](x, len(x))
print(f"{x.unique().item()} by {double.best_config}")
