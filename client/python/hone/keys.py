"""Keys and checksums, as text that is the same in every process."""

import dataclasses
import enum
import functools
import hashlib
import operator
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any, SupportsIndex

from hone import _native
from hone._frameworks import is_tensor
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


def code_of(function: object) -> str:
    """Changes with a function's code, and with that of the functions of its module that it uses.

    It does not change with comments, with the file's path, or with where in the file they stand.
    """
    return "\n".join(_describe(function, set()))


def _describe(function: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(function, functools.partial):
        yield from map(loose_text_of, (*function.args, *sorted(function.keywords.items())))
        yield from _describe(function.func, seen)
    elif isinstance(function, MethodType):
        yield from _describe(function.__func__, seen)
    elif not isinstance(function, FunctionType):
        yield name_of(function)
        inner = getattr(function, "__wrapped__", None) or getattr(function, "fn", None)
        if isinstance(inner := inner or type(function).__call__, FunctionType):
            yield from _describe(inner, seen)
    elif id(function) not in seen:
        seen.add(id(function))
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        yield from map(loose_text_of, defaults)
        used = []
        for code in _nested(function.__code__):
            constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
            yield f"{code.co_code.hex()} {code.co_names} {loose_text_of(constants)}"
            named = [function.__globals__.get(name) for name in code.co_names]
            used += [f for f in named if getattr(f, "__module__", None) == function.__module__]
        for each in (*used, *_enclosed(function)):
            if callable(each) and not isinstance(each, type):
                yield from _describe(each, seen)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _enclosed(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # It is not assigned yet.
            continue
