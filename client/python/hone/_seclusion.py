"""Drops a trial's log lines, and sees what it imports. It affects no other thread."""

import builtins
import contextlib
import functools
import logging
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Import:
    by: str  # A module's name.
    names: Collection[str]  # Those after `from`.
    may_load: bool
    make: Callable[[], ModuleType]


Importer = Callable[[Import], ModuleType]


class _Trial(threading.local):
    is_running = False
    importer: Importer | None = None


_trial = _Trial()


def run_secluded(run: Callable[[], object], importer: Importer | None = None) -> object:
    """It takes effect while `hooks` are held."""
    outer = _trial.is_running, _trial.importer
    _trial.is_running, _trial.importer = True, importer
    try:
        return run()
    finally:
        _trial.is_running, _trial.importer = outer


def _in_public(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """For what happens only once, and so must not be lost."""
    outer = _trial.is_running, _trial.importer
    _trial.is_running, _trial.importer = False, None
    try:
        return function(*args, **kwargs)
    finally:
        _trial.is_running, _trial.importer = outer


class _Stream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> Any:
        return len(text) if _trial.is_running else self._stream.write(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _handler(handle: Any) -> Callable[..., Any]:
    return lambda logger, record: None if _trial.is_running else handle(logger, record)


def _warner(show: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: _in_public(show, *args, **kwargs)


def _importer(load: Any) -> Callable[..., Any]:
    def hook(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if (importer := _trial.importer) is None:
            return load(name, globals, locals, fromlist, level)
        by, names = (globals or {}).get("__name__", ""), fromlist or ()
        loaded = None if level else sys.modules.get(name)
        may_load = loaded is None or not vars(loaded).keys() >= {*names}
        make = functools.partial(_in_public, load, name, globals, locals, fromlist, level)
        return importer(Import(by, names, may_load, make))

    return hook


class _Hooks:
    """In place for as long as any thread holds them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Guards the rest.
        self._holders = 0
        self._placed: list[tuple[Any, str, object, object]] = []  # With the old and the new.

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._place()
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._remove()

    def _place(self) -> None:
        for owner, name, wrap in (
            (sys, "stdout", _Stream),
            (sys, "stderr", _Stream),
            (logging.Logger, "handle", _handler),
            (warnings, "showwarning", _warner),
            (builtins, "__import__", _importer),
        ):
            if (old := getattr(owner, name)) is not None:
                setattr(owner, name, new := wrap(old))
                self._placed.append((owner, name, old, new))

    def _remove(self) -> None:
        while self._placed:
            owner, name, old, new = self._placed.pop()
            if getattr(owner, name) is new:  # Otherwise the program has put its own there.
                setattr(owner, name, old)


hooks = _Hooks()
