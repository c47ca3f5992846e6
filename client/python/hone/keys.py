"""Keys, as text that is the same in every process."""

import dataclasses
import enum
import functools
import hashlib
import itertools
import logging
import numbers
import operator
from collections.abc import Hashable, Mapping
from types import FunctionType, ModuleType
from typing import Any, SupportsIndex

from hone import _native
from hone._frameworks import Framework, framework_for, is_tensor, view_of
from hone.client import Level
from hone.errors import InvalidArgumentError

_MAX_TEXT = 200
_LONGEST_WORD = 32  # A longer string is data, and no mode.
_MOST_AXES = 8  # A longer tuple is data, and no shape.
# Every call searches its arguments for tensors, so there must be an end to it.
_MOST_HOLDERS = 64
_MOST_MEMBERS = 64
_SCALAR, _CONTAINER, _OBJECT = object(), object(), object()
_NUMBERS = int, float
_PLAIN = int, float, str
_NO_DATA = type, ModuleType, FunctionType, logging.Logger


def anchor(size: SupportsIndex, level: Level = "balanced") -> int:
    """Rounds a size up so that similar ones share a key: to a power of the level's base."""
    return _native.anchor(operator.index(size), level)


def text_of(value: object) -> str:
    """Raises for a value that means nothing to another process, such as an address."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return ascii(getattr(value, "item", lambda: value)())  # NumPy's would show their type.
    if isinstance(value, tuple | list):
        return f"({','.join(map(text_of, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{','.join(sorted(map(text_of, value)))}}}"
    if isinstance(value, Mapping):
        return text_of({f"{text_of(name)}:{text_of(part)}" for name, part in value.items()})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return text_of([getattr(value, field.name) for field in dataclasses.fields(value)])
    if hasattr(value, "__qualname__"):
        return name_of(value)
    if is_tensor(value) or " at 0x" in repr(value):
        raise InvalidArgumentError(
            f"a {type(value).__name__} cannot be in a key; use numbers, strings, dtypes and shapes"
        )
    return str(value)


def loose_text_of(value: object) -> str:
    """As `text_of`, but what has no text counts by its type."""
    try:
        return text_of(value)
    except InvalidArgumentError:
        return name_of(type(value))


def sizes_of(value: Any) -> Hashable:
    """What of an argument a candidate's being right may depend on, whatever the key says."""
    kind = _kind_of(value.__class__)
    if kind is _SCALAR:
        return value  # type: ignore[no-any-return]
    if isinstance(kind, Framework):
        needs_gradient = getattr(value, "requires_grad", False)
        return getattr(value, "shape", None), kind.strides(value), needs_gradient
    if isinstance(value, str):
        return value if len(value) <= _LONGEST_WORD else (len(value),)
    if isinstance(value, bytes | bytearray):
        return len(value), *_flatness_of(value)
    if not isinstance(value, tuple | list):
        shape = getattr(value, "shape", None)
        return tuple(shape) if isinstance(shape, tuple | list) else None, *sizes_within(value)
    if not value or is_tensor(value[0]) or (isinstance(value, tuple) and len(value) <= _MOST_AXES):
        return tuple(map(sizes_of, value))
    rows = [len(row) for row in (value[0], value[-1]) if isinstance(row, tuple | list)]
    return len(value), *rows, *_flatness_of(value), *sizes_within(value)


def _flatness_of(values: Any) -> tuple[Hashable, ...]:
    """Tells a sequence of numbers that is flat or padded, as in a warm-up, from real data."""
    if len(values) <= _MOST_AXES or values[0].__class__ not in _NUMBERS:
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


def may_hold_sizes(value: Any) -> bool:
    return _kind_of(value.__class__) not in (_SCALAR, None)


def sizes_within(value: Any) -> list[Hashable]:
    """Only tensors and flags count there: a number may be a counter, and a list a log."""
    found = []
    holders = [value]
    for holder in itertools.islice(holders, _MOST_HOLDERS):
        is_row = isinstance(holder, tuple | list)
        if not is_row:
            holder = (
                holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
            ).values()
        members = [*itertools.islice(holder, _MOST_MEMBERS)]  # Another thread may be adding one.
        if is_row and members and members[0].__class__ is members[-1].__class__ in _PLAIN:
            found += [True] if _flatness_of(holder) else []
            continue
        for member in members:
            kind = _kind_of(member.__class__)
            if kind is _CONTAINER:
                if member:
                    holders.append(member)
            elif kind is _OBJECT:
                holders.append(member)
            elif member.__class__ is bool or isinstance(kind, Framework):
                found.append(member)
    return [*map(sizes_of, found)]


@functools.lru_cache(maxsize=1024)
def _kind_of(kind: Any) -> object:
    if issubclass(kind, numbers.Number | enum.Enum | None):
        return _SCALAR
    if issubclass(kind, tuple | list | dict):
        return _CONTAINER
    has_members = kind.__dictoffset__ and not issubclass(kind, _NO_DATA)
    return framework_for(kind) or (_OBJECT if has_members else None)


def layout_of(tensor: object) -> str:
    """Its dimensions from the outermost in memory; empty if it is row-major with no gaps."""
    view = view_of(tensor)
    order = sorted(
        (i for i, size in enumerate(view.shape) if size > 1), key=lambda i: -abs(view.strides[i])
    )
    steps = itertools.accumulate((view.shape[i] for i in reversed(order)), operator.mul, initial=1)
    dense = all(view.strides[i] == step for i, step in zip(reversed(order), steps, strict=False))
    if dense and order == sorted(order):
        return ""
    return "".join(map(str, order)) + ("" if dense else "-strided")


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def shortened(text: str) -> str:
    """Printable, not empty, and within the daemon's limit."""
    text = text.encode("unicode_escape").decode() or "''"
    return text if len(text) <= _MAX_TEXT else f"{text[:150]}...{digest(text)}"


def attributes_of(key: object) -> dict[str, str]:
    """A key's parts by name, which lets the daemon tell which keys are near each other."""
    if isinstance(key, Mapping):
        parts = dict(key)
    elif isinstance(key, tuple | list):
        parts = {f"key{i}": part for i, part in enumerate(key)}
    else:
        parts = {"key": key}
    return {shortened(str(name)): shortened(text_of(part)) for name, part in parts.items()}


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None)
    # A spawned child knows its parent's main module by the second name.
    in_script = module in (None, "__main__", "__mp_main__")
    return str(named.__qualname__ if in_script else f"{module}.{named.__qualname__}")
