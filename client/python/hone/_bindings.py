"""Notices when a variable that candidates read is given another value."""

import numbers
import operator
import os
from collections.abc import Collection, Iterable
from types import CellType, FunctionType
from typing import Any

from hone import _lru
from hone._code import Description, Variable
from hone._frameworks import is_tensor
from hone._sizes import may_hold_sizes
from hone.keys import digest, name_of

_CONTENTS = operator.attrgetter("cell_contents")
_ENVIRONMENT: dict[bytes, bytes] = vars(os.environ)["_data"]  # It compares a hundred times sooner.
_MOST_RESULTS = 4  # A cache that has more holds data, and no settings.


class _Variables:
    def __init__(self, variables: Iterable[Variable], varying: Collection[str]) -> None:
        kept = {(id(at), name): at for at, name in variables if name not in varying}
        self._cells = [at for at in kept.values() if isinstance(at, CellType)]
        self._scopes = [at for at in kept.values() if not isinstance(at, CellType)]
        self._names = [name for (_, name), at in kept.items() if not isinstance(at, CellType)]
        self.count = len(kept)

    def values(self) -> list[object]:
        return [*map(operator.getitem, self._scopes, self._names), *map(_CONTENTS, self._cells)]


class Bindings:
    """The globals, closures, class attributes and environment behind some code, as of now.

    A variable that the code assigns to itself is its state, and counts only for an object in it,
    such as settings that are loaded at their first use. Those named in `varying` do not count.
    """

    def __init__(self, code: Collection[object], home: str, varying: Collection[str]) -> None:
        used = Description(code, home)
        self._varying = {*map(os.fsencode, varying)}
        self._environment = self._environment_now().copy() if used.reads_environment() else None
        self.digest = digest(ascii((used.fixed, used.state, self._environment)))
        self._settings = _Variables(used.variables(assigned=False), varying)
        self._state = _Variables(used.variables(assigned=True), varying)
        self._caches = [
            cache for cache in used.caches if name_of(cache).rpartition(".")[2] not in varying
        ]
        values = self._settings.values()
        self._ids = [*map(id, values)]
        # So that no other gets the id. Data is not held, since the program may want it freed.
        small = numbers.Number, str, bytes, FunctionType
        self._held = [value for value in values if isinstance(value, small)]
        self._places = [place for place, value in enumerate(values) if may_hold_sizes(value)]
        self._bound = [*filter(may_hold_sizes, (*code, *used.bound))]
        self._has_data = bool(self._places or self._bound or self._state.count or self._caches)

    def data(self) -> tuple[object, ...] | None:
        """What the variables hold that may have sizes. None if one has been given another value."""
        try:
            values = self._settings.values()
            state = self._state.values() if self._state.count else ()
        except (KeyError, ValueError):  # One has been deleted.
            return None
        if [*map(id, values)] != self._ids:
            return None
        if self._environment is not None and self._environment != self._environment_now():
            return None
        if not self._has_data:
            return ()
        return (
            *[values[place] for place in self._places],
            *self._bound,
            *filter(_is_record, state),
            *map(_settings_in, self._caches),
        )

    def _environment_now(self) -> dict[bytes, bytes]:
        if self._varying.isdisjoint(_ENVIRONMENT):
            return _ENVIRONMENT
        return {name: text for name, text in _ENVIRONMENT.items() if name not in self._varying}


def _is_record(value: object) -> bool:
    return may_hold_sizes(value) and not is_tensor(value) and not isinstance(value, list)


def _settings_in(cache: Any) -> list[object]:
    return _lru.results_in(cache) if 0 < cache.cache_info().currsize <= _MOST_RESULTS else []
