"""Undoes what trials do to the variables that they share with the program.

Trials run on copies, but some things are known by their identity or their name, and have none: a
class, a thread's variables, a library's wrapper of a function, and a module that a run imports.
"""

import contextlib
import functools
import gc
import threading
import time
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

from hone import _lru, _pages
from hone._code import enclosed_by, globals_of, is_own, is_own_function, names_in
from hone._copies import has_finaliser, is_holder, is_outlet, is_tool, refuse_if_it_hides_names
from hone._frameworks import framework_of, is_buffer, view_of
from hone._isolation import Import
from hone._opaque import OpaqueCode
from hone._pages import Page
from hone._threads import SHORTEST_PAUSE_S, Inquiry, OtherThreads, are_threads_about
from hone.errors import UntunableError

Drafts = dict[Page, object]  # What one strategy's runs have left.
_WEAK = weakref.ref, weakref.WeakValueDictionary, weakref.WeakKeyDictionary, weakref.WeakSet
_SHARED = "a class's or a module's variable, while other threads run,"


class ImportNeeded(BaseException):
    """Ends a tune as Ctrl-C would. Loading a module happens only once, and may change what trials
    have copies of. So it is done outside of them, and the tune begins again."""

    def __init__(self, load: Callable[[], object]) -> None:
        self.load = load


