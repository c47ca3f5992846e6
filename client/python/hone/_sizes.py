"""What of a call's values a candidate's being right may depend on, whatever the key says."""

import enum
import functools
import itertools
import logging
import numbers
from collections import deque
from collections.abc import Collection, Hashable
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from hone._frameworks import Framework, framework_for, is_tensor

_LONGEST_WORD = 32  # A longer string is data, and no mode.
_LONGEST_SHAPE = 8  # A longer tuple or list is data.
# Every call searches its values, so there must be an end to it.
_MOST_HOLDERS = 64
_MOST_MEMBERS = 64  # A larger dict is data, and no record.
_SCALAR, _TEXT, _BAG, _ROW, _DICT, _OBJECT = (object() for _ in range(6))
_NUMBERS = int, float
_PLAIN = int, float, str
_NO_DATA = type, ModuleType, FunctionType, logging.Logger


def sizes_of(value: Any, varying: Collection[str] = ()) -> Hashable:
    """Leaves out the attributes and keys that are named in `varying`."""
    kind = _kind_of(value.__class__)
    if kind is _SCALAR:
        return value  # type: ignore[no-any-return]
    if isinstance(kind, Framework):
        needs_gradient = getattr(value, "requires_grad", False)
        return getattr(value, "shape", None), kind.strides(value), needs_gradient
    if kind is _TEXT:
        return value if len(value) <= _LONGEST_WORD else (len(value),)
    if kind is _BAG:
        return len(value), *(_flatness_of(value) if isinstance(value, bytes | bytearray) else ())
    shape = getattr(value, "shape", None)
    return tuple(shape) if isinstance(shape, tuple | list) else None, *sizes_within(value, varying)


def sizes_within(value: Any, varying: Collection[str]) -> list[Hashable]:
    """Lengths, flags and tensors' sizes at any depth, and the numbers and words outside of data."""
    found: list[Hashable] = []
    holders = [(value, _kind_of(value.__class__), False)]
    for holder, kind, is_data in itertools.islice(holders, _MOST_HOLDERS):
        if kind is _ROW:
            found.append(len(holder))
            if len(holder) > _LONGEST_SHAPE:
                is_data = True
                if holder[0].__class__ is holder[-1].__class__ in _PLAIN:
                    found += _flatness_of(holder)
                    continue
            members = holder
            if len(holder) > _MOST_MEMBERS and not is_tensor(holder[0]):
                members = holder[-1], *holder[: _MOST_MEMBERS - 1]
        else:
            if kind is _DICT:
                found.append(len(holder))
                is_data = is_data or len(holder) > _MOST_MEMBERS
            named = holder if kind is _DICT else attributes_in(holder)
            # In one step, since another thread may be adding one.
            members = [
                *itertools.islice(named.items() if varying else named.values(), _MOST_MEMBERS)
            ]
            if varying:
                members = [member for name, member in members if name not in varying]
        for member in members:
            its_kind = _kind_of(member.__class__)
            if its_kind is _DICT or its_kind is _ROW:
                if member:
                    holders.append((member, its_kind, is_data))
            elif its_kind is _SCALAR:
                if not is_data or member.__class__ is bool:
                    found.append(member)
            elif its_kind is _OBJECT:
                holders.append((member, its_kind, is_data))
            elif its_kind is not None and not (is_data and its_kind is _TEXT):
                found.append(sizes_of(member))
    return found


def may_hold_sizes(value: Any) -> bool:
    return _kind_of(value.__class__) not in (_SCALAR, _TEXT, None)


def attributes_in(holder: Any) -> dict[str, Any]:
    own: dict[str, Any] = getattr(holder, "__dict__", {})
    slots = _slots_of(holder.__class__)
    return {**own, **{name: getattr(holder, name, None) for name in slots}} if slots else own


@functools.lru_cache(maxsize=1024)
def _kind_of(kind: Any) -> object:
    """None if it holds nothing that counts."""
    if issubclass(kind, numbers.Number | enum.Enum | range | None):
        return _SCALAR
    if issubclass(kind, tuple | list):
        return _ROW
    if issubclass(kind, dict):
        return _DICT
    if issubclass(kind, str):
        return _TEXT
    if issubclass(kind, bytes | bytearray | set | frozenset | deque):
        return _BAG
    has_members = (kind.__dictoffset__ or _slots_of(kind)) and not issubclass(kind, _NO_DATA)
    return framework_for(kind) or (_OBJECT if has_members else None)


@functools.lru_cache(maxsize=1024)
def _slots_of(kind: Any) -> tuple[str, ...]:
    scopes = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return tuple(n for scope in scopes for n in scope if isinstance(scope[n], MemberDescriptorType))


def _flatness_of(values: Any) -> tuple[Hashable, ...]:
    """Tells a sequence of numbers that is flat or padded, as in a warm-up, from real data."""
    if len(values) <= _LONGEST_SHAPE or values[0].__class__ not in _NUMBERS:
        return ()
    head, tail = _padding(values, 0, 1), _padding(values, -1, -1)
    if head == tail == (len(values) - 1).bit_length():
        return (values[0],)
    ends_in_zero = values[-1].__class__ in _NUMBERS and values[-1] == 0
    return (head, tail) if head > 1 or tail > 1 or ends_in_zero else ()


def _padding(values: Any, start: int, step: int) -> int:
    """The logarithm of how far in the number at one end still recurs."""
    power, end = 0, values[start]
    while end.__class__ in _NUMBERS and 1 << power < len(values):
        other = values[start + (step << power)]
        if other.__class__ is not end.__class__ or other != end:
            break
        power += 1
    return power
