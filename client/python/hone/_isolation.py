"""Drops a trial's log lines, and sees what it imports and opens. Other threads go on as ever."""

import builtins
import contextlib
import contextvars
import functools
import importlib
import io
import logging
import os
import pathlib
import sys
import threading
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from hone.errors import HoneWarning, UntunableError


@dataclass(frozen=True)
class Import:
    by: str  # A module's name.
    names: Collection[str]  # Those after `from`.
    statement: Hashable
    may_load: bool
    make: Callable[[], ModuleType]


Importer = Callable[[Import], ModuleType]


@dataclass
class _Trial:
    may_append: bool
    importer: Importer | None
    stops: list[BaseException] = field(default_factory=list)  # The candidate might catch them.


class _Running(threading.local):
    trial: _Trial | None = None


_running = _Running()


def run_isolated(
    run: Callable[[], object], may_append: bool, importer: Importer | None = None
) -> object:
    """It takes effect while `hooks` are held."""
    trial = _Trial(may_append, importer)
    try:
        return contextvars.copy_context().run(_within, trial, run)
    finally:
        if trial.stops:
            raise trial.stops.pop()


def _within(trial: _Trial | None, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """With no trial, for what happens only once, and so must not be lost."""
    outer, _running.trial = _running.trial, trial
    try:
        return run(*args, **kwargs)
    finally:
        _running.trial = outer


class _Stream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> Any:
        return len(text) if _running.trial else self._stream.write(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _handler(handle: Any) -> Callable[..., Any]:
    return lambda logger, record: None if _running.trial else handle(logger, record)


def _warner(show: Any) -> Callable[..., Any]:
    def hook(message: Any, category: Any, *args: Any, **kwargs: Any) -> None:
        if _running.trial and category is not HoneWarning:
            hooks.has_dropped_warnings = True
        else:
            _within(None, show, message, category, *args, **kwargs)

    return hook


def _opener(open_: Any) -> Callable[..., Any]:
    def hook(*args: Any, **kwargs: Any) -> Any:
        mode = args[1] if len(args) > 1 else kwargs.get("mode", kwargs.get("flags", ""))
        appends = mode & os.O_APPEND if isinstance(mode, int) else "a" in str(mode)
        if appends and (trial := _running.trial) and not trial.may_append:
            why = f"each trial would append to {args[0] if args else 'a file'}"
            trial.stops.append(UntunableError(f"{why}; if they may, say so by giving `writes`"))
            raise trial.stops[-1]
        return open_(*args, **kwargs)

    return hook


def _submitter(submit: Any) -> Callable[..., Any]:
    def hook(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if trial := _running.trial:
            args = _within, replace(trial, importer=None), *args
        return submit(pool, *args, **kwargs)

    return hook


def _importer(load: Any) -> Callable[..., Any]:
    def hook(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        make = functools.partial(load, name, globals, locals, fromlist, level)
        return _import(make, globals or {}, "." * level + name, fromlist or ())

    return hook


def _module_importer(load: Any) -> Callable[..., Any]:
    return lambda name, package=None: _import(
        functools.partial(load, name, package), sys._getframe(1).f_globals, name, ()
    )


def _import(make: Any, scope: dict[str, Any], name: str, names: Collection[str]) -> Any:
    if not (trial := _running.trial) or not trial.importer:
        return make()
    by, loaded = scope.get("__name__", ""), sys.modules.get(name)
    may_load = loaded is None or not vars(loaded).keys() >= {*names}
    make = functools.partial(_within, None, make)
    try:
        return trial.importer(Import(by, names, (by, name, *names), may_load, make))
    except BaseException as error:
        if isinstance(error, UntunableError) or not isinstance(error, Exception):
            trial.stops.append(error)
        raise


class _Hooks:
    """In place for as long as any thread holds them."""

    def __init__(self) -> None:
        self.has_dropped_warnings = False
        self._lock = threading.Lock()  # Guards the rest.
        os.register_at_fork(  # A child must not find it held by a thread that it lacks.
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._lock.release,
        )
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
                if self.has_dropped_warnings:  # Python would take them for shown already.
                    self.has_dropped_warnings = False
                    warnings._filters_mutated()  # type: ignore[attr-defined]

    def _place(self) -> None:
        for owner, name, wrap in (
            (sys, "stdout", _Stream),
            (sys, "stderr", _Stream),
            (logging.Logger, "handle", _handler),
            (warnings, "showwarning", _warner),
            (builtins, "__import__", _importer),
            (importlib, "import_module", _module_importer),
            (ThreadPoolExecutor, "submit", _submitter),
            *((owner, "open", _opener) for owner in (builtins, io, os, pathlib.Path)),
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
