"""Reads the body of one of Inductor's pointwise kernels as an epilogue."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy
import torch

from hone import _torch_internals as internals
from hone._fusing import UnfusableError
from hone._fusing.formula import Formula, Step
from hone._fusing.strides import Strides, Walk

FLOATS = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}

_CURVES = "relu", "sigmoid", "tanh", "erf", "exp", "log", "sqrt", "rsqrt", "abs"
_ARITHMETIC = {
    **{curve: curve for curve in _CURVES},
    **{"add": "+", "sub": "-", "neg": "-", "mul": "*", "truediv": "/", "div_rn": "/"},
    **{"minimum": "min", "maximum": "max"},
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_OTHERS = "load", "store", "constant", "to_dtype", "where", "reciprocal", "square", "fma"

V = internals.COMPILATION.get()


@dataclass(eq=False)
class _Call:
    """Of one of Inductor's scalar operations. It stands for its result in later ones."""

    name: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]


class _Recorder:
    """Takes the place of Inductor's code generator."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []

    def __getattr__(self, name: str) -> Callable[..., _Call]:
        def record(*arguments: Any, **options: Any) -> _Call:
            if name not in (*_ARITHMETIC, *_COMPARISONS, *_OTHERS):
                raise UnfusableError(f"an epilogue has no {name}")
            self.calls.append(_Call(name, arguments, options))
            return self.calls[-1]

        return record


def _loops(*sizes: sympy.Expr) -> dict[sympy.Symbol, sympy.Expr]:
    return {sympy.Dummy(integer=True, nonnegative=True): size for size in sizes}


class _Value(NamedTuple):
    step: Step
    is_bool: bool = False  # Inductor's arithmetic on those is logic.


class View(NamedTuple):
    """A tensor as the problem has it. Without sizes, that is as the graph has it."""

    tensor: str  # A Python expression.
    sizes: tuple[Any, ...] | None = None
    strides: tuple[Any, ...] | None = None


class Stored(NamedTuple):
    step: Step
    strides: Strides  # Along the product's dimensions.


class Trace:
    """The formula's inputs are Views."""

    def __init__(self, product: Any, bias: str | None) -> None:
        """`product` is the buffer that Inductor's own kernel would write."""
        self.formula = Formula[View]()
        self._product = product
        step = Formula.PRODUCT
        if bias is not None:
            step = self.formula.apply("+", step, self.formula.input(View(bias)))
        self.stored = {product.get_name(): Stored(step, tuple(product.get_stride()))}

    def follow(self, nests: Iterable[Any]) -> None:
        """Adds a kernel's loop nests. One that does not read the product, as a gradient's factor
        may not, visits it as its like nests do."""
        loops_of = functools.cache(_loops)
        bodies = []
        for nest in nests:
            loops, recorder = loops_of(*nest.get_ranges()[0]), _Recorder()
            with V.set_ops_handler(recorder):
                internals.run_body(nest, list(loops))
            bodies.append((loops, recorder.calls))
        for loops, calls in bodies:
            alike = (call for other, its in bodies if other is loops for call in its)
            walk = self._walk_of(loops, [*calls, *alike])
            values: dict[_Call, _Value] = {}
            for call in calls:
                arguments = [values[a] if isinstance(a, _Call) else a for a in call.arguments]
                values[call] = self._method(call.name, walk)(*arguments, **call.options)

    def _walk_of(self, loops: dict[sympy.Symbol, sympy.Expr], calls: list[_Call]) -> Walk:
        for name, index in (call.arguments for call in calls if call.name == "load"):
            if name in self.stored:
                return Walk(loops, index, self._product.get_size(), self.stored[name].strides)
        raise UnfusableError("a part of the kernel does not depend on the product")

    def _method(self, name: str, walk: Walk) -> Callable[..., _Value]:
        if name in _ARITHMETIC:
            return functools.partial(self._arithmetic, _ARITHMETIC[name])
        if name in _COMPARISONS:
            return lambda *values: _Value(self._arithmetic(_COMPARISONS[name], *values).step, True)
        method: Callable[..., _Value] = getattr(self, f"_{name}")
        return functools.partial(method, walk) if name in ("load", "store") else method

    def _arithmetic(self, operator: str, *values: _Value) -> _Value:
        if any(value.is_bool for value in values):
            raise UnfusableError("an epilogue has no logic")
        return _Value(self.formula.apply(operator, *(value.step for value in values)))

    def _load(self, walk: Walk, name: str, index: sympy.Expr) -> _Value:
        offset, strides = self._place(walk, name, index)
        if (stored := self.stored.get(name)) is not None:
            own = zip(self._product.get_size(), stored.strides, strides, strict=True)
            if offset != 0 or any(n != 1 and sympy.expand(a - b) != 0 for n, a, b in own):
                raise UnfusableError("an output depends on other elements of the product")
            return _Value(stored.step)
        along = zip(self._product.get_size(), strides, strict=True)
        sizes = tuple(n if step != 0 else 1 for n, step in along)
        tensor = V.graph.scheduler.mutation_real_name.get(name, name)
        if offset != 0:
            start = V.graph.wrapper_code.codegen_sizevar(offset)
            tensor = f"reinterpret_tensor({tensor}, (), (), {start})"
        return _Value(self.formula.input(View(tensor, sizes, strides)))

    def _store(
        self, walk: Walk, name: str, index: sympy.Expr, value: _Value, mode: str | None = None
    ) -> _Value:
        offset, strides = self._place(walk, name, index)
        if mode is not None or offset != 0:
            raise UnfusableError("it writes into a part of a buffer")
        self.stored[name] = Stored(value.step, strides)
        return value

    def _place(self, walk: Walk, name: str, index: sympy.Expr) -> tuple[sympy.Expr, Strides]:
        buffer = V.graph.get_buffer(name)
        if buffer.get_dtype() not in FLOATS:
            raise UnfusableError(f"it reads or writes a tensor of {buffer.get_dtype()}")
        if buffer.get_device() != self._product.get_device():
            raise UnfusableError("the tensors are not all on one device")
        offset, strides = walk.place(index)
        if not all(V.graph.sizevars.statically_known_geq(step, 0) for step in strides):
            raise UnfusableError("a tensor may be read backwards")
        return offset, strides

    def _constant(self, value: float, dtype: torch.dtype) -> _Value:
        if dtype is torch.float64:
            raise UnfusableError("an epilogue computes in f32")
        return _Value(self.formula.constant(float(value)), dtype is torch.bool)

    def _to_dtype(
        self,
        value: _Value,
        dtype: torch.dtype,
        src_dtype: Any = None,
        use_compute_types: bool = True,
    ) -> _Value:
        """As in Inductor's GPU kernels, values stay f32 unless the graph insists."""
        if dtype not in FLOATS:
            raise UnfusableError("an epilogue computes in f32")
        rounds = not use_compute_types
        return _Value(self.formula.apply(FLOATS[dtype], value.step) if rounds else value.step)

    def _where(self, condition: _Value, then: _Value, otherwise: _Value) -> _Value:
        return self._arithmetic("where", _Value(condition.step), then, otherwise)

    def _reciprocal(self, value: _Value) -> _Value:
        return self._arithmetic("/", _Value(self.formula.constant(1)), value)

    def _square(self, value: _Value) -> _Value:
        return self._arithmetic("*", value, value)

    def _fma(self, x: _Value, y: _Value, z: _Value) -> _Value:
        return self._arithmetic("+", self._arithmetic("*", x, y), z)
