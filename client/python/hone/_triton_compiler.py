"""Compiles Triton's kernels on all cores.

Its compiler holds Python's lock for a third of its time, so threads would gain threefold at most.
Here a thread asks Triton's cache as ever, and a fork makes only what is missing.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Mapping, Sequence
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


def _compile_all(warm_up: Callable[[], object], cores: int) -> None:
    orders = _Orders()
    try:
        mode = triton.AsyncCompileMode(orders, ignore_errors=True).__enter__()
    except (AttributeError, TypeError, RuntimeError):
        return  # Triton before 3.6, or the caller's own pool: each compiles as it runs.
    warm_up()
    for promise, ended in zip(orders.promises, _run(orders.jobs, cores), strict=True):
        if error := ended.exception():
            promise.set_exception(error)
        else:
            promise.set_result(ended.result())
    mode.__exit__(None, None, None)


class _Orders:
    """An executor that only takes note, since a fork must find all jobs there already."""

    def __init__(self) -> None:
        self.jobs: list[_Job] = []
        self.promises: list[Future[object]] = []

    def submit(self, job: _Job) -> Future[object]:
        self.jobs.append(job)
        self.promises.append(Future())
        return self.promises[-1]


def _run(jobs: Sequence[_Job], cores: int) -> list[Future[object]]:
    count, cache, forks = min(cores, len(jobs)), triton.knobs.cache, None

    def run(number: int) -> object:
        _fork.set(lambda: forks and forks.call(number))
        return jobs[number]()

    with contextlib.ExitStack() as stack:
        if count > 1:
            makers = [functools.partial(_files_of, job) for job in jobs]
            with contextlib.suppress(OSError):
                forks = stack.enter_context(forks_for(makers, count, COMPILE_PATIENCE_S))
        stack.enter_context(cache.scope())
        cache.manager_class = _filled_by_forks(cache.manager_class or FileCache)
        pool = stack.enter_context(ThreadPoolExecutor(cores))
        return [pool.submit(run, number) for number in range(len(jobs))]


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
