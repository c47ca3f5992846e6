"""Copies of a caller's objects for trials to run on, so that the objects themselves never change.

Tensors are not copied with them. The C++ client saves and restores those in place.
"""

import copyreg
import io
import pickle
import re
import threading
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any, Literal

from hone._code import enclosed_by, globals_of, is_own, is_own_function, names_in
from hone._frameworks import is_a, is_buffer, is_lazy
from hone.errors import UntunableError

# What to do about an object that cannot be copied: refuse it, refuse only such as a run uses up or
# writes to, or let trials have it.
Trust = Literal["none", "unwritten", "scratch"]

# The name to add a candidate by.
FUNCTION = "its closure and globals"


def _modules(*names: str) -> re.Pattern[str]:
    return re.compile(f"({'|'.join(map(re.escape, names))})($|\\.)")


# By the modules of their classes: objects that only help work to get done; those through which it
# reaches the world; libraries' objects that are known to hold state; and those known to hold none.
_TOOLS = _modules(
    *("_thread", "threading", "concurrent.futures", "multiprocessing.pool", "logging", "weakref"),
    *("hone", "triton", "torch.cuda", "torch._C._distributed_c10d", "cupy.cuda"),
)
_OUTLETS = _modules(
    *("_csv", "_queue", "queue", "mmap", "socket", "sqlite3", "tempfile"),
    *("multiprocessing.queues", "multiprocessing.connection"),
    *("torch.nn.parallel", "torch.distributed.fsdp"),  # Copying one calls the other ranks.
)
_SIGNALS = threading.Semaphore, threading.Event, threading.Barrier  # These are outlets too.
_HOLDERS = _modules(
    *("_io", "argparse", "array", "builtins", "collections", "functools", "itertools", "types"),
    *("random", "numpy", "pandas", "scipy.sparse", "torch._C", "torch.nn", "torch.optim"),
)
COMPILERS = _modules(
    *(
        "triton",
        "torch._dynamo",
        "torch._inductor",
        "torch._functorch",
        "torch.utils.cpp_extension",
    ),
    *("cupy", "numba", "jax", "tilelang", "cutlass", "cuda", "importlib", "tempfile"),
    *("hone._forks", "hone._seams", "hone._triton_compiler", "hone.torch"),
)
FILE_CHANGERS = (  # In os.
    *("remove", "unlink", "rmdir", "rename", "replace", "link", "symlink", "truncate"),
    *("read", "write", "pwrite"),
)
_INERT = re.compile("(_contextvars|_?ctypes|_struct|os|torch)$")


def _is_of(kind: type, modules: re.Pattern[str]) -> bool:
    return any(modules.match(base.__module__) for base in kind.__mro__)


def is_tool(value: object) -> bool:
    """Whether it holds none of a call's data."""
    return is_tool_class(type(value))


def is_tool_class(kind: type) -> bool:
    is_plain = kind is object or issubclass(kind, type | ModuleType)
    return is_plain or (_is_of(kind, _TOOLS) and not issubclass(kind, _SIGNALS))


def is_outlet(value: object) -> bool:
    if isinstance(value, BuiltinFunctionType):  # By this name, it would pass a trial's hooks.
        is_systems = value.__module__ == "posix" and value.__name__ in (*FILE_CHANGERS, "system")
        return is_systems or value.__module__ == "_sqlite3"
    return _is_of(type(value), _OUTLETS) or isinstance(value, _SIGNALS)


def has_finaliser(value: object) -> bool:
    """Then it has no copy, which would free what the original still uses."""
    return hasattr(value, "__del__") and not isinstance(value, io.IOBase)


def is_holder(value: object, home: str) -> bool:
    """Whether a function may keep its state in it. A compiler's callable is only code."""
    if _is_known_holder(value, home):
        return True
    is_sentinel = type(value).__base__ is object and getattr(value, "__dict__", None) == {}
    module = type(value).__module__
    is_code = callable(value) and (
        module.startswith("torch.") or COMPILERS.match(module) or hasattr(value, "__wrapped__")
    )
    return not (is_code or is_sentinel or _INERT.match(module))


