"""Saves what one object holds itself, and puts it back in place."""

import array
import contextlib
import ctypes
import operator
import os
import pickle
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from types import CellType, MemberDescriptorType
from typing import Any

from hone._code import is_own
from hone._copies import recipe_of
from hone._frameworks import view_of

_ABSENT = object()
_NATIVE_STATE = "random", "numpy.random", "torch._C", "_io"  # Generators, and files in memory.


class Page:
    """Its content is a list of objects, or bytes."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], object]) -> None:
        self.read, self.write = read, write
        self.original = read()
        self.is_private = False  # No other thread relies on its content.

    def has_changed(self) -> bool:
        now = self.read()
        if isinstance(now, bytes):
            return bool(now != self.original)
        return len(now) != len(self.original) or any(map(operator.is_not, now, self.original))


def of_variables(scope: dict[str, Any], given: Collection[str]) -> Page:
    names = list(given)
    return _of_members(lambda: {n: scope[n] for n in names if n in scope}, scope)


def of_dict(value: dict[Any, Any]) -> Page:
    return _of_members(lambda: dict(value.items()), value)


def of_class(kind: type) -> Page:
    def members() -> dict[str, Any]:
        return {name: each for name, each in vars(kind).copy().items() if name[:2] != "__"}

    return _of_members(members, kind)


def of_environment() -> Page:
    def write(content: bytes) -> None:
        wanted = dict(pickle.loads(content))
        for name in os.environ.keys() - wanted:
            del os.environ[name]
        os.environ.update(wanted)

    return Page(lambda: pickle.dumps(sorted(os.environ.items())), write)


def of_tensor(tensor: Any) -> Page:
    """It is on the host."""

    def write(content: bytes) -> None:
        address, size = view_of(tensor).span
        ctypes.memmove(address, content, min(size, len(content)))

    def read() -> bytes:
        address, size = view_of(tensor).span
        return (ctypes.c_char * size).from_address(address).raw

    return Page(read, write)


def of_generator(value: Any) -> Page | None:
    recipe = recipe_of(value) if type(value).__module__.startswith(_NATIVE_STATE) else None
    if not isinstance(recipe, tuple) or len(recipe) < 3 or recipe[2] is None:
        return None
    return Page(
        lambda: pickle.dumps(value.__reduce_ex__(4)[2]),
        lambda state: value.__setstate__(pickle.loads(state)),
    )


def of_object(value: Any, home: str) -> Iterator[Page]:
    """Its items and its slots. Its `__dict__` is an object of its own."""
    if isinstance(value, dict):
        yield of_dict(value)
    elif isinstance(value, list):
        yield Page(lambda: [*value], lambda items: value.__setitem__(slice(None), items))
    elif isinstance(value, set | deque):
        yield Page(lambda: [*value], lambda items: _refill(value, items))
    elif isinstance(value, bytearray | array.array):
        yield Page(lambda: bytes(value), lambda content: _overwrite(value, content))
    names = ["cell_contents"] if isinstance(value, CellType) else _slots_of(type(value), home)
    if names:
        yield _of_members(lambda: dict(_attributes(value, names)), value)


def _slots_of(kind: type, home: str) -> list[str]:
    own = (vars(each) for each in kind.__mro__ if is_own(each.__module__, home))
    return [n for scope in own for n, m in scope.items() if isinstance(m, MemberDescriptorType)]


def _attributes(value: object, names: list[str]) -> Iterator[tuple[str, object]]:
    for name in names:
        with contextlib.suppress(AttributeError, ValueError):  # It is not assigned yet.
            yield name, getattr(value, name)


def _refill(value: set[Any] | deque[Any], items: list[Any]) -> None:
    value.clear()
    (value.update if isinstance(value, set) else value.extend)(items)


def _overwrite(value: Any, content: bytes) -> None:
    value[:] = array.array(value.typecode, content) if isinstance(value, array.array) else content


def _of_members(members: Callable[[], Mapping[Any, Any]], owner: Any) -> Page:
    """A dict's items, or another object's attributes. Those that are right are not touched, since
    another thread may be reading them."""
    is_dict = isinstance(owner, dict)
    put, drop = (operator.setitem, operator.delitem) if is_dict else (setattr, delattr)

    def read() -> list[Any]:
        now = members()
        return [*now, *now.values()]

    def write(content: list[Any]) -> None:
        count = len(content) // 2
        now, wanted = members(), dict(zip(content[:count], content[count:], strict=True))
        for name in now.keys() - wanted.keys():
            drop(owner, name)
        for name, value in wanted.items():
            if now.get(name, _ABSENT) is not value:
                put(owner, name, value)
        if is_dict and [*members()] != [*wanted]:  # Their order counts too.
            for name in wanted:
                owner[name] = owner.pop(name)

    return Page(read, write)
