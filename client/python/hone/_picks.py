"""What each call of a function runs, kept in Python so that a warm call costs one look-up."""

import time
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_CALLS = 16384


class Picks(Generic[T]):
    """A `call` has the key and the exact sizes. Calls of one `kin` differ only in their numbers."""

    def __init__(self) -> None:
        self._by_call: dict[Hashable, tuple[T, float]] = {}  # Until then.
        self._by_kin: dict[Hashable, tuple[T, float]] = {}

    def find(self, call: Hashable) -> T | None:
        found = self._by_call.get(call)
        return found[0] if found and time.monotonic() < found[1] else None

    def find_if_new(self, call: Hashable, kin: Hashable) -> T | None:
        """A counter makes each call a new one, and asking the tuner would cost more than most."""
        found = self._by_kin.get(kin)
        if not found or found[1] < time.monotonic() or call in self._by_call:
            return None
        _put(self._by_call, call, (found[0], 0))
        return found[0]

    def keep(
        self, call: Hashable, kin: Hashable, pick: T, until: float, for_kin_until: float
    ) -> None:
        _put(self._by_call, call, (pick, until))
        if time.monotonic() < for_kin_until:
            _put(self._by_kin, kin, (pick, for_kin_until))


def without_numbers(sizes: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(size if isinstance(size, tuple) else None for size in sizes)


def _put(table: dict[Hashable, T], key: Hashable, value: T) -> None:
    if len(table) >= _MOST_CALLS:
        table.clear()
    table[key] = value
