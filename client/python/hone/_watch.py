"""Notices when a warm-up ends, without asking the tuner: see client/cpp/autotune/watch.h."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hone import _native
from hone._copies import is_tool
from hone._frameworks import is_a, is_tensor, view_of
from hone._sizes import attributes_in, may_hold_sizes
from hone.errors import InvalidArgumentError

Locator = Callable[[], tuple[int, int]]  # Gives a GPU, or -1, and the stream that is current there.
Path = tuple[Any, ...]  # From a call's values to a tensor: the place or name at each step.

_MOST_MEMBERS = 100_000  # An object may reach a whole data set.
_LONGEST_RECORD = 64  # A longer list with numbers or words at its ends has nothing else.


def views_within(values: Sequence[Any]) -> dict[Path, _native.View | None]:
    """Of the tensors at any depth, the nearest first."""
    views, seen = {}, set()
    found: list[tuple[Path, Any]] = [((place,), value) for place, value in enumerate(values)]
    for path, value in found:
        if is_tensor(value):
            views[path] = _view(value)
        elif may_hold_sizes(value) and not is_tool(value) and (path[0], id(value)) not in seen:
            seen.add((path[0], id(value)))
            some = itertools.islice(_steps_from(value), max(_MOST_MEMBERS - len(found), 0))
            found += [((*path, step), member) for step, member in some]
    return views


def _steps_from(holder: Any) -> Iterator[tuple[Any, Any]]:
    members = _members_of(holder)
    if isinstance(members, dict):  # Another thread may be adding one.
        return (each for each in [*members.items()] if not str(each[0]).startswith("__"))
    is_plain = all(isinstance(end, int | float | str) for end in (*members[:1], *members[-1:]))
    return enumerate(() if is_plain and len(members) > _LONGEST_RECORD else members)


def _members_of(holder: Any) -> Any:
    """A list or a dict. A path must keep no data alive, so it names only words and numbers."""
    if isinstance(holder, tuple | list):
        return holder
    if isinstance(holder, dict):
        return holder if isinstance(next(iter(holder), ""), str | int) else [*holder.values()]
    if is_a(holder, "pandas", "Series") or is_a(holder, "pandas", "DataFrame"):
        columns = [holder] if holder.ndim == 1 else (column for _, column in holder.items())
        return [column.to_numpy() for column in columns if is_a(column.dtype, "numpy", "dtype")]
    return attributes_in(holder)


def _view_at(path: Path, value: Any) -> _native.View | None:
    try:
        for step in path:
            value = _members_of(value)[step]
    except (LookupError, TypeError):
        return None
    return _view(value) if is_tensor(value) else None


def _view(tensor: Any) -> _native.View | None:
    try:
        return view_of(tensor.data if is_a(tensor, "numpy.ma", "MaskedArray") else tensor)
    except (InvalidArgumentError, RuntimeError):  # It is sparse or nested.
        return None


class Watch:
    def __init__(
        self, native: _native.Watch, paths: Sequence[Path], locate: Locator, with_ranks: bool
    ) -> None:
        self._native, self._locate, self._with_ranks = native, locate, with_ranks
        self._flat = {place: paths[place] for place in native.places}
        self._count = max(self._flat, default=-1) + 1

    def covers(self, values: Sequence[Any]) -> bool:
        """If not, the tuner must be asked. Only it can agree with other ranks."""
        if self._with_ranks:
            return False
        views: list[_native.View | None] = [None] * self._count
        for place, path in self._flat.items():
            views[place] = _view_at(path, values)
        return self._native.covers(views, *self._locate())
