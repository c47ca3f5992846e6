"""Puts the process's own random generators back after each trial."""

import functools
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

from hone._pages import Page
from hone._threads import Inquiry, OtherThreads


class Generators:
    """One that another thread has moved stays where it is, or that thread would draw the same
    numbers again. If a trial leaves one where an earlier trial did, only trials have moved it."""

    def __init__(self, gpu: int, may_draw: bool) -> None:
        """`may_draw` says that the candidates' code names a way to draw random numbers."""
        self.inquiry = Inquiry()
        self.is_contested = False  # Both they and another thread draw from one.
        self._threads = OtherThreads()
        self._pages = [*_pages_of(gpu)]
        self._ours = {*self._pages} if may_draw else set()
        self._theirs: set[Page] = set()
        self._reached: set[bytes] = set()  # By trials alone.
        self._drawn: set[Page] = set()  # By the candidate, as an inquiry has just shown.

    def rewind(self) -> None:
        moved = {page: page.read() for page in self._pages if page.has_changed()}
        doubtful = {page for page, state in moved.items() if state not in self._reached}
        doubtful = doubtful - self._drawn if self._threads.have_run() else set()
        for page in moved.keys() - doubtful:
            self._ours.add(page)
            self._reached.add(moved[page])
            page.write(page.original)

        drawn = self.inquiry.decide(doubtful - self._theirs)
        if drawn is None:
            return
        self._drawn = drawn
        self._theirs |= doubtful - drawn
        self.is_contested = not self._ours.isdisjoint(self._theirs)
        self._threads.mark()
        for page in doubtful:
            if page in drawn:
                page.write(page.original)
            else:
                page.original = page.read()


def _pages_of(gpu: int) -> Iterator[Page]:
    yield _pickled(random.getstate, random.setstate)
    if numpy := sys.modules.get("numpy"):
        get = functools.partial(numpy.random.get_state, legacy=False)
        yield _pickled(get, numpy.random.set_state)
    if torch := sys.modules.get("torch"):
        yield _of_torch(torch, torch.default_generator)
        if gpu >= 0 and torch.cuda.is_initialized():
            yield _of_torch(torch, torch.cuda.default_generators[gpu])


def _pickled(get: Callable[[], Any], put: Callable[[Any], object]) -> Page:
    return Page(lambda: pickle.dumps(get()), lambda state: put(pickle.loads(state)))


def _of_torch(torch: Any, generator: Any) -> Page:
    return Page(
        lambda: bytes(generator.get_state().tolist()),
        lambda state: generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8)),
    )
