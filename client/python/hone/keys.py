"""Keys, as text that is the same in every process."""

import dataclasses
import enum
import functools
import hashlib
import itertools
import operator
from collections.abc import Mapping
from typing import Any, SupportsIndex

from hone import _native
from hone._frameworks import is_tensor, view_of
from hone.client import Level
from hone.errors import InvalidArgumentError

_MAX_TEXT = 200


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
