"""Notices when a variable that candidates read is given another value."""

import numbers
import operator
import os
from collections.abc import Collection
from types import CellType, FunctionType

from hone._code import Description
from hone._sizes import may_hold_sizes
from hone.keys import digest

_CONTENTS = operator.attrgetter("cell_contents")
_ENVIRONMENT: dict[bytes, bytes] = vars(os.environ)["_data"]  # It compares a hundred times sooner.


class Bindings:
    """The globals, closures, class attributes and environment behind some functions, as of now.

    Those that the functions assign to themselves are their state and no setting, and do not count.
    Nor do those that are named in `varying`.
    """

    def __init__(self, functions: Collection[object], home: str, varying: Collection[str]) -> None:
        used = Description(functions, home)
        self._environment = _ENVIRONMENT.copy() if used.reads_environment() else None
        self.digest = digest(ascii((used.fixed, used.state, self._environment)))
        read = {(id(at), name): at for at, name in used.settings() if name not in varying}
        self._cells = [at for at in read.values() if isinstance(at, CellType)]
        self._scopes = [at for at in read.values() if not isinstance(at, CellType)]
        self._names = [name for (_, name), at in read.items() if not isinstance(at, CellType)]
        values = self._values()
        self._ids = [*map(id, values)]
        # So that no other gets the id. Data is not held, since the program may want it freed.
        small = numbers.Number, str, bytes, FunctionType
        self._held = [value for value in values if isinstance(value, small)]
        self._places = [place for place, value in enumerate(values) if may_hold_sizes(value)]
        self._bound = [*filter(may_hold_sizes, (*functions, *used.bound))]
        self._singletons = used.singletons

    def data(self) -> tuple[object, ...] | None:
        """What the variables hold that may have tensors. None if one has been given another."""
        try:
            values = self._values()
        except (KeyError, ValueError):  # One has been deleted.
            return None
        if [*map(id, values)] != self._ids:
            return None
        if self._environment is not None and self._environment != _ENVIRONMENT:
            return None
        if not (self._places or self._bound or self._singletons):
            return ()
        made = [each() for each in self._singletons if each.cache_info().currsize]
        return *[values[place] for place in self._places], *self._bound, *made

    def _values(self) -> list[object]:
        return [*map(operator.getitem, self._scopes, self._names), *map(_CONTENTS, self._cells)]
