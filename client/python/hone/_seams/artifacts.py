"""Compiled results, which one process makes and all others get."""

import contextlib
import contextvars
import os
import platform
import time
import zlib
from collections.abc import Callable, Iterator

from hone._native import Claim
from hone._seams import ledger
from hone._seams.daemon import session, sparing

# Libraries' keys leave out some of what their machine code needs.
_PLATFORM = f"{platform.machine()} {os.confstr('CS_GNU_LIBC_VERSION')}"

_claims: contextvars.ContextVar[list[Claim] | None] = contextvars.ContextVar("claims", default=None)


@contextlib.contextmanager
def making() -> Iterator[None]:
    """A library asks its cache, makes what is missing and stores it, or else fails silently.

    So only within this does a miss keep other processes waiting, and only until its end.
    """
    claims: list[Claim] = []
    token = _claims.set(claims)
    try:
        yield
    finally:
        _claims.reset(token)
        for claim in claims:
            claim.release()


class Artifact:
    """No method fails. Unless it is `counted`, the summary leaves it out."""

    def __init__(self, label: str, key: str, counted: bool = True) -> None:
        self._label, self._key, self._counted = label[:200], ascii((_PLATFORM, label, key)), counted
        self._missed = time.monotonic()

    def fetch(self, patience_seconds: float = 0) -> bytes | None:
        """Within `making`, it waits that long for another process that is making it."""
        claims = _claims.get()
        with sparing():
            if daemon := session():
                patience = 0 if claims is None else patience_seconds
                packed, seconds, claim = daemon.obtain(self._key, patience, False)
                if packed is not None:
                    if self._counted:
                        ledger.note("reused", seconds)
                    return zlib.decompress(packed)
                if claims is not None:
                    claims.append(claim)
        self._missed = time.monotonic()
        return None

    def store(self, content: bytes) -> None:
        """For what has been made since the miss."""
        if self._counted:
            ledger.note("compiled")
        self._deposit(content, time.monotonic() - self._missed)

    def offer(self, content: Callable[[], bytes]) -> None:
        """For what the library's own cache had. Other nodes and a bundle need that too."""
        with sparing():
            if (daemon := session()) and daemon.obtain(self._key, 0, True)[0] is None:
                self._deposit(content(), 0)

    def _deposit(self, content: bytes, seconds: float) -> None:
        with sparing():
            if daemon := session():
                daemon.deposit(self._key, self._label, zlib.compress(content, 1), seconds)
