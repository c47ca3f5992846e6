"""Lets the search for blind spots rearrange a list of numbers or a text, as it does a tensor."""

import array
from collections.abc import Sequence
from typing import Any

from hone._native import View, view_of_dlpack
from hone._sizes import is_long


class Mirror:
    """An argument's items, in one piece of memory."""

    def __init__(self, kind: type, items: "array.array[Any]") -> None:
        self._kind, self._items, self._original = kind, items, items.tobytes()

    @property
    def view(self) -> View:
        return view_of_dlpack(self._items)

    def value(self, unchanged: object) -> object:
        """What the argument is, as the memory now has it."""
        if self._items.tobytes() == self._original:
            return unchanged
        return "".join(map(chr, self._items)) if self._kind is str else self._kind(self._items)


def mirrors_of(arguments: Sequence[Any]) -> dict[int, Mirror]:
    """By the places of those that can have one."""
    items = {place: _items_of(argument) for place, argument in enumerate(arguments)}
    return {place: Mirror(type(arguments[place]), its) for place, its in items.items() if its}


def _items_of(value: Any) -> "array.array[Any] | None":
    if type(value) not in (list, tuple, str, bytes) or not is_long(value):
        return None
    if isinstance(value, str):
        return array.array("i", map(ord, value))
    kinds = {*map(type, value)}
    if kinds == {int} and max(map(abs, value)).bit_length() < 64:
        return array.array("q", iter(value))
    return array.array("d", value) if kinds == {float} else None
