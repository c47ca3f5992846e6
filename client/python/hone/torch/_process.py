"""The process's one router. Autograd makes calls on threads of its own, so all of them share it."""

import atexit
import functools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from hone import _native
from hone.client import shared
from hone.torch import _bridge


@dataclass
class _Process:
    routed: bool = False
    wait: bool = False
    always: bool = False
    recorders: tuple[Callable[[str], None], ...] = ()
    forked: bool = False  # A router's threads and locks do not survive that.
    routes_host: bool = False  # For tests; see hone::routing::Router::Options.
    began: float = 0  # When the router was made.

    def record(self, problem: str) -> None:
        for recorder in self.recorders:
            recorder(problem)


process = _Process()


@functools.cache
def router() -> _native.Router:
    made = shared()._session.router(_bridge.LIBRARY, process.record, process.routes_host)
    process.began = time.monotonic()
    atexit.register(_close, made)
    return made


def _close(made: _native.Router) -> None:
    if not process.forked:
        made.close()


def _leave_to_parent() -> None:
    if router.cache_info().currsize:
        process.forked = True
        _bridge.detach()


os.register_at_fork(after_in_child=_leave_to_parent)
