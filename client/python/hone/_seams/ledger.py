"""What the processes of one command have done, and said: see client/cpp/ledger.h."""

import atexit
import contextlib
import functools
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Literal

from hone._native import summary_of_ledger
from hone.keys import digest

_VARIABLE = "_HONE_LEDGER"
_mentioned: set[str] = set()


def is_kept() -> bool:
    return _VARIABLE in os.environ


@functools.cache
def folder() -> Path:
    """That of `hone exec`. Without one, as on another node, this process keeps its own."""
    with contextlib.suppress(OSError, KeyError):
        if (given := os.environ[_VARIABLE]) and Path(given).stat().st_uid == os.geteuid():
            return Path(given)
    own = os.environ[_VARIABLE] = tempfile.mkdtemp(prefix="hone-exec-")
    atexit.register(_close, own, os.getpid())
    return Path(own)


def _close(own: str, keeper: int) -> None:
    if os.getpid() == keeper:
        print(f"hone: {summary_of_ledger(own)}", file=sys.stderr)
        shutil.rmtree(own, ignore_errors=True)


def note(event: Literal["compiled", "tuned", "reused"], spared_seconds: float = 0) -> None:
    with contextlib.suppress(OSError), (folder() / "events").open("a") as events:
        events.write(f"{event} {spared_seconds:.3f}\n")


def say_once(topic: str, message: str) -> None:
    """It is logged: as a warning, a filter could make it an error."""
    if topic in _mentioned:
        return
    _mentioned.add(topic)
    with contextlib.suppress(OSError):
        try:
            if _VARIABLE in os.environ:  # A process that is only routed keeps no ledger.
                (folder() / digest(topic)).touch(exist_ok=False)
        except FileExistsError:  # Another process has said it.
            return
    logging.getLogger("hone").warning("hone: %s", message)


def say_other_vendor() -> None:
    say_once("vendor", "this GPU is not NVIDIA's, so its libraries tune by themselves")
