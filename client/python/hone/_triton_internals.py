"""Triton's private names. Importing this refuses an unsuitable Triton."""

import contextlib
from collections.abc import Iterator
from typing import Any

import triton

from hone._libraries import Library, Seam

_TRITON = Library("Triton", triton, oldest=(3, 4))

compilers_variables = _TRITON.find("triton._C.libtriton:get_cache_invalidating_env_vars")
FileCache = _TRITON.find("triton.runtime.cache:FileCacheManager")
COMPILE_ERRORS = (
    _TRITON.find("triton.compiler.errors:CompilationError"),
    _TRITON.find("triton.runtime.errors:PTXASError"),
    _TRITON.find("triton.runtime.errors:InterpreterError"),
)

BENCH = Seam(_TRITON, "triton.runtime:Autotuner._bench", "self args config meta")
CHECK_DISK_CACHE = Seam(
    _TRITON, "triton.runtime:Autotuner.check_disk_cache", "self tuning_key configs bench_fn"
)
FILE_CACHE = Seam(_TRITON, "triton.runtime.cache:FileCacheManager", "key override dump")
_PTXAS_VERSION = Seam(_TRITON, "triton.backends.nvidia.compiler:get_ptxas_version")
_TIMER = Seam(_TRITON, "triton.testing:do_bench", "fn warmup rep")


def given_timer(tuner: Any) -> object:
    return tuner._do_bench


@contextlib.contextmanager
def timer_defaults(warm_up_ms: int, timing_ms: int) -> Iterator[None]:
    """For whoever calls Triton's timer within this, and does not say how long it is to take."""
    timer = _TIMER.get()
    usual = timer.__defaults__
    timer.__defaults__ = warm_up_ms, timing_ms, *usual[2:]
    try:
        yield
    finally:
        timer.__defaults__ = usual


@contextlib.contextmanager
def assembler(ptxas: str) -> Iterator[None]:
    """Triton's keys hold the version of its ptxas, which it asks for only once."""
    forget_version = _PTXAS_VERSION.get().cache_clear
    try:
        with triton.knobs.nvidia.scope():
            triton.knobs.nvidia.ptxas = ptxas
            forget_version()
            yield
    finally:
        forget_version()
