"""What a first compile needs besides its graph. It is made ready while Dynamo traces."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable

import torch

from hone._seams.daemon import session, sparing
from hone._torch_internals import TRITON_KEY

_BRIEF_TURN_S = 5e-5


@functools.cache
def prepare() -> None:
    with sparing():
        _start(session)
        _start(_load_tritons_driver)
        key = TRITON_KEY.get()
        hasher = _start(functools.partial(_with_brief_turns, key))

        @functools.wraps(key)
        def awaited_key() -> object:
            hasher.join()
            return key()

        TRITON_KEY.put(awaited_key)


def _start(task: Callable[[], object]) -> threading.Thread:
    def run() -> None:
        with contextlib.suppress(Exception):  # The compile meets it again.
            task()

    thread = threading.Thread(target=run, name="hone-prepare")
    thread.start()
    return thread


def _load_tritons_driver() -> object:
    """With an empty cache, that runs a C compiler."""
    drivers = sys.modules["triton"].runtime.driver
    return drivers.default.utils if torch.cuda.is_initialized() else None


def _with_brief_turns(task: Callable[[], object]) -> None:
    """Triton hashes 400 MB of its files, and needs Python's lock again for each megabyte."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_BRIEF_TURN_S)
    try:
        task()
    finally:
        sys.setswitchinterval(usual)
