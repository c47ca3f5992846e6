"""Describes what a run leaves: a form that must be equal, and buffers that must be close."""

import array
import contextlib
import copy
import dataclasses
import itertools
import numbers
import operator
import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any

from hone._copies import is_tool, recipe_of
from hone._frameworks import framework_of, is_a, is_buffer, view_of
from hone._native import View, view_of_dlpack
from hone.errors import UntunableError
from hone.keys import name_of, shortened

_DEEPEST_NAME = 6
_MOST_READ = 1 << 15  # Of a tensor, at each end and in between.
_NUMBER = re.compile(r"(?<![\w.])-?\d+(\.\d+)?(?!\w)")


def _contents(value: Any) -> list[Any] | None:
    """What a container holds, in an order that does not depend on how it is stored."""
    if isinstance(value, tuple | list | deque):
        return list(value)
    if isinstance(value, dict):
        items = sorted(value.items(), key=_by_key) if type(value) is dict else value.items()
        return [part for item in items for part in item]
    if isinstance(value, SimpleNamespace):
        return [vars(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [{each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}]
    return _contents_of_table(value)


def _by_key(item: tuple[object, object]) -> str:
    """A key that is known by its address keeps its place."""
    return "" if " at 0x" in (text := repr(item[0])) else text


def _contents_of_table(value: Any) -> list[Any] | None:
    if is_a(value, "numpy.ma", "MaskedArray"):
        return [value.compressed(), sys.modules["numpy.ma"].getmaskarray(value)]
    if is_a(value, "numpy", "ndarray"):  # Of objects.
        return [value.shape, *value.flat]
    if is_a(value, "torch", "Tensor"):  # A sparse one.
        return [value.to_dense()]
    if is_a(value, "pandas", "DataFrame"):
        values = [column.to_numpy() for _, column in value.items()]
        return [{"columns": value.columns, "index": value.index, "values": values}]
    if is_a(value, "pandas", "Series"):
        return [{"index": value.index, "values": value.to_numpy()}]
    if is_a(value, "pandas", "Index"):
        counts = value.equals(sys.modules["pandas"].RangeIndex(len(value)))
        return [list(value.names), len(value) if counts else value.to_numpy()]
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):
        entries = value.tocoo(copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        return [value.shape, entries.row.astype("i8"), entries.col.astype("i8"), entries.data]
    return None


def _names_of(parts: list[Any], whole: object, name: str) -> list[str]:
    """For messages. Only what an identifier stands for has a name of its own."""
    names = [name] * len(parts)
    if isinstance(whole, dict) and name.count(".") < _DEEPEST_NAME:
        is_word = (isinstance(key, str) and key.isidentifier() for key in parts[::2])
        for place in itertools.compress(range(0, len(parts), 2), is_word):
            names[place + 1] = f"{name}.{parts[place]}"
    return names


def numbers_in(
    value: object,
    skipped: Collection[object] = (),
    is_open: Callable[[type], bool] = lambda _: False,
) -> Iterator[float]:
    """As ints and floats, also from texts and tensors, and from objects whose class `is_open`."""
    pending: list[Any] = [value]
    seen: dict[int, object] = {}
    while pending:
        each = pending.pop()
        if isinstance(each, numbers.Complex):
            if each not in skipped:
                yield from _parts_of_number(each)
        elif isinstance(each, str):
            pending += ((float if n[1] else int)(n[0]) for n in [*_NUMBER.finditer(each)][::-1])
        elif id(each) not in seen:
            seen[id(each)] = each
            if is_buffer(each):
                yield from (part for x in _elements_of(each) for part in _parts_of_number(x))
            elif is_open(type(each)) and hasattr(each, "__dict__"):
                pending.append(vars(each))
            else:
                pending += reversed(_contents(each) or ())


def _parts_of_number(number: Any) -> tuple[float, ...]:
    if isinstance(number, numbers.Integral):
        return (int(number),)
    if isinstance(number, numbers.Real):
        return (float(number),)
    return (float(number.real), float(number.imag)) if isinstance(number, numbers.Complex) else ()


def _elements_of(tensor: Any) -> list[Any]:
    if not hasattr(tensor, "tolist"):
        return []
    row = tensor.reshape(-1)
    step = len(row) // _MOST_READ
    parts = (row[:_MOST_READ], row[::step], row[-_MOST_READ:]) if step > 1 else (row,)
    return [element for part in parts for element in part.tolist()]


def flag_of(result: Any) -> int | None:
    """A result that a wrong candidate may well guess: a truth value, or one of -1, 0 and 1."""
    is_lone = getattr(result, "shape", None) == ()
    if isinstance(result, bool) or (is_lone and "bool" in str(getattr(result, "dtype", ""))):
        return bool(result)
    return int(result) if isinstance(result, numbers.Integral) and -1 <= int(result) <= 1 else None


class Known:
    """Objects that count only by which they are, since their contents are compared elsewhere."""

    def __init__(self, objects: Sequence[Any]) -> None:
        self._numbers = {id(each): number for number, each in enumerate(objects)}
        self._spans = [view_of(each).span for each in objects if _is_plain_array(each)]

    def __contains__(self, value: object) -> bool:
        return id(value) in self._numbers

    def word_for(self, value: Any) -> str:
        """Also for a view of one, such as a DataFrame's column. Empty for anything else."""
        if value in self:
            return f"#{self._numbers[id(value)]}"
        if self._spans and _is_plain_array(value):
            view = view_of(value)
            for number, (start, size) in enumerate(self._spans):
                if start <= view.span[0] < sum(view.span) <= start + size:
                    return (
                        f"#{number}+{view.address - start} {view.dtype}{view.shape}{view.strides}"
                    )
        return ""


def _is_plain_array(value: object) -> bool:
    return is_a(value, "numpy", "ndarray") and is_buffer(value)


_NOTHING = Known(())


class Collector:
    """Takes the values of one run after another."""

    def __init__(self) -> None:
        self._seen: defaultdict[int, list[object]] = defaultdict(list)  # What only == can compare.
        self.release()

    def release(self) -> None:
        """Forgets the run, whose views are then invalid."""
        self._words: list[tuple[str, str]] = []  # Each after its value's name, as is each view.
        self._views: list[tuple[str, View]] = []
        self._floats: dict[str, array.array[Any]] = {kind: array.array(kind) for kind in "fd"}
        self._float_names: dict[str, dict[str, None]] = {kind: {} for kind in "fd"}
        self._held: list[object] = []
        self.tensors: list[Any] = []

    def take(self) -> tuple[str, list[tuple[str, View]]]:
        """The form has a line for each name."""
        lines = (
            shortened(f"{name} = {' '.join(word for _, word in words)}")
            for name, words in itertools.groupby(self._words, operator.itemgetter(0))
        )
        floats = [
            (shortened(" or ".join(self._float_names[kind])), view_of_dlpack(each))
            for kind, each in self._floats.items()
            if each
        ]
        return "\n".join(lines), self._views + floats

    def add(self, name: str, value: object, known: Known = _NOTHING) -> None:
        pending, seen = [(name, value)], set()
        while pending:
            name, each = pending.pop()
            if word := known.word_for(each):
                self._words.append((name, word))
            elif not self._add_whole(name, each) and (id(each) not in seen or type(each) is tuple):
                seen.add(id(each))
                self._held.append(each)  # Or another might get its id.
                parts = _contents(each)
                parts = self._parts_of(each) if parts is None else parts
                self._words.append((name, f"({len(parts)})"))
                pending += zip(_names_of(parts, each, name)[::-1], parts[::-1], strict=True)

    def _add_whole(self, name: str, value: Any) -> bool:
        if isinstance(value, numbers.Integral):
            self._words.append((name, str(int(value))))
        elif isinstance(value, numbers.Complex):
            single = str(getattr(value, "dtype", "")) in ("float16", "float32", "complex64")
            parts = (value,) if isinstance(value, numbers.Real) else (value.real, value.imag)
            self._floats["f" if single else "d"].extend(map(float, parts))
            self._float_names["f" if single else "d"][name] = None
        elif value is None or isinstance(value, str | bytes):
            self._words.append((name, ascii(value)))
        elif is_buffer(value):
            self.tensors.append(value)
            self._held.append(dense := framework_of(value).dense(value))
            self._views.append((shortened(name), view := view_of(dense)))
            self._words.append((name, f"{view.dtype}{view.shape}"))
        else:
            return False
        return True

    def _parts_of(self, value: Any) -> list[Any]:
        """Of any other object: what its own == says, or else what pickle would save."""
        is_function = isinstance(value, FunctionType) and not value.__closure__
        if is_function or is_tool(value):
            return [name_of(value)]
        has_equality = any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
        if has_equality and not isinstance(value, BuiltinFunctionType):
            with contextlib.suppress(Exception):  # It cannot be copied, or == gives an array.
                return [f"{type(value).__name__} {self._number_of(value)}"]
        if (recipe := recipe_of(value)) is None:
            raise UntunableError(
                f"a {type(value).__name__} cannot be compared; give it ==, or pass check=False"
            )
        if isinstance(recipe, str):
            return [recipe]
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def _number_of(self, value: object) -> int:
        """Equal values at one place get equal numbers. Raises unless it equals a copy of itself."""
        seen = self._seen[len(self._words)]
        if value not in seen:
            seen.append(copy.deepcopy(value))
        return seen.index(value)
