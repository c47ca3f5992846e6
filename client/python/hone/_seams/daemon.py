"""The way to the daemon, for code that must go on without it."""

import contextlib
import inspect
import re
import time
from collections.abc import Callable, Iterator
from types import ModuleType

from hone._native import Session
from hone._seams.ledger import say_once
from hone.client import shared
from hone.errors import HoneError

_REST_AFTER_FAILURE = 20  # Times as long as the failure took.
_away_until = 0.0


class UnknownLibraryError(Exception):
    """Its seams may not be where Hone knows them."""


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


def require(
    library: ModuleType, least: tuple[int, int], seams: dict[Callable[..., object], str]
) -> None:
    """A later release of that major version will do, if the seams' first parameters are these."""
    version = tuple(map(int, re.findall(r"\d+", library.__version__)[:2]))
    if not least <= version < (least[0] + 1, 0) or not all(
        [*inspect.signature(seam).parameters][: len(names.split())] == names.split()
        for seam, names in seams.items()
    ):
        raise UnknownLibraryError(f"Hone does not know {library.__name__} {library.__version__}")
