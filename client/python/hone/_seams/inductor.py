"""What the seams for Inductor's two kinds of choices have in common."""

import contextlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from hone._seams.daemon import session
from hone._seams.ledger import say_other_vendor
from hone._torch_internals import INDUCTOR_KEY


def place_of(device_type: str) -> tuple[int, int] | None:
    """The GPU that it times on, or -1, and the stream. None if Inductor is to choose by itself."""
    if torch.compiler.config.force_disable_caches:
        return None
    if device_type != "cpu" and (device_type != "cuda" or torch.version.hip):
        say_other_vendor()
        return None
    if session() is None:
        return None
    if device_type == "cpu":
        return -1, 0
    return torch.cuda.current_device(), torch.cuda.current_stream().cuda_stream


def model_of(place: tuple[int, int]) -> str:
    gpu = place[0]
    return str(
        torch.cuda.get_device_name(gpu) if gpu >= 0 else torch.backends.cpu.get_cpu_capability()
    )


def version() -> str:
    torch_key = INDUCTOR_KEY.get()  # No sooner, since its module imports those of the seams.
    return f"{torch_key().hex()} {torch.version.cuda}"


def as_in_workers() -> contextlib.AbstractContextManager[None]:
    """Inductor's workers prefer PyTorch's ptxas. Within this, Triton's cache has what they made."""
    ptxas = os.environ.get("TRITON_PTXAS_PATH") or str(Path(torch.__file__).parent / "bin/ptxas")
    if not Path(ptxas).exists():
        return contextlib.nullcontext()
    from hone._triton_internals import assembler

    return assembler(ptxas)


def compile_ahead(compilers: Iterable[Callable[[], object]]) -> None:
    """In threads. Inductor meets any failure again, when it compiles that kernel itself."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for compiler in compilers:
            pool.submit(compiler)
