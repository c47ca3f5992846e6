"""Compiles a graph's kernels on all cores while Inductor's own workers are still starting.

They import PyTorch, which outlasts most first graphs. Until then, Inductor compiles one at a time.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

from hone import _torch_internals as internals
from hone._seams import inductor
from hone._seams.daemon import sparing

_compile_kernel = internals.COMPILE_KERNEL.get()
_load_kernel = internals.LOAD_KERNEL.get()
_Future = internals.KERNEL_FUTURE.get()


def install() -> None:
    internals.COMPILE_KERNEL.put(_compile_in_wave)


def _compile_in_wave(
    self: Any, kernel_name: str, source_code: str, device_str: str = "cuda"
) -> Any:
    """A graph's module has one compiler. It gives that all its kernels, and then awaits them."""
    compile_ = functools.partial(_compile_kernel, self, kernel_name, source_code, device_str)
    with sparing():
        if internals.is_generating_without_workers(self) and inductor.place_of(device_str):
            wave = vars(self).setdefault("hone_wave", _Wave())
            return _Future(wave.add(_load_kernel(kernel_name, source_code), compile_))
    return compile_()


class _Wave:
    def __init__(self) -> None:
        self._kernels: list[Any] = []
        self._compilers: list[Callable[[], Any]] = []
        self._compiled: list[Any] = []

    def add(self, kernel: Any, compile_: Callable[[], Any]) -> Callable[[], Any]:
        self._kernels.append(kernel)
        self._compilers.append(compile_)
        return functools.partial(self._result, len(self._compilers) - 1)

    def _result(self, number: int) -> Any:
        if waiting := self._compilers[len(self._compiled) :]:
            with sparing():
                _fill_tritons_cache(self._kernels[len(self._compiled) :])
            self._compiled += [compile_() for compile_ in waiting]
        found = self._compiled[number]
        return found.result() if internals.is_kernel_future(found) else found


def _fill_tritons_cache(kernels: list[Any]) -> None:
    from hone._triton_compiler import run_all

    jobs = [
        functools.partial(internals.compile_config, kernel, config)
        for kernel in kernels
        for config in kernel.configs or ()
    ]
    with inductor.as_in_workers():
        run_all(jobs, len(os.sched_getaffinity(0)))
