"""Drops a trial's log lines, sees what it imports, and stops it before it changes anything outside
the process. Other threads go on as ever."""

import atexit
import builtins
import contextlib
import contextvars
import ctypes
import functools
import importlib
import io
import logging
import os
import pathlib
import socket
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from hone._code import is_own
from hone._copies import COMPILERS, FILE_CHANGERS
from hone.errors import HoneWarning, UntunableError

_FIRST_PARAMETERS = "obj", "f", "file", "path", "src", "mode", "flags"  # Of what a _stopper wraps.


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
    home: str
    may_repeat: bool  # The caller has said that what it does outside the process does no harm.
    importer: Importer | None
    stops: list[BaseException] = field(default_factory=list)  # The candidate might catch them.


class _Running(threading.local):
    trial: _Trial | None = None


_running = _Running()


def run_isolated(
    run: Callable[[], object], home: str, may_repeat: bool, importer: Importer | None = None
) -> object:
    """It takes effect while `hooks` are held."""
    trial = _Trial(home, may_repeat, importer)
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


def _callers() -> Iterator[str]:
    """The modules that are running in this trial, from the innermost to the caller's own."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is _within.__code__:
            return
        yield (module := str(frame.f_globals.get("__name__")))
        if _is_own(module):
            return


def _is_own(module: str) -> bool:
    return _running.trial is not None and is_own(module, _running.trial.home)


def _changes_file(file: object, *_: object) -> bool:
    """A compiler's caches and temporary files are its own."""
    return file not in (1, 2, os.devnull) and not any(map(COMPILERS.match, _callers()))


def _writes_on_opening(file: object, mode: str | int = "r", *_: object) -> bool:
    reads = mode & os.O_ACCMODE == os.O_RDONLY if isinstance(mode, int) else not {*mode} & {*"wax+"}
    return not reads and _changes_file(file)


def _makes_folder(path: str, *_: object) -> bool:
    return not pathlib.Path(os.fsdecode(path)).exists() and _changes_file(path)


def _saves_by_name(_: object, file: object = None, *__: object) -> bool:
    return isinstance(file, str | os.PathLike) and _changes_file(file)


def _is_callers_doing(*_: object) -> bool:
    """Rather than a library's, which may ask a program about the machine."""
    skipped = {"hone", *sys.stdlib_module_names}
    return _is_own(next((m for m in _callers() if m.partition(".")[0] not in skipped), "hone"))


def _stopper(what: str, applies: Callable[..., bool]) -> Callable[[Any], Callable[..., Any]]:
    """`applies` takes the first arguments of the call."""

    def wrap(function: Any) -> Callable[..., Any]:
        def hook(*args: Any, **kwargs: Any) -> Any:
            trial = _running.trial
            named = (kwargs[name] for name in _FIRST_PARAMETERS if name in kwargs)
            if trial and not trial.may_repeat and applies(*args, *named):
                why = f"each trial would {what}; if they may, say so by giving `writes`"
                trial.stops.append(UntunableError(why))
                raise trial.stops[-1]
            return function(*args, **kwargs)

        return hook

    return wrap


_opener = _stopper("write to a file", _writes_on_opening)
_changer = _stopper("change a file", _changes_file)
_sender = _stopper("reach a server or a database", lambda *_: True)
_launcher = _stopper("run a program", _is_callers_doing)


def _submitter(submit: Any) -> Callable[..., Any]:
    def hook(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if trial := _running.trial:
            args = _within, replace(trial, importer=None), *args
        return submit(pool, *args, **kwargs)

    return hook


def _starter(start: Any) -> Callable[..., Any]:
    """A thread that the caller's code starts is the trial's. A pool's may serve others later."""

    def run_in(trial: _Trial, run: Callable[[], object]) -> None:
        with contextlib.suppress(UntunableError):  # The trial's own thread raises it.
            _within(replace(trial, importer=None), run)

    def hook(thread: Any) -> None:
        trial = _running.trial
        if trial and _is_own(sys._getframe(1).f_globals.get("__name__", "")):
            thread.run = functools.partial(run_in, trial, thread.run)
        start(thread)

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
        loaded = sys.modules.get  # Python may be built without some modules.
        for owner, name, wrap in (
            (sys, "stdout", _Stream),
            (sys, "stderr", _Stream),
            (logging.Logger, "handle", _handler),
            (warnings, "showwarning", _warner),
            (builtins, "__import__", _importer),
            (importlib, "import_module", _module_importer),
            (ThreadPoolExecutor, "submit", _submitter),
            (threading.Thread, "start", _starter),
            *((owner, "open", _opener) for owner in (builtins, io, os, pathlib.Path)),
            *((os, name, _changer) for name in FILE_CHANGERS),
            (os, "mkdir", _stopper("make a folder", _makes_folder)),
            (loaded("torch"), "save", _stopper("write to a file", _saves_by_name)),
            (loaded("dbm"), "open", _sender),
            *((socket.socket, name, _sender) for name in ("connect", "send", "sendall", "sendto")),
            (getattr(loaded("ssl"), "SSLSocket", None), "send", _sender),
            *((loaded(name), "connect", _sender) for name in ("sqlite3", "sqlite3.dbapi2")),
            (subprocess.Popen, "__init__", _launcher),
            (os, "system", _launcher),
            (ctypes.CDLL, "__init__", _stopper("call native code", _is_callers_doing)),
            (atexit, "register", _stopper("add an exit handler", _is_callers_doing)),
        ):
            if (old := getattr(owner, name, None)) is not None:
                setattr(owner, name, new := wrap(old))
                self._placed.append((owner, name, old, new))

    def _remove(self) -> None:
        while self._placed:
            owner, name, old, new = self._placed.pop()
            if getattr(owner, name) is new:  # Otherwise the program has put its own there.
                setattr(owner, name, old)


hooks = _Hooks()