def _is_known_holder(value: object, home: str) -> bool:
    module = type(value).__module__
    return bool(is_own(module, home) or _HOLDERS.match(module) or is_a(value, "torch.nn", "Module"))


def refuse_if_it_hides_names(function: FunctionType) -> None:
    if "globals" in names_in(function.__code__).globals:
        raise UntunableError(
            f"what {function.__name__} does through globals() cannot be undone; if it only reads "
            "them, list what it does write in `writes`"
        )


def recipe_of(value: object) -> tuple[Any, ...] | str | None:
    """How pickle would make it again; None if it cannot."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        return reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:
        return None


def _recipe_of_masked(array: Any) -> tuple[Any, ...]:
    """Unlike pickle's, it shows the data and the mask as tensors."""
    return _masked, (type(array), array.data, array.mask, array.fill_value, array.hardmask)


def _masked(kind: type, data: object, mask: object, fill_value: object, is_hard: bool) -> object:
    return kind(data, mask, fill_value=fill_value, hard_mask=is_hard, shrink=False)


def _shared(index: int) -> Any:
    """Only its name is pickled, as is `_twin`'s. An _Unpickler has what they stand for."""


def _twin(index: int) -> Any: ...


def _fill(twin: FunctionType, state: tuple[Any, ...]) -> None:
    named, enclosed, members, twin.__dict__, twin.__defaults__, twin.__kwdefaults__ = state
    for module, values in members:
        vars(module).update(values)
    twin.__globals__.update(named)
    for place, value in enclosed.items():
        (twin.__closure__ or ())[place].cell_contents = value


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(file)
        self._shared = shared
        self._scopes: dict[int, Any] = {}  # Twins' modules and cells, by the ids of the originals'.

    def find_class(self, module: str, name: str) -> Any:
        return {"_shared": self._shared.__getitem__, "_twin": self._twin}[name]

    def _module_for(self, scope: dict[str, Any]) -> Any:
        if id(scope) not in self._scopes:
            vars(self._scopes.setdefault(id(scope), ModuleType(""))).update(scope)
        return self._scopes[id(scope)]

    def _twin(self, index: int) -> Any:
        if isinstance(function := self._shared[index], ModuleType):
            return self._module_for(vars(function))
        scope = vars(self._module_for(function.__globals__))
        cells = [self._scopes.setdefault(id(c), CellType()) for c in function.__closure__ or ()]
        return FunctionType(function.__code__, scope, None, None, tuple(cells))


