"""What of a call's values a candidate's being right may depend on, whatever the key says."""

import contextlib
import dataclasses
import enum
import functools
import itertools
import numbers
import threading
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, MethodType
from typing import Any

from hone._code import enclosed_by
from hone._copies import is_tool_class
from hone._frameworks import Framework, framework_for, is_tensor
from hone._opaque import only_computes

# What is longer than these is data, whose values do not count.
_LONGEST_WORD = 64
_LONGEST_SHAPE = 8
_LONGEST_RECORD = 256
_SAMPLED = 16  # Of the members of data.

_SCALAR, _TEXT, _OPAQUE, _ROW, _DICT, _OBJECT, _CALLABLE = (object() for _ in range(7))
_HOLDERS = {_ROW, _DICT, _OBJECT, _CALLABLE}
_SHAPELESS = "no shape"
_NUMBERS = int, float
_PLAIN = int, float, str


def sizes_of(value: Any, varying: Collection[str] = ()) -> Hashable:
    """Leaves out the attributes and keys that are named in `varying`."""
    kind = _kind_of(value.__class__)
    if kind is _SCALAR:
        return value  # type: ignore[no-any-return]
    if isinstance(kind, Framework):
        return _of_tensor(value, kind, least_rank=0)
    if kind is _TEXT:
        return repr(value) if len(value) <= _LONGEST_WORD else (len(value), *_flatness_of(value))
    if kind is _OPAQUE:
        return _outline_of(value)
    shape = getattr(value, "shape", None)
    return tuple(shape) if isinstance(shape, tuple | list) else None, *_within(value, varying)


def is_long(row: Sequence[Any]) -> bool:
    """Whether a list or a text is too long for its values to count."""
    return len(row) > (_LONGEST_WORD if _kind_of(row.__class__) is _TEXT else _LONGEST_SHAPE)


def may_hold_sizes(value: Any) -> bool:
    return _kind_of(value.__class__) not in (_SCALAR, _TEXT, _OPAQUE, _CALLABLE)


def attributes_in(holder: Any) -> dict[str, Any]:
    if isinstance(holder, ContextVar):
        return {holder.name: holder.get(None)}
    own: dict[str, Any] = getattr(holder, "__dict__", {})
    more = _names_in_class(holder.__class__)
    return {**own, **{name: getattr(holder, name, None) for name in more}} if more else own


def classes_in(sizes: Iterable[Hashable]) -> Iterator[type]:
    """Of the objects that have these sizes, at any depth."""
    return (part for part in _parts_in(sizes) if isinstance(part, type))


def lack_a_shape(sizes: Iterable[Hashable]) -> bool:
    """As a lazy module's do until its first call."""
    return any(part is _SHAPELESS for part in _parts_in(sizes))


def _parts_in(sizes: Iterable[Hashable]) -> Iterator[Hashable]:
    return (part for each in sizes if isinstance(each, tuple) for part in each)


def _of_tensor(tensor: Any, framework: Framework, least_rank: int) -> Hashable:
    try:
        shape = getattr(tensor, "shape", ())
    except RuntimeError:  # It is nested, or a lazy module's.
        return _SHAPELESS
    sizes = shape, framework.strides(tensor), getattr(tensor, "requires_grad", False)
    is_short = least_rank <= len(shape) <= 1 and sum(shape) <= _LONGEST_SHAPE
    return (*sizes, *framework.integers(tensor)) if is_short else sizes


def _within(value: Any, varying: Collection[str]) -> list[Hashable]:
    """Classes, lengths, flags and tensors' sizes at any depth, and all values outside of data."""
    found: list[Hashable] = []
    holders = [(value, _kind_of(value.__class__), False)]
    places = {id(value): 0}
    members: Sequence[Any]
    for holder, kind, is_data in holders:
        found.append(holder.__class__)
        if kind is _OBJECT:
            members = _values_in(attributes_in(holder), varying)
        elif kind is _CALLABLE:
            members = _parts_of(holder)
        elif kind is _DICT:
            found.append(len(holder))
            is_data = is_data or len(holder) > _LONGEST_RECORD
            if is_data:
                members = [*itertools.islice(holder.values(), _SAMPLED)]
            else:
                members = [*holder, *_values_in(holder, varying)]
        else:
            members = holder if isinstance(holder, tuple | list) else [*holder]
            found.append(len(members))
            if len(members) > _LONGEST_SHAPE and not _is_record(members):
                is_data = True
                found += _flatness_of(members)
                members = _sample_of(members)
        for member in members:
            its_kind = _kind_of(member.__class__)
            if its_kind is _SCALAR:
                if not is_data or member.__class__ is bool:
                    found.append(member)
            elif (its_kind is _DICT or its_kind is _ROW) and not member:
                found.append(())
            elif its_kind in _HOLDERS:
                found.append(place := places.setdefault(id(member), len(holders)))
                if place == len(holders):
                    holders.append((member, its_kind, is_data))
            elif isinstance(its_kind, Framework):  # An object's lone integer is mostly a counter.
                found.append(_of_tensor(member, its_kind, least_rank=1))
            elif not (is_data and its_kind is _TEXT):
                found.append(sizes_of(member))
    return found


