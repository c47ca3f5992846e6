"""Contexts that change how all of a process's calls choose."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from hone.client import shared
from hone.errors import HoneError, InvalidArgumentError, warn
from hone.torch import _norms
from hone.torch._process import process, router


def _publish() -> None:
    _norms.on_host = process.always
    router().set_modes(process.wait, process.always, bool(process.recorders))


@contextlib.contextmanager
def mode(*, wait: bool = False, always: bool = False) -> Iterator[None]:
    """Changes how calls choose, on all threads.

    With `wait`, a call waits for its tune. With `always`, it runs Hone's plan even if that is
    untuned or no faster, and host tensors go to the daemon.
    """
    if wait and not process.forked:
        try:
            shared().stats()
        except HoneError as error:
            warn(f"nothing can be tuned: {error}")
    before = process.wait, process.always
    process.wait, process.always = wait, always
    try:
        _publish()
        yield
    finally:
        process.wait, process.always = before
        _publish()


@contextlib.contextmanager
def record(file: str | os.PathLike[str]) -> Iterator[None]:
    """Adds the problems that calls meet to a workload file, each once. It needs no daemon."""
    path = Path(file)
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except UnicodeError as error:
        raise InvalidArgumentError(f"{path} is no workload file: it is not UTF-8") from error
    known = {line.partition("#")[0].strip() for line in text.splitlines()}
    met: set[str] = set()
    with path.open("a", buffering=1, encoding="utf-8") as opened:
        if text and not text.endswith("\n"):
            opened.write("\n")

        def recorder(problem: str) -> None:
            if problem not in known and problem not in met:
                opened.write(problem + "\n")
            met.add(problem)

        process.recorders += (recorder,)
        try:
            _publish()
            yield
        finally:
            process.recorders = tuple(r for r in process.recorders if r is not recorder)
            _publish()
    if not met:
        warn(f"nothing was recorded in {path}; is the model routed?")
