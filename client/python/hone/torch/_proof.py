"""Proves that a module's `forward` computes an RMS norm, or says why it cannot.

The forward runs once among stand-ins for its module, its globals and its tensors. They note what it
reads, and refuse whatever they do not know before it has an effect. So a proof holds for every call
that would read the same.
"""

import builtins
import dis
import enum
import functools
import math
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from hone._torch_internals import MEMBER_TABLES

Read = tuple[dict[str, Any] | None, str]  # A name in these globals, or else in the module.

TENSORS = frozenset({Tensor, nn.Parameter})

_MISSING = object()
_CONSTANTS = frozenset({type(None), bool, int, float, str, torch.dtype, torch.Size})
_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_CASTS = "to", "type", "type_as", "float", "double", "half", "bfloat16", "contiguous"
_OPERATORS = "add", "div", "mean", "mul", "pow", "reciprocal", "rsqrt", "sqrt", "square"
_LIBRARIES = torch, torch.jit, nn, nn.functional, math
_HARMLESS = (
    *(getattr(torch, name) for name in _OPERATORS),
    *(torch.finfo, torch.jit.is_scripting, math.sqrt),
    *(bool, float, getattr, hasattr, int, len, list, max, min, range, tuple),
)
_IMPURE = {
    "it changes some state": re.compile("(STORE|DELETE)_(ATTR|GLOBAL|SUBSCR|SLICE)"),
    "it imports a module": re.compile("IMPORT_NAME"),
    "it has a try or with block": re.compile("PUSH_EXC_INFO|SETUP_(FINALLY|WITH)"),
}


@dataclass(frozen=True, slots=True)
class Proof:
    """The forward gives `rms_norm(x, weight + offset, eps)` over the last dimension."""

    eps: float
    weight: str | None  # The attribute's name.
    offset_dtype: torch.dtype | None  # The type in which 1 is added to the weight, if it is.
    dtype: torch.dtype  # Computing in this loses no more than the forward does.
    output_dtype: torch.dtype
    saves_input: bool  # For its backward pass the forward keeps the input itself, not a copy.
    saves_weight: bool
    saves_as_much: bool  # It keeps as much as an input in `dtype` takes.


def read(module: nn.Module, name: str) -> Any:
    """Like `getattr`, but faster on a parameter, and it runs no property."""
    state = module.__dict__
    inherited = getattr(type(module), name, _MISSING)
    if inherited is not _MISSING:
        return inherited if hasattr(inherited, "__set__") else state.get(name, inherited)
    if name in state:
        return state[name]
    for table in MEMBER_TABLES:
        if name in state[table]:
            return state[table][name]
    return _MISSING


def summary(value: Any) -> Hashable:
    """All that a trace can learn of a value."""
    kind: Any = type(value)
    if kind in TENSORS:
        return Tensor, value.dtype, value.shape, value.device
    if kind in _CONSTANTS or kind is FunctionType or _is_constant(value):
        return value  # type: ignore[no-any-return]
    return kind  # type: ignore[no-any-return]


def impurity(function: Any) -> str | None:
    """Why the stand-ins could miss something that the function does, if they could."""
    if type(function) is not FunctionType or set(function.__code__.co_freevars) - {"__class__"}:
        return "it is wrapped, or is a closure"
    if not _is_constant((function.__defaults__, *(function.__kwdefaults__ or {}).values())):
        return "a default argument is not a constant"
    return _impurity_of(function.__code__)


def prove(forward: FunctionType, module: nn.Module, x: Tensor) -> tuple[Proof | str, list[Read]]:
    """The proof or the reason for none, and what was read on the way.

    Either holds while those reads have the same summaries, and the module's class, the input's
    type, device, rank and last size, and autocast are the same.
    """
    trace = _Trace(module, x)
    try:
        with torch.no_grad():
            return trace.run(forward), trace.reads
    except _UnprovenError as error:
        return str(error), trace.reads
    except Exception as error:  # If the fault is the forward's own, the real call raises it.
        return f"tracing it raised {type(error).__name__}", trace.reads


