"""Compiles Triton's kernels on all cores.

Its compiler holds Python's lock for a third of its time, so threads would gain threefold at most.
Here a thread asks Triton's cache as ever, and a fork makes only what is missing.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn

import triton

from hone._forks import forks_for
from hone._triton_internals import FileCache

COMPILE_PATIENCE_S = 300

_Job = Callable[[], object]  # A call of `triton.compile`.
_Files = dict[str, bytes | str]

_fork: contextvars.ContextVar[Callable[[], _Files | None]] = contextvars.ContextVar("fork")


def compile_all(warm_up: Callable[[], object], cores: int) -> None:
    """Compiles each kernel that `warm_up` asks for. One that fails is left to its first run."""
    # A context of its own, so that an interruption leaves Triton's mode as it was.
    contextvars.copy_context().run(_compile_all, warm_up, cores)


def run_all(jobs: Iterable[_Job], cores: int) -> None:
    """For Triton's cache alone: results and failures are dropped."""
    _run([*map(_Order, jobs)], cores)


def _compile_all(warm_up: Callable[[], object], cores: int) -> None:
    orders = _Orders()
    try:
        mode = triton.AsyncCompileMode(orders, ignore_errors=True).__enter__()
    except (AttributeError, TypeError, RuntimeError):
        return  # Triton before 3.6, or the caller's own pool: each compiles as it runs.
    warm_up()
    _run([order for order in orders if not order.done()], cores)
    mode.__exit__(None, None, None)


class _Order(Future[object]):
    def __init__(self, job: _Job) -> None:
        super().__init__()
        self.job = job

    def run(self) -> None:
        try:
            self.set_result(self.job())
        except Exception as error:
            self.set_exception(error)

    def result(self, timeout: float | None = None) -> object:
        """A config's hook may launch a kernel, which cannot wait for the others."""
        if not self.done():
            self.run()
        return super().result(timeout)


class _Orders(list[_Order]):
    """An executor that only takes note, since a fork must find all jobs there already."""

    def submit(self, job: _Job) -> _Order:
        self.append(_Order(job))
        return self[-1]


def _run(orders: Sequence[_Order], cores: int) -> None:
    count, cache, forks = min(cores, len(orders)), triton.knobs.cache, None

    def run(number: int) -> None:
        _fork.set(lambda: forks and forks.call(number))
        orders[number].run()

    with contextlib.ExitStack() as stack:
        if count > 1:
            makers = [functools.partial(_files_of, order.job) for order in orders]
            with contextlib.suppress(OSError):
                forks = stack.enter_context(forks_for(makers, count, COMPILE_PATIENCE_S))
        stack.enter_context(cache.scope())
        cache.manager_class = _filled_by_forks(cache.manager_class or FileCache)
        pool = stack.enter_context(ThreadPoolExecutor(cores))
        list(pool.map(run, range(len(orders))))


def _filled_by_forks(manager: Any) -> type:
    class Cache(manager):  # type: ignore[misc]
        def get_group(self, filename: str) -> Mapping[str, str] | None:
            group: Mapping[str, str] | None = super().get_group(filename)
            if not group and (fork := _fork.get(None)) and (files := fork()):
                group = {name: self.put(data, name) for name, data in files.items()}
                self.put_group(filename, group)
            return group

    return Cache


def _files_of(job: _Job) -> _Files | None:
    """In a fork."""
    triton.knobs.cache.manager_class = _Outbox
    try:
        job()
    except _Compiled as compiled:
        return compiled.files
    return None


class _Compiled(BaseException):
    def __init__(self, files: _Files) -> None:
        self.files = files


class _Outbox:
    """A fork's cache. It lacks what Triton's dumps and overrides need, so those fail here."""

    def __init__(self, key: str) -> None:
        self._files: _Files = {}

    def get_group(self, filename: str) -> None:
        return None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        self._files[filename] = data if isinstance(data, bytes) else str(data)
        return filename

    def put_group(self, filename: str, group: Mapping[str, str]) -> NoReturn:
        raise _Compiled({name: self._files[name] for name in group})
