"""Notices when a warm-up ends, without asking the tuner: see client/cpp/autotune/watch.h."""

from collections.abc import Callable, Iterable
from typing import Any

from hone import _native
from hone._frameworks import is_a, view_of
from hone.errors import InvalidArgumentError
from hone.keys import tensors_within

Locator = Callable[[], tuple[int, int]]  # Gives a GPU, or -1, and the stream that is current there.


def views_of(arguments: Iterable[Any]) -> list[_native.View | None]:
    return [*map(_view, tensors_within(arguments))]


def _view(tensor: Any) -> _native.View | None:
    try:
        return view_of(tensor.data if is_a(tensor, "numpy.ma", "MaskedArray") else tensor)
    except (InvalidArgumentError, RuntimeError):  # It is sparse or nested.
        return None


class Watch:
    def __init__(self, native: _native.Watch, locate: Locator, with_ranks: bool) -> None:
        self._native, self._locate, self._with_ranks = native, locate, with_ranks
        self._flat = {*native.places}

    def covers(self, arguments: Iterable[Any]) -> bool:
        """If not, the tuner must be asked. Only it can agree with other ranks."""
        if self._native.rests():
            return True
        tensors = tensors_within(arguments)
        views = [_view(tensor) if i in self._flat else None for i, tensor in enumerate(tensors)]
        return not self._with_ranks and self._native.covers(views, *self._locate())
