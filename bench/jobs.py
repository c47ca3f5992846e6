"""Training steps that know nothing of Hone, for `bench/exec`. A line of input starts some steps."""

import gc
import json
import statistics
import sys
import timeit
from collections.abc import Callable
from types import SimpleNamespace

import torch
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Job = tuple[Callable[[Tensor], Tensor], Tensor]  # A forward pass, and its input.


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16, requires_grad=True)


def fla() -> Job:
    from fla.ops.retention import chunk_retention

    q, k, v = (noise(4, 2048, 8, 64) for _ in range(3))
    return lambda x: chunk_retention(x, k, v)[0], q


def liger() -> Job:
    from liger_kernel.transformers import LigerDyT, LigerMLP

    sizes = SimpleNamespace(hidden_size=2048, intermediate_size=5632, hidden_act="silu")
    block = nn.Sequential(LigerDyT(2048), LigerMLP(sizes)).to(DEVICE, torch.bfloat16)
    return block, noise(4, 2048, 2048)


def transformer(mode: str) -> Job:
    width = 512 if DEVICE == "cuda" else 16
    layer = nn.TransformerEncoderLayer(width, 8, width, dropout=0, batch_first=True)
    return torch.compile(layer.to(DEVICE, torch.bfloat16), mode=mode), noise(16, width, width)


def picks() -> list[str]:
    """Those of Triton's tuners, and of the kernels in Inductor's graphs.

    A process that has made a graph also holds the templates that it has timed, under other names.
    """
    found = set()
    for each in gc.get_objects():
        kinds = [kind.__name__ for kind in type(each).__mro__]
        if "Autotuner" in kinds:
            found |= {f"{each.base_fn.__name__} {config}" for config in each.cache.values()}
        elif (
            "CachingAutotuner" in kinds
            and "_fused" in each.fn.__name__
            and len(each.launchers) == 1
        ):
            found.add(f"{each.fn.__name__} {each.launchers[0].config}")
    return sorted(found)


def main(name: str) -> None:
    torch.manual_seed(0)
    makers = {"fla": fla, "liger": liger}
    forward, x = (
        makers[name]() if name in makers else transformer(name.replace("compile", "default"))
    )

    def step() -> float:
        x.grad = None
        if isinstance(forward, nn.Module):
            forward.zero_grad()  # The last gradients may be a CUDA graph's memory.
        forward(x).float().tanh().sum().backward()
        return float(x.grad.float().norm())

    input("ready\n")
    norm = step()
    print("stepped", flush=True)
    for _ in sys.stdin:
        times = timeit.repeat(step, number=1, repeat=20)
        print(1e3 * statistics.median(times), flush=True)
    print(json.dumps({"picks": picks(), "norm": norm}))


if __name__ == "__main__":
    main(sys.argv[1])