class Journal:
    """Each strategy sees the variables as its own runs have left them, so that it keeps what it
    caches there. Between runs they are as the program left them.

    To undo a run could also undo another thread's write. So in a process with other threads, the
    first run that writes such a variable is the last.
    """

    def __init__(self, home: str, imported: set[Hashable], may_refuse: bool) -> None:
        """`imported` has the statements that ImportNeeded has been raised for."""
        self.gpu_tensors: list[Any] = []  # The C++ client restores these.
        self.inquiry = Inquiry()
        self._home, self._imported, self._may_refuse = home, imported, may_refuse
        self._seen: dict[int, object] = {}
        self._names: set[str] = set()  # The attributes that the code uses.
        self._opaque = OpaqueCode(home)
        self._namespaces: list[tuple[Any, set[str]]] = []  # With the names that were followed.
        self._watched: list[Page] = []
        self._written: list[Page] = []  # By trials.
        self._caches = contextlib.ExitStack()  # Takes trials' entries out of the bounded ones.
        self._drafts: Drafts | None = None  # The running strategy's.
        self._threads = OtherThreads()
        self._is_in_doubt = False  # A change has been left, since it may be another thread's.

    def add(self, shared: Iterable[Any]) -> None:
        """Takes what a copy has in common with its original. May raise UntunableError."""
        roots = []
        for value in shared:
            self._opaque.consider(value)
            if is_own_function(value, self._home):
                self._note_names(value)
            elif isinstance(value, (type, threading.local, ContextVar, *_WEAK)) or _wrapped_by(
                value
            ):
                roots.append(value)
        self._follow(roots)

    def load(self, wanted: Import) -> ModuleType:
        """Makes an import in a first run. What loading does stays, since it happens only once."""
        if not is_own(wanted.by, self._home):
            return wanted.make()
        if wanted.may_load and self._may_refuse and wanted.statement not in self._imported:
            self._imported.add(wanted.statement)
            raise ImportNeeded(wanted.make)
        if wanted.may_load:
            self._is_in_doubt |= not self._audit()
        module = wanted.make()
        for page in self._watched if wanted.may_load else ():
            page.original = page.read()
        count = len(self.gpu_tensors)
        self._names.update(wanted.names)
        self._follow([module])
        if len(self.gpu_tensors) > count:
            self._refuse(f"a GPU tensor in {module.__name__}, which they import,")
        return module

    @contextlib.contextmanager
    def first_run(self) -> Iterator[None]:
        """Finds what a strategy writes."""
        if not self.inquiry.is_open:
            self._look_for_other_writers()
        try:
            yield
        except Exception:  # No refusal may take the place of Ctrl-C.
            self._settle()
            raise
        self._settle()

    def resume(self, drafts: Drafts) -> None:
        """Before a run. `drafts` is the strategy's own, and starts empty."""
        self._drafts = drafts
        for page, content in drafts.items():
            page.write(content)

    def undo(self) -> None:
        drafts, self._drafts = self._drafts, None
        # Pages may overlap, and one that an import has added may have been read too late.
        for page in filter(Page.has_changed, reversed(self._written)):
            if drafts is not None and not isinstance(page.original, bytes):
                drafts[page] = page.read()
            page.write(page.original)

    def close(self) -> None:
        self._audit()
        self.undo()
        self._caches.close()

    def _doubtful(self) -> set[Page]:
        """The pages that have changed, perhaps through another thread."""
        changed = {page for page in self._watched if not page.is_private and page.has_changed()}
        return changed if self._threads.have_run() else set()

    def _audit(self, ours: Collection[Page] = ()) -> bool:
        """False if a change may be another thread's. It must then stay."""
        changed = {page for page in self._watched if page.has_changed()}
        doubtful = self._doubtful().difference(ours)
        self._threads.mark()
        for page in doubtful:
            page.original = page.read()
        changed -= doubtful
        self._written += (page for page in self._watched if page in changed)
        self._watched = [page for page in self._watched if page not in changed]
        return not doubtful

    def _look_for_other_writers(self) -> None:
        if self._watched and self._threads.have_run():
            time.sleep(SHORTEST_PAUSE_S)
        if not self._audit():
            self._refuse(_SHARED)

    def _settle(self) -> None:
        """After a first run. Ranks hear of a refusal there, so even they may refuse."""
        if (ours := self.inquiry.decide(self._doubtful())) is None:
            return
        self._is_in_doubt |= not self._audit(ours)
        is_shared = are_threads_about() and not all(page.is_private for page in self._written)
        if is_shared or self._is_in_doubt:
            self.undo()
            self._written.clear()
            raise _refusal(_SHARED)

    def _refuse(self, what: str) -> None:
        if self._may_refuse:
            raise _refusal(what)

    def _note_names(self, function: FunctionType) -> None:
        for value in (*globals_of(function).values(), *enclosed_by(function).values()):
            self._opaque.consider(value, is_named=True)
        names = names_in(function.__code__)
        texts = (each for each in names.constants if isinstance(each, str))  # For getattr.
        if "environ" in {*names.attributes, *names.globals} - self._names:
            self._names.add("environ")
            self._watched.append(_pages.of_environment())
        self._names.update(names.attributes, names.dotted, names.assigned, texts)

    def _follow(self, roots: Iterable[Any]) -> None:
        pending = [(root, False) for root in roots]
        while pending := pending or [(member, False) for member in self._newly_named()]:
            value, is_private = pending.pop()
            if isinstance(value, int | float | str | bytes | None) or id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            self._opaque.consider(value)
            count = len(self._watched)
            is_private |= isinstance(value, threading.local)
            pending += ((part, is_private) for part in self._open(value))
            for page in self._watched[count:]:
                page.is_private |= is_private
        if self._may_refuse and (state := self._opaque.state(self._names)):
            raise UntunableError(
                f"what trials do to {state} cannot be undone; if they change nothing there, list "
                "what they do write in `writes`, which may be empty"
            )

    def _newly_named(self) -> Iterator[Any]:
        """The members of classes and modules that the code has turned out to use."""
        for namespace, followed in self._namespaces:
            scope = vars(namespace)
            if isinstance(namespace, type):
                names = {*scope.keys() & self._names, *self._called_by_libraries(namespace)}
            else:
                names = {*self._names}
                if names - followed:
                    self._watched.append(_pages.of_variables(scope, names - followed))
            yield from (scope[name] for name in names - followed if name in scope)
            followed |= names

    def _called_by_libraries(self, kind: type) -> Iterator[str]:
        bases = [base for base in kind.__mro__ if not is_own(base.__module__, self._home)]
        for name, member in vars(kind).items():
            if callable(member) and (name[:2] == "__" or any(name in vars(b) for b in bases)):
                yield name

    def _open(self, value: Any) -> Iterable[Any]:
        """Watches what it holds, and gives that."""
        if is_buffer(value):
            self._watch_tensor(value)
            return ()
        if isinstance(value, type | ModuleType):
            return self._open_namespace(value)
        if is_own_function(value, self._home):
            return self._open_function(value)
        if wrapped := _wrapped_by(value):
            self._namespaces.append((value, set()))
            return wrapped, *self._open_cache(value)
        if isinstance(value, threading.local):
            return type(value), vars(value)
        if isinstance(value, ContextVar):
            return [value.get(None)]
        if isinstance(value, _WEAK):
            return [value() if isinstance(value, weakref.ref) else vars(value)["data"]]
        if isinstance(value, FunctionType) or is_tool(value):
            return ()
        return self._open_object(value)

    def _open_namespace(self, value: Any) -> Iterable[Any]:
        is_class = isinstance(value, type)
        if not is_own(value.__module__ if is_class else value.__name__, self._home):
            return ()
        self._namespaces.append((value, set()))
        if is_class:
            self._watched.append(_pages.of_class(value))
        return value.__bases__ if is_class else ()

    def _open_function(self, function: FunctionType) -> Iterable[Any]:
        if self._may_refuse:
            refuse_if_it_hides_names(function)
        self._note_names(function)
        names = names_in(function.__code__)
        self._watched.append(
            page := _pages.of_variables(function.__globals__, {*names.globals, *names.rebound})
        )
        own = function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)
        return *page.original, *own

    def _open_cache(self, value: Any) -> Iterable[Any]:
        if not isinstance(value, functools._lru_cache_wrapper):
            return ()
        table = _lru.table_of(value)
        self._seen[id(table)] = table
        if value.cache_info().maxsize is None:
            self._watched.append(page := _pages.of_dict(table))
            page.is_private = True  # Under threads, a cache promises no single call.
            return [*page.original]
        # What making an entry did is undone, so the program must make it again.
        self._caches.callback(_lru.keep_only, {*table}, value)
        return _lru.parts_of(value)

    def _open_object(self, value: Any) -> Iterable[Any]:
        if page := _pages.of_generator(value):
            self._watched.append(page)
            return ()
        if is_outlet(value) or has_finaliser(value) or isinstance(value, Iterator):
            self._refuse(f"a shared {type(value).__name__}")
            return ()
        if not is_holder(value, self._home):
            return ()
        self._watched += _pages.of_object(value, self._home)
        return getattr(value, "__dict__", None), *gc.get_referents(value)

    def _watch_tensor(self, tensor: Any) -> None:
        if not framework_of(tensor).is_writable(tensor):
            return
        if view_of(tensor).gpu >= 0:
            self.gpu_tensors.append(tensor)
        else:
            self._watched.append(_pages.of_tensor(tensor))


def _refusal(what: str) -> UntunableError:
    return UntunableError(
        f"what trials do to {what} cannot be undone; pass it as an argument, or give `writes` if "
        "they only read it or cache in it"
    )


def _wrapped_by(value: object) -> object:
    is_wrapper = callable(value) and not isinstance(value, type)
    return getattr(value, "__dict__", {}).get("__wrapped__") if is_wrapper else None
