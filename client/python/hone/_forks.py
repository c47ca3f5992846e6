"""Copies of this process that run functions for it, so that neither need be pickled."""

import contextlib
import gc
import os
import queue
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Generic, NoReturn, TypeVar

T = TypeVar("T")


class Forks(Generic[T]):
    """Thread-safe. A fork has no other threads and no GPU, so any call may fail there."""

    def __init__(self, lines: Sequence[Connection], patience_seconds: float) -> None:
        self.have_failed = False
        self._patience_seconds = patience_seconds
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        for line in lines:
            self._idle.put(line)

    def call(self, number: int) -> T | None:
        """None if that function raises, or its fork dies or stalls."""
        line = self._idle.get()
        try:
            line.send(number)
            if not line.poll(self._patience_seconds):
                raise TimeoutError
            result: T | None = line.recv()
            return result
        except (OSError, EOFError):
            self.have_failed = True
            line.close()
            return None
        finally:
            self._idle.put(line)


@contextlib.contextmanager
def forks_for(
    functions: Sequence[Callable[[], T]], count: int, patience_seconds: float
) -> Iterator[Forks[T]]:
    """Raises OSError if the system gives no process."""
    ours, theirs = zip(*(Pipe() for _ in range(count)), strict=True)
    # Neither the program's signal handlers nor its finalizers may run in a fork.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        with warnings.catch_warnings():  # Of a deadlock, which the patience covers.
            warnings.simplefilter("ignore", DeprecationWarning)
            first = os.fork()
        if first == 0:
            _serve(functions, theirs, ours)
        os.setpgid(first, first)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _close(theirs)
    forks: Forks[T] = Forks(ours, patience_seconds)
    is_clean = False
    try:
        yield forks
        is_clean = not forks.have_failed
    finally:
        if not is_clean:
            os.killpg(first, signal.SIGKILL)
        _close(ours)
        with contextlib.suppress(ChildProcessError):  # If the program ignores SIGCHLD.
            os.waitpid(first, 0)


def _serve(
    functions: Sequence[Callable[[], object]],
    lines: Sequence[Connection],
    others: Sequence[Connection],
) -> NoReturn:
    """A large process is slow to fork, so each copy hands half of its lines to a further one."""
    try:
        gc.disable()
        os.setpgid(0, 0)
        # These may be locked, or hold what the parent has yet to print.
        _inherited = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = (os.fdopen(fd, "w", 1, closefd=False) for fd in (1, 2))
        _close(others)
        while half := len(lines) // 2:
            kept, given = lines[half:], lines[:half]
            lines, others = (kept, given) if os.fork() else (given, kept)
            _close(others)
        with contextlib.suppress(EOFError):
            while True:
                function, result = functions[lines[0].recv()], None
                with contextlib.suppress(Exception):
                    result = function()
                lines[0].send(result)
        while True:
            os.wait()  # It raises once no child is left.
    finally:
        os._exit(0)


def _close(lines: Sequence[Connection]) -> None:
    for line in lines:
        line.close()