def _is_constant(value: Any) -> bool:
    return type(value) in _CONSTANTS or (type(value) is tuple and all(map(_is_constant, value)))


@functools.lru_cache(maxsize=256)
def _impurity_of(code: CodeType) -> str | None:
    if special := [name for name in code.co_names if name.startswith("__")]:
        return f"it uses {special[0]}"
    names = " ".join(instruction.opname for instruction in dis.get_instructions(code))
    own = (reason for reason, pattern in _IMPURE.items() if pattern.search(names))
    inner = (_impurity_of(each) for each in code.co_consts if isinstance(each, CodeType))
    return next(filter(None, (*own, *inner)), None)


class _UnprovenError(Exception):
    pass


def _refuse(reason: str, *_: object) -> NoReturn:
    raise _UnprovenError(reason)


class _Form(enum.Enum):
    X = "x"
    SQUARE = "x^2"
    FLAT_MEAN = "mean(x^2), without its last dimension"
    MEAN = "mean(x^2)"
    VARIANCE = "mean(x^2) + eps"
    RMS = "rms"
    INVERSE = "1 / rms"
    NORMAL = "x / rms"
    WEIGHT = "weight"
    GAIN = "1 + weight"
    RESULT = "weight * x / rms"


# The operands of `add` and `mul` may also come in the other order.
_RULES: dict[tuple[object, ...], _Form] = {
    ("square", _Form.X): _Form.SQUARE,
    ("pow", _Form.X, 2): _Form.SQUARE,
    ("mul", _Form.X, _Form.X): _Form.SQUARE,
    ("mean", _Form.SQUARE, True): _Form.MEAN,
    ("mean", _Form.SQUARE, False): _Form.FLAT_MEAN,
    ("unsqueeze", _Form.FLAT_MEAN, -1): _Form.MEAN,
    ("add", _Form.MEAN, "eps"): _Form.VARIANCE,
    ("sqrt", _Form.VARIANCE): _Form.RMS,
    ("pow", _Form.VARIANCE, 0.5): _Form.RMS,
    ("rsqrt", _Form.VARIANCE): _Form.INVERSE,
    ("pow", _Form.VARIANCE, -0.5): _Form.INVERSE,
    ("reciprocal", _Form.RMS): _Form.INVERSE,
    ("div", 1, _Form.RMS): _Form.INVERSE,
    ("mul", _Form.X, _Form.INVERSE): _Form.NORMAL,
    ("div", _Form.X, _Form.RMS): _Form.NORMAL,
    ("add", _Form.WEIGHT, 0): _Form.WEIGHT,
    ("add", _Form.WEIGHT, 1): _Form.GAIN,
    ("mul", _Form.NORMAL, _Form.WEIGHT): _Form.RESULT,
    ("mul", _Form.NORMAL, _Form.GAIN): _Form.RESULT,
}


@dataclass(frozen=True)
class _Term:
    """A tensor, what it is in terms of the input, and what was learnt while it was computed."""

    tensor: Tensor
    form: _Form
    facts: dict[str, Any]
    is_source: bool = False  # It is the input or the parameter itself, and no copy.


class _StandIn:
    """Answers attributes with `find`. Its other special methods are the trace's, or refuse."""

    def __init__(self, find: Callable[[str], Any], term: _Term | None = None) -> None:
        object.__setattr__(self, "contents", (find, term))

    def __getattribute__(self, name: str) -> Any:
        if name in ("__torch_function__", "__class__"):  # PyTorch's argument parser asks for these.
            return object.__getattribute__(self, name)
        return object.__getattribute__(self, "contents")[0](name)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return getattr(args[0], function.__name__)(*args[1:], **kwargs or {})


def _special(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self, f"operator {name}")(*args)


# All that Python would otherwise answer by itself, or derive from another method.
for _name in ("add", "mul", "pow", "truediv"):
    for _variant in (_name, f"r{_name}", f"i{_name}"):
        setattr(_StandIn, f"__{_variant}__", _special(_variant))
