"""A function's code, as text that is the same in every process."""

import functools
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from hone.keys import loose_text_of, name_of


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
