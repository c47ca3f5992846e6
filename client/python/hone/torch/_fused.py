"""What a compiled graph calls for several kernels as one. hone/_seams/fusing.py writes that."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from hone.torch._calls import Calls, Tensors
from hone.torch._problem import Problem
from hone.torch._process import process
from hone.torch._products import conv_problem

Outputs = tuple[Tensor, ...]
Layout = tuple[Sequence[int], Sequence[int]] | None  # Sizes and strides; None for a tensor's own.


class Fused:
    """One kind of them. `geometry` is a convolution's, and otherwise empty."""

    def __init__(self, operation: str, geometry: Sequence[Any], **attributes: str) -> None:
        self._operation, self._geometry, self._attributes = operation, geometry, attributes
        # Inductor's launches always cost the host more than Hone's one. That must not decide, since
        # the calls may be captured as a CUDA graph.
        self._calls = Calls(
            f"fused_{operation}",
            self._describe,
            library="cudnn" if geometry else "cublas",
            in_graph=True,
        )

    def __call__(
        self, unfused: Callable[[], Outputs], inputs: Tensors, layouts: tuple[Layout, ...]
    ) -> Outputs:
        """`layouts` has the inputs and the outputs as the problem sees them, and then the outputs
        as the graph does."""
        return self._calls.run(unfused, inputs, layouts) if process.routed else unfused()

    def _describe(self, outputs: Outputs, *arguments: Any) -> Problem:
        count = len(arguments) // 2 - len(outputs)
        tensors = zip((*arguments[:count], *outputs), arguments[count:], strict=False)
        views = [tensor.as_strided(*layout) if layout else tensor for tensor, layout in tensors]
        if self._geometry:
            return conv_problem(views[:count], views[count:], self._geometry, {**self._attributes})
        return Problem(self._operation, views[:count], views[count:], self._attributes)


# A model's like layers share one, so each layout is described once.
fused = functools.lru_cache(1024)(Fused)
