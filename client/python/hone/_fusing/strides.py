"""Turns a kernel's indices, which are in its own loops' variables, into strides along the product.

The loops may split, merge and reorder the product's dimensions, and any size may be a symbol.
"""

from collections.abc import Iterator, Mapping, Sequence

import sympy

from hone._fusing import UnfusableError

Strides = tuple[sympy.Expr, ...]


def _are_equal(one: sympy.Expr, other: sympy.Expr) -> bool:
    return bool(sympy.cancel(one - other) == 0)


def _affine(index: sympy.Expr, variables: Sequence[sympy.Symbol]) -> tuple[sympy.Expr, Strides]:
    """Its offset, and its step for each variable."""
    origin = dict.fromkeys(variables, sympy.Integer(0))
    offset = index.xreplace(origin)
    steps = tuple(index.xreplace(origin | {v: sympy.Integer(1)}) - offset for v in variables)
    if sympy.expand(offset + sum(map(sympy.Mul, steps, variables)) - index) != 0:
        raise UnfusableError("an index is not linear")
    return offset, steps


def _innermost_first(sizes: Sequence[sympy.Expr], strides: Strides) -> Iterator[int]:
    """The dimensions of a dense layout, without those of size 1."""
    left = [dimension for dimension, size in enumerate(sizes) if size != 1]
    reach = sympy.Integer(1)
    while left:
        inner = next((each for each in left if _are_equal(strides[each], reach)), None)
        if inner is None:
            raise UnfusableError("the product is not read densely")
        left.remove(inner)
        reach *= sizes[inner]
        yield inner


class Walk:
    """How some loops visit the product's elements, each once.

    That is told by one of their indices, `anchor`, into a dense buffer of these sizes and strides.
    """

    def __init__(
        self,
        loops: Mapping[sympy.Symbol, sympy.Expr],
        anchor: sympy.Expr,
        sizes: Sequence[sympy.Expr],
        strides: Strides,
    ) -> None:
        self._variables, self._strides = list(loops), strides
        offset, self._steps = _affine(anchor, self._variables)
        if offset != 0 or not _are_equal(sympy.Mul(*loops.values()), sympy.Mul(*sizes)):
            raise UnfusableError("only part of the product is read")
        self._loops = list(_innermost_first(list(loops.values()), self._steps))
        self._dimensions = list(_innermost_first(sizes, strides))

    def place(self, index: sympy.Expr) -> tuple[sympy.Expr, Strides]:
        """The offset and the strides of another of their indices.

        Along each loop, it moves at some ratio to the anchor. It has strides only if that ratio
        changes nowhere but at the start of a dimension.
        """
        offset, steps = _affine(index, self._variables)
        changes: list[tuple[sympy.Expr, sympy.Expr]] = []
        for loop in self._loops:
            ratio = steps[loop] / self._steps[loop]
            if not changes or not _are_equal(ratio, changes[-1][1]):
                changes.append((self._steps[loop], ratio))
        strides = [sympy.Integer(0)] * len(self._strides)
        for dimension in self._dimensions:
            if changes and _are_equal(changes[0][0], self._strides[dimension]):
                _, ratio = changes.pop(0)
            strides[dimension] = sympy.cancel(ratio * self._strides[dimension])
        if changes or not all(stride.is_integer for stride in strides):
            raise UnfusableError("a tensor has no strides along the product's dimensions")
        return offset, tuple(strides)
