"""What holds for all of a process's calls. Autograd runs them on threads of its own."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from hone.errors import InvalidArgumentError


class _Recorder:
    def __init__(self, file: TextIO, known: set[str]) -> None:
        self._file = file
        self._known = known

    def note(self, problem: str) -> None:
        if problem not in self._known:
            self._known.add(problem)
            self._file.write(problem + "\n")


@dataclass
class _Modes:
    wait: bool = False
    always: bool = False
    recorders: tuple[_Recorder, ...] = ()

    def note(self, problem: str) -> None:
        for recorder in self.recorders:
            recorder.note(problem)


modes = _Modes()


@contextlib.contextmanager
def mode(*, wait: bool = False, always: bool = False) -> Iterator[None]:
    """Changes how calls choose, on all threads.

    With `wait`, a call waits for its tune. With `always`, it runs Hone's plan even if that is
    untuned or no faster, and host tensors go to the daemon.
    """
    before = modes.wait, modes.always
    modes.wait, modes.always = wait, always
    try:
        yield
    finally:
        modes.wait, modes.always = before


@contextlib.contextmanager
def record(file: str | os.PathLike[str]) -> Iterator[None]:
    """Adds the problems that calls meet to a workload file, each once. It needs no daemon."""
    path = Path(file)
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except UnicodeError as error:
        raise InvalidArgumentError(f"{path} is no workload file: it is not UTF-8") from error
    known = {line.partition("#")[0].strip() for line in text.splitlines()}
    with path.open("a", buffering=1, encoding="utf-8") as opened:
        if text and not text.endswith("\n"):
            opened.write("\n")
        recorder = _Recorder(opened, known)
        modes.recorders += (recorder,)
        try:
            yield
        finally:
            modes.recorders = tuple(r for r in modes.recorders if r is not recorder)
