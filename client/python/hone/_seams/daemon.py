"""The way to the daemon, for code that must go on without it."""

import contextlib
import time
from collections.abc import Iterator

from hone._libraries import UnknownLibraryError
from hone._native import Session
from hone._seams.ledger import say_once
from hone.client import shared
from hone.errors import HoneError

_REST_AFTER_FAILURE = 20  # Times as long as the failure took.
_away_until = 0.0


@contextlib.contextmanager
def sparing() -> Iterator[None]:
    """A failure ends the block and no more. One message tells of each kind."""
    try:
        yield
    except Exception as error:
        is_ours = isinstance(error, HoneError | UnknownLibraryError)
        cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
        topic = cause if isinstance(error, UnknownLibraryError) else type(error).__name__
        say_once(topic, f"{cause}; the library goes on by itself")


def session() -> Session | None:
    """None unless a daemon answers, or a bundle in its place."""
    global _away_until
    start = time.monotonic()
    if start < _away_until:
        return None
    with sparing():
        found = shared()._session
        found.ping()
        return found
    now = time.monotonic()
    _away_until = now + min(_REST_AFTER_FAILURE * (now - start), 300)
    return None
