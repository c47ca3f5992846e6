"""Finds code that may keep variables where Hone can neither see nor restore them."""

import ctypes
import sys
import weakref
from collections.abc import Collection
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, FunctionType, ModuleType

from hone._code import is_own
from hone._frameworks import is_a

# Their functions compute results from arguments, and what they cache changes none.
_COMPUTING = frozenset(
    (
        *sys.stdlib_module_names,
        *("hone", "numpy", "scipy", "pandas", "sklearn", "ml_dtypes", "einops", "opt_einsum"),
        *("torch", "torchvision", "torchaudio", "torchao", "transformers", "timm", "peft"),
        *("triton", "tilelang", "cutlass", "jax", "jaxlib", "cupy", "cupyx", "numba"),
        *("flash_attn", "flashinfer", "xformers", "liger_kernel", "fla", "deep_gemm"),
    )
)
# But these of their attributes lead to variables.
_STATEFUL = {
    "builtins": ("__subclasses__",),
    "ctypes": ("cast", "cdll", "from_address", "memmove", "memset"),
    "cupy": ("random",),
    "logging": ("addFilter", "addHandler"),
    "numba": ("random",),
    "os": ("chdir",),
    "pandas": ("boxplot", "hist", "plot"),
    "sys": ("sys.meta_path", "sys.modules", "sys.path"),
}


def only_computes(module: object) -> bool:
    return str(module).partition(".")[0] in _COMPUTING


class OpaqueCode:
    """Among the values that a call uses."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._found = ""
        self._packages = {"builtins"}

    def consider(self, value: object, is_named: bool = False) -> None:
        """A class counts as code only if a function names it. Its objects are copied."""
        kind = value if issubclass(type(value), type) else type(value)
        self._packages.add(str(kind.__module__).partition(".")[0])
        if is_named or kind is not value:
            self._found = self._found or self._describe(value)

    def state(self, attributes: Collection[str]) -> str:
        """In words, what it may keep, if anything. `attributes` are those that the call uses."""
        if self._found:
            return self._found
        ways = (name for package in sorted(self._packages) for name in _STATEFUL.get(package, ()))
        return next((f"the state behind `{name}`" for name in ways if name in attributes), "")

    def _describe(self, value: object) -> str:
        if type(value) in weakref.ProxyTypes or isinstance(value, ctypes._Pointer):
            return "the target of a pointer or a proxy"
        if isinstance(value, ctypes.CDLL | ctypes._CFuncPtr):  # type: ignore[attr-defined]
            return "the variables of a library that ctypes has loaded"
        if is_a(value, "torch.jit", "ScriptModule") or is_a(value, "torch._C", "ScriptModule"):
            return "the attributes of a TorchScript module"
        if not (module := _module_of(value)):
            return ""
        self._packages.add(module.partition(".")[0])
        is_seen = is_own(module, self._home) and not _is_native(value, module)
        return "" if is_seen or only_computes(module) else f"the variables inside {module}"


def _module_of(code: object) -> str:
    """Empty for data."""
    if isinstance(code, ModuleType):
        return code.__name__
    if isinstance(code, FunctionType):  # A wrapper's __module__ is that of what it wraps.
        return str(code.__globals__.get("__name__", ""))
    if not callable(code):
        return ""
    return str(getattr(code, "__module__", None) or type(code).__module__)


def _is_native(code: object, module: str) -> bool:
    loaded = code if isinstance(code, ModuleType) else sys.modules.get(module)
    file = str(getattr(loaded, "__file__", ""))
    return isinstance(code, BuiltinFunctionType) or file.endswith(tuple(EXTENSION_SUFFIXES))