for _name in ("bool", "eq", "getitem", "hash", "len", "ne", "repr", "sub"):
    setattr(_StandIn, f"__{_name}__", _special(_name))


def _term_of(value: Any) -> Any:
    if type(value) is _StandIn:
        return object.__getattribute__(value, "contents")[1] or _refuse("it is not an RMS norm")
    return value


class _Globals(dict[str, Any]):
    def __init__(self, find: Callable[[str], Any]) -> None:
        self._find = find

    def __missing__(self, name: str) -> Any:
        return self._find(name)


class _Trace:
    def __init__(self, module: nn.Module, x: Tensor) -> None:
        self.reads: list[Read] = []
        self._module = module
        self._self = _StandIn(self._attribute)
        self._x = x
        self._wide = torch.promote_types(x.dtype, torch.float32)

    def run(self, forward: FunctionType) -> Proof:
        kind: Any = type(self._module)
        if (kind.__getattr__, kind.__getattribute__) != (
            nn.Module.__getattr__,
            object.__getattribute__,
        ):
            _refuse("its class looks attributes up in its own way")
        if self._x.dtype not in _FLOATS:
            _refuse(f"its input is {self._x.dtype}")
        # The forward can see neither values nor other sizes, so one row tells as much as all.
        row = self._x[(slice(1),) * (self._x.dim() - 1)]
        result = _term_of(self._rebound(forward)(self._self, self._tensor(row, _Form.X, {}, True)))
        if type(result) is not _Term or result.form not in (_Form.NORMAL, _Form.RESULT):
            _refuse("it is not an RMS norm")
        facts, output_dtype = result.facts, result.tensor.dtype
        dtype = torch.promote_types(output_dtype, facts.get("weight_dtype", output_dtype))
        return Proof(
            eps=facts["eps"],
            weight=facts.get("weight"),
            offset_dtype=facts.get("offset_dtype"),
            dtype=dtype,
            output_dtype=output_dtype,
            saves_input=facts.get("saves_input", False),
            saves_weight=facts.get("saves_weight", False),
            saves_as_much=facts["square_dtype"].itemsize >= dtype.itemsize,
        )

    def _rebound(self, function: FunctionType) -> FunctionType:
        if reason := impurity(function):
            _refuse(reason)
        scope = _Globals(functools.partial(self._global, function.__globals__))
        twin = FunctionType(
            function.__code__, scope, None, function.__defaults__, function.__closure__
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin

    def _global(self, scope: dict[str, Any], name: str) -> Any:
        if name not in scope:
            return self._admit(name, getattr(builtins, name))
        if not isinstance(scope[name], ModuleType):
            self.reads.append((scope, name))
        return self._admit(name, scope[name])

    def _attribute(self, name: str) -> Any:
        self.reads.append((None, name))
        value = read(self._module, name)
        if value is _MISSING:
            raise AttributeError(name)
        if type(value) in TENSORS:
            if (value.shape, value.device) != (self._x.shape[-1:], self._x.device):
                _refuse(f"its {name} does not match the input's last dimension and device")
            if value.dtype not in _FLOATS:
                _refuse(f"its {name} is {value.dtype}")
            facts = {"weight": name, "weight_dtype": value.dtype}
            return self._tensor(value, _Form.WEIGHT, facts, True)
        if type(value) is FunctionType and type(getattr(self._module, name)) is MethodType:
            return MethodType(self._rebound(value), self._self)
        return self._admit(name, value)

    def _admit(self, name: str, value: Any) -> Any:
        if _is_constant(value) or any(value is each for each in _HARMLESS):
            return value
        if any(value is each for each in _LIBRARIES):
            return _StandIn(lambda member: self._admit(member, getattr(value, member)))
        if type(value) is FunctionType and str(value.__module__).partition(".")[0] != "torch":
            return self._rebound(value)
        if value is torch.rms_norm or value is nn.functional.rms_norm:
            _refuse("it calls PyTorch's rms_norm already")
        _refuse(f"it uses {name}")

    def _tensor(
        self, tensor: Tensor, form: _Form, facts: dict[str, Any], is_source: bool = False
    ) -> _StandIn:
        # A narrower type would round more than the kernel does, and a wider one less.
        if tensor.dtype not in (self._x.dtype, self._wide) and not is_source:
            _refuse(f"it computes in {tensor.dtype} on an input in {self._x.dtype}")
        term = _Term(tensor, form, facts, is_source)
        return _StandIn(functools.partial(self._member, term), term)

    def _member(self, term: _Term, name: str) -> Any:
        tensor = term.tensor

        def size(dim: int | None = None) -> Any:
            if dim is None:
                sizes = {"operator getitem": size, "operator len": tensor.dim}
                return _StandIn(lambda name: sizes.get(name) or _refuse("it reads a whole shape"))
            if dim not in (-1, tensor.dim() - 1) or term.form is _Form.FLAT_MEAN:
                _refuse("it reads a size other than the last")
            return tensor.size(-1)

        name = name.removeprefix("operator ").replace("truediv", "div")
        if name in ("dtype", "device", "ndim", "is_cuda", "dim"):
            return getattr(tensor, name)
        if name in ("size", "shape"):
            return size if name == "size" else size()
        if name in _CASTS:
            return functools.partial(self._cast, name, term)
        if name == "mean":
            return functools.partial(self._mean, term)
        if name in (*_OPERATORS, "unsqueeze"):
            return lambda *others: self._apply(name, term, *map(_term_of, others))
        if name in ("radd", "rmul", "rdiv"):
            return lambda other: self._apply(name[1:], other, term)
        _refuse(f"it uses a tensor's {name}")

    def _cast(self, name: str, term: _Term, *args: Any, dtype: Any = None) -> _StandIn:
        given = (getattr(_term_of(each), "tensor", each) for each in args)
        tensor = getattr(term.tensor, name)(*given, **{"dtype": dtype} if dtype else {})
        if tensor.device != term.tensor.device:
            _refuse("it moves a tensor to another device")
        facts = term.facts
        if term.form is _Form.WEIGHT and tensor.dtype.itemsize < facts["weight_dtype"].itemsize:
            facts = facts | {"weight_dtype": tensor.dtype}
        return self._tensor(tensor, term.form, facts, term.is_source and tensor is term.tensor)

    def _mean(self, term: _Term, dim: Any = None, keepdim: bool = False) -> _StandIn:
        dims = list(dim) if isinstance(dim, tuple | list) else [dim]
        if dims not in ([-1], [self._x.dim() - 1]):
            _refuse("it does not normalise the last dimension alone")
        form = _RULES.get(("mean", term.form, keepdim)) or _refuse("it is not an RMS norm")
        return self._tensor(term.tensor.mean(-1, keepdim), form, term.facts)

    def _apply(self, name: str, *operands: Any) -> _StandIn:
        terms = [each for each in operands if type(each) is _Term]
        facts = {key: value for term in terms for key, value in term.facts.items()}
        forms = [getattr(each, "form", each) for each in operands]
        if name == "add" and _Form.MEAN in forms and len(terms) == 1:
            (facts["eps"],) = (float(each) for each in operands if each is not terms[0])
            forms = [_Form.MEAN, "eps"]
        form = _RULES.get((name, *forms))
        if name in ("add", "mul"):
            form = form or _RULES.get((name, *reversed(forms)))
        if form is None:
            _refuse("it is not an RMS norm")
        tensor = getattr(torch, name)(*(getattr(each, "tensor", each) for each in operands))
        sources = {term.form for term in terms if term.is_source}
        if form is _Form.SQUARE:
            facts["square_dtype"] = tensor.dtype
            # Autocast squares a copy, if it widens.
            facts["saves_input"] = bool(sources) and tensor.dtype == self._x.dtype
        elif form is _Form.NORMAL and sources:
            facts["saves_input"] = True
        elif form is _Form.GAIN:
            facts["offset_dtype"] = facts["weight_dtype"] = tensor.dtype
        elif form is _Form.RESULT:
            facts["saves_weight"] = bool(sources)
        return self._tensor(tensor, form, facts)
