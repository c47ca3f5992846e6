"""Triton's private names. Importing this refuses an unsuitable Triton."""

from typing import Any

import triton

from hone._libraries import Library, Seam

_TRITON = Library("Triton", triton, oldest=(3, 4))

compilers_variables = _TRITON.find("triton._C.libtriton:get_cache_invalidating_env_vars")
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


def was_given_a_timer(tuner: Any) -> bool:
    return tuner._do_bench is not None
