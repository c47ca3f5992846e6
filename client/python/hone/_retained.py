"""Tells whether something holds on to a run's result once the caller has let it go."""

import contextlib
import gc
import sys
import weakref
from collections.abc import Iterable
from typing import Any

from hone._frameworks import framework_of


class RetainedResults:
    """A result that is kept may be a buffer that the next call overwrites."""

    def __init__(self, result: object = None, tensors: Iterable[Any] = ()) -> None:
        """`tensors` are those in the result."""
        # These have no weak references. The last item is held by nothing else, for comparison.
        self._containers = [result, []] if isinstance(result, list | dict | set | bytearray) else []
        self._memories = []
        for tensor in tensors:
            with contextlib.suppress(TypeError):
                self._memories.append(weakref.ref(framework_of(tensor).owner(tensor)))

    def count(self, allowed: int) -> int:
        """It is exact if it is more than `allowed`."""
        if self._count() > allowed:
            gc.collect()
        return self._count()

    def _count(self) -> int:
        if len({*map(sys.getrefcount, self._containers)}) > 1:
            return 1 + len(self._memories)
        self._containers = []
        return sum(memory() is not None for memory in self._memories)
