"""Builds the text of an epilogue, as docs/epilogues.md has it, from single steps."""

import collections
import ctypes
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from hone._fusing import UnfusableError

_MOST_STEPS, _MOST_INPUTS, _MOST_OUTPUTS = 60, 10, 3
_COMMUTATIVE = {"+", "*", "==", "!=", "min", "max"}

Input = TypeVar("Input", bound=Hashable)
Step = int  # Its number. Equal steps have one.
Find = Callable[..., Step | None]  # Takes an operator, and steps or floats.


def _gelu_tanh(f: Find, x: Step) -> Step | None:
    cubic = f("+", x, f("*", 0.044715, f("*", x, f("*", x, x))))
    return f("*", f("*", x, 0.5), f("+", 1.0, f("tanh", f("*", math.sqrt(2 / math.pi), cubic))))


# How PyTorch spells out the curves that a kernel has quicker forms of.
_SPELLINGS: Sequence[tuple[str, Callable[[Find, Step], Step | None]]] = (
    ("gelu", lambda f, x: f("*", f("*", x, 0.5), f("+", 1.0, f("erf", f("*", x, math.sqrt(0.5)))))),
    ("gelu_tanh", _gelu_tanh),
    ("silu", lambda f, x: f("*", x, f("sigmoid", x))),
    ("silu", lambda f, x: f("/", x, f("+", 1.0, f("exp", f("-", x))))),
    ("sigmoid", lambda f, x: f("/", 1.0, f("+", 1.0, f("exp", f("-", x))))),
    ("rsqrt", lambda f, x: f("/", 1.0, f("sqrt", x))),
)


def _bits(value: float) -> bytes:
    return bytes(ctypes.c_float(value))


def _shortest(bits: bytes) -> str:
    """The fewest digits that give this f32."""
    value = ctypes.c_float.from_buffer_copy(bits).value
    near = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return repr(next(number for number in near if _bits(number) == bits))


class Formula(Generic[Input]):
    """An operator is a sign or a function's name. A minus with one operand negates it."""

    PRODUCT: Step = 0

    def __init__(self) -> None:
        self._steps: list[tuple[str, Hashable]] = [("acc", None)]
        self._inputs: dict[Step, Input] = {}
        self._numbers = {self._steps[0]: self.PRODUCT}

    def constant(self, value: float) -> Step:
        if math.isnan(value):
            raise UnfusableError("a constant is NaN")
        return self._number(("constant", _bits(value)))

    def input(self, tensor: Input) -> Step:
        step = self._number(("input", repr(tensor)))
        self._inputs[step] = tensor
        return step

    def apply(self, operator: str, *operands: Step) -> Step:
        if operator == "*" and (one := self.constant(1)) in operands:
            return operands[operands[0] == one]
        step = self._number(self._key(operator, operands))
        for curve, spell in _SPELLINGS if operator in "*/" else ():
            for x in range(step):
                if spell(self._find, x) == step:
                    return self.apply(curve, x)
        return step

    def written(self, outputs: Sequence[Step]) -> tuple[str, list[Input]]:
        """The text, and its inputs in the order in which it first uses them."""
        uses = collections.Counter(outputs)
        for step in reversed(range(len(self._steps))):
            uses.update(self._operands(step) if uses[step] else ())
        names = {self.PRODUCT: "acc"}
        inputs: list[Input] = []

        def text(step: Step, nested: bool = False) -> str:
            operator, detail = self._steps[step]
            if step in names:
                return names[step]
            if operator == "input":
                inputs.append(self._inputs[step])
                return names.setdefault(step, f"t{len(inputs)}")
            if isinstance(detail, bytes):
                number = _shortest(detail)
                return f"({number})" if nested and number.startswith("-") else number
            if operator.isidentifier():
                return f"{operator}({','.join(map(text, self._operands(step)))})"
            *left, right = (text(operand, True) for operand in self._operands(step))
            return ("({}{}{})" if nested else "{}{}{}").format("".join(left), operator, right)

        statements: list[str] = []
        for step in sorted(uses):
            if uses[step] > 1 and self._operands(step):
                statements.append(f"v{len(statements) + 1}={text(step)}")
                names[step] = f"v{len(statements)}"
        statements.append(",".join(map(text, outputs)))
        if len(uses) > _MOST_STEPS or len(inputs) > _MOST_INPUTS or len(outputs) > _MOST_OUTPUTS:
            raise UnfusableError("it has too many steps, inputs or outputs")
        if self.PRODUCT not in uses:
            raise UnfusableError("no output depends on the product")
        return ";".join(statements), inputs

    def _operands(self, step: Step) -> tuple[Step, ...]:
        detail = self._steps[step][1]
        return detail if isinstance(detail, tuple) else ()

    @staticmethod
    def _key(operator: str, operands: Sequence[Step]) -> tuple[str, Hashable]:
        return operator, tuple(sorted(operands) if operator in _COMMUTATIVE else operands)

    def _number(self, key: tuple[str, Hashable]) -> Step:
        if key not in self._numbers:
            self._numbers[key] = len(self._steps)
            self._steps.append(key)
        return self._numbers[key]

    def _find(self, operator: str, *operands: Step | float | None) -> Step | None:
        steps = [self.constant(each) if isinstance(each, float) else each for each in operands]
        known = [step for step in steps if step is not None]
        return self._numbers.get(self._key(operator, known)) if known == steps else None
