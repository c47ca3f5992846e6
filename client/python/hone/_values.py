"""Finds the tensors in a call's arguments and results, and saves and describes the rest."""

import array
import copy
import dataclasses
import numbers
from collections import deque
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

from hone._frameworks import framework_of, is_tensor, view_of
from hone._native import View, view_of_dlpack
from hone.keys import shortened


def is_buffer(value: Any) -> bool:
    """Whether it is a tensor whose elements are plain bytes, and not Python's objects."""
    return is_tensor(value) and not getattr(getattr(value, "dtype", None), "hasobject", False)


def _parts(value: Any) -> list[Any] | None:
    """What a container holds; None for anything else."""
    if isinstance(value, tuple | list | deque):
        return list(value)
    if isinstance(value, dict):
        return [part for item in value.items() for part in item]
    if isinstance(value, SimpleNamespace):
        return _parts(vars(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return list(value.flat) if is_tensor(value) and not is_buffer(value) else None


def walk(value: object) -> Iterator[Any]:
    """The value and, once each, all that its containers hold but for plain numbers and text."""
    pending, seen = [value], set()
    while pending:
        if not isinstance(each := pending.pop(), int | float | str) and id(each) not in seen:
            seen.add(id(each))
            yield each
            pending += reversed(_parts(each) or ())


class Backup:
    """The contents of the containers in some values, without those of their tensors."""

    def __init__(self, values: Iterable[object]) -> None:
        self._saved: list[tuple[Any, Any]] = []
        for each in walk(tuple(values)):
            if isinstance(each, list | deque | dict | set | bytearray | array.array) or (
                _parts(each) is not None and not isinstance(each, tuple)
            ):
                self._saved.append((each, copy.copy(each)))

    def changed(self) -> list[Any]:
        return [now for now, before in self._saved if not _same(now, before)]

    def restore(self) -> None:
        for now, before in self._saved:
            if _same(now, before):
                continue
            if isinstance(now, dict | set):
                now.clear()
                now.update(before)
            elif isinstance(now, deque):
                now.clear()
                now.extend(before)
            elif isinstance(now, SimpleNamespace):
                vars(now).clear()
                vars(now).update(vars(before))
            elif dataclasses.is_dataclass(now):
                for field in dataclasses.fields(now):
                    setattr(now, field.name, getattr(before, field.name))
            else:
                now[:] = before


def _same(now: Any, before: Any) -> bool:
    ours, theirs = _parts(now), _parts(before)
    if ours is None or theirs is None:
        return bool(now == before)
    return len(ours) == len(theirs) and all(a is b for a, b in zip(ours, theirs, strict=True))


class Collector:
    """Describes what runs leave: a form that must be equal, and buffers that must be close."""

    def __init__(self) -> None:
        self._firsts: dict[int, object] = {}  # The reference's values that only == can compare.
        self._held: list[object] = []

    def collect(self, value: object) -> tuple[str, list[View]]:
        """The views are valid until `release`."""
        words: list[str] = []
        views: list[View] = []
        floats = array.array("d")
        pending, seen = [value], set()
        while pending:
            each: Any = pending.pop()
            if isinstance(each, numbers.Integral):
                words.append(str(int(each)))
            elif isinstance(each, numbers.Complex):
                floats.extend((float(each.real), float(each.imag)))
            elif each is None or isinstance(each, str | bytes):
                words.append(ascii(each))
            elif is_buffer(each):
                self._held.append(dense := framework_of(each).dense(each))
                views.append(view := view_of(dense))
                words.append(f"{view.dtype}{view.shape}")
            elif (parts := _parts(_in_order(each))) is None:
                words.append(self._word_for(each, len(words)))
            elif id(each) not in seen or isinstance(each, tuple):
                seen.add(id(each))
                words.append(f"({len(parts)})")
                pending += reversed(parts)
        if floats:
            self._held.append(floats)
            views.append(view_of_dlpack(floats))
        return shortened(" ".join(words)), views

    def release(self) -> None:
        self._held.clear()

    def _word_for(self, value: object, place: int) -> str:
        kind = type(value).__name__
        if type(value).__eq__ is object.__eq__:
            return kind
        try:
            if place not in self._firsts:
                self._firsts[place] = copy.deepcopy(value)
            return kind if value == self._firsts[place] else f"another {kind}"
        except Exception:  # It cannot be copied, or its == gives no single answer.
            return kind


def _in_order(value: Any) -> Any:
    """Dicts are equal whatever their order."""
    return dict(sorted(value.items(), key=lambda i: repr(i[0]))) if type(value) is dict else value
