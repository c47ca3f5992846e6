"""Puts the process's own random generators back after each trial."""

import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

from hone._threads import OtherThreads


class Generators:
    """One that has moved while another thread ran stays where it is, or that thread might draw the
    same numbers again. But if an undisturbed trial has left it just there, only trials drew."""

    def __init__(self, gpu: int) -> None:
        self.have_strayed = False
        self._threads = OtherThreads()
        self._generators = [*_generators(gpu)]
        self._states = self._read()
        self._reached: set[bytes] = set()  # By trials alone.

    def rewind(self) -> None:
        for (get, put), state in zip(self._generators, self._states, strict=True):
            if (now := _bytes_of(get())) == _bytes_of(state):
                continue
            if now not in self._reached and self._threads.have_run():
                self.have_strayed = True
            else:
                self._reached.add(now)
                put(state)
        self._threads.mark()
        self._states = self._read()

    def _read(self) -> list[object]:
        return [get() for get, _ in self._generators]


def _generators(gpu: int) -> Iterator[tuple[Any, Any]]:
    """How to get each one's state, and how to set it."""
    yield random.getstate, random.setstate
    if numpy := sys.modules.get("numpy"):
        yield lambda: numpy.random.get_state(legacy=False), numpy.random.set_state
    if torch := sys.modules.get("torch"):
        yield torch.default_generator.get_state, torch.default_generator.set_state
        if gpu >= 0 and torch.cuda.is_initialized():
            generator = torch.cuda.default_generators[gpu]
            yield generator.get_state, generator.set_state


def _bytes_of(state: Any) -> bytes:
    return bytes(state.tolist()) if hasattr(state, "tolist") else pickle.dumps(state)