class Original:
    """Some values as they were when they were added. Adding raises UntunableError."""

    def __init__(self, home: str, is_replaced: Callable[[Any], bool]) -> None:
        """`is_replaced` tells of a tensor whether copies will have another in its place."""
        self._is_replaced = is_replaced
        self.shared: list[Any] = []  # What is not copied.
        self.tensors: dict[str, list[Any]] = {}  # By the name of the value that has them.
        self._home = home
        self._file = io.BytesIO()
        reducer = {"reducer_override": staticmethod(self._reduce)}
        self._pickler = type("Pickler", (pickle.Pickler,), reducer)(self._file, 4)
        self._name, self._trust = "", "none"

    def add(self, name: str, value: object, trust: Trust) -> None:
        self._name, self._trust, self.tensors[name] = name, trust, []
        try:
            self._pickler.dump(value)
        except (pickle.PickleError, RecursionError, RuntimeError, TypeError) as error:
            raise UntunableError(f"{name} cannot be copied for trials ({error})") from error

    def close(self) -> None:
        """Nothing more is added. The pickler refers to this, which would keep the tensors alive."""
        del self._pickler

    def copy(self, replace: Callable[[Any], Any]) -> tuple[dict[str, Any], list[Any]]:
        """The values with their tensors replaced, and all in them that is no copy."""
        replaced = {id(t): replace(t) for tensors in self.tensors.values() for t in tensors}
        shared = [replaced.get(id(each), each) for each in self.shared]
        unpickler = _Unpickler(io.BytesIO(self._file.getvalue()), shared)
        try:
            return {name: unpickler.load() for name in self.tensors}, shared
        except Exception as error:
            raise UntunableError(f"its data cannot be copied for trials ({error})") from error

    def _reduce(self, value: Any) -> Any:
        if value is _shared or value is _twin:
            return NotImplemented
        if is_lazy(value):
            raise UntunableError("a lazy module has no weights yet; a later call is tuned")
        if is_buffer(value):
            self.tensors[self._name].append(value)
        elif is_own_function(value, self._home):
            return self._reduce_function(value)
        elif self._is_own_module(value):
            return _twin, self._share(value)[1]
        elif not isinstance(value, FunctionType) and not is_tool(value):
            return self._reduce_object(value)
        return self._share(value)

    def _share(self, value: object) -> tuple[Any, ...]:
        self.shared.append(value)
        return _shared, (len(self.shared) - 1,)

    def _reduce_function(self, function: FunctionType) -> tuple[Any, ...]:
        if self._trust != "scratch":
            refuse_if_it_hides_names(function)
        state = self._state_of(function)
        if not self._keeps_state(function, set()):  # Then other processes still know it by name.
            return *self._share(function), state, None, None, _ignore
        return _twin, self._share(function)[1], state, None, None, _fill

    def _is_own_module(self, value: object) -> bool:
        return isinstance(value, ModuleType) and is_own(value.__name__, self._home)

    def _state_of(self, function: FunctionType) -> tuple[Any, ...]:
        """As `_fill` takes it."""
        named, enclosed = globals_of(function), enclosed_by(function)
        attributes = names_in(function.__code__).attributes
        members = [
            (module, {name: vars(module)[name] for name in attributes if name in vars(module)})
            for module in filter(self._is_own_module, (*named.values(), *enclosed.values()))
        ]
        defaults = function.__defaults__ or (), function.__kwdefaults__ or {}
        return named, enclosed, members, vars(function), *defaults

    def _keeps_state(self, value: Any, seen: set[int]) -> bool:
        if is_buffer(value):
            return self._is_replaced(value)
        if isinstance(value, tuple):
            return any(self._keeps_state(each, seen) for each in value)
        if id(value) in seen or is_tool(value):
            return False
        seen.add(id(value))
        if is_own_function(value, self._home):
            names = names_in(value.__code__)
            named, enclosed, members, attributes, defaults, keywords = self._state_of(value)
            if names.rebound or (members and names.assigned) or attributes.keys() - {"__wrapped__"}:
                return True
            scopes = named, enclosed, keywords, *(values for _, values in members)
            used = (*defaults, *(each for scope in scopes for each in scope.values()))
            return self._keeps_state(used, seen)
        if isinstance(value, FunctionType | int | float | str | bytes | None):
            return False
        return is_holder(value, self._home) and not isinstance(recipe_of(value), str)

    def _reduce_object(self, value: object) -> Any:
        frees = has_finaliser(value)
        is_spent = is_outlet(value) or (frees and self._name == FUNCTION)
        if type(value).__name__ == "MaskedArray" and is_a(value, "numpy.ma", "MaskedArray"):
            return _recipe_of_masked(value)
        wanted = self._name != FUNCTION or is_holder(value, self._home)
        recipe = recipe_of(value) if wanted and not is_spent and not frees else None
        if isinstance(recipe, tuple):
            return recipe
        is_spent |= isinstance(value, Iterator)
        if self._name == FUNCTION and wanted and not callable(value):
            is_spent |= not _is_known_holder(value, self._home)
        if recipe is None and self._trust != "scratch" and (is_spent or self._trust == "none"):
            raise UntunableError(self._complaint(type(value).__name__, is_spent))
        return self._share(value)

    def _complaint(self, kind: str, is_spent: bool) -> str:
        remedy = "name it in `scratch` if they may use it at will"
        if self._name == FUNCTION or not is_spent:
            remedy = "if they leave it alone, list what they do write in `writes`"
        return f"what trials do to the {kind} in {self._name} cannot be undone; {remedy}"


def _ignore(function: FunctionType, state: object) -> None:
    """The state was pickled only to find its tensors."""