def _values_in(named: Any, varying: Collection[str]) -> list[Any]:
    """Copies them in one step, since another thread may be adding one."""
    if not varying:
        return [*named.values()]
    return [value for name, value in [*named.items()] if name not in varying]


def _parts_of(function: Any) -> list[Any]:
    if isinstance(function, type):
        settings = (getattr(function, name, None) for name in _settings_of(function))
        return [function.__module__, function.__qualname__, *settings]
    if isinstance(function, MethodType):
        return [function.__func__, function.__self__]
    if isinstance(function, functools.partial):
        return [function.func, function.args, function.keywords]
    return [function.__code__, function.__defaults__, *enclosed_by(function).values()]


def _is_record(row: Any) -> bool:
    """A named tuple, or a list of some objects such as a network's layers."""
    holds_objects = _kind_of(row[0].__class__) in (_DICT, _OBJECT, _CALLABLE)
    return hasattr(row, "_fields") or (holds_objects and len(row) <= _LONGEST_RECORD)


def _sample_of(row: Any) -> Any:
    if row[0].__class__ is row[-1].__class__ in _PLAIN:
        return ()
    return row if is_tensor(row[0]) else (*row[:_SAMPLED], row[-1])


def _outline_of(value: Any) -> Hashable:
    """Of what shows no members, such as a dtype, a slice or a library's function."""
    with contextlib.suppress(Exception):
        has_items = hasattr(value.__class__, "__len__") and len(value)
        return len(value) if has_items else repr(value).partition(" at 0x")[0]
    return value.__class__  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=1024)
def _kind_of(kind: Any) -> object:
    if issubclass(kind, numbers.Number | enum.Enum | range | CodeType | None):
        return _SCALAR
    if issubclass(kind, tuple | list | set | frozenset | deque):
        return _ROW
    if issubclass(kind, dict | MappingProxyType):
        return _DICT
    if issubclass(kind, str | bytes | bytearray):
        return _TEXT
    if issubclass(kind, FunctionType | MethodType | functools.partial | type):
        return _CALLABLE
    if issubclass(kind, threading.local | ContextVar) or dataclasses.is_dataclass(kind):
        return framework_for(kind) or _OBJECT
    has_members = (kind.__dictoffset__ or _slots_of(kind)) and not is_tool_class(kind)
    return framework_for(kind) or (_OBJECT if has_members else _OPAQUE)


@functools.lru_cache(maxsize=1024)
def _names_in_class(kind: Any) -> tuple[str, ...]:
    """What its objects may have outside of their `__dict__`."""
    own = {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else ()
    return *_slots_of(kind), *(name for name in _settings_of(kind) if name not in own)


def _slots_of(kind: Any) -> list[str]:
    scopes = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [n for scope in scopes for n in scope if isinstance(scope[n], MemberDescriptorType)]


@functools.lru_cache(maxsize=1024)
def _settings_of(kind: Any) -> tuple[str, ...]:
    """The variables of a class and its bases, apart from those of well-known libraries."""
    return tuple(
        name
        for base in kind.__mro__
        if not only_computes(base.__module__)
        for name, value in vars(base).items()
        if not name.startswith(("__", "_abc_")) and not hasattr(type(value), "__get__")
    )


def _flatness_of(values: Any) -> tuple[Hashable, ...]:
    """Tells numbers or text that are flat, padded or count up, as in a warm-up, from real data."""
    if len(values) <= _LONGEST_SHAPE or values[0].__class__ not in _PLAIN:
        return ()
    head, tail = _padding(values, 0, 1), _padding(values, -1, -1)
    if head == tail == (len(values) - 1).bit_length():
        return (values[0],)
    ends_in_zero = values[-1].__class__ in _NUMBERS and values[-1] == 0
    padding = (head, tail) if head > 1 or tail > 1 or ends_in_zero else ()
    return (*padding, *values[:2]) if _counts(values) else padding


def _counts(values: Any) -> bool:
    """Whether they begin in even steps, as a range does."""
    first, second, third = values[:3]
    if not (first.__class__ is second.__class__ is third.__class__ in _NUMBERS):
        return False
    step = second - first
    return abs(third - second - step) * 100 < abs(step) and all(
        value.__class__ is first.__class__ and abs(value - first - i * step) * 100 < abs(step)
        for i, value in enumerate(values[:_LONGEST_SHAPE])
    )


def _padding(values: Any, start: int, step: int) -> int:
    """The logarithm of how far in the value at one end still recurs."""
    power, end = 0, values[start]
    while end.__class__ in _PLAIN and 1 << power < len(values):
        other = values[start + (step << power)]
        if other.__class__ is not end.__class__ or other != end:
            break
        power += 1
    return power
