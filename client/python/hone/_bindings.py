"""Notices when a variable that candidates read is given another value."""

import numbers
import operator
from collections.abc import Iterable
from types import CellType, FunctionType

from hone._code import Description
from hone.keys import digest

_CONTENTS = operator.attrgetter("cell_contents")


class Bindings:
    """The globals, closures and class attributes behind some functions, as they are now.

    Those that the functions assign to themselves are their state and no setting, and do not count.
    """

    def __init__(self, functions: Iterable[object], home: str) -> None:
        used = Description(functions, home)
        self.digest = digest(ascii((used.fixed, used.state)))
        read = {(id(at), name): at for at, name in used.settings()}
        self._cells = [at for at in read.values() if isinstance(at, CellType)]
        self._scopes = [at for at in read.values() if not isinstance(at, CellType)]
        self._names = [name for (_, name), at in read.items() if not isinstance(at, CellType)]
        values = self._values()
        self._ids = [*map(id, values)]
        # So that no other gets the id. Data is not held, since the program may want it freed.
        small = numbers.Number, str, bytes, FunctionType
        self._held = [value for value in values if isinstance(value, small)]

    def hold(self) -> bool:
        try:
            return [*map(id, self._values())] == self._ids
        except (KeyError, ValueError):  # One has been deleted.
            return False

    def _values(self) -> list[object]:
        return [*map(operator.getitem, self._scopes, self._names), *map(_CONTENTS, self._cells)]
